"""Handles a queued job: says why the job waits, and moves it to other hardware when that is better."""

from dataclasses import dataclass, replace

from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Outcome, Phase
from slicewright.core.job.choices import Choices
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.job.edits import valid_requests
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.why_queued import checks_pending, hosts_to_inspect, why_queued
from slicewright.core.model.placement import Placement
from slicewright.core.model.request import HardwareRequest
from slicewright.core.placement.fit import free_units
from slicewright.core.placement.placements import missing_prerequisite, placements
from slicewright.core.planner.choice import idle_alternative, missing_local_queue, queue_entry
from slicewright.core.planner.pending import SHORT_QUEUE
from slicewright.core.request.hardware import describe
from slicewright.core.workload.build import hardware_summary, is_outdated
from slicewright.util.times import stamp
from slicewright.views.workloads import Workload

_ORDINARY_WAITS = (Reason.HARDWARE_BUSY, Reason.WAITING_FOR_KUEUE)
_PASSING = (Reason.EXCEEDS_CAPACITY, Reason.QUEUE_NOT_READY, Reason.EXCEEDS_QUOTA)
_KUEUE_ANSWERS_WITHIN = 10  # seconds


def queued(context: JobContext) -> Effects:
    requests = valid_requests(context)
    return await_hardware(context, requests) if requests else Effects()


def await_hardware(context: JobContext, requests: tuple[HardwareRequest, ...]) -> Effects:
    """Keeps a JobSet that has no quota yet, or has quota and no nodes, on the best hardware that the job allows."""
    job, builder, snapshot, tracker = context.job, context.builder, context.snapshot, context.attempt
    choices, workload, resolved = Choices(requests, builder), context.children.workload, tracker.spec.resolved
    admitted = bool(builder.open and builder.open.admitted_at)
    found = placements(job, choices.current, builder.bookkeeping, snapshot, resolved)
    refusal, possible = (found, []) if isinstance(found, Refusal) else (None, found)
    wait = _Wait(
        context=context,
        choices=choices,
        possible=possible,
        refusal=refusal,
        current=next((each for each in possible if each.candidate.offering.id == resolved.offering), None),
        has_quota=admitted or bool(workload and workload.usage),
    )
    if why := wait.why_jobset_is_stale():
        builder.release(Reason.MOVED, why)
        return Effects()
    choices.check_zones(snapshot)
    effects = Effects(ask_hosts=() if admitted else wait.explain())
    if wait.current and not wait.has_quota:
        upkeep = tuple(missing_local_queue(job, wait.current.assignment))
        effects = replace(effects, upkeep=upkeep, entry=queue_entry(wait.current, possible))
    if target := wait.move():
        return Effects(entry=queue_entry(target, possible))
    if builder.open:
        choices.mention_next()
    return effects


@dataclass(frozen=True, kw_only=True)
class _Wait:
    context: JobContext
    choices: Choices
    possible: list[Placement]
    refusal: Refusal | None  # why no placement is possible
    current: Placement | None  # the JobSet's own placement, if it is still possible
    has_quota: bool

    def why_jobset_is_stale(self) -> str:
        """Returns why the JobSet must be replaced, or an empty string if it may keep waiting."""
        job, snapshot, tracker = self.context.job, self.context.snapshot, self.context.attempt
        edited = tracker.spec.place != self.context.builder.bookkeeping.place
        problem = self.refusal.reason if self.refusal else None
        if (edited or not self.has_quota) and problem != Reason.INVENTORY_UNKNOWN:
            # While a slice is being repaired or its queue is closed, the job keeps its place in the queue.
            repairing = not edited and problem in _PASSING
            if is_outdated(job, self.current, snapshot, tracker.spec) if self.current else not repairing:
                return "The job was edited." if edited else "The hardware or its queue changed."
        if self.has_quota:
            return ""
        if missing := missing_prerequisite(job, snapshot):
            return missing.problem
        if tracker.jobset.asked_priority and not job.spec.priority:
            return "The job's priority was removed, which Kueue does not allow in place."
        return ""

    def explain(self) -> tuple[str, ...]:
        """Says why the job is queued. Returns the nodes whose other pods could give a better explanation."""
        job, builder, snapshot = self.context.job, self.context.builder, self.context.snapshot
        workload, last, why = self.context.children.workload, builder.last, self._why_queued()
        hosts: tuple[str, ...] = ()
        if why.reason in _ORDINARY_WAITS:
            if self.current and workload and _is_turned_down(workload, builder):
                hosts = tuple(hosts_to_inspect(job, self.current.candidate, workload, snapshot))
            if last and last.outcome == Outcome.DISRUPTED:
                reason = Reason.PREEMPTED if last.reason == Reason.PREEMPTED else why.reason
                why = Refusal(reason, f"{last.message} {why.problem}", why.remedy)
        builder.set_phase(Phase.QUEUED, why.reason, why.message)
        builder.keep_message = (
            len(snapshot.usage.pending.get(self.context.attempt.spec.resolved.offering, ())) > SHORT_QUEUE
        )
        return hosts

    def _why_queued(self) -> Refusal:
        workload = self.context.children.workload
        reserved = workload and workload.usage and workload.active and not workload.evicted
        if self.current and not reserved:
            return why_queued(self.context.job, self.current, workload, self.context.snapshot)
        if workload and workload.checks:
            return checks_pending(workload)
        about_to_start = "Quota is reserved, and Kueue is about to start the job."
        return self.refusal or Refusal(Reason.WAITING_FOR_KUEUE, about_to_start)

    def move(self) -> Placement | None:
        """Ends the attempt if the job should wait for other hardware. Returns that hardware, if it has room now."""
        job, builder, snapshot, choices = self.context.job, self.context.builder, self.context.snapshot, self.choices
        bookkeeping, status, workload = builder.bookkeeping, builder.status, self.context.children.workload
        held = self.context.attempt.spec.resolved.offering
        # Kueue gives up on a Workload whose provisioning request keeps failing.
        given_up = bool(workload and not workload.active and workload.eviction.endswith("AdmissionCheck"))
        if not choices.has_fallbacks and len(self.possible) <= 1 and not given_up:
            return None
        overdue = choices.is_overdue() or given_up
        fits = self.current and free_units(self.current.candidate, snapshot) >= self.current.candidate.needed
        busy = not self.has_quota and not fits
        waited = f"The job waited {job.spec.fallback_after_seconds} s for {status.hardware} ({status.reason})"
        if (busy or overdue) and (target := idle_alternative(job, self.possible, held, bookkeeping, snapshot)):
            why = f"{status.hardware} was busy" if busy else waited
            builder.release(Reason.MOVED, f"{why}, and {hardware_summary(target.candidate)} has room.")
            bookkeeping.choice_since = stamp(builder.now)
            bookkeeping.passed += [] if busy else [held]
            return target
        if overdue and choices.has_fallbacks:
            choices.advance()
            builder.release(Reason.MOVED, f"{waited}, so it tries {describe(choices.current)}.")
        elif given_up:
            builder.release(Reason.MOVED, f"The admission check for {status.hardware} kept failing.")
            builder.back_off(len(status.attempts))
        elif overdue and bookkeeping.passed:
            choices.restart_round()
            return self.move()
        return None


def _is_turned_down(workload: Workload, builder: StatusBuilder) -> bool:
    """Returns whether Kueue has refused the Workload quota, or has had time to give it some and has not."""
    return not workload.usage and (bool(workload.pending) or builder.is_due(workload.created, _KUEUE_ANSWERS_WITHIN))
