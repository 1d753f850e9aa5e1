"""Pods that behave alike on both kinds of node, and the statuses that they went through."""

from dataclasses import dataclass
from itertools import groupby

from slicewright.lab.real.image import PYTHON


@dataclass(frozen=True, kw_only=True)
class Program:
    """What a container does. Real nodes run it as a script, and simulated ones read it from annotations."""

    seconds: float = 0  # 0: until it is stopped
    exit_code: int = 0
    stop_seconds: float = 0
    stop_exit_code: int = 143
    sidecar: bool = False

    def container(self, name):
        on_term = f"sleep {self.stop_seconds}; exit {self.stop_exit_code}"
        script = f"trap '{on_term}' TERM; sleep {self.seconds or 'infinity'} & wait; exit {self.exit_code}"
        policy = {"restartPolicy": "Always"} if self.sidecar else {}
        return {"name": name, "image": PYTHON, "command": ["sh", "-c", script]} | policy

    def annotations(self, name):
        fields = ("seconds", "exit_code", "stop_seconds", "stop_exit_code")
        return {f"lab.slicewright.dev/{each.replace('_', '-')}.{name}": str(getattr(self, each)) for each in fields}


@dataclass(frozen=True, kw_only=True)
class Scenario:
    ends: str
    """The last status, as `summary` puts it."""
    main: Program = Program()
    beside: Program | None = None
    init: tuple[Program, ...] = ()
    container: dict | None = None
    spec: dict | None = None
    fault_at: str | None = "main running"
    """The fault comes once the status has this in it. With None, the pod is created after the fault."""

    def pod(self, name, node):
        plain = {"main": self.main} | ({"beside": self.beside} if self.beside else {})
        init = {f"init{index}": program for index, program in enumerate(self.init)}
        annotations = {k: v for each, program in (plain | init).items() for k, v in program.annotations(each).items()}
        spec = {
            "nodeName": node,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 4,
            "initContainers": [program.container(each) for each, program in init.items()],
            "containers": [program.container(each) | (self.container or {}) for each, program in plain.items()],
        }
        # The finalizer keeps a deleted pod in view, as a Job's would.
        metadata = {"name": name, "annotations": annotations, "finalizers": ["example.com/keep"]}
        return {"kind": "Pod", "metadata": metadata, "spec": spec | (self.spec or {})}


def summary(pod):
    """One line with the phase, the reason, each container's state, and the conditions that are true."""
    status = pod["status"]
    containers = status.get("initContainerStatuses", []) + sorted(
        status.get("containerStatuses", []), key=lambda each: each["name"], reverse=True
    )
    conditions = sorted(
        each["reason"] if each["type"] == "DisruptionTarget" else each["type"]
        for each in status.get("conditions", [])
        if each["status"] == "True" and each["type"] in ("Initialized", "Ready", "DisruptionTarget")
    )
    head = f"{status['phase']} {status.get('reason', '')}".strip()
    return " | ".join(filter(None, [head, ", ".join(map(_container, containers)), " ".join(conditions)]))


def _container(status):
    ((kind, state),) = status["state"].items()
    words = [status["name"], state.get("reason", kind), state.get("exitCode")]
    if status["restartCount"]:
        words.append(f"restarts={status['restartCount']}")
    return " ".join(str(word) for word in words if word is not None)


def histories(cluster, since):
    """For each pod of the namespace, every different summary after this resource version."""
    seen = {}
    for pod in cluster.versions("Pod", since):
        seen.setdefault(pod["metadata"]["name"], []).append(summary(pod))
    return {name: [line for line, _ in groupby(lines)] for name, lines in seen.items()}
