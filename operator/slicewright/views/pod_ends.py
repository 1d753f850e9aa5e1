"""Reads from one version of a pod how its program ended, and whether anybody had told it to stop."""

from enum import Enum, auto
from typing import NamedTuple

from slicewright.api import labels
from slicewright.util.objects import Json, conditions, holds
from slicewright.util.times import seconds
from slicewright.views.containers import Containers

BY_KUBELET = "TerminationByKubelet"
LOST = ("Unknown", "ContainerStatusUnknown")  # the reasons of a container that a restart of its node has ended
_MARKS = ("DisruptionTarget", "TerminationTarget", "TerminatedByKueue")
_REJECTIONS = ("UnexpectedAdmissionError", "OutOf", "NodeAffinity", "NodePorts", "TopologyAffinityError")
_SHUTDOWNS = ("NodeShutdown", "Shutdown", "Terminated", "NodeLost")
# Every kubelet rejects such a pod, so the node is not at fault.
_BAD_PODS = ("SysctlForbidden", "AppArmor", "PodOS", "PodLevelResourcesNotSupported")
_CLOCK_SKEW = 2  # seconds by which a node's clock may differ from the API server's


class End(Enum):
    FINISHED = auto()  # the program exited 0, and nobody had told it to stop
    CRASHED = auto()  # it failed, and nobody had told it to stop
    STOPPED = auto()  # it was told to stop or lost its node, so its exit code means nothing; it may still run
    UNCLEAR = auto()  # it has ended and been deleted, and the pod no longer shows which came first


class NodeFault(Enum):
    REJECTION = auto()
    PRESSURE = auto()
    SHUTDOWN = auto()
    REBOOT = auto()


class Ending(NamedTuple):
    end: End | None  # None while the program has yet to end
    disruption: str  # the reason on DisruptionTarget, or on a condition like it
    fault: NodeFault | None
    deleted_at: float  # 0 unless it is being deleted and still shows since when
    reason: str  # the kubelet's, for a pod that it rejected, evicted or stopped


def read_ending(obj: Json, containers: Containers) -> Ending:
    meta, spec, status, found = obj["metadata"], obj["spec"], obj.get("status") or {}, conditions(obj)
    phase, reason, deleted = status.get("phase"), status.get("reason", ""), "deletionTimestamp" in meta
    if reason == "DeadlineExceeded" and labels.STOPPED in (meta.get("annotations") or ()):
        reason = ""
    mark = next((found[name] for name in _MARKS if holds(found, name)), {})
    disruption = mark.get("reason") or mark.get("type", "")
    # A later delete may move the timestamp, and then leaves a grace period of 1 s or, as the kubelet's last does, none.
    grace = meta.get("deletionGracePeriodSeconds", 0)
    deleted_at = seconds(meta["deletionTimestamp"]) - grace if deleted and grace > 1 else 0
    marked_at = seconds(mark.get("lastTransitionTime"))
    if disruption == BY_KUBELET:
        marked_at -= spec.get("terminationGracePeriodSeconds", 30)  # it may be written after the containers stop
    fault = _node_fault(reason, status.get("message", ""), containers, deleted)
    terminal = phase in ("Succeeded", "Failed")

    def end() -> End | None:
        if fault:
            return End.STOPPED
        if spec.get("restartPolicy") == "OnFailure" and containers.exit and not disruption:
            # It restarts in place, until its Job has had enough and deletes it.
            return End.CRASHED if deleted or terminal else None
        # A kubelet that stops a pod may show the exits first, and say why only with the final phase.
        if not (terminal or containers.lingering or (containers.running and (containers.done or containers.exit))):
            return End.STOPPED if disruption or deleted else None
        succeeded = (containers.done or phase == "Succeeded") and not reason
        by_itself = End.FINISHED if succeeded else End.CRASHED
        if not disruption and not deleted:
            return by_itself
        told_at = min(filter(None, (deleted_at, marked_at)), default=0)
        if containers.has_helpers and 0 < containers.ended_at <= told_at - _CLOCK_SKEW:
            return by_itself
        # Deleting or evicting a pod that has already ended looks the same as the last step of stopping one.
        may_be_cleanup = terminal and deleted and not grace and disruption in ("", "EvictionByEvictionAPI")
        return (
            End.UNCLEAR
            if may_be_cleanup and containers.begun and not 0 < marked_at < containers.ended_at
            else End.STOPPED
        )

    return Ending(end(), disruption, fault, deleted_at, reason)


def _node_fault(reason: str, message: str, containers: Containers, deleted: bool) -> NodeFault | None:
    if reason.startswith(_BAD_PODS):
        return None
    if reason in _SHUTDOWNS:
        return NodeFault.SHUTDOWN
    if reason.startswith(_REJECTIONS) or message.startswith(("Pod was rejected", "The node had condition")):
        return NodeFault.REJECTION
    if reason == "Evicted" and message.startswith("The node was low on resource"):
        return NodeFault.PRESSURE
    lost = containers.exit.reason if containers.exit and not reason else ""
    # The kubelet also fails to find the containers of a pod that was deleted before they started.
    return NodeFault.REBOOT if lost in LOST and (lost == "Unknown" or not deleted) else None
