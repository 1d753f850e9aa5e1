"""Follows the open attempt through its JobSet, Workload and pods, and accounts for each way it can end.

One fault can show as a JobSet restart, a Kueue eviction and a failed JobSet, in any order. It is counted when the
first of them is seen. Its pods are then spent, so the others find an attempt that never began and count nothing.
"""

from dataclasses import dataclass, replace

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.hardware import Capacity
from slicewright.api.reasons import Reason
from slicewright.api.status import Outcome, Phase
from slicewright.core.job.failures import FailureCause, failure_cause, lost, stuck
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.why_starting import OWN_FAULTS, slow_start, why_starting
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.placement.placements import NODE_FAILURE_LIMIT
from slicewright.util.text import count
from slicewright.util.times import stamp
from slicewright.views.jobsets import JobSet
from slicewright.views.nodes import NODES
from slicewright.views.pods import Pod

DEFAULT_START_DEADLINE = 600
_SETTLE = 10.0  # seconds for the pods' watch to catch up with a failed JobSet
_SLOW_START = 60
_AFTERSHOCK = 120  # seconds within which a lost worker may be what ended an elastic job
_EVICTIONS = {
    "Preempted": (Reason.PREEMPTED, "Kueue preempted the job for another."),
    "NodeFailures": (Reason.NODE_LOST, "Kueue took the job off a node that failed."),
    "PodsReadyTimeout": (Reason.EVICTED, "Kueue evicted the job, as its pods were not ready in time."),
}


class NeedsLiveRead(Exception):
    """The views may be behind, and the decision is too grave to rest on them."""


@dataclass
class AttemptTracker:
    builder: StatusBuilder
    children: Children
    snapshot: Snapshot
    jobset: JobSet
    attempt_spec: AttemptSpec
    accounted: bool = False  # the pods that have stopped so far have been accounted for

    def follow(self) -> None:
        """Leaves the attempt ended, or open and either explained (if admitted) or still to be explained."""
        for step in (self._restarts, self._evictions, self._ends, self._refusals, self._progress):
            if self.builder.open:
                step()

    @property
    def admitted(self) -> bool:
        workload = self.children.workload
        return not self.jobset.suspended and not (workload and workload.evicted)

    def _cohort(self, *, gone: bool = False) -> list[Pod]:
        """The pods of this attempt. Kueue's evictions leave the restart count alone, so older ones may be about."""
        mine = (self.jobset.name, self.builder.bookkeeping.restarts)
        pods = (*(self.children.gone if gone else ()), *sorted(self.children.pods, key=lambda pod: not pod.stopped))
        # Of the pods that have held a rank, only the last counts. An elastic job's earlier workers may be its end.
        ranks = {
            pod.name if self.attempt_spec.elastic and pod.worker else pod.name.rpartition("-")[0]: pod
            for pod in pods
            if (pod.jobset, pod.restart) == mine
        }
        return [pod for pod in ranks.values() if not pod.accounted and not (self.accounted and pod.stopped)]

    def _cause(self) -> FailureCause | None:
        pods = [pod for pod in self._cohort(gone=True) if self._vital(pod)]
        return failure_cause(pods, self.snapshot[NODES], spot=self.attempt_spec.resolved.capacity == Capacity.SPOT)

    def _vital(self, pod: Pod) -> bool:
        if not (self.attempt_spec.elastic and pod.worker):
            return True
        # A worker that was replaced long ago is not why the JobSet failed.
        return self.jobset.result == "Failed" and not 0 < pod.deleted < self.jobset.ended - _AFTERSHOCK

    def _is_echo(self, cause: FailureCause | None) -> bool:
        """Whether this is the last disruption showing again."""
        attempt, last = self.builder.open, self.builder.last
        follows = last is not None and last.outcome == Outcome.DISRUPTED and last.job_set == self.jobset.name
        own = cause is not None and cause.reason != Reason.POD_DELETED
        if not follows or not attempt or attempt.started_at:
            return False
        return not own or not (attempt.admitted_at or self.admitted)

    def _go_on(self, cause: FailureCause, times: int = 1) -> None:
        """A disruption after which the same JobSet carries on, unless it must change."""
        builder, pod = self.builder, cause.pod
        builder.charge(cause, times)
        if (
            not builder.final
            and not builder.bookkeeping.retry_at
            and not (pod and builder.bookkeeping.node_failures.get(pod.node) == NODE_FAILURE_LIMIT)
        ):
            builder.begin(self.jobset.name, self.attempt_spec, builder.now)

    def _restarts(self) -> None:
        bookkeeping = self.builder.bookkeeping
        if (new := self.jobset.restarts - bookkeeping.restarts) > 0:
            cause = self._cause()
            new -= self._is_echo(cause)
            bookkeeping.restarts = self.jobset.restarts
            if not (cause and cause.disruption and cause.reason != Reason.POD_DELETED):
                cause = FailureCause(reason=Reason.EVICTED, message="A pod was evicted, or lost with its node.")
            if new:
                self._go_on(cause, new)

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
        if reason == Reason.NODE_LOST and self._is_echo(None):
            attempt.admitted_at = None
        elif reason == Reason.NODE_LOST and seen and seen.disruption and seen.reason != Reason.POD_DELETED:
            self._go_on(seen, new)
        else:
            self._go_on(FailureCause(reason=reason, message=message), new)
        self.accounted = workload.evicted or self.jobset.suspended

    def _ends(self) -> None:
        builder, jobset, nodes = self.builder, self.jobset, self.snapshot[NODES]
        if self._saved_and_left():
            return
        if jobset.result == "Completed":
            message = (
                f"All {count(self.attempt_spec.pods, 'pod')} succeeded."
                if self.attempt_spec.pods > 1
                else "The pod succeeded."
            )
            message = "The program succeeded." if self.attempt_spec.elastic else message
            if attempt := builder.open:
                attempt.admitted_at = attempt.admitted_at or stamp(builder.now)
            builder.end(Outcome.SUCCEEDED, Reason.COMPLETED, message)
            builder.say(Phase.SUCCEEDED, Reason.COMPLETED, message)
            return
        # A Job waits for ever for a pod that no kubelet can stop, so the JobSet would neither fail nor restart.
        jammed = any(map(self._vital, stuck(self.children.pods, nodes)))
        if jobset.result != "Failed" and not jammed:
            return
        cause = self._cause()
        behind = not jammed and (not cause or any(pod.live and not pod.deleted for pod in self._cohort()))
        if behind and not self._is_echo(cause) and not self.children.read_live:
            if builder.due(jobset.ended, _SETTLE):
                raise NeedsLiveRead
        elif self._is_echo(cause) and (jammed or not cause or not self.admitted):
            builder.release(Reason.MOVED, "The last disruption left the JobSet unable to go on.")
        else:
            gone = FailureCause(
                reason=Reason.POD_DELETED, message="The JobSet failed, and the pod that caused it was deleted."
            )
            builder.charge(cause or gone)

    def _saved_and_left(self) -> bool:
        """A program that saves a checkpoint on SIGTERM and exits 0 looks to its Job like one that finished."""
        pods = self._cohort(gone=True)
        if not self.admitted or not any(
            pod.interrupted and pod.phase == "Succeeded" and self._vital(pod) for pod in pods
        ):
            return False
        cause = self._cause()
        if not cause or not cause.disruption or self._is_echo(cause):
            return False
        if not self.children.read_live:
            raise NeedsLiveRead
        self.builder.charge(cause)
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
        builder, attempt, pods = self.builder, self.builder.open, self._cohort()
        status, cause = builder.status, self._cause()
        assert attempt
        if not self.admitted and not attempt.admitted_at and not self.jobset.result:
            self.accounted = bool(self.children.pods or self.children.gone)
            return
        if not self.admitted and not attempt.started_at and not self.jobset.result and not cause:
            attempt.admitted_at = None
            return
        if not attempt.admitted_at:
            attempt.admitted_at = stamp(builder.now)
            # The autoscaler gets the whole of fallbackAfterSeconds, however long the queue took.
            builder.bookkeeping.choice_since = builder.bookkeeping.choice_since and attempt.admitted_at
        status.ready_pods = sum(pod.phase in ("Running", "Succeeded") and not pod.deleted for pod in pods)
        if not attempt.started_at and status.ready_pods >= self.attempt_spec.pods:
            attempt.started_at = stamp(builder.now)
            status.start_time = status.start_time or attempt.started_at
            builder.bookkeeping.blocked_since = None
            builder.rewind()
        phase = Phase.RUNNING if attempt.started_at else Phase.STARTING
        if cause or self.jobset.result or not self.admitted:
            # Kueue's eviction shows first as deleted pods, so a deletion is not named until it is judged.
            words = (
                cause.message if cause and cause.reason != Reason.POD_DELETED else "The pods have been told to stop."
            )
            builder.say(phase, Reason.STOPPING, f"{words} Waiting for all of them to end.")
        elif attempt.started_at:
            builder.say(phase, Reason.RUNNING, self._running(pods))
        else:
            self._starting(pods, attempt.admitted_at)
        limit = builder.job.spec.active_deadline_seconds
        if (
            limit
            and builder.open
            and attempt.started_at
            and builder.due(builder.bookkeeping.phase_since, limit - status.running_seconds + 1)
        ):
            builder.fail(
                Reason.ACTIVE_DEADLINE_EXCEEDED,
                f"The job ran for its activeDeadlineSeconds of {limit} and was stopped.",
            )

    def _running(self, pods: list[Pod]) -> str:
        text = f"{count(self.attempt_spec.pods, 'pod')} running on {self.attempt_spec.hardware}."
        if silent := sorted(pod.node for pod in pods if lost(pod, self.snapshot[NODES])):
            return f"{text} Node {silent[0]} does not answer; if that lasts, the job restarts."
        if all(pod.main_done for pod in pods) and any(pod.live for pod in pods) and self._has_helpers():
            return (
                f"{text} The container main has ended and another keeps the hardware: make that one a native sidecar."
            )
        return text

    def _has_helpers(self) -> bool:
        containers = (self.builder.job.spec.pod_template.get("spec") or {}).get("containers")
        return isinstance(containers, list) and any(
            isinstance(each, dict) and each.get("name") != "main" for each in containers
        )

    def _starting(self, pods: list[Pod], admitted_at: str) -> None:
        builder, snapshot, resolved = self.builder, self.snapshot, self.attempt_spec.resolved
        bookkeeping, supply = builder.bookkeeping, snapshot.inventory.supplies.get(resolved.offering)
        placed_by_us = (
            supply is not None and not supply.offering.scalable and resolved.offering in snapshot.quota.managed
        )
        if sent := {pod.sent_to for pod in pods if pod.sent_to and not pod.node and pod.unschedulable}:
            usable = snapshot.memo.get(
                "usable", lambda: {node.hostname for node in snapshot[NODES].values() if node.usable}
            )
            if broken := sorted(sent - usable):
                builder.release(Reason.MOVED, f"Node {broken[0]}, which Kueue had chosen, can no longer be used.")
                return
        why = why_starting(self.attempt_spec, pods, self.children.warning_events, scalable=not placed_by_us)
        if why.reason == Reason.PODS_STARTING and builder.due(admitted_at, _SLOW_START):
            why = replace(why, remedy=slow_start(self.attempt_spec, pods))
        builder.explain(Phase.STARTING, why)
        bookkeeping.blocked_since = (
            (bookkeeping.blocked_since or stamp(builder.now)) if why.reason in OWN_FAULTS else None
        )
        limit = builder.job.spec.start_deadline_seconds
        since = admitted_at if limit else bookkeeping.blocked_since
        if since and builder.due(since, (limit or DEFAULT_START_DEADLINE) + 1):
            late = f"The job did not start within {limit or DEFAULT_START_DEADLINE} s."
            builder.charge(
                FailureCause(reason=Reason.START_DEADLINE_EXCEEDED, message=f"{late} {why.message}", disruption=False)
            )
