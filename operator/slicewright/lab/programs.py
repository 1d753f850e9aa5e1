"""Fetches the lab's programs into the user's cache: some from conda-forge, the rest built with Go."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from slicewright.lab.errors import LabError

VERSIONS = {
    "kubernetes": "1.34.3",
    "etcd": "3.4.16",
    "go": "1.27.5",
    "kueue": "v0.17.8",
    "jobset": "v0.13.0",
    "containerd": "v2.4.4",
    "trainer": "v2.4.0",
}
# conda-forge's Go lags behind, so it only fetches the toolchain that builds.
_BOOTSTRAP_GO = "go-nocgo>=1.26"
_PROGRESS_SECONDS = 15


def version(program: str) -> str:
    return os.environ.get(f"SLICEWRIGHT_{program.upper()}_VERSION") or VERSIONS[program]


def cache_dir() -> Path:
    return Path(os.environ.get("SLICEWRIGHT_CACHE") or platformdirs.user_cache_path("slicewright")).absolute()


@dataclass(frozen=True, kw_only=True)
class GoProgram:
    name: str
    module: str
    version: str
    commands: tuple[str, ...] = ("",)
    """The paths of the main packages inside the module. Each gives a binary named after its last part."""
    keep: tuple[str, ...] = ()
    """These folders of the module, such as its CRDs, are kept beside the binary."""
    tags: str = ""

    @property
    def folder(self) -> Path:
        return cache_dir() / "go" / f"{self.name}-{self.version}"

    @property
    def binary(self) -> Path:
        return self.folder / (Path(self.commands[0]).name or self.name)


def kueue() -> GoProgram:
    keep = ("config/components/crd", "config/components/webhook")
    return GoProgram(
        name="kueue", module="sigs.k8s.io/kueue", commands=("cmd/kueue",), version=version("kueue"), keep=keep
    )


def jobset() -> GoProgram:
    keep = ("config/components/crd", "config/components/webhook")
    return GoProgram(name="jobset", module="sigs.k8s.io/jobset", version=version("jobset"), keep=keep)


def trainer() -> GoProgram:
    """Returns Kubeflow Trainer, which only the benchmark runs."""
    return GoProgram(
        name="trainer",
        module="github.com/kubeflow/trainer/v2",
        commands=("cmd/trainer-controller-manager",),
        version=version("trainer"),
        keep=("manifests/base",),
    )


def containerd() -> GoProgram:
    return GoProgram(
        name="containerd",
        module="github.com/containerd/containerd/v2",
        commands=("cmd/containerd", "cmd/containerd-shim-runc-v2", "cmd/ctr"),
        version=version("containerd"),
        tags="no_btrfs,no_devmapper,no_zfs",
    )


@dataclass(frozen=True)
class Programs:
    bin: Path
    kueue: GoProgram
    jobset: GoProgram


def install() -> Programs:
    """Installs the control plane, Kueue and JobSet. It does nothing once they are cached."""
    if sys.platform != "linux":
        raise LabError("The lab's control plane runs only on Linux. Elsewhere, use --backend kind.")
    kubernetes = version("kubernetes")
    folder = install_conda(
        f"kubernetes-server={kubernetes}", f"kubernetes-client={kubernetes}", f"etcd={version('etcd')}"
    )
    install_go(jobset(), kueue())
    return Programs(folder, kueue(), jobset())


def install_conda(*specs: str) -> Path:
    """Installs conda-forge packages, as in `install_conda("kubernetes-helm")`, and returns their bin folder."""
    prefix = cache_dir() / "conda" / re.sub(r"[^\w.]+", "-", "_".join(specs))
    if not (prefix / ".complete").exists():
        with locked("conda"):
            _install_prefix(prefix, specs)
    return prefix / "bin"


@contextmanager
def temporary_conda(*specs: str) -> Iterator[Path]:
    """Yields a prefix with these conda-forge packages, and then removes it."""
    prefix = install_conda(*specs).parent
    yield prefix
    (prefix / ".complete").unlink()
    shutil.rmtree(prefix)


def install_go(*programs: GoProgram) -> None:
    """Builds what is missing. Go's caches stay until all is built, so an interrupted install resumes."""
    if all(program.binary.exists() for program in programs):
        return
    with locked("go"):
        missing = [program for program in programs if not program.binary.exists()]
        if not missing:
            return
        _say(
            f"Building {' and '.join(program.name for program in missing)} from source, once. This takes about "
            "3 minutes each on two cores, and 3 GB of disk, which is freed afterwards. If interrupted, it resumes."
        )
        scratch = cache_dir() / "go-scratch"
        with locked("conda"):
            _install_prefix(scratch / "toolchain", [_BOOTSTRAP_GO])
        for program in missing:
            _build(program, scratch)
        shutil.rmtree(scratch)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def locked(name: str) -> Iterator[None]:
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        lock = FileLock(cache_dir() / f"{name}.lock")
        lock.acquire(timeout=0)
    except Timeout:
        _say("Waiting for another install into the same cache.")
        lock.acquire()
    except OSError as error:
        raise LabError(f"Cannot write to {cache_dir()}: {error.strerror}. Set SLICEWRIGHT_CACHE.") from None
    try:
        yield
    finally:
        lock.release()


def _install_prefix(prefix: Path, specs: Sequence[str]) -> None:
    if (prefix / ".complete").exists():
        return
    import rattler

    downloads = cache_dir() / "conda-scratch"

    async def fetch() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())

    _say(f"Fetching {', '.join(specs)} from conda-forge.")
    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors share no base class.
        raise LabError(f"Could not install {', '.join(specs)}: {error}\nRun the command again to resume.") from error
    (prefix / ".complete").touch()
    shutil.rmtree(downloads, ignore_errors=True)


def _build(program: GoProgram, scratch: Path) -> None:
    go = str(scratch / "toolchain" / "bin" / "go")
    built = scratch / "built" / program.folder.name
    shutil.rmtree(built, ignore_errors=True)
    built.mkdir(parents=True)
    (scratch / "tmp").mkdir(exist_ok=True)
    env = {key: value for key, value in os.environ.items() if key not in ("GOROOT", "GOOS", "GOARCH")} | {
        "GOPATH": str(scratch / "path"),
        "GOMODCACHE": str(scratch / "modules"),
        "GOCACHE": str(scratch / "objects"),
        "GOTMPDIR": str(scratch / "tmp"),
        "GOBIN": str(built),
        "GOTOOLCHAIN": f"go{version('go')}",
        "GOFLAGS": "-modcacherw",  # Or the module cache cannot be removed without root.
        "GOWORK": "off",
        "CGO_ENABLED": "0",
        "GOGC": "400",
    }
    targets = [f"{program.module}/{each}".rstrip("/") + f"@{program.version}" for each in program.commands]
    log = scratch / f"{program.name}.log"
    command = [go, "install", "-v", "-gcflags=all=-dwarf=false", "-ldflags=-s -w", f"-tags={program.tags}", *targets]
    started = time.monotonic()
    _say(f"  {program.name} {program.version}: starting")
    with log.open("wb") as out, subprocess.Popen(command, env=env, cwd=scratch, stdout=out, stderr=out) as build:
        try:
            while build.poll() is None:
                try:
                    build.wait(_PROGRESS_SECONDS)
                except subprocess.TimeoutExpired:
                    _say(f"  {program.name}: {_progress(log)}, {time.monotonic() - started:.0f} s")
        finally:
            build.terminate()
    if build.returncode:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
        raise LabError(f"Could not build {program.name} {program.version}:\n{tail}\nRun the command again to resume.")
    download = [go, "mod", "download", "-json", f"{program.module}@{program.version}"]
    source = Path(json.loads(subprocess.check_output(download, env=env, cwd=scratch))["Dir"])
    for folder in program.keep:
        shutil.copytree(source / folder, built / folder)
    program.folder.parent.mkdir(exist_ok=True)
    shutil.rmtree(program.folder, ignore_errors=True)
    built.rename(program.folder)
    _say(f"  {program.name}: built in {time.monotonic() - started:.0f} s")


def _progress(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    fetched = sum(line.startswith("go: downloading") for line in lines)
    return f"{fetched} modules fetched, {len(lines) - fetched} packages compiled"
