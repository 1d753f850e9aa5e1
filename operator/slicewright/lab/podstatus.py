"""The pod statuses that a kubelet would write, for the kubelet stand-in and for faults."""

from slicewright.lab.api import Object
from slicewright.lab.nodes import now


def is_finished(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def running(pod: Object) -> Object:
    state = {"running": {"startedAt": now()}}
    return _status(pod, "Running", state, state, _terminated(pod, 0, "Completed"))


def waiting(pod: Object, reason: str, message: str) -> Object:
    state = {"waiting": {"reason": reason, "message": message}}
    return _status(pod, "Pending", state, state, state)


def exited(pod: Object, exit_code: int, reason: str = "", message: str = "") -> Object:
    """The first container exits. If the pod's policy says so, it is restarted in place."""
    policy = pod["spec"].get("restartPolicy")
    if policy == "Never" or (policy == "OnFailure" and exit_code == 0):
        return finished(pod, exit_code, reason, message)
    status = running(pod)
    first = status["containerStatuses"][0]
    first["restartCount"] += 1
    first["lastState"] = _terminated(pod, exit_code, reason, message)
    return status


def finished(pod: Object, exit_code: int, reason: str = "", message: str = "") -> Object:
    """The pod ends for good, with this result for its first container."""
    done = _terminated(pod, 0, "Completed")
    status = _status(pod, "Failed" if exit_code else "Succeeded", done, done, done)
    status["containerStatuses"][0]["state"] = _terminated(pod, exit_code, reason, message)
    return status


def killed(pod: Object) -> Object:
    """The pod is stopped from outside."""
    if pod["status"].get("phase") == "Running":
        return finished(pod, 143)
    return finished(
        pod, 137, "ContainerStatusUnknown", "The container could not be located when the pod was terminated"
    )


def rejected(reason: str, message: str) -> Object:
    """The kubelet turns the pod away before any container is made."""
    return {"phase": "Failed", "reason": reason, "message": message, "startTime": now()}


def disrupted(pod: Object, status: Object, reason: str, message: str) -> Object:
    """Adds the DisruptionTarget condition to a status."""
    mark = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
    conditions = status.get("conditions") or pod["status"].get("conditions", [])
    others = [each for each in conditions if each["type"] != "DisruptionTarget"]
    return status | {"conditions": [*others, mark | {"lastTransitionTime": now()}]}


def as_patch(pod: Object, status: Object) -> Object:
    """A merge patch that is refused if the pod has changed since it was read."""
    return {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}


def _terminated(pod: Object, exit_code: int, reason: str = "", message: str = "") -> Object:
    first: Object = next(iter(pod["status"].get("containerStatuses", [])), {})
    state = {
        "exitCode": exit_code,
        "reason": reason or ("Error" if exit_code else "Completed"),
        "startedAt": first.get("state", {}).get("running", {}).get("startedAt") or now(),
        "finishedAt": now(),
    }
    return {"terminated": state | ({"message": message} if message else {})}


def _status(pod: Object, phase: str, main: Object, sidecar: Object, init: Object) -> Object:
    old = pod["status"]
    known = {each["name"]: each for each in old.get("containerStatuses", []) + old.get("initContainerStatuses", [])}

    def container(spec: Object, state: Object) -> Object:
        before = known.get(spec["name"], {})
        return {
            "name": spec["name"],
            "image": spec["image"],
            "imageID": "",
            "ready": "running" in state,
            "started": "running" in state,
            "restartCount": before.get("restartCount", 0),
            "lastState": before.get("lastState", {}),
            "state": state,
        } | ({} if "waiting" in state else {"containerID": f"lab://{pod['metadata']['uid']}-{spec['name']}"})

    ready: Object = {"status": "True"}
    if phase != "Running":
        reason = {"Pending": "ContainersNotReady", "Succeeded": "PodCompleted", "Failed": "PodFailed"}[phase]
        ready = {"status": "False", "reason": reason}
    ours = {"Initialized": {"status": "True"}, "ContainersReady": ready, "Ready": ready}
    conditions = [each for each in old.get("conditions", []) if each["type"] not in ours]
    conditions += [{"type": kind, "lastTransitionTime": now()} | value for kind, value in ours.items()]
    return {
        "phase": phase,
        "startTime": old.get("startTime") or now(),
        "hostIP": "127.0.0.1",
        "podIP": "127.0.0.1",
        "conditions": conditions,
        "containerStatuses": [container(spec, main) for spec in pod["spec"]["containers"]],
        "initContainerStatuses": [
            container(spec, sidecar if spec.get("restartPolicy") == "Always" else init)
            for spec in pod["spec"].get("initContainers", [])
        ],
    }
