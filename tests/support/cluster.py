"""What an end-to-end test holds: a namespace of its own on a lab, and short ways to act and to wait."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pytest
import yaml

from slicewright.lab import provision
from slicewright.lab.api import ALL, Api, ApiError, Connection, Object, Objects, condition, in_parallel
from slicewright.lab.faults import Faults
from slicewright.lab.fleet import Fleet, parse_fleet
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import POOL_LABEL, REAL
from slicewright.lab.plane import ControlPlane, gke_arguments
from tests.support import cleanup
from tests.support.operator import Operator

IMAGE = "example.com/train:v1"
JOB_LABEL = "slicewright.dev/job"
SOAK = bool(os.environ.get("SLICEWRIGHT_SOAK"))
TIMEOUT = float(os.environ.get("SLICEWRIGHT_TEST_TIMEOUT", 60))
"""Generous, since labs share few cores. A passing test never waits this long."""


class Cluster(Api):
    def __init__(self, lab: LabDir, operator: Operator, plane: ControlPlane | None = None) -> None:
        super().__init__(Connection.load(lab.kubeconfig))
        self.lab = lab
        self.operator = operator
        self.proxy = operator.proxy
        self.faults = Faults(self, lab)
        self._plane = plane
        self._made: list[tuple[str, str, str | None]] = []
        self._extra_operators: list[Operator] = []
        operator.begin_test()
        self.namespace = self.new_namespace()

    @property
    def plane(self) -> ControlPlane:
        assert self._plane, "Only a test with the `private_lab` fixture may touch the control plane's processes."
        return self._plane

    def create(self, obj: Object, *, dry_run: bool = False) -> Object:
        made = super().create(obj, dry_run=dry_run)
        return made if dry_run else self._track(made)

    def apply(self, obj: Object, *, manager: str = "test") -> Object:
        existed = self.find(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
        made = super().apply(obj, manager=manager)
        return made if existed else self._track(made)

    def new_namespace(self, labels: Mapping[str, str] | None = None) -> str:
        name = f"test-{secrets.token_hex(4)}"
        self.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        self.ensure({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}})
        return name

    def kubectl(self, *args: str | Path, input: str | None = None, check: bool = True) -> Completed:
        return self.run(self.lab.kubectl, *args, input=input, check=check)

    def cli(self, *args: str | Path, input: str | None = None, check: bool = True) -> Completed:
        return self.run(sys.executable, "-m", "slicewright", *args, input=input, check=check)

    def run(self, *command: str | Path, input: str | None = None, check: bool = True) -> Completed:
        done = subprocess.run(command, input=input or "", env=self.env, capture_output=True, text=True, timeout=120)
        assert not check or done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    @property
    def kubeconfig(self) -> Path:
        """The administrator's, with this test's namespace as the default."""
        path = self.lab.run / f"{self.namespace}.kubeconfig"
        if not path.exists():
            path.write_text(self.connection.kubeconfig(self.namespace))
        return path

    @property
    def env(self) -> dict[str, str]:
        """For child processes: this test's kubeconfig, with kubectl and our commands on the path."""
        path = os.pathsep.join([str(self.lab.kubectl.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
        cache = str(self.lab.run / "kubectl-cache")
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": cache, "PATH": path}

    def set_fleet(self, **fleet: Any) -> None:
        """Changes these top-level fields of the fleet file. Nodes exist, or are gone, when it returns."""
        provision.set_fleet(self, self.lab, parse_fleet(provision.current_fleet(self.lab).to_data() | fleet))

    def add_pools(self, *pools: Object) -> None:
        """Each as in a fleet file. One that has the name of an earlier one replaces it."""
        self.set_fleet(pools=self._pools_but(*(pool["name"] for pool in pools)) + list(pools))

    def remove_pools(self, *names: str) -> None:
        self.set_fleet(pools=self._pools_but(*names))

    def nodes(self, pool: str | None = None) -> list[str]:
        return [
            node["metadata"]["name"]
            for node in self.list("Node", labels=f"{POOL_LABEL}={pool}" if pool else f"!{REAL}")
        ]

    def use_gke(self, *args: str) -> None:
        """Restarts the operator so that it reads the stand-in for Google's APIs, which serves the fleet."""
        self.operator.start(*gke_arguments(self.lab), *args)

    def google_error(self, api: str, error: str | None) -> None:
        self.faults.google_error(api, error)

    def second_operator(self) -> Operator:
        """Not started yet, and with a proxy and a log of its own."""
        operator = Operator(self.lab, f"operator-{len(self._extra_operators) + 2}")
        operator.begin_test()
        self._extra_operators.append(operator)
        return operator

    def submit(self, name: str, *, metadata: Object | None = None, **spec: Any) -> Object:
        metadata = {"name": name} | (metadata or {})
        return self.create({"kind": "AcceleratorJob", "metadata": metadata, "spec": {"image": IMAGE} | spec})

    def job(self, name: str, namespace: str | None = None) -> Object:
        """With `status` always there."""
        return {"status": {}} | self.get("AcceleratorJob", name, namespace)

    def edit(self, name: str, **spec: Any) -> Object:
        return self.patch("AcceleratorJob", name, {"spec": spec})

    def jobsets(self, job: str, namespace: str | None = None) -> Objects:
        return self.list("JobSet", namespace, labels=f"{JOB_LABEL}={job}")

    def pods(self, job: str, namespace: str | None = None, *, phase: str | None = None) -> Objects:
        return self.list("Pod", namespace, labels=f"{JOB_LABEL}={job}", fields=phase and f"status.phase={phase}")

    def events(self, name: str, namespace: str | None = None) -> Objects:
        return self.list("Event", namespace, fields=f"involvedObject.name={name}")

    def versions(self, kind: str, since: str) -> Objects:
        """Every version of these objects after a resource version, in order."""
        path = f"{self.path(kind)}?watch=true&resourceVersion={since}&timeoutSeconds=1"
        return [json.loads(line)["object"] for line in self.kubectl("get", "--raw", path).stdout.splitlines()]

    def latest_version(self) -> str:
        return self.request("GET", self.path("Namespace"), limit="1")["metadata"]["resourceVersion"]

    def finish_pods(self, job: str, exit_code: int = 0, *, namespace: str | None = None, **how: Any) -> None:
        """Ends the job's running pods, once it has some and none is pending. `how` takes `oom` and `message`."""
        __tracebackhide__ = True

        def settled() -> Objects:
            pods = [pod for pod in self.pods(job, namespace) if "deletionTimestamp" not in pod["metadata"]]
            phases = {pod["status"]["phase"] for pod in pods}
            return pods if "Running" in phases and "Pending" not in phases else []

        names = [pod["metadata"]["name"] for pod in self.wait_for(settled, what=f"the pods of {job} to run")]

        def end(name: str) -> None:
            try:
                self.faults.end_pod(name, exit_code, namespace=namespace, **how)
            except ApiError as error:
                # The first failure makes the Job delete its other pods.
                if error.status != 404:
                    raise

        in_parallel(end, names)

    def wait_for[T](self, predicate: Callable[[], T | None], timeout: float = TIMEOUT, what: str = "") -> T:
        """Returns the first true result. A 404, a missing key or a failed assertion means "not yet"."""
        __tracebackhide__ = True
        started = time.monotonic()
        while True:
            try:
                if result := predicate():
                    return result
                last = repr(result)
            except (ApiError, LookupError, AssertionError) as error:
                if isinstance(error, ApiError) and error.status not in (0, 404):
                    raise
                last = repr(error)
            waited = time.monotonic() - started
            if waited > timeout:
                pytest.fail(f"Waited {timeout:g} s for {what or 'a condition'}; last: {last}\n{self.report()}")
            time.sleep(min(0.05 + waited / 20, 0.5))

    def holds(self, predicate: Callable[[], object], seconds: float = 1.5, what: str = "") -> None:
        """For showing that something does not happen: the predicate must stay true for this long."""
        __tracebackhide__ = True
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not predicate():
                pytest.fail(f"{what or 'A condition'} did not hold.\n{self.report()}")
            time.sleep(0.1)

    def wait_job(
        self,
        name: str,
        phase: str | None = None,
        reason: str | None = None,
        *,
        message: str = "",
        namespace: str | None = None,
        timeout: float = TIMEOUT,
    ) -> Object:
        """Returns the job once its status is for the current spec, matches, and has `message` in its message."""
        __tracebackhide__ = True
        wanted = {key: value for key, value in (("phase", phase), ("reason", reason)) if value}

        def reached() -> Object | None:
            job = self.job(name, namespace)
            status = job["status"]
            current = status.get("observedGeneration") == job["metadata"]["generation"]
            return (
                job if current and wanted.items() <= status.items() and message in status.get("message", "") else None
            )

        return self.wait_for(reached, timeout, f"job {name} to be {wanted} {message}".strip())

    def wait_pods(self, job: str, count: int, phase: str = "Running", *, namespace: str | None = None) -> Objects:
        """Exactly this many, not counting those being deleted."""
        __tracebackhide__ = True
        pods: Objects = []

        def counted() -> bool:
            pods[:] = [p for p in self.pods(job, namespace, phase=phase) if "deletionTimestamp" not in p["metadata"]]
            return len(pods) == count

        self.wait_for(counted, what=f"{count} {phase} pods of {job}")
        return pods

    def wait_gone(self, kind: str, name: str, namespace: str | None = None) -> None:
        __tracebackhide__ = True
        self.wait_for(lambda: self.find(kind, name, namespace) is None, what=f"{kind} {name} to go")

    def report(self) -> str:
        """What a person would look at first."""
        state: Object = {}
        try:
            for kind, summary in _SUMMARIES.items():
                found = (
                    self.list(kind, ALL, fields=_NOT_SYSTEM if kind == "Pod" else None)[:12]
                    if self.serves(kind)
                    else []
                )
                state |= {f"{kind} {obj['metadata']['name']}": summary(obj) for obj in found}
        except ApiError as error:
            state["error"] = str(error)
        alive = "running" if self.operator.running else "not running"
        return f"{yaml.safe_dump(state, width=200, sort_keys=False)}--- operator ({alive}) ---\n{self.operator.tail()}"

    def reset(self) -> None:
        """Leaves the lab as empty as a new one."""
        self.close_operators()
        self.operator.end_test()
        self.faults.clear()
        cleanup.remove_work(self)
        real_pools = provision.current_fleet(self.lab).real_pools()
        provision.set_fleet(self, self.lab, Fleet(pools=real_pools))
        restored = [(obj["kind"], obj["metadata"]["name"]) for obj in provision.cluster_objects(Fleet())]
        for kind, name, namespace in reversed(self._made):
            if (kind, name) not in restored:
                self.delete(kind, name, namespace)
        cleanup.remove_fleet(self, real_pools=bool(real_pools))
        # A leader that was killed would keep the next one waiting.
        self.request("DELETE", self.path("Lease", namespace="slicewright-system"))
        self.close()

    def close_operators(self) -> None:
        while self._extra_operators:
            self._extra_operators.pop().close()

    def _track(self, obj: Object) -> Object:
        namespace = obj["metadata"].get("namespace")
        lasting = namespace is None or namespace in cleanup.LASTING_NAMESPACES
        # The fleet's own objects, and namespaces, are removed in other ways.
        if lasting and obj["kind"] not in ("Namespace", "Node", "CSIDriver"):
            self._made.append((obj["kind"], obj["metadata"]["name"], namespace))
        return obj

    def _pools_but(self, *names: str) -> Objects:
        pools = provision.current_fleet(self.lab).to_data().get("pools", [])
        return [pool for pool in pools if pool["name"] not in names]


_NOT_SYSTEM = "metadata.namespace!=kube-system"
Completed = subprocess.CompletedProcess[str]


def _conditions(obj: Object) -> list[str]:
    conditions = obj.get("status", {}).get("conditions") or []
    return [f"{each['type']}={each['status']} {each.get('message', '')}" for each in conditions]


_SUMMARIES: dict[str, Callable[[Object], object]] = {
    "AcceleratorJob": lambda job: job.get("status", {}) | {"conditions": _conditions(job)},
    "JobSet": _conditions,
    "Workload": _conditions,
    "ClusterQueue": _conditions,
    "Pod": lambda pod: (
        f"{pod['status']['phase']} {pod['spec'].get('nodeName') or condition(pod, 'PodScheduled').get('message')}"
    ),
}
