"""Builds pod statuses in the form that a kubelet writes."""

from slicewright.lab.api import Object, condition
from slicewright.lab.nodes import now

type Containers = dict[str, Object]
"""The status of each container, by name, in the order in which they start."""

STARTING = ("ContainerCreating", "PodInitializing")


def is_finished(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_sidecar(container: Object) -> bool:
    return container.get("restartPolicy") == "Always"


def containers_of(pod: Object) -> Containers:
    """Returns copies of the container statuses, which the caller may change. A container with none is waiting."""
    status, init = pod["status"], pod["spec"].get("initContainers", [])
    known = {
        each["name"]: each for key in ("initContainerStatuses", "containerStatuses") for each in status.get(key, [])
    }
    new = {"imageID": "", "restartCount": 0, "lastState": {}, "state": waiting(STARTING[bool(init)])}
    return {
        each["name"]: {"name": each["name"], "image": each["image"]} | new | known.get(each["name"], {})
        for each in init + pod["spec"]["containers"]
    }


def waiting(reason: str, message: str = "") -> Object:
    return {"waiting": {"reason": reason} | ({"message": message} if message else {})}


def running() -> Object:
    return {"running": {"startedAt": now()}}


def terminated(container: Object, exit_code: int, reason: str = "", message: str = "") -> Object:
    state = {
        "exitCode": exit_code,
        "reason": reason or ("Error" if exit_code else "Completed"),
        "startedAt": container["state"].get("running", {}).get("startedAt") or now(),
        "finishedAt": now(),
    }
    return {"terminated": state | ({"message": message} if message else {})}


def exit_code(container: Object) -> int | None:
    code: int | None = container["state"].get("terminated", {}).get("exitCode")
    return code


def lets_next_start(spec: Object, container: Object) -> bool:
    """Returns whether this init container has got far enough for the next container to start."""
    if is_sidecar(spec):
        return "waiting" not in container["state"] or bool(container["lastState"])
    return exit_code(container) == 0


def pod_status(pod: Object, containers: Containers, phase: str, outcome: str | None = None) -> Object:
    """Returns the pod's status. `outcome` is the phase that the pod will end in, if that is already known."""
    init, plain = pod["spec"].get("initContainers", []), pod["spec"]["containers"]

    def report(spec: Object) -> Object:
        container = containers[spec["name"]]
        started = "running" in container["state"]
        ready = started if spec in plain or is_sidecar(spec) else exit_code(container) == 0
        identity = f"lab://{pod['metadata']['uid']}-{spec['name']}-{container['restartCount']}"
        made = {} if "waiting" in container["state"] else {"containerID": identity}
        return container | made | {"ready": ready, "started": started}

    init_reports, reports = list(map(report, init)), list(map(report, plain))
    serving = reports + [each for spec, each in zip(init, init_reports, strict=True) if is_sidecar(spec)]
    initialized = condition(pod, "Initialized").get("status") == "True" or all(
        lets_next_start(spec, containers[spec["name"]]) for spec in init
    )
    unready = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(outcome or phase, "ContainersNotReady")
    ready = _truth(all(each["ready"] for each in serving), unready)
    has_sandbox = phase not in ("Succeeded", "Failed") and any("containerID" in each for each in init_reports + reports)
    conditions = {
        "PodReadyToStartContainers": _truth(has_sandbox),
        "Initialized": _truth(initialized, "ContainersNotInitialized"),
        "Ready": ready,
        "ContainersReady": ready,
    }
    return {
        "phase": phase,
        "startTime": pod["status"].get("startTime") or now(),
        "hostIP": "127.0.0.1",
        "conditions": with_conditions(pod["status"], conditions),
        "initContainerStatuses": init_reports,
        "containerStatuses": reports,
    } | ({"podIP": "127.0.0.1"} if has_sandbox else {})


def with_conditions(status: Object, changes: dict[str, Object]) -> list[Object]:
    """Returns the conditions of a pod's or node's status with these changes applied."""
    conditions = {each["type"]: each for each in status.get("conditions") or []}
    for kind, values in changes.items():
        old = conditions.get(kind, {})
        since = old.get("lastTransitionTime") if old.get("status") == values["status"] else now()
        conditions[kind] = {"type": kind, "lastTransitionTime": since} | values
    return list(conditions.values())


def disrupted(status: Object, reason: str, message: str) -> Object:
    """Returns the change to a status that adds the DisruptionTarget condition."""
    target = {"status": "True", "reason": reason, "message": message}
    return {"conditions": with_conditions(status, {"DisruptionTarget": target})}


def _truth(value: bool, reason: str = "") -> Object:
    return {"status": str(value)} | ({"reason": reason} if reason and not value else {})
