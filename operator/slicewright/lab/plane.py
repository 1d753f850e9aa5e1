"""Starts, restarts and stops one lab's processes, as children of the calling process."""

import json
import secrets
import shutil
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import urllib3

from slicewright.api.crd import crds
from slicewright.lab import addons, components, pki, programs, real, standins
from slicewright.lab.api import Api, ApiError, Connection, wait_until
from slicewright.lab.errors import LabError
from slicewright.lab.fleet import Fleet
from slicewright.lab.layout import LabDir, write_atomically
from slicewright.lab.nodes import node_name
from slicewright.lab.processes import Process, reserve_port
from slicewright.lab.provision import set_fleet
from slicewright.lab.real import addresses, probe
from slicewright.lab.real.install import install as install_real_nodes
from slicewright.lab.real.layout import real_nodes

OPERATOR_READY = "Operator is ready"
GKE_CLUSTER = "projects/lab/locations/us-central1/clusters/lab"
_PORTS = ("etcd", "etcd-peer", "apiserver", "jobset", "jobset-health", "kueue", "kueue-health", "gke", "compute")
_LOGS = (
    *("etcd", "apiserver", "controller-manager", "scheduler", "jobset", "kueue"),
    *("standins", "operator", "sandbox", "coredns"),
)
_START_SECONDS = 180


@dataclass(frozen=True, kw_only=True)
class Options:
    fleet: Fleet = field(default_factory=Fleet)
    pod_seconds: float = 0
    kueue: bool = True
    jobset: bool = True
    crds: bool = True
    kueue_config: Mapping[str, Any] = field(default_factory=dict)
    jobset_config: Mapping[str, Any] = field(default_factory=dict)


def install(fleet: Fleet) -> programs.Programs:
    """Installs every program that a lab with this fleet runs."""
    if fleet.real_pools() and (obstacle := probe.obstacle()):
        raise LabError(obstacle)
    installed = programs.install()
    if fleet.real_pools():
        install_real_nodes()
    return installed


def gke_arguments(lab: LabDir) -> list[str]:
    """Starts the stand-in for Google's APIs if needed, and returns the flags that point the operator at it."""
    lab.google_wanted.touch()
    wait_until(lambda: _listens(lab, "compute"), _START_SECONDS, f"Google's stand-in (see {lab.log('standins')})")
    return [
        *("--gke-cluster", GKE_CLUSTER),
        *("--gke-endpoint", f"127.0.0.1:{lab.port('gke')}"),
        *("--compute-endpoint", f"http://127.0.0.1:{lab.port('compute')}"),
    ]


def operator_process(
    kubeconfig: Path, log: Path, arguments: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> Process:
    command = [sys.executable, "-m", "slicewright", "operator", *arguments]
    env = {"KUBECONFIG": str(kubeconfig), "NO_GCE_CHECK": "true", **(env or {})}
    return Process(command, log, cwd=log.parent, env=env)


class ControlPlane:
    def __init__(self, lab: LabDir, options: Options) -> None:
        self.dir = lab
        self.options = options
        self.processes: dict[str, Process] = {}
        self._programs = install(options.fleet)
        self._ports: dict[str, socket.socket] = {}

    def start(self) -> None:
        try:
            self._start()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        # The sandbox is stopped gracefully, as it then waits until all its processes and mounts are gone.
        if sandbox := self.processes.get("sandbox"):
            sandbox.stop()
        # The other processes hold no state that is worth a graceful stop.
        for process in reversed(self.processes.values()):
            process.kill()
        for holder in self._ports.values():
            holder.close()
        clear(self.dir)

    def install(self, *names: str) -> None:
        """Installs "jobset", "kueue" or "crds" (Slicewright's own) in a lab that was started without them."""
        self._install(names)
        # The garbage collector looks for new kinds only twice a minute.
        self.restart("controller-manager")
        self._wait_ready(*(name for name in names if name != "crds"))

    def kill(self, name: str) -> None:
        self.processes[name].kill()

    def restart(self, name: str) -> None:
        """Kills the program if it runs, starts it, and waits until it serves."""
        self.kill(name)
        self.processes[name].start()
        self._wait_ready(name)

    def start_operator(self, arguments: Sequence[str] = ()) -> None:
        self.processes["operator"] = operator_process(self.dir.operator_kubeconfig, self.dir.log("operator"), arguments)
        self.restart("operator")

    def _start(self) -> None:
        lab, folder = self.dir, self._programs.bin
        self._prepare()
        self.api = Api(Connection.load(lab.kubeconfig))
        # etcd refuses to run on Arm unless told that this is meant.
        self._run("etcd", folder / "etcd", *components.etcd(lab), ETCD_UNSUPPORTED_ARCH="arm64")
        self._wait_ready("etcd")
        self._run("apiserver", folder / "kube-apiserver", *components.apiserver(lab))
        self._install([name for name in ("crds", "jobset", "kueue") if getattr(self.options, name)])
        # The controllers start after the CRDs are installed, so that the garbage collector knows them at once.
        has_real_nodes = bool(self.options.fleet.real_pools())
        controllers = components.controller_manager(lab, real_nodes=has_real_nodes)
        self._run("controller-manager", folder / "kube-controller-manager", *controllers)
        self._run("scheduler", folder / "kube-scheduler", *components.scheduler(lab))
        self._run("standins", sys.executable, "-m", "slicewright.lab.standins", lab.root, str(self.options.pod_seconds))
        addons.install_operator_identity(self.api, lab)
        set_fleet(self.api, lab, self.options.fleet)
        if has_real_nodes:
            self._run("sandbox", sys.executable, "-m", "slicewright.lab.real.sandbox", lab.root)
        self._wait_ready(*self.processes)

    def _prepare(self) -> None:
        lab = self.dir
        clear(lab)
        lab.run.mkdir(mode=0o700, parents=True)
        pools = self.options.fleet.real_pools()
        for name in (*_LOGS, *(node_name(pool, index) for pool in pools for index in range(pool.initial_nodes))):
            lab.log(name).unlink(missing_ok=True)
        self._ports = lab_ports(lab, _PORTS)
        pki.write_keys(lab.run)
        (lab.run / "webhook").mkdir()
        for name in ("tls.crt", "tls.key"):
            shutil.copy(lab.run / name, lab.run / "webhook")
        token = secrets.token_urlsafe()
        write_atomically(lab.run / "tokens.csv", f"{token},lab-admin,lab-admin,system:masters\n")
        connection = Connection(f"https://127.0.0.1:{lab.port('apiserver')}", (lab.run / "ca.crt").read_text(), token)
        write_atomically(lab.kubeconfig, connection.kubeconfig())
        write_atomically(
            lab.node_kubeconfig, replace(connection, server=f"https://{addresses.API_SERVER}").kubeconfig()
        )
        link_kubectl(lab, self._programs.bin / "kubectl")

    def _install(self, names: Sequence[str]) -> None:
        lab = self.dir
        modules = [program for program in (self._programs.jobset, self._programs.kueue) if program.name in names]
        # The CRDs are read while the API server is still starting.
        definitions = [crd for program in modules for crd in addons.module_crds(lab, program)]
        definitions += addons.gke_crds() + (crds() if "crds" in names else [])
        self._wait_ready("apiserver")
        addons.install_crds(self.api, definitions)
        for program in modules:
            is_kueue = program.name == "kueue"
            for obj in addons.webhooks(lab, program) + (addons.kueue_secret(lab) if is_kueue else []):
                self.api.apply(obj)
            if is_kueue:
                self._run("kueue", program.binary, *components.kueue(lab, self.options.kueue_config))
            else:
                self._run("jobset", program.binary, *components.jobset(lab, self.options.jobset_config))

    def _run(self, name: str, *command: str | Path, **env: str) -> None:
        # Memory is plentiful and cores are few, so Go collects garbage less often.
        process = Process(command, self.dir.log(name), cwd=self.dir.run, env={"GOGC": "200"} | env)
        self.processes[name] = process
        process.start()

    def _wait_ready(self, *names: str) -> None:
        probes: dict[str, Callable[[], object]] = {
            "etcd": lambda: self._answers("etcd", "/health"),
            "apiserver": lambda: self.api.request("GET", "/readyz"),
            "controller-manager": lambda: self.api.find("ServiceAccount", "default"),
            "scheduler": lambda: True,
            "jobset": lambda: self._answers("jobset-health", "/readyz") and _listens(self.dir, "jobset"),
            "kueue": lambda: self._answers("kueue-health", "/readyz") and _listens(self.dir, "kueue"),
            "standins": lambda: standins.READY in self.processes["standins"].output(),
            "sandbox": self._real_nodes_are_ready,
            "operator": lambda: OPERATOR_READY in self.processes["operator"].output(),
        }

        def ready() -> bool:
            for name in names:
                if not self.processes[name].running:
                    raise LabError(f"{name} exited. The end of {self.dir.log(name)}:\n{self.dir.tail(name)}")
            try:
                while pending and probes[pending[0]]():
                    pending.pop(0)
            except ApiError, urllib3.exceptions.HTTPError:
                return False
            return not pending

        pending = list(names)
        wait_until(ready, _START_SECONDS, f"{', '.join(names)} (see {self.dir.root / 'logs'})", 0.1)

    def _real_nodes_are_ready(self) -> bool:
        for name, node in real_nodes(self.dir).items():
            if real.MACHINE_FAILED in self.dir.tail(name, 1):
                raise LabError(
                    f"The real node {name} did not start. The end of {self.dir.log(name)}:\n{self.dir.tail(name)}"
                )
            if not node.is_serving(self.api.get("Node", name)):
                return False
        return True

    def _answers(self, port: str, path: str) -> bool:
        return urllib3.request("GET", f"http://127.0.0.1:{self.dir.port(port)}{path}", retries=False).status == 200


def lab_ports(lab: LabDir, names: Sequence[str]) -> dict[str, socket.socket]:
    ports = {name: reserve_port() for name in names}
    write_atomically(lab.ports, json.dumps({name: each.getsockname()[1] for name, each in ports.items()}))
    return ports


def link_kubectl(lab: LabDir, kubectl: Path) -> None:
    lab.kubectl.parent.mkdir(exist_ok=True)
    lab.kubectl.unlink(missing_ok=True)
    lab.kubectl.symlink_to(kubectl)


def _listens(lab: LabDir, port: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", lab.port(port))) == 0


def clear(lab: LabDir) -> None:
    """Removes what only a running lab needs. The logs stay."""
    if lab.run.exists():
        shutil.rmtree(lab.run, ignore_errors=True)
        lab.kubeconfig.unlink(missing_ok=True)
        lab.operator_kubeconfig.unlink(missing_ok=True)
