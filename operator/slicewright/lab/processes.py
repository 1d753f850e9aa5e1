"""Starts child processes that cannot outlive their parent, and reserves ports for them."""

import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# This sets PR_SET_PDEATHSIG to SIGKILL and runs the real program. Unlike preexec_fn, it is safe with threads.
_DIE_WITH_PARENT = (
    "import ctypes, os, sys; sys.platform == 'linux' and ctypes.CDLL(None).prctl(1, 9); "
    "os.getppid() == int(sys.argv[1]) and os.execv(sys.argv[2], sys.argv[2:])"
)
# The kernel sends that signal when the parent *thread* ends, so one lasting thread starts every child.
_SPAWNER = ThreadPoolExecutor(1, thread_name_prefix="spawner")


def reserve_port() -> socket.socket:
    """Returns a bound socket that never listens. Its port is not handed out, yet a server can bind it repeatedly."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Process:
    def __init__(
        self, command: Sequence[str | Path], log: Path, *, cwd: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command = [str(part) for part in command]
        self.log = log
        self._cwd = cwd
        self._env = dict(env or {})
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def start(self) -> None:
        if self.running:
            return
        # A proxy or an in-cluster address from the user's shell would send traffic off this machine.
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.lower().endswith("_proxy") and not key.startswith("KUBERNETES_SERVICE_")
        }
        command = [sys.executable, "-I", "-S", "-c", _DIE_WITH_PARENT, str(os.getpid()), *self.command]
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = _SPAWNER.submit(
                lambda: subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._cwd,
                    env=env | {"PYTHONUNBUFFERED": "1"} | self._env,
                    process_group=0,
                )
            ).result()

    def output(self) -> str:
        """Returns what the process has logged since its latest start."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def signal(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)

    def stop(self, grace: float = 10) -> None:
        if self._child:
            self._child.terminate()
            try:
                self._child.wait(grace)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
