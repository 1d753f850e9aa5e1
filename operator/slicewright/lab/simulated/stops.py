"""Decides when a simulated kubelet rejects or stops a pod, with the reasons and messages of a real kubelet."""

from dataclasses import dataclass

from slicewright.lab.api import Object, condition
from slicewright.lab.nodes import (
    ALLOCATION_ERROR,
    REJECT_PODS,
    RESOURCES,
    SHUTDOWN_SECONDS,
    SHUTTING_DOWN,
    is_booting,
)
from slicewright.lab.simulated.timers import Timers

_LEAST_GRACE = 2
_DEADLINE = "DeadlineExceeded"
_CRITICAL_PRIORITY = 2_000_000_000
_SHUTDOWN = "Pod was terminated in response to imminent node shutdown."
_LOW_DISK = "The node was low on resource: ephemeral-storage. Threshold quantity: 5368709120, available: 1048576Ki. "
_NO_CHIPS = "no healthy devices present; cannot allocate unhealthy devices"


@dataclass(frozen=True, kw_only=True)
class Stop:
    grace: float
    reason: str = ""
    message: str = ""

    @property
    def is_deadline(self) -> bool:
        return self.reason == _DEADLINE

    @property
    def is_disruption(self) -> bool:
        return bool(self.reason) and not self.is_deadline


def rejection(pod: Object, node: Object) -> Object | None:
    """Returns the final status of a pod that this node rejects, or None if the node admits it."""
    chips = _chips(pod)
    if is_shutting_down(node):
        reason, message = "NodeShutdown", "Pod was rejected as the node is shutting down."
    elif _under_pressure(pod, node):
        reason, message = "Evicted", "The node had condition: [DiskPressure]. "
    elif chips and is_booting(node):
        reason, message = _allocation_failed(f"{_NO_CHIPS} {chips}")
    elif REJECT_PODS in node["metadata"].get("annotations", {}) and (chips or not _is_critical(pod)):
        reason, message = _allocation_failed(f"rpc error: code = Unknown desc = {ALLOCATION_ERROR}")
    else:
        return None
    return {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}"}


def stop_from_outside(pod: Object, node: Object, timers: Timers) -> Stop | None:
    grace = pod["spec"]["terminationGracePeriodSeconds"]
    if "deletionTimestamp" in pod["metadata"]:
        return Stop(grace=max(pod["metadata"].get("deletionGracePeriodSeconds", grace), _LEAST_GRACE))
    if is_shutting_down(node):
        grace = max(min(grace, SHUTDOWN_SECONDS), _LEAST_GRACE)
        return Stop(grace=grace, reason="Terminated", message=_SHUTDOWN)
    if _under_pressure(pod, node):
        return Stop(grace=_LEAST_GRACE, reason="Evicted", message=_LOW_DISK)
    if (deadline := pod["spec"].get("activeDeadlineSeconds")) and timers.passed("deadline", deadline):
        message = "Pod was active on the node longer than the specified deadline"
        return Stop(grace=max(grace, _LEAST_GRACE), reason=_DEADLINE, message=message)
    return None


def sidecars_grace(pod: Object) -> float:
    """Returns the grace period that sidecars get after the pod's main containers have ended by themselves."""
    return float(max(pod["spec"]["terminationGracePeriodSeconds"], _LEAST_GRACE))


def is_shutting_down(node: Object) -> bool:
    return SHUTTING_DOWN in condition(node, "Ready").get("message", "")


def _allocation_failed(cause: str) -> tuple[str, str]:
    return "UnexpectedAdmissionError", f"Allocate failed due to {cause}, which is unexpected"


def _under_pressure(pod: Object, node: Object) -> bool:
    return condition(node, "DiskPressure").get("status") == "True" and not _is_critical(pod)


def _is_critical(pod: Object) -> bool:
    return bool(pod["spec"].get("priority", 0) >= _CRITICAL_PRIORITY)


def _chips(pod: Object) -> str | None:
    limits = {name for each in pod["spec"]["containers"] for name in each.get("resources", {}).get("limits", {})}
    return next((name for name in RESOURCES.values() if name in limits), None)
