"""Follows the open attempt through its JobSet, Workload and pods, and accounts for each way it can end.

One fault can show as a JobSet restart, a Kueue eviction and a failed JobSet, in any order. It is counted when the
first of them is seen. Its pods are then marked as accounted for, so the later signs are not counted again.
"""

from dataclasses import dataclass, field
from functools import cached_property

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.hardware import Capacity
from slicewright.api.reasons import Reason
from slicewright.api.status import Outcome, Phase
from slicewright.core.job.failures import FailureCause, failure_cause, stuck
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.why_starting import StartDiagnosis, diagnose_start
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.placement.placements import NODE_FAILURE_LIMIT
from slicewright.util.text import count
from slicewright.util.times import stamp
from slicewright.views.jobsets import JobSet
from slicewright.views.nodes import NODES
from slicewright.views.pods import Pod

_WATCH_LAG_SECONDS = 10.0  # how long the pod watch may take to catch up with a failed JobSet
_WORKER_LOSS_SECONDS = 120  # a worker lost this long before an elastic job failed may be the cause
_EVICTIONS = {
    "Preempted": (Reason.PREEMPTED, "Kueue preempted the job for another."),
    "NodeFailures": (Reason.NODE_LOST, "Kueue took the job off a node that failed."),
    "PodsReadyTimeout": (Reason.EVICTED, "Kueue evicted the job, as its pods were not ready in time."),
}


class NeedsLiveRead(Exception):
    """Raised when the cache may be stale and the decision is too risky to make without reading the API server."""


@dataclass
class AttemptTracker:
    builder: StatusBuilder
    children: Children
    snapshot: Snapshot
    jobset: JobSet
    spec: AttemptSpec
    accounted: bool = False  # the pods that have stopped so far have been accounted for
    pods: list[Pod] = field(default_factory=list)  # `pods` and `cause` are set once the attempt is admitted
    cause: FailureCause | None = None

    def account(self) -> None:
        """Records what has happened since the last pass. The attempt may end, and a new one may begin."""
        for step in (self._restarts, self._evictions, self._ends, self._refusals, self._progress):
            if self.builder.open:
                step()

    @property
    def stopping(self) -> bool:
        return bool(self.cause or self.jobset.result) or not self.admitted

    @cached_property
    def start(self) -> StartDiagnosis:
        """Explains why some pods of an admitted attempt are not running."""
        offering = self.spec.resolved.offering
        supply = self.snapshot.inventory.supplies.get(offering)
        hosts_chosen = supply is not None and not supply.creates_nodes and offering in self.snapshot.quota.managed
        return diagnose_start(self.spec, self.pods, self.children.warning_events, nodes_may_come=not hosts_chosen)

    @property
    def admitted(self) -> bool:
        workload = self.children.workload
        return not self.jobset.suspended and not (workload and workload.evicted)

    def _current_pods(self, *, gone: bool = False) -> list[Pod]:
        """Returns this attempt's pods. A Kueue eviction keeps the restart count, so older pods must be filtered out."""
        mine = (self.jobset.name, self.builder.bookkeeping.restarts)
        pods = (*(self.children.gone if gone else ()), *sorted(self.children.pods, key=lambda pod: not pod.stopped))
        # Only the newest pod of each rank counts, except in an elastic job, which an earlier worker may have ended.
        ranks = {
            pod.name if self.spec.restarts_alone(pod.role) else pod.name.rpartition("-")[0]: pod
            for pod in pods
            if (pod.jobset, pod.restart) == mine
        }
        return [pod for pod in ranks.values() if not pod.accounted and not (self.accounted and pod.stopped)]

    def _cause(self) -> FailureCause | None:
        pods = [pod for pod in self._current_pods(gone=True) if self._can_end_attempt(pod)]
        return failure_cause(pods, self.snapshot[NODES], spot=self.spec.resolved.capacity == Capacity.SPOT)

    def _can_end_attempt(self, pod: Pod) -> bool:
        if not (self.spec.restarts_alone(pod.role)):
            return True
        # A worker that was replaced long ago is not why the JobSet failed.
        return self.jobset.result == "Failed" and not 0 < pod.deleted < self.jobset.ended - _WORKER_LOSS_SECONDS

    def _is_last_disruption(self, cause: FailureCause | None) -> bool:
        """Returns whether the cause is only another sign of the disruption that ended the previous attempt."""
        attempt, last = self.builder.open, self.builder.last
        follows = last is not None and last.outcome == Outcome.DISRUPTED and last.job_set == self.jobset.name
        own = cause is not None and cause.reason != Reason.POD_DELETED
        if not follows or not attempt or attempt.started_at:
            return False
        return not own or not (attempt.admitted_at or self.admitted)

    def _continue_after(self, cause: FailureCause, times: int = 1) -> None:
        """Counts a disruption, and opens a new attempt on the same JobSet unless the job must end, wait or move."""
        builder, pod = self.builder, cause.pod
        builder.record_failure(cause, times)
        if (
            not builder.final
            and not builder.bookkeeping.retry_at
            and not (pod and builder.bookkeeping.node_failures.get(pod.node) == NODE_FAILURE_LIMIT)
        ):
            builder.begin(self.jobset.name, self.spec, builder.now)

    def _restarts(self) -> None:
        bookkeeping = self.builder.bookkeeping
        if (new := self.jobset.restarts - bookkeeping.restarts) > 0:
            cause = self._cause()
            new -= self._is_last_disruption(cause)
            bookkeeping.restarts = self.jobset.restarts
            if not (cause and cause.disruption and cause.reason != Reason.POD_DELETED):
                cause = FailureCause(reason=Reason.EVICTED, message="A pod was evicted, or lost with its node.")
            if new:
                self._continue_after(cause, new)

    def _evictions(self) -> None:
        workload, bookkeeping, attempt = self.children.workload, self.builder.bookkeeping, self.builder.open
        if not workload or not attempt or workload.evictions == bookkeeping.evictions:
            return
        new, bookkeeping.evictions = workload.evictions - bookkeeping.evictions, workload.evictions
        if new < 0 or not (attempt.admitted_at or workload.eviction == "Preempted"):
            return
        reason, message = _EVICTIONS.get(
            workload.eviction, (Reason.EVICTED, f"Kueue evicted the job ({workload.eviction}).")
        )
        seen = self._cause()
        if reason == Reason.NODE_LOST and self._is_last_disruption(None):
            attempt.admitted_at = None
        elif reason == Reason.NODE_LOST and seen and seen.disruption and seen.reason != Reason.POD_DELETED:
            self._continue_after(seen, new)
        else:
            self._continue_after(FailureCause(reason=reason, message=message), new)
        self.accounted = workload.evicted or self.jobset.suspended

    def _ends(self) -> None:
        builder, jobset, nodes = self.builder, self.jobset, self.snapshot[NODES]
        if self._exited_on_sigterm():
            return
        if jobset.result == "Completed":
            message = f"All {count(self.spec.pods, 'pod')} succeeded." if self.spec.pods > 1 else "The pod succeeded."
            message = "The program succeeded." if self.spec.workers_restart_alone else message
            if attempt := builder.open:
                attempt.admitted_at = attempt.admitted_at or stamp(builder.now)
            builder.end(Outcome.SUCCEEDED, Reason.COMPLETED, message)
            builder.set_phase(Phase.SUCCEEDED, Reason.COMPLETED, message)
            return
        # A Job waits for ever for a pod that no kubelet can stop, so the JobSet would neither fail nor restart.
        has_stuck_pod = any(map(self._can_end_attempt, stuck(self.children.pods, nodes)))
        if jobset.result != "Failed" and not has_stuck_pod:
            return
        cause = self._cause()
        lagging = not has_stuck_pod and (not cause or any(pod.live and not pod.deleted for pod in self._current_pods()))
        if lagging and not self._is_last_disruption(cause) and not self.children.read_live:
            if builder.is_due(jobset.ended, _WATCH_LAG_SECONDS):
                raise NeedsLiveRead
        elif self._is_last_disruption(cause) and (has_stuck_pod or not cause or not self.admitted):
            builder.release(Reason.MOVED, "The last disruption left the JobSet unable to go on.")
        else:
            gone = FailureCause(
                reason=Reason.POD_DELETED, message="The JobSet failed, and the pod that caused it was deleted."
            )
            builder.record_failure(cause or gone)

    def _exited_on_sigterm(self) -> bool:
        """Counts a disruption if a pod exited 0 on SIGTERM, as after a checkpoint, which its Job sees as success."""
        pods = self._current_pods(gone=True)
        if not self.admitted or not any(
            pod.interrupted and pod.phase == "Succeeded" and self._can_end_attempt(pod) for pod in pods
        ):
            return False
        cause = self._cause()
        if not cause or not cause.disruption or self._is_last_disruption(cause):
            return False
        if not self.children.read_live:
            raise NeedsLiveRead
        self.builder.record_failure(cause)
        return True

    def _refusals(self) -> None:
        workload = self.children.workload
        invalid = [
            each
            for each in self.children.warning_events
            if each.reason == "JobCreationFailed" and " is invalid: " in each.message
        ]
        if invalid:
            words = invalid[0].message.partition(" is invalid: ")[2]
            self.builder.fail(
                Reason.INVALID_SPEC,
                f"The API server refuses the job's pods: {words} Correct the job and apply it again.",
            )
        elif workload and workload.refused:
            self.builder.fail(
                Reason.WORKLOAD_REJECTED,
                f"Kueue cannot start the job: {workload.refused} Remove the conflicting setting.",
            )

    def _progress(self) -> None:
        """Records when the attempt was admitted, how many pods run, and when all of them first ran."""
        builder, attempt, pods, cause = self.builder, self.builder.open, self._current_pods(), self._cause()
        assert attempt
        if not self.admitted and not self.jobset.result:
            if not attempt.admitted_at:
                self.accounted = bool(self.children.pods or self.children.gone)
                return
            if not attempt.started_at and not cause:
                attempt.admitted_at = None
                return
        self.pods, self.cause = pods, cause
        if not attempt.admitted_at:
            attempt.admitted_at = stamp(builder.now)
            # The autoscaler gets the whole of fallbackAfterSeconds, however long the job was queued.
            builder.bookkeeping.choice_since = builder.bookkeeping.choice_since and attempt.admitted_at
        builder.status.ready_pods = sum(pod.phase in ("Running", "Succeeded") and not pod.deleted for pod in pods)
        if not attempt.started_at and builder.status.ready_pods >= self.spec.pods:
            attempt.started_at = stamp(builder.now)
            builder.status.start_time = builder.status.start_time or attempt.started_at
            builder.bookkeeping.blocked_since = None
            builder.restart_wait()
