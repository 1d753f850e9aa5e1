"""Maintains a job's status: its runs, attempts, counts and conditions."""

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import FINAL, KEPT_ATTEMPTS, Attempt, Bookkeeping, Cause, JobStatus, Outcome, Phase
from slicewright.core.model.conditions import updated_conditions
from slicewright.core.placement.placements import NODE_FAILURE_LIMIT
from slicewright.util.text import count
from slicewright.util.times import seconds, stamp
from slicewright.views.job import Job
from slicewright.views.jobsets import JobSet

LONGEST_BACKOFF = 600
_MOST_NODES = 16
_PHASE_TIMERS = {
    Phase.PENDING: "queued_seconds",
    Phase.QUEUED: "queued_seconds",
    Phase.STARTING: "starting_seconds",
    Phase.RUNNING: "running_seconds",
}


class StatusBuilder:
    """Builds a job's next status from a copy of the stored one, keeping counts, times and conditions consistent."""

    def __init__(self, job: Job, now: float) -> None:
        self.job, self.now, self.status = job, now, job.status()
        self.warnings: dict[str, tuple[str, str]] = {}  # further conditions: reason and message, by type
        self.wake_at: float | None = None
        self.spec_is_new = False  # no earlier pass has checked this version of the spec
        self.keep_message = False  # leave the stored message if nothing but its figures would change
        self._stored_message, self._stored_outline = self.status.message, _outline(self.status)

    @property
    def bookkeeping(self) -> Bookkeeping:
        return self.status.record

    @property
    def last(self) -> Attempt | None:
        """Returns the newest attempt of this run that has ended."""
        return next(
            (each for each in reversed(self.status.attempts) if each.outcome and each.run == self.status.run), None
        )

    @property
    def open(self) -> Attempt | None:
        attempts = self.status.attempts
        return attempts[-1] if attempts and not attempts[-1].outcome else None

    @property
    def final(self) -> bool:
        return self.status.phase in FINAL

    def is_due(self, since: str | float | None, wait: float) -> bool:
        """Returns whether `wait` seconds have passed since `since`. If not, schedules a reconcile for that time."""
        moment = (since if isinstance(since, float) else seconds(since)) + wait
        if moment > self.now:
            self.wake_at = min(moment, self.wake_at or moment)
        return moment <= self.now

    def start_run(self, work: str, place: str) -> None:
        run = max((self.status.run, *(each.run for each in self.status.attempts))) + 1
        self.restore(JobStatus(run=run, record=Bookkeeping(work=work, place=place)))
        self.spec_is_new = True

    def restore(self, run: JobStatus) -> None:
        """Makes this the job's current run, and keeps what belongs to the job's whole life."""
        run.attempts, run.conditions = self.status.attempts, self.status.conditions
        run.record.serial = self.bookkeeping.serial
        self.status = run

    def begin(self, jobset: str, attempt_spec: AttemptSpec, at: float) -> Attempt:
        status = self.status
        number = status.attempts[-1].number + 1 if status.attempts else 1
        attempt = Attempt(
            number=number, run=status.run, job_set=jobset, hardware=attempt_spec.hardware, queued_at=stamp(at)
        )
        status.attempts = [*status.attempts[1 - KEPT_ATTEMPTS :], attempt]
        self.bookkeeping.retry_at = None
        return attempt

    def end(self, outcome: Outcome, reason: str, message: str, cause: Cause | None = None) -> None:
        if attempt := self.open:
            attempt.outcome, attempt.reason, attempt.message = outcome, str(reason), message
            attempt.ended_at = stamp(self.now)
            if cause:
                attempt.pod, attempt.node, attempt.exit_code = cause.pod, cause.node, cause.exit_code
        self.bookkeeping.cause, self.bookkeeping.newest_pod_at = None, None
        self.stop_start_deadline()

    def discount_queue_time(self, as_if_since: float) -> None:
        """Moves the start of the phase, when the job has been evicted and admitted again since the last pass."""
        if (
            queued := int(as_if_since - seconds(self.bookkeeping.phase_since))
        ) > 0 and self.status.phase == Phase.RUNNING:
            self.status.queued_seconds += queued
            self.bookkeeping.phase_since = stamp(as_if_since)

    def start_deadline_since(self) -> str | None:
        """Returns since when the time has counted. A deadline that the user set counts from the admission."""
        never_paused = self.job.spec.start_deadline_seconds and not self.bookkeeping.blocked_seconds
        return self.open.admitted_at if never_paused and self.open else self.bookkeeping.blocked_since

    def pause_start_deadline(self) -> None:
        if since := self.start_deadline_since():
            self.bookkeeping.blocked_seconds += max(int(self.now - seconds(since)), 1)
        self.bookkeeping.blocked_since = None

    def stop_start_deadline(self) -> None:
        self.bookkeeping.blocked_since, self.bookkeeping.blocked_seconds, self.bookkeeping.held_since = None, 0, None

    def release(self, reason: Reason, message: str) -> None:
        self.end(Outcome.RELEASED, reason, message)

    def fail(self, reason: Reason, message: str) -> None:
        """Fails the job, regardless of its retry policy."""
        self.status.failures += self.open is not None
        self.end(Outcome.FAILED, reason, message)
        self.set_phase(Phase.FAILED, reason, message)

    def record_failure(self, cause: Cause, times: int = 1, *, within_limits: bool = False) -> None:
        """Ends the attempt and counts a failure or a disruption. Fails the job if its retry policy allows no more."""
        status, retry = self.status, self.job.spec.retry
        outcome = Outcome.DISRUPTED if cause.disruption else Outcome.FAILED
        self.end(outcome, cause.reason, cause.message, cause)
        self.restart_wait()
        if cause.node_at_fault and cause.node:
            # A kubelet that rejects one pod will reject the next, so one rejection reaches the limit.
            node_failures = self.bookkeeping.node_failures.pop(cause.node, 0) + (
                NODE_FAILURE_LIMIT if cause.reason == Reason.POD_REJECTED else 1
            )
            self.bookkeeping.node_failures = dict(
                [*self.bookkeeping.node_failures.items(), (cause.node, node_failures)][-_MOST_NODES:]
            )
        if cause.disruption:
            status.disruptions += times
            if status.disruptions > retry.max_disruptions and not within_limits:
                over = f"That makes {count(status.disruptions, 'disruption')}, more than retry.maxDisruptions."
                self.set_phase(Phase.FAILED, Reason.TOO_MANY_DISRUPTIONS, f"{cause.message} {over}")
            elif cause.reason == Reason.POD_REJECTED:
                self.back_off(sum(each.reason == cause.reason and each.run == status.run for each in status.attempts))
            return
        status.failures += 1
        if status.failures <= retry.max_failures and (
            not retry.on_exit_codes or cause.exit_code in retry.on_exit_codes
        ):
            self.back_off(status.failures)
        else:
            logs = f" See: slicewright logs -n {self.job.namespace} {self.job.name}" if cause.pod else ""
            self.set_phase(Phase.FAILED, cause.reason, cause.message + logs)

    def back_off(self, times: int) -> None:
        first = self.job.spec.retry.backoff_seconds
        wait = min(first * 2 ** min(times - 1, 16), max(LONGEST_BACKOFF, first))
        # Times are stored in whole seconds, so round up to never shorten a back-off.
        self.bookkeeping.retry_at = stamp(self.now + wait + 0.999) if wait else None

    def restart_wait(self) -> None:
        """Restarts the wait for hardware, and forgets which offerings have been tried."""
        self.bookkeeping.choice_since, self.bookkeeping.passed = None, []

    def explain(self, phase: Phase, why: Refusal) -> None:
        self.set_phase(Phase.FAILED if why.final else phase, why.reason, why.message)

    def set_phase(self, phase: Phase, reason: str, message: str) -> None:
        status, bookkeeping = self.status, self.bookkeeping
        if phase != status.phase:
            if status.phase in _PHASE_TIMERS and bookkeeping.phase_since:
                elapsed = max(int(self.now - seconds(bookkeeping.phase_since)), 0)
                setattr(status, _PHASE_TIMERS[status.phase], getattr(status, _PHASE_TIMERS[status.phase]) + elapsed)
            bookkeeping.phase_since = stamp(self.now)
        status.phase, status.reason, status.message = phase, str(reason), message
        if phase in FINAL:
            status.completion_time = status.completion_time or stamp(self.now)

    def show_attempt(self, jobset: JobSet | None) -> None:
        """Shows the JobSet's name and hardware in the status, or clears them."""
        status, spec = self.status, jobset.spec if jobset else None
        status.job_set = jobset.name if jobset else ""
        status.resolved, status.hardware, status.wanted_pods = (
            (spec.resolved, spec.hardware, spec.pods) if spec else (None, "", 0)
        )

    def finish(self) -> JobStatus:
        status, phase = self.status, self.status.phase
        status.observed_generation = self.job.generation
        if phase not in (Phase.STARTING, Phase.RUNNING):
            status.ready_pods = status.wanted_pods if phase == Phase.SUCCEEDED else 0
        status.pods = f"{status.ready_pods}/{status.wanted_pods}" if status.wanted_pods else ""
        warnings = {} if self.final else self.warnings
        status.message += "".join(f" {text}" for _, text in warnings.values() if text not in status.message)
        wanted = _standard_conditions(status) | {name: (True, *warnings[name]) for name in sorted(warnings)}
        status.conditions = updated_conditions(status.conditions, wanted, self.job.generation, self.now)
        if self.keep_message and _outline(status) == self._stored_outline:
            status.message = self._stored_message
            wanted |= _standard_conditions(status)
            status.conditions = updated_conditions(status.conditions, wanted, self.job.generation, self.now)
        return status


def _outline(status: JobStatus) -> tuple[object, ...]:
    return status.phase, status.reason, status.observed_generation, [each.type for each in status.conditions]


def _standard_conditions(status: JobStatus) -> dict[str, tuple[bool, str, str]]:
    phase = status.phase
    milestones = {
        "Resolved": status.resolved is not None,
        "Admitted": phase in (Phase.STARTING, Phase.RUNNING),
        "PodsReady": phase == Phase.RUNNING,
    }
    results = {
        "Complete": phase == Phase.SUCCEEDED,
        "Failed": phase == Phase.FAILED,
        # kstatus reads the first of these two that is true.
        "Reconciling": phase not in FINAL,
        "Stalled": phase == Phase.FAILED,
    }
    return {name: (true, name if true else status.reason, "") for name, true in milestones.items()} | {
        name: (true, status.reason, status.message if true else "") for name, true in results.items()
    }
