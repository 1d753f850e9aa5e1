"""The system calls for namespaces and mounts that Python's `os` lacks."""

import ctypes
import os
import platform
import select
import signal
import struct
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE, _SHARED = 0x20, 0x1000, 0x4000, 0x40000, 0x100000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _ATTR_READ_ONLY = 442, -100, 0x8000, 1
_DETACH = 2
_SET_PARENT_DEATH_SIGNAL = 1
_SET_SECCOMP, _FILTER, _ALLOW, _PRETEND = 22, 2, 0x7FFF0000, 0x50000
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CHOWN = {"x86_64": (0xC000003E, (92, 93, 94, 260)), "aarch64": (0xC00000B7, (54, 55))}


def become_root() -> None:
    """Enters a new user namespace, in which the caller's user and group are root and no other exists."""
    user, group = os.geteuid(), os.getegid()
    os.unshare(os.CLONE_NEWUSER)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text, encoding="ascii")


def fork_init() -> int:
    """Forks like `os.fork`, but into a new PID namespace, all of whose processes end when the parent does."""
    parent_gone, parent_alive = os.pipe()
    os.unshare(os.CLONE_NEWPID)
    if not (child := os.fork()):
        _check(_LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL), "prctl")
        os.close(parent_alive)
        if select.select([parent_gone], [], [], 0)[0]:
            os._exit(1)
    return child


def ignore_chown() -> None:
    """Makes chown succeed and do nothing, here and in all children. It would fail for every user but root."""
    architecture, calls = _CHOWN[platform.machine()]
    # Each instruction has a code, how many to skip if true and if false, and a value.
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 0, len(calls) + 1, architecture), (_LOAD, 0, 0, 0)]
    program += [(_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)]
    program += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _PRETEND)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    where = struct.pack("HP", len(program), ctypes.addressof(code))
    _check(_LIBC.prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER), where), "filter system calls")


def own_mounts() -> None:
    """Enters a new mount namespace that shares no mount events with the old one."""
    os.unshare(os.CLONE_NEWNS)
    _mount("", Path("/"), "", _RECURSIVE | _PRIVATE)


def mount(kind: str, target: Path, options: str = "") -> None:
    target.mkdir(parents=True, exist_ok=True)
    _mount(kind, target, kind, 0, options)


def remount(target: Path, options: str) -> None:
    _mount("", target, "", _REMOUNT, options)


def unmount(target: Path) -> None:
    _check(_LIBC.umount2(bytes(target), _DETACH), f"unmount {target}")


def bind(source: Path, target: Path, *, read_only: bool = False) -> None:
    """Bind-mounts the source, together with everything that is mounted below it."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.touch()
    _mount(str(source), target, "", _BIND | _RECURSIVE)
    if read_only:
        change = struct.pack("4Q", _ATTR_READ_ONLY, 0, 0, 0)
        arguments = (_AT_FDCWD, bytes(target), _AT_RECURSIVE, change, ctypes.c_size_t(len(change)))
        _check(_LIBC.syscall(_MOUNT_SETATTR, *arguments), f"make {target} read-only")


def switch_root(root: Path) -> None:
    os.chdir(root)
    _check(_LIBC.pivot_root(b".", b"."), f"switch to {root}")
    unmount(Path("."))
    os.chdir("/")
    # The kubelet's volumes reach containers through shared mounts.
    _mount("", Path("/"), "", _RECURSIVE | _SHARED)


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    arguments = (os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    _check(_LIBC.mount(*arguments), f"mount {target}")


def _check(result: int, action: str) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, f"Cannot {action}: {os.strerror(number)}")
