"""Wraps crun for containerd, adapting containers to a node that has one user and no cgroups.

It runs several times for each container, so it imports nothing from the package.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_CRUN = ["crun", "--cgroup-manager=disabled"]
_BUNDLES = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
_ROOT = {"uid": 0, "gid": 0}


def adapt_container(config: dict[str, Any]) -> None:
    adapt_process(config["process"])
    for mount in config["mounts"]:
        mount["options"] = [each for each in mount.get("options", []) if not each.startswith("gid=")]
        # Asked for "rw", crun would open the machine's files to a hostPath volume.
        if mount.get("type") == "bind" and os.statvfs(mount["source"]).f_flag & os.ST_RDONLY:
            mount["options"] = [*(each for each in mount["options"] if each != "rw"), "ro"]
    # A privileged container of a lab that root started could otherwise change the machine's kernel settings.
    config["linux"].setdefault("readonlyPaths", []).extend(["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/sys"])


def adapt_process(process: dict[str, Any]) -> None:
    process["user"] = _ROOT


def _edit(path: str, change: Callable[[dict[str, Any]], None]) -> None:
    with open(path, "r+", encoding="utf-8") as file:
        change(document := json.load(file))
        file.seek(0)
        json.dump(document, file)
        file.truncate()


def _kill_all(container: str, number: int) -> None:
    """Signals a container's processes. With no cgroup, they can only be recognised by their root folder."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.path.samefile(f"/proc/{pid}/root", f"{_BUNDLES}/{container}/rootfs"):
                os.kill(int(pid), number)


def _option(arguments: list[str], name: str) -> str:
    return arguments[arguments.index(name) + 1]


def main(arguments: list[str]) -> None:
    if "kill" in arguments and "--all" in arguments:
        _kill_all(arguments[-2], int(arguments[-1]))
        return
    if "create" in arguments:
        _edit(f"{_option(arguments, '--bundle')}/config.json", adapt_container)
    elif "exec" in arguments:
        _edit(_option(arguments, "--process"), adapt_process)
    os.execvp(_CRUN[0], _CRUN + arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
