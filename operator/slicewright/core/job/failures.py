"""Finds out why an attempt's pods ended: through the job's own fault, or through a disruption.

When one pod of a gang is lost, the others fail too, and when one fails its Job deletes the others. So any sign of the
infrastructure outweighs exit codes, and otherwise whatever came first is the cause.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from slicewright.api.hardware import Capacity
from slicewright.api.names import MAIN
from slicewright.api.reasons import Reason
from slicewright.api.status import Cause
from slicewright.core.job.gang import Gang
from slicewright.core.model.children import Children
from slicewright.views.history import Signal
from slicewright.views.jobsets import JobSet
from slicewright.views.nodes import Node
from slicewright.views.pod_ends import BY_KUBELET, End, NodeFault
from slicewright.views.pods import Pod, Rank

_NODE_GONE = ("DeletionByPodGC", "DeletionByTaintManager")
_KILLED = (137, 143)  # the exit codes of SIGKILL and SIGTERM
_NOTICE_SECONDS = 60  # how long Kubernetes may take to notice that a node has failed
_WORKER_LOSS_SECONDS = 120  # a worker lost this long before an elastic job failed may be the cause


def lost(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    """Returns whether the pod has not succeeded and is on a node that is gone or not ready."""
    return bool(pod.node) and pod.phase != "Succeeded" and not (pod.node in nodes and nodes[pod.node].ready)


def stuck(pods: Iterable[Pod], nodes: Mapping[str, Node]) -> list[Pod]:
    """Returns the pods that are being deleted but cannot stop, because their node is gone or not ready."""
    return [pod for pod in pods if pod.deleted and pod.live and lost(pod, nodes)]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    gang: Gang
    jobset: JobSet
    children: Children
    nodes: Mapping[str, Node]
    recorded: Cause | None = None  # what an earlier pass found
    started: bool = True  # all the attempt's pods have been seen running
    all_created: bool = True  # every rank has had a pod, so one that is missing has lost it

    def cause(self) -> Cause | None:
        """Returns why the attempt is ending, or None if nothing shows that it is. Raises NeedsHistory."""
        recorded = self.recorded
        if outside := self.infrastructure() or self._earlier_signal():
            return outside
        if recorded and (recorded.disruption or not self.gang.missing):
            return recorded
        # A kubelet says why it stopped a pod only at the end, so a crash that was seen first may yet be an effect.
        found = self._from_order_of_ends()
        # Until all pods had run, a missing one could be taken for one that was yet to be created.
        revised = found and (found.disruption or not self.started) and self._has_crash
        return found if not recorded or revised else recorded

    @property
    def _has_crash(self) -> bool:
        return any(pod.end == End.CRASHED for pod in self.gang.deciding)

    def _earlier_signal(self) -> Cause | None:
        """A JobSet fails while its other slices still stop, and a kubelet may have begun to stop one of them first."""
        pods = self._suspects() if self.jobset.result else []
        crashed_at = min((pod.ended_at for pod in pods if pod.end == End.CRASHED), default=0)
        for pod in pods:
            if crashed_at and pod.live and pod.end != End.CRASHED:
                signal = self.children.require_history().signals.get(pod.rank)
                if signal and signal.at <= crashed_at and self._is_from_outside(pod.rank, signal):
                    return _deleted(signal.pod)
        return None

    def _from_order_of_ends(self) -> Cause | None:
        pods = self._suspects()
        stopped = sorted(
            (pod for pod in pods if pod.end == End.STOPPED and not self._stopped_by_jobset(pod)),
            key=lambda pod: (pod.end_version or 2**63, pod.deleted_at, pod.name),
        )
        crashed = [pod for pod in pods if pod.end == End.CRASHED]
        missing = self.gang.missing if self.all_created or crashed else []
        if missing and not self.all_created:
            history = self.children.require_history()
            missing = [rank for rank in missing if rank in history.signals or rank in history.completed]
        if not crashed and (stopped or missing):
            # A failed sidecar fails its pod when the program ends, and the Job then stops the ranks that still work.
            crashed = [pod for pod in self.gang.deciding if pod.finished and pod.phase == "Failed"]
            if crashed and any(rank not in self.children.require_history().signals for rank in missing):
                return self._why_missing(missing)
        if crashed:
            return self._crash_or_earlier_stop(crashed, stopped, missing)
        if stopped and (stopped[0].end_version or not missing):
            return _deleted(stopped[0].name, stopped[0].node)
        if missing:
            return self._why_missing(missing)
        return _unknown("The JobSet has ended, and its pods do not show why.") if self.jobset.result else None

    def infrastructure(self) -> Cause | None:
        """Returns the cause if the attempt is ending and any of its pods shows a fault of the infrastructure."""
        pods, spot = self._suspects(), self.gang.spec.resolved.capacity == Capacity.SPOT
        if not (self.recorded or self.jobset.result or any(pod.end for pod in pods)):
            return None
        if self.recorded and self.recorded.disruption and self.recorded.reason != Reason.POD_DELETED:
            return self.recorded
        if self._has_crash:
            # A peer that its Job has stopped leaves an idle node, whose removal is then no sign of a fault.
            pods = [pod for pod in pods if not _stopped_before_node_went(pod, self.nodes)]
        in_order = sorted(pods, key=lambda pod: (pod.only_marked, not (pod.disruption or pod.fault), pod.name))
        return next(filter(None, (_infrastructure(pod, self.nodes, spot) for pod in in_order)), None)

    def _suspects(self) -> list[Pod]:
        gang, jobset = self.gang, self.jobset
        pods = [pod for pod in gang.deciding if pod.rank not in gang.finished]
        if gang.spec.workers_restart_alone and jobset.result == "Failed":
            # A worker that was replaced long ago is not why the JobSet failed.
            workers = [
                pod
                for pod in gang.pods
                if gang.spec.restarts_alone(pod.rank.role)
                and not pod.finished
                and not 0 < pod.deleted < jobset.ended - _WORKER_LOSS_SECONDS
            ]
            # A Job that has had too many restarts deletes all its workers at once, whichever of them crashed.
            crashed = any(pod.end == End.CRASHED for pod in workers)
            pods += [pod for pod in workers if not crashed or pod.end != End.STOPPED or pod.disruption or pod.fault]
        return pods

    def _stopped_by_jobset(self, pod: Pod) -> bool:
        return not pod.end_version and 0 < self.jobset.ended <= pod.deleted_at

    def _crash_or_earlier_stop(self, crashed: Sequence[Pod], stopped: Sequence[Pod], missing: Sequence[Rank]) -> Cause:
        first = min(crashed, key=lambda pod: (pod.ended_at, pod.end_version, pod.name))
        crash, version = _own_fault(first), min(pod.end_version for pod in crashed)
        if first.finished and (first.deleted or first.disruption or first.lost_sidecar):
            message = f"Pod {first.name} had finished when it was lost, and its Job then stopped the other ranks."
            return Cause(reason=Reason.NODE_LOST if first.lost_sidecar else Reason.POD_DELETED, message=message)
        unordered = []
        for pod in stopped:
            if pod.end_version and version:
                is_earlier = pod.end_version < version
            elif pod.deleted_at and first.ended_at and pod.deleted_at != first.ended_at:
                is_earlier = pod.deleted_at < first.ended_at
            else:
                unordered.append(pod)
                continue
            if is_earlier:
                return _deleted(pod.name, pod.node)
        if not (unordered or missing):
            return crash
        history = self.children.require_history()
        stops = [(rank, history.signals.get(rank)) for rank in missing]
        stops += [(pod.rank, Signal(pod.name, pod.deleted_at)) for pod in unordered if pod.deleted_at]
        for rank, stop in stops:
            if stop and self._is_from_outside(rank, stop) and (stop.at <= first.ended_at or not first.ended_at):
                return _deleted(stop.pod)
        for rank, stop in stops:
            if not stop and rank not in history.deletions:
                doubt = f"The pod of {self._name(rank)} was removed unseen, and may have been lost before that."
                return crash.model_copy(
                    update={"reason": Reason.OUTCOME_UNKNOWN, "message": f"{crash.message} {doubt}"}
                )
        return crash

    def _why_missing(self, missing: Sequence[Rank]) -> Cause | None:
        gang, history = self.gang, self.children.require_history()
        signals = [(rank, history.signals[rank]) for rank in missing if rank in history.signals]
        outside = [signal for rank, signal in signals if self._is_from_outside(rank, signal)]
        exited_0 = [rank for rank in missing if rank in history.completed]
        all_exited_0 = self.jobset.result == "Completed" or (
            len(exited_0) == len(missing) and all(pod.end in (End.FINISHED, End.UNCLEAR) for pod in gang.deciding)
        )
        # A rank that nobody stopped may have crashed, and so made its Job stop the others.
        explained = {*history.signals, *history.deletions, *exited_0}
        silent = [rank for rank in missing if rank not in explained]
        if outside and (all_exited_0 or not silent):
            return _deleted(min(outside, key=lambda signal: signal.at).pod)
        if all_exited_0:
            return _unknown(
                f"The pod of {self._name(missing[0])} exited 0 and was removed unseen, so nothing shows whether it "
                "finished its work or was told to stop."
            )
        if self.jobset.result:
            return _unknown(
                f"The pod of {self._name((silent or missing)[0])} failed and was removed unseen, so nothing shows "
                "how its program ended.",
                # A sidecar can fail a pod whose program has finished.
                may_be_done=not signals and not any(pod.end == End.STOPPED for pod in gang.deciding),
            )
        if exited_0 and any(not pod.end for pod in gang.deciding):
            message = f"The pod of {self._name(exited_0[0])} is gone, and the other ranks have not finished."
            return Cause(reason=Reason.POD_DELETED, message=message)
        return None

    def _is_from_outside(self, rank: Rank, signal: Signal) -> bool:
        after_the_end = 0 < self.jobset.ended <= signal.at and self.jobset.result == "Failed"
        return not (after_the_end or self.children.require_history().is_by_job(rank, signal))

    def _name(self, rank: Rank) -> str:
        spec = self.gang.spec
        return (
            "the head"
            if spec.workers_restart_alone
            else f"rank {rank.slice * spec.resolved.hosts_per_slice + rank.host}"
        )


def _where(pod: str, node: str) -> str:
    return f"{pod} on node {node}" if node else pod


def _deleted(pod: str, node: str = "") -> Cause:
    # An eviction is a deletion too, once the pod that showed the difference is gone.
    message = f"Someone deleted pod {_where(pod, node)}." if node else f"Pod {pod} was deleted or evicted."
    return Cause(reason=Reason.POD_DELETED, message=message, pod=pod, node=node)


def _unknown(message: str, *, may_be_done: bool = True) -> Cause:
    return Cause(reason=Reason.OUTCOME_UNKNOWN, message=message, disruption=False, may_be_done=may_be_done)


def _stopped_before_node_went(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    reported = pod.end == End.STOPPED and not pod.live and pod.exit is not None
    return reported and pod.node not in nodes and not (pod.disruption or pod.fault)


def _went_with_node(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    if pod.end == End.UNCLEAR or not lost(pod, nodes):
        return False
    if pod.end != End.CRASHED:
        return True
    # The node of a pod that has crashed is idle, and may be removed at any time.
    if node := nodes.get(pod.node):
        return node.unready_since <= pod.ended_at + _NOTICE_SECONDS
    return pod.exit is not None and pod.exit.code in _KILLED and pod.exit.reason != "OOMKilled"


def _infrastructure(pod: Pod, nodes: Mapping[str, Node], spot: bool) -> Cause | None:
    fault, disruption = (pod.fault, pod.disruption) if pod.end == End.STOPPED else (None, "")

    def cause(reason: Reason, message: str, *, node_at_fault: bool = False) -> Cause:
        return Cause(reason=reason, message=message, pod=pod.name, node=pod.node, node_at_fault=node_at_fault)

    if fault == NodeFault.REJECTION:
        words = pod.message.removeprefix("Pod was rejected: ").removesuffix(".")
        message = f"Node {pod.node} rejected pod {pod.name} ({pod.reason}: {words})."
        return cause(Reason.POD_REJECTED, message, node_at_fault=True)
    if fault == NodeFault.REBOOT:
        message = f"Node {pod.node} or its container runtime restarted, and lost pod {pod.name}."
        return cause(Reason.NODE_LOST, message, node_at_fault=True)
    if fault == NodeFault.SHUTDOWN or disruption in _NODE_GONE or _went_with_node(pod, nodes):
        if spot:
            return cause(Reason.SPOT_RECLAIMED, f"Spot node {pod.node} was reclaimed.")
        return cause(Reason.NODE_LOST, f"Node {pod.node} was lost with pod {pod.name}.", node_at_fault=True)
    where = _where(pod.name, pod.node)
    if disruption == "PreemptionByScheduler":
        return cause(Reason.PREEMPTED, f"The scheduler preempted pod {where} for one of higher priority.")
    if disruption or fault:
        by_node = fault == NodeFault.PRESSURE or disruption == BY_KUBELET
        return cause(Reason.EVICTED, f"Pod {where} was evicted ({disruption or pod.message}).", node_at_fault=by_node)
    return None


def _own_fault(pod: Pod) -> Cause:
    end, reason = pod.helper_exit if pod.finished else pod.exit, Reason.CONTAINER_FAILED
    if end and end.reason == "OOMKilled":
        reason, how = Reason.OUT_OF_MEMORY, f"ran out of memory (OOMKilled, exit code {end.code})"
    elif end and not pod.reason:
        how = f"exited with code {end.code}"
    else:
        how = f"failed ({pod.reason or 'no cause given'})"
    subject = f"Container {end.container} of pod" if end and end.container != MAIN else "Pod"
    words = pod.message or (end.message if end else "")
    message = f"{subject} {_where(pod.name, pod.node)} {how}" + (f": {words.removesuffix('.')}." if words else ".")
    if pod.finished:
        message += " Kubernetes then stopped the ranks that still worked. A native sidecar would not cause that."
    return Cause(
        reason=reason,
        message=message,
        disruption=False,
        pod=pod.name,
        node=pod.node,
        exit_code=end.code if end else None,
    )
