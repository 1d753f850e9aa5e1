"""Follows the open attempt through its JobSet, Workload and pods, and accounts for each way it can end.

One fault can show as a JobSet restart, a Kueue eviction and a failed JobSet, in any order. It is counted when the
first of them is seen. What the pods show is copied into the status, since they may be gone by the next pass.
"""

from dataclasses import dataclass, field
from functools import cached_property

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.reasons import Reason
from slicewright.api.status import Attempt, Cause, Outcome, Phase
from slicewright.core.job.failures import Evidence, lost, stuck
from slicewright.core.job.gang import Gang, read_gang
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.why_starting import StartDiagnosis, diagnose_start
from slicewright.core.model.children import Children, NeedsLiveRead
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.placement.placements import NODE_FAILURE_LIMIT
from slicewright.util.text import count
from slicewright.util.times import seconds, stamp
from slicewright.views.jobsets import JobSet
from slicewright.views.nodes import NODES
from slicewright.views.pod_ends import End
from slicewright.views.pods import Pod

_WATCH_LAG_SECONDS = 10.0  # how long the pod watch may take to catch up with a JobSet that has ended
_CREATION_SECONDS = 5.0  # a Job that has made no pod for this long may not be going to
_NOT_READY_IN_TIME = "PodsReadyTimeout"
_EVICTIONS = {
    "Preempted": (Reason.PREEMPTED, "Kueue preempted the job for another."),
    "NodeFailures": (Reason.NODE_LOST, "Kueue took the job off a node that failed."),
    _NOT_READY_IN_TIME: (Reason.EVICTED, "Kueue evicted the job, as its pods were not ready in time."),
}
RUN_AGAIN = "To run the job again, delete it and apply it again."


@dataclass
class AttemptTracker:
    builder: StatusBuilder
    children: Children
    snapshot: Snapshot
    jobset: JobSet
    spec: AttemptSpec
    cause: Cause | None = None  # why the attempt is ending, if it is
    gang: Gang = field(init=False)

    def account(self) -> None:
        """Records what has happened since the last pass. The attempt may end, and a new one may begin."""
        finished_before = bool(self.builder.bookkeeping.finished)
        self._read_gang()
        for step in (self._restarts, lambda: self._evictions(finished_before), self._ends, self._refusals):
            if self.builder.open and not self.gang.complete:
                step()
        if self.builder.open:
            self._progress()
        if self.builder.open and self.gang.complete:
            self._succeed()

    @property
    def stopping(self) -> bool:
        return not self.gang.complete and (bool(self.cause or self.jobset.result) or not self.admitted)

    @property
    def admitted(self) -> bool:
        workload = self.children.workload
        evicted = workload and (workload.evicted or (workload.evictions and not workload.admitted))
        return not self.jobset.suspended and not evicted

    @property
    def pods(self) -> list[Pod]:
        """Returns the attempt's pods that are not being deleted."""
        return [pod for pod in self.gang.pods if not pod.deleted]

    @cached_property
    def start(self) -> StartDiagnosis:
        """Explains why some pods of an admitted attempt are not running."""
        return diagnose_start(self.spec, self.pods, self.children, self.snapshot, self.builder.now)

    @property
    def _attempt(self) -> Attempt:
        assert self.builder.open
        return self.builder.open

    def _read_gang(self) -> None:
        bookkeeping = self.builder.bookkeeping
        self.gang = read_gang(self.jobset, self.children, bookkeeping, bookkeeping.restarts)
        bookkeeping.finished = self.gang.finished_text

    def _evidence(self, *, all_created: bool = False) -> Evidence:
        return Evidence(
            gang=self.gang,
            jobset=self.jobset,
            children=self.children,
            nodes=self.snapshot[NODES],
            recorded=self.builder.bookkeeping.cause,
            started=bool(self._attempt.started_at),
            all_created=all_created,
        )

    def _follows_disruption(self) -> bool:
        """Returns whether the attempt has yet to start after a disruption, whose other signs may still be coming."""
        last = self.builder.last
        follows = last is not None and last.outcome == Outcome.DISRUPTED and last.job_set == self.jobset.name
        return follows and not self._attempt.started_at

    def _continue_after(self, cause: Cause, times: int, *, reusable: bool = True) -> None:
        """Counts a disruption, and opens a new attempt on the same JobSet unless the job must end, wait or move."""
        builder, bookkeeping, jobset = self.builder, self.builder.bookkeeping, self.jobset
        # While the operator was away, the next attempt may have run to its end. It is then too late to forbid it.
        too_late = (
            jobset.result == "Completed" or read_gang(jobset, self.children, bookkeeping, jobset.restarts).complete
        )
        builder.record_failure(cause, times, within_limits=too_late)
        avoided = cause.node_at_fault and bookkeeping.node_failures.get(cause.node) == NODE_FAILURE_LIMIT
        host_taken = cause.reason == Reason.PREEMPTED and cause.pod
        wanted = reusable and not (avoided or host_taken or bookkeeping.retry_at)
        if not builder.final and (too_late or wanted or (reusable and jobset.result)):
            builder.begin(jobset.name, self.spec, builder.now)

    def _restarts(self) -> None:
        bookkeeping = self.builder.bookkeeping
        if (new := self.jobset.restarts - bookkeeping.restarts) <= 0:
            return
        cause = self._evidence().infrastructure()
        new -= self._follows_disruption() and not (cause and (self._attempt.admitted_at or self.admitted))
        bookkeeping.restarts, bookkeeping.finished, bookkeeping.cause = self.jobset.restarts, "", None
        if new:
            unseen = Cause(reason=Reason.EVICTED, message="A pod was evicted, or lost with its node.")
            self._continue_after(cause or unseen, new)
        self._read_gang()

    def _evictions(self, finished_before: bool) -> None:
        builder, workload, attempt = self.builder, self.children.workload, self._attempt
        bookkeeping = builder.bookkeeping
        if not workload or workload.evictions == bookkeeping.evictions:
            return
        new, bookkeeping.evictions = workload.evictions - bookkeeping.evictions, workload.evictions
        reason, message = _EVICTIONS.get(
            workload.eviction, (Reason.EVICTED, f"Kueue evicted the job ({workload.eviction}).")
        )
        cause = Cause(reason=reason, message=message)
        if workload.admitted and not workload.evicted:
            builder.discount_queue_time(workload.admitted_at - (workload.past_seconds - bookkeeping.past_seconds))
        # If the job has been admitted again, its pods may be those of the next attempt.
        crashed = not self.admitted and any(pod.end == End.CRASHED for pod in self.gang.deciding)
        seen = self._evidence().cause() if crashed or bookkeeping.cause else self._evidence().infrastructure()
        if seen and not seen.disruption and reason != Reason.NODE_LOST:
            builder.record_failure(seen)
        elif new < 0 or not (attempt.admitted_at or reason == Reason.PREEMPTED):
            pass
        elif (workload.eviction == _NOT_READY_IN_TIME and not attempt.started_at) or (
            reason == Reason.NODE_LOST and self._follows_disruption()
        ):
            builder.pause_start_deadline()
            attempt.admitted_at, bookkeeping.cause = None, None
        else:
            if reason == Reason.NODE_LOST and seen and seen.disruption and seen.reason != Reason.POD_DELETED:
                cause = seen
            # A Job remembers its finished ranks, and would come back without them.
            self._continue_after(cause, new, reusable=not (finished_before and bookkeeping.finished))
        self._read_gang()

    def _ends(self) -> None:
        builder, jobset, gang = self.builder, self.jobset, self.gang
        # A Job waits for ever for a pod that no kubelet can stop, so the JobSet would neither fail nor restart.
        stuck_pods = stuck(self.children.pods, self.snapshot[NODES])
        is_stuck = any(not self.spec.restarts_alone(pod.rank.role) for pod in stuck_pods)
        spoilt = gang.has_leftovers or (
            (is_stuck or (jobset.result and not self.admitted)) and self._follows_disruption()
        )
        if spoilt and jobset.result != "Completed":
            builder.release(Reason.MOVED, "The last disruption left the JobSet unable to start all its pods again.")
            return
        # Kueue's eviction shows first as a suspended JobSet, and is counted when its Workload says why.
        if not (self.admitted or jobset.result or is_stuck) or (not is_stuck and self._pods_are_behind()):
            return
        self.cause = cause = self._evidence(all_created=self._all_created()).cause() or self._replacement()
        if cause and not any(pod.only_marked and pod.name == cause.pod for pod in gang.pods):
            builder.bookkeeping.cause = cause
        if not cause:
            if is_stuck:
                builder.release(Reason.MOVED, "A pod of the last attempt cannot be stopped.")
        elif cause.may_be_done:
            builder.fail(Reason.OUTCOME_UNKNOWN, f"{cause.message} Check its output. {RUN_AGAIN}")
        elif jobset.result or is_stuck:
            builder.record_failure(cause)
        elif self._jobset_will_not_end(cause):
            if not self.children.read_live:
                raise NeedsLiveRead  # Kueue may have suspended the JobSet
            builder.record_failure(cause)

    def _pods_are_behind(self) -> bool:
        """Returns whether the JobSet has ended and its pods do not show it yet."""
        jobset, gang, read_live = self.jobset, self.gang, self.children.read_live
        # A JobSet fails while its other slices still run, and a Pathways job fails through its workers.
        shown = read_live and jobset.result == "Failed" and (gang.missing or any(pod.end for pod in gang.pods))
        if not jobset.result or all(pod.end for pod in gang.deciding) or shown:
            return False
        if not self.builder.is_due(jobset.ended, _WATCH_LAG_SECONDS):
            return True
        if not read_live:
            raise NeedsLiveRead
        return False

    def _all_created(self) -> bool:
        """Returns whether a rank without a pod may have lost it, and is not merely waiting for one."""
        if self._attempt.started_at or self.jobset.result:
            return True
        pods = self.gang.deciding
        if not any(pod.phase == "Running" for pod in pods) or any(pod.end == End.CRASHED for pod in pods):
            return False
        return bool(self.gang.missing) and self.builder.is_due(max(pod.created for pod in pods), _CREATION_SECONDS)

    def _replacement(self) -> Cause | None:
        """A Job replaces a pod that vanishes before it has ended, and the new one cannot join the others."""
        newest = seconds(self.builder.bookkeeping.newest_pod_at)
        late = (pod for pod in self.gang.deciding if 0 < newest < pod.created)
        if not (pod := next(late, None)):
            return None
        return Cause(reason=Reason.POD_DELETED, message=f"A pod was removed, and {pod.name} took its place alone.")

    def _jobset_will_not_end(self, cause: Cause) -> bool:
        """Returns whether the Jobs take no notice of the cause, as when a pod saves its state and exits 0."""
        gang = self.gang
        unfinished = [pod for pod in gang.deciding if pod.rank not in gang.finished]
        if not cause.disruption:
            return any(pod.name == cause.pod and pod.phase == "Succeeded" for pod in unfinished)
        if any(pod.phase == "Failed" and not pod.deleted for pod in unfinished):
            return False
        replaced = len({pod.rank for pod in unfinished}) < len(unfinished) or self._replacement() is not None
        if replaced or any(pod.phase == "Succeeded" for pod in unfinished):
            return True
        return any(rank in self.children.require_history().completed for rank in gang.missing)

    def _refusals(self) -> None:
        workload, jobset = self.children.workload, self.jobset
        invalid = [
            each.message.partition(" is invalid: ")[2]
            for each in self.children.warning_events
            if each.reason == "JobCreationFailed" and each.about == jobset.name and each.uid in ("", jobset.uid)
        ]
        if any(invalid) and not self._attempt.started_at and len(self.pods) < self.spec.pods:
            self.builder.fail(
                Reason.INVALID_SPEC,
                f"The API server refuses the job's pods: {max(invalid)} Correct the job and apply it again.",
            )
        elif workload and workload.refused:
            self.builder.fail(
                Reason.WORKLOAD_REJECTED,
                f"Kueue cannot start the job: {workload.refused} Remove the conflicting setting.",
            )
        elif workload and workload.abandoned and jobset.suspended:
            self.builder.release(Reason.WORKLOAD_REJECTED, "Kueue lost track of the JobSet, so a new one is made.")

    def _progress(self) -> None:
        """Records when the attempt was admitted, how many pods run, and when all of them first ran."""
        builder, bookkeeping, attempt = self.builder, self.builder.bookkeeping, self._attempt
        workload = self.children.workload
        # An eviction that the Workload has yet to show needs to find the attempt admitted.
        was_admitted = attempt.started_at or (attempt.admitted_at and workload and workload.admitted)
        if not (self.admitted or self.jobset.result or self.gang.complete or was_admitted):
            attempt.admitted_at = None
            return
        if not attempt.admitted_at:
            attempt.admitted_at, bookkeeping.previous = stamp(builder.now), ""
            # The autoscaler gets the whole of fallbackAfterSeconds, however long the job was queued, but only once.
            if bookkeeping.choice_since and not (workload and workload.eviction == _NOT_READY_IN_TIME):
                bookkeeping.choice_since = attempt.admitted_at
        if workload and self.admitted:
            bookkeeping.past_seconds = workload.past_seconds
        builder.status.ready_pods = self.gang.ready
        if not attempt.started_at and builder.status.ready_pods >= self.spec.pods:
            attempt.started_at = stamp(builder.now)
            builder.status.start_time = builder.status.start_time or attempt.started_at
            bookkeeping.newest_pod_at = stamp(max((pod.created for pod in self.gang.pods), default=builder.now))
            builder.stop_start_deadline()
            builder.restart_wait()

    def _succeed(self) -> None:
        builder, nodes = self.builder, self.snapshot[NODES]
        # A native sidecar may still be writing the program's output, so the news waits for it if nothing else must.
        flushing = any(
            pod.live and not (pod.lingering or pod.deleted or lost(pod, nodes)) for pod in self.gang.deciding
        )
        undisturbed = self.admitted and not (self.jobset.deleting or self.jobset.result or builder.job.spec.suspend)
        unedited = builder.status.observed_generation == builder.job.generation
        if flushing and undisturbed and unedited and self._attempt.started_at and not builder.bookkeeping.cause:
            return
        message = f"All {count(self.spec.pods, 'pod')} succeeded." if self.spec.pods > 1 else "The pod succeeded."
        message = "The program succeeded." if self.spec.workers_restart_alone else message
        if (workload := self.children.workload) and self.admitted:
            # Kueue may have evicted the job and admitted it again while the operator was away.
            builder.status.disruptions += max(workload.evictions - builder.bookkeeping.evictions, 0)
        builder.end(Outcome.SUCCEEDED, Reason.COMPLETED, message)
        builder.set_phase(Phase.SUCCEEDED, Reason.COMPLETED, message)
