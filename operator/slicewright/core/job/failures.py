"""Finds out why an attempt's pods ended: through the job's own fault, or through a disruption."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from slicewright.api.reasons import Reason
from slicewright.views.nodes import Node
from slicewright.views.pods import Pod

_REJECTIONS = ("UnexpectedAdmissionError", "OutOf", "NodeAffinity", "NodePorts", "TopologyAffinityError")
_SHUTDOWNS = ("NodeShutdown", "Shutdown", "Terminated", "NodeLost")
_NODE_GONE = ("DeletionByPodGC", "DeletionByTaintManager")


@dataclass(frozen=True, kw_only=True)
class FailureCause:
    reason: Reason
    message: str
    disruption: bool = True
    pod: Pod | None = None


def lost(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    """Returns whether the pod has not succeeded and is on a node that is gone or not ready."""
    return bool(pod.node) and pod.phase != "Succeeded" and not (pod.node in nodes and nodes[pod.node].ready)


def stuck(pods: Iterable[Pod], nodes: Mapping[str, Node]) -> list[Pod]:
    """Returns the pods that are being deleted but cannot stop, because their node is gone or not ready."""
    return [pod for pod in pods if pod.deleted and pod.live and lost(pod, nodes)]


def failure_cause(pods: Sequence[Pod], nodes: Mapping[str, Node], *, spot: bool) -> FailureCause | None:
    """Returns why the attempt is ending, or None if no pod has failed or been told to stop.

    When one pod of a gang is lost, the others fail too. So any sign of an infrastructure fault outweighs exit codes.
    """
    ended = [
        pod
        for pod in pods
        if pod.phase == "Failed" or pod.exit or pod.interrupted or (pod.live and (pod.disruption or pod.deleted))
    ]
    if not ended:
        return None
    pods = [pod for pod in pods if pod.phase != "Succeeded" or pod.interrupted]
    for pod in sorted(pods, key=lambda pod: (not pod.disruption, pod.name)):
        if cause := _infrastructure(pod, nodes, spot):
            return cause
    # The Job deletes the peers of a failed pod, so a deletion is a cause only if it came first.
    failed = [pod for pod in ended if (pod.exit or pod.phase == "Failed") and not _deleted(pod)]
    first_failure = min(
        failed, key=lambda pod: (pod.exit.at if pod.exit else 0, pod.failed_version, pod.name), default=None
    )
    deleted = min(
        (pod for pod in ended if _deleted(pod)), key=lambda pod: (pod.deleted_version or 2**62, pod.name), default=None
    )
    if first_failure and not (deleted and 0 < deleted.deleted_version < min(pod.failed_version for pod in failed)):
        return _own_fault(first_failure)
    assert deleted
    return FailureCause(reason=Reason.POD_DELETED, message=f"Someone deleted pod {_where(deleted)}.", pod=deleted)


def _deleted(pod: Pod) -> bool:
    """Returns whether the pod was deleted, unless it had already failed by then."""
    if pod.deleted and pod.deleted_version:
        return not pod.failed_version or pod.deleted_version <= pod.failed_version
    return bool(pod.deleted)


def _where(pod: Pod) -> str:
    return f"{pod.name} on node {pod.node}" if pod.node else pod.name


def _infrastructure(pod: Pod, nodes: Mapping[str, Node], spot: bool) -> FailureCause | None:
    if pod.reason.startswith(_REJECTIONS):
        message = f"Node {pod.node} rejected pod {pod.name} ({pod.reason}: {pod.message})."
        return FailureCause(reason=Reason.POD_REJECTED, message=message, pod=pod)
    if lost(pod, nodes) or pod.reason in _SHUTDOWNS or pod.disruption in _NODE_GONE:
        if spot:
            return FailureCause(reason=Reason.SPOT_RECLAIMED, message=f"Spot node {pod.node} was reclaimed.", pod=pod)
        return FailureCause(reason=Reason.NODE_LOST, message=f"Node {pod.node} was lost with pod {pod.name}.", pod=pod)
    if pod.disruption:
        return FailureCause(
            reason=Reason.EVICTED, message=f"Pod {_where(pod)} was evicted ({pod.disruption}).", pod=pod
        )
    return None


def _own_fault(pod: Pod) -> FailureCause:
    end, reason = pod.exit, Reason.CONTAINER_FAILED
    if end and end.reason == "OOMKilled":
        reason, how = Reason.OUT_OF_MEMORY, f"ran out of memory (OOMKilled, exit code {end.code})"
    elif end and not pod.reason:
        how = f"exited with code {end.code}"
    else:
        how = f"failed ({pod.reason or 'no cause given'})"
    subject = f"Container {end.container} of pod" if end and end.container != "main" else "Pod"
    words = pod.message or (end.message if end else "")
    message = f"{subject} {_where(pod)} {how}" + (f": {words.removesuffix('.')}." if words else ".")
    return FailureCause(reason=reason, message=message, disruption=False, pod=pod)
