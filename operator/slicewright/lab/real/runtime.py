"""What containerd calls in place of crun: crun, for a node that has one user and no cgroups.

It runs several times for each container, so it imports nothing from the package.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any

_CRUN = ["crun", "--cgroup-manager=disabled"]
_SPACES = "/run/mount-namespaces"
_ROOT = {"uid": 0, "gid": 0}


def adapt_container(config: dict[str, Any]) -> None:
    adapt_process(config["process"])
    for mount in config["mounts"]:
        mount["options"] = [each for each in mount.get("options", []) if not each.startswith("gid=")]
    # A privileged container of a lab that root started could otherwise change the machine's kernel settings.
    config["linux"].setdefault("readonlyPaths", []).extend(["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/sys"])


def adapt_process(process: dict[str, Any]) -> None:
    process["user"] = _ROOT


def _edit(path: str, change: Any) -> None:
    with open(path, "r+", encoding="utf-8") as file:
        change(document := json.load(file))
        file.seek(0)
        json.dump(document, file)
        file.truncate()


def _create(arguments: list[str]) -> int:
    """Also notes the container's mount namespace: without a cgroup, only that tells which processes are its own."""
    _edit(f"{_option(arguments, '--bundle')}/config.json", adapt_container)
    code = os.spawnvp(os.P_WAIT, _CRUN[0], _CRUN + arguments)
    if not code:
        with open(_option(arguments, "--pid-file"), encoding="ascii") as file:
            space = f"/proc/{file.read()}/ns/mnt"
        # While a link names it, its number is not given to another.
        os.makedirs(_SPACES, exist_ok=True)
        os.symlink(os.readlink(space), f"{_SPACES}/{arguments[-1]}")
    return code


def _kill_all(container: str, number: int) -> None:
    with suppress(FileNotFoundError):
        space = os.readlink(f"{_SPACES}/{container}")
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/mnt") == space:
                    os.kill(int(pid), number)


def _option(arguments: list[str], name: str) -> str:
    return arguments[arguments.index(name) + 1]


def main(arguments: list[str]) -> int:
    if "create" in arguments:
        return _create(arguments)
    if "kill" in arguments and "--all" in arguments:
        _kill_all(arguments[-2], int(arguments[-1]))
        return 0
    if "exec" in arguments:
        _edit(_option(arguments, "--process"), adapt_process)
    os.execvp(_CRUN[0], _CRUN + arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
