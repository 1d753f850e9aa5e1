"""Builds a real node's root file system, in which the host machine's files are read-only."""

import uuid
from collections.abc import Iterable
from pathlib import Path

from slicewright.lab.real import DISKS, linux

HOST = Path("/host")
_OWN = {"dev", "etc", "host", "mnt", "proc", "run", "sys", "tmp", "var"}
_DEVICES = ("full", "null", "random", "tty", "urandom", "zero")
# The kubelet would otherwise set these for the whole machine.
_KERNEL_SETTINGS = {"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1"}


def enter(root: Path, disk: Path, shared: Path, needed: Iterable[Path]) -> None:
    """Enters the node's root, with `disk` as /var. The `needed` paths stay reachable even under its own folders."""
    linux.own_mounts()
    linux.mount("tmpfs", root, "mode=755")
    linux.bind(Path("/"), root / "host", read_only=True)
    linux.bind(Path("/tmp"), root / "tmp")
    linux.bind(disk, root / "var")
    linux.bind(shared, root / Path(DISKS).relative_to("/"))
    for entry in Path("/").iterdir():
        if entry.name not in _OWN:
            (root / entry.name).symlink_to(HOST / entry.name)
    _add_devices(root / "dev")
    _add_kernel(root)
    linux.switch_root(root)
    for folder in ("/etc", "/run", "/var/log"):
        Path(folder).mkdir(exist_ok=True)
    files = {
        "passwd": "root:x:0:0::/root:/bin/sh",
        "group": "root:x:0:",
        "hosts": "127.0.0.1 localhost",
        "resolv.conf": "",
    }
    for name, text in (files | {"machine-id": uuid.uuid4().hex}).items():
        Path("/etc", name).write_text(f"{text}\n", encoding="ascii")
    for path in (Path("/etc/ld.so.cache"), Path("/etc/alternatives"), *needed):
        if not path.exists(follow_symlinks=False):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(HOST / path.relative_to("/"))


def _add_devices(dev: Path) -> None:
    linux.mount("tmpfs", dev, "mode=755")
    linux.mount("tmpfs", dev / "shm")
    linux.mount("devpts", dev / "pts", "newinstance,ptmxmode=666")
    (dev / "ptmx").symlink_to("pts/ptmx")
    for name in _DEVICES:
        linux.bind(Path("/dev", name), dev / name)


def _add_kernel(root: Path) -> None:
    linux.bind(Path("/sys"), root / "sys", read_only=True)
    if (unified := root / "sys/fs/cgroup/unified").exists():
        linux.mount("tmpfs", unified)  # crun refuses a machine that has both versions of cgroups.
    linux.mount("proc", root / "proc")
    settings, copies = root / "proc/sys", root / "run/kernel"
    linux.bind(settings / "net", copies / "net")
    linux.bind(settings, settings, read_only=True)
    linux.bind(copies / "net", settings / "net")
    for name, value in (_KERNEL_SETTINGS | {"kernel/random/boot_id": str(uuid.uuid4())}).items():
        copy = copies / Path(name).name
        copy.write_text(f"{value}\n", encoding="ascii")
        linux.bind(copy, settings / name)
