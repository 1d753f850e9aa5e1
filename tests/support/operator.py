"""The operator under test: a real process with its ServiceAccount's rights, talking through the proxy."""

import signal
from collections.abc import Mapping
from dataclasses import replace

from slicewright.lab.addons import OPERATOR_NAMESPACE
from slicewright.lab.api import Connection, wait_until
from slicewright.lab.layout import LabDir, write_atomically
from slicewright.lab.plane import OPERATOR_READY, operator_process
from slicewright.lab.processes import Process
from tests.support.proxy import Proxy


class Operator:
    def __init__(self, lab: LabDir, name: str = "operator") -> None:
        self._connection = Connection.load(lab.operator_kubeconfig)
        self.proxy = Proxy(self._connection)
        self.kubeconfig = lab.run / f"{name}-proxied.kubeconfig"
        self.args: tuple[str, ...] = ()
        self.env: Mapping[str, str] = {}
        self.process: Process | None = None
        self._log = lab.log(name)
        self._log.touch()
        self._log_start = 0
        self.use_token(self._connection.token)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def use_token(self, token: str) -> None:
        connection = replace(self._connection, server=self.proxy.url, token=token)
        write_atomically(self.kubeconfig, connection.kubeconfig(OPERATOR_NAMESPACE))

    def start(self, *args: str, env: Mapping[str, str] | None = None, wait: bool = True) -> None:
        """Replaces the running operator, if any, by one with exactly these arguments."""
        self.kill()
        self.args, self.env = args, env or {}
        self.process = operator_process(self.kubeconfig, self._log, args, env)
        self.process.start()
        if wait:
            self.wait_ready()

    def restart(self, *, wait: bool = True) -> None:
        """Kills it if it runs, and starts it with the same arguments."""
        self.start(*self.args, env=self.env, wait=wait)

    def wait_ready(self, timeout: float = 60) -> None:
        def ready() -> bool:
            assert self.process, "The operator was never started."
            if OPERATOR_READY in self.process.output():
                return True
            assert self.running, f"The operator exited with {self.process.exit_code}:\n{self.tail()}"
            return False

        wait_until(ready, timeout, f"the operator to be ready (see {self._log})")

    def stop(self) -> int | None:
        """With SIGTERM. Returns the exit code."""
        if self.process is None:
            return None
        self.resume()
        self.process.stop()
        return self.process.exit_code

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def pause(self) -> None:
        assert self.process
        self.proxy.meddled = True
        self.process.signal(signal.SIGSTOP)

    def resume(self) -> None:
        assert self.process
        self.process.signal(signal.SIGCONT)

    def log(self) -> str:
        """Since the test began, across restarts."""
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def tail(self, lines: int = 30) -> str:
        return "\n".join(self.log().splitlines()[-lines:])

    def begin_test(self) -> None:
        self._log_start = self._log.stat().st_size
        self.proxy.forget()

    def end_test(self) -> None:
        """An operator that a test has meddled with may be backing off or deaf, so the next test gets a new one."""
        if self.proxy.meddled or self.args or self.env:
            self.kill()
        self.args, self.env = (), {}
        self.proxy.remove_rules()
        self.proxy.meddled = False
        self.use_token(self._connection.token)

    def close(self) -> None:
        self.kill()
        self.proxy.close()
