"""Finds out whether this machine allows real nodes, before anything is fetched for them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from slicewright.lab.real import linux

_REMEDY = """Real nodes need Linux 5.12 or later, and unprivileged user namespaces. To allow them:
  on Ubuntu 24.04 or later:  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  on other systems:          sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1
  inside Docker:             start the container with --privileged
Without --real-nodes, the lab needs none of this."""


def obstacle() -> str | None:
    """Returns why real nodes cannot run here and what to do about it, or None if they can run."""
    if sys.platform != "linux":
        return "Real nodes run only on Linux."
    with tempfile.TemporaryDirectory() as folder:
        tried = subprocess.run([sys.executable, "-m", __name__, folder], capture_output=True, text=True, check=False)
    if not tried.returncode:
        return None
    return f"This machine forbids the user namespaces that real nodes run in ({tried.stderr.strip()}).\n{_REMEDY}"


def _try_namespaces(folder: Path) -> None:
    linux.become_root()
    if child := linux.fork_init():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.unshare(os.CLONE_NEWNET)
    linux.own_mounts()
    linux.mount("proc", folder)
    linux.bind(folder, folder, read_only=True)


if __name__ == "__main__":
    try:
        _try_namespaces(Path(sys.argv[1]))
    except OSError as error:
        sys.exit(error.strerror)
