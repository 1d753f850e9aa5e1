"""The lab's container images, made from conda-forge packages so that no registry is needed."""

import hashlib
import io
import json
import platform
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PYTHON = "lab.invalid/python:3"
PAUSE = "lab.invalid/pause:1"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), "")
PACKAGES = (
    *("python=3.14", "bash", "coreutils", "findutils", "grep", "gzip", "sed", "tar", "libstdcxx"),
    f"sysroot_linux-{'aarch64' if ARCHITECTURE == 'arm64' else '64'}=2.39",
)
# A pod's first process only holds its namespaces, and reaps orphans.
_COMMANDS = {PYTHON: ["python3"], PAUSE: ["env", "--ignore-signal=CHLD", "sleep", "infinity"]}
_ENV = ["PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"]
_UNUSED = ("libpython", "libtcl", "libtk", "idlelib", "config-3", "wish", "tclsh", "-conda-")
_LINKS = {"bin": "usr/bin", "lib": "lib64", "usr/lib64": "../lib64", "usr/bin/sh": "bash"}
_TEXTS = {"etc/passwd": "root:x:0:0:root:/root:/bin/bash\n", "etc/group": "root:x:0:\n"}
_FOLDERS = {"tmp": 0o1777, "root": 0o700}


def write_archive(prefix: Path, archive: Path) -> None:
    """Writes both images as `docker save` would. They share one layer: the programs in a conda prefix."""
    with tempfile.TemporaryFile(dir=archive.parent) as layer, tarfile.open(archive, "w") as tar:
        _write_layer(prefix, layer)
        size = layer.tell()
        layer.seek(0)
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.file_digest(layer, 'sha256').hexdigest()}"]}
        layer.seek(0)
        tar.addfile(_entry("layer.tar", size=size), layer)
        manifest = []
        for index, (name, command) in enumerate(_COMMANDS.items()):
            settings = {"Env": _ENV, "Cmd": command}
            config = {"architecture": ARCHITECTURE, "os": "linux", "config": settings, "rootfs": rootfs}
            _add_text(tar, f"{index}.json", json.dumps(config))
            manifest.append({"Config": f"{index}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
        _add_text(tar, "manifest.json", json.dumps(manifest))


def _write_layer(prefix: Path, layer: IO[bytes]) -> None:
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for path, name in _contents(prefix):
            tar.add(path, name, filter=_for_root)
        for name, target in _LINKS.items():
            tar.addfile(_entry(name, type=tarfile.SYMTYPE, linkname=target))
        for name, mode in _FOLDERS.items():
            tar.addfile(_entry(name, type=tarfile.DIRTYPE, mode=mode))
        for name, text in _TEXTS.items():
            _add_text(tar, name, text)


def _contents(prefix: Path) -> Iterator[tuple[Path, str]]:
    # Scripts are left out, since they name their interpreter by its path in the prefix.
    programs = [path for path in prefix.glob("bin/*") if path.is_file() and _is_binary(path)]
    for path in (*programs, *prefix.glob("lib/*.so*"), *prefix.glob("lib/python3*")):
        yield path, f"usr/{path.relative_to(prefix)}"
    (glibc,) = prefix.glob("*-conda-linux-gnu/sysroot")
    for path in glibc.glob("lib64/*.so.*"):
        yield path.resolve(), f"lib64/{path.name}"
    yield glibc / "usr/lib/locale/C.utf8", "usr/lib/locale/C.utf8"


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _for_root(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if any(part in entry.name for part in _UNUSED):
        return None
    return entry.replace(uid=0, gid=0, uname="root", gname="root", deep=False)


def _entry(name: str, **fields: object) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry


def _add_text(tar: tarfile.TarFile, name: str, text: str) -> None:
    tar.addfile(_entry(name, size=len(text)), io.BytesIO(text.encode()))
