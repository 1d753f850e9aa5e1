"""A job that does not run yet: giving it a JobSet, moving it among its choices, and saying why it waits."""

from dataclasses import dataclass, field

from slicewright.api import kinds, labels
from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Outcome, Phase
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.why_queued import checks_pending, hosts_to_inspect, why_queued
from slicewright.core.model.placement import Placement
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.placement import fit as room
from slicewright.core.placement.placements import missing_prerequisite, placements
from slicewright.core.placement.zones import check_zones, machine_types
from slicewright.core.planner.choice import Launch, idle_alternative, in_order_of_preference, launch, local_queue
from slicewright.core.planner.pending import SHORT_QUEUE, QueueEntry
from slicewright.core.request.hardware import describe
from slicewright.core.workload.build import outdated, summary
from slicewright.util.times import stamp
from slicewright.views.jobsets import JobSet
from slicewright.views.workloads import Workload


@dataclass
class Waiter:
    builder: StatusBuilder
    snapshot: Snapshot
    requests: tuple[HardwareRequest, ...]
    writes: tuple[Write, ...] = ()
    entry: QueueEntry | None = None
    ask_zones: list[str] = field(default_factory=list)
    ask_hosts: list[str] = field(default_factory=list)

    @property
    def request(self) -> HardwareRequest:
        return self.requests[self.builder.bookkeeping.choice % len(self.requests)]

    def _overdue(self) -> bool:
        bookkeeping = self.builder.bookkeeping
        bookkeeping.choice_since = bookkeeping.choice_since or stamp(self.builder.now)
        return self.builder.due(bookkeeping.choice_since, self.builder.job.spec.fallback_after_seconds + 1)

    def _next_choice(self) -> None:
        bookkeeping = self.builder.bookkeeping
        bookkeeping.choice = (bookkeeping.choice + 1) % len(self.requests)
        bookkeeping.choice_since, bookkeeping.passed = stamp(self.builder.now), []

    def _stand_in_line(self, placement: Placement, found: list[Placement]) -> None:
        held = placement.candidate.offering.id
        others = tuple(each.candidate.offering.id for each in found if each.candidate.offering.id != held)
        self.entry = QueueEntry(held, placement.candidate.chips, others)

    def start(self) -> None:
        """For a job with no JobSet."""
        builder, job, snapshot = self.builder, self.builder.job, self.snapshot
        builder.status.resolved, builder.status.hardware, builder.status.job_set = None, "", ""
        builder.status.wanted_pods = 0
        if refusal := missing_prerequisite(job, snapshot) or self._zones():
            builder.explain(Phase.PENDING, refusal)
            return
        result = self._try()
        if isinstance(result, Refusal) and not result.final and len(self.requests) > 1 and self._overdue():
            self._next_choice()
            result = self._try()
        if isinstance(result, Refusal):
            builder.explain(Phase.PENDING, result)
            self._mention_fallback()
        else:
            self.writes = result.writes

    def _zones(self) -> Refusal | None:
        """Fails the job only if none of its choices is possible."""
        found = [check_zones(request, self.snapshot) for request in self.requests]
        self.ask_zones = [name for request in self.requests for name in machine_types(request, self.snapshot)]
        bookkeeping = self.builder.bookkeeping
        for _ in found:
            current = found[bookkeeping.choice % len(found)]
            if not (isinstance(current, Refusal) and current.final):
                break
            bookkeeping.choice = (bookkeeping.choice + 1) % len(found)
        return self._note_zones(found[bookkeeping.choice % len(found)])

    def _note_zones(self, result: Refusal | str) -> Refusal | None:
        if result and isinstance(result, str):
            self.builder.warnings["ZonesUnchecked"] = ("CheckFailed", f"The zones were not checked. {result}")
        return result if isinstance(result, Refusal) else None

    def _try(self) -> Launch | Refusal:
        job, bookkeeping = self.builder.job, self.builder.bookkeeping
        found = placements(job, self.request, bookkeeping, self.snapshot)
        if isinstance(found, Refusal):
            return found
        result = launch(job, in_order_of_preference(job, found, bookkeeping, self.snapshot), bookkeeping, self.snapshot)
        if isinstance(result, Launch):
            self._stand_in_line(result.placement, found)
        return result

    def _mention_fallback(self) -> None:
        builder = self.builder
        if len(self.requests) > 1 and not builder.final:
            following = self.requests[(builder.bookkeeping.choice + 1) % len(self.requests)]
            wait = builder.job.spec.fallback_after_seconds
            builder.status.message += f" After {wait} s it tries {describe(following)}."
            self._overdue()

    def wait(self, jobset: JobSet, attempt_spec: AttemptSpec, workload: Workload | None, *, admitted: bool) -> None:
        """For a job with a JobSet that has no quota, or has quota and no nodes."""
        builder, job, snapshot = self.builder, self.builder.job, self.snapshot
        bookkeeping, held = builder.bookkeeping, attempt_spec.resolved.offering
        reserved = admitted or bool(workload and workload.usage)
        found = placements(job, self.request, bookkeeping, snapshot, attempt_spec.resolved)
        choices = [] if isinstance(found, Refusal) else found
        mine = next((each for each in choices if each.candidate.offering.id == held), None)
        unknown = isinstance(found, Refusal) and found.reason == Reason.INVENTORY_UNKNOWN
        if (not reserved or attempt_spec.place != bookkeeping.place) and not unknown:
            # While a slice is being repaired the job keeps its place in the queue.
            repairing = isinstance(found, Refusal) and found.reason in (Reason.EXCEEDS_CAPACITY, Reason.QUEUE_NOT_READY)
            if (
                outdated(job, mine, snapshot, attempt_spec)
                if mine
                else not (repairing and attempt_spec.place == bookkeeping.place)
            ):
                why = (
                    "The job was edited."
                    if attempt_spec.place != bookkeeping.place
                    else "The hardware or its queue changed."
                )
                builder.release(Reason.MOVED, why)
                return
        self._note_zones(check_zones(self.request, snapshot))
        if not admitted:
            self._explain(mine, found, workload)
        if not reserved and (lack := missing_prerequisite(job, snapshot)):
            builder.release(Reason.MOVED, lack.problem)
            return
        if not reserved and jobset.priority and not job.spec.priority:
            builder.release(Reason.MOVED, "The job's priority was removed, which Kueue does not allow in place.")
            return
        if mine and not reserved:
            self._stand_in_line(mine, choices)
            self.writes = tuple(local_queue(job, mine.assignment))
        self._move_on(mine, choices, workload, reserved)
        if builder.open:
            self._mention_fallback()

    def _explain(self, mine: Placement | None, found: list[Placement] | Refusal, workload: Workload | None) -> None:
        builder, status = self.builder, self.builder.status
        if mine:
            why = why_queued(builder.job, mine, workload, self.snapshot)
            vague = why.reason in (Reason.HARDWARE_BUSY, Reason.WAITING_FOR_KUEUE)
            if vague and workload and not workload.usage and (workload.pending or builder.due(workload.created, 10)):
                self.ask_hosts = hosts_to_inspect(builder.job, mine.candidate, workload, self.snapshot)
        elif isinstance(found, Refusal) and not (workload and workload.checks):
            why = found
        elif workload and workload.checks:
            why = checks_pending(workload)
        else:
            why = Refusal(
                reason=Reason.WAITING_FOR_KUEUE, problem="Quota is reserved, and Kueue is about to start the job."
            )
        last = builder.last
        if (
            last
            and last.outcome == Outcome.DISRUPTED
            and why.reason in (Reason.HARDWARE_BUSY, Reason.WAITING_FOR_KUEUE)
        ):
            reason = Reason.PREEMPTED if last.reason == Reason.PREEMPTED else why.reason
            why = Refusal(reason=reason, problem=f"{last.message} {why.problem}", remedy=why.remedy)
        line = self.snapshot.usage.lines.get(status.resolved.offering if status.resolved else "", ())
        same = (status.phase, status.reason, status.observed_generation) == (
            Phase.QUEUED,
            why.reason,
            builder.job.generation,
        )
        message = status.message.partition(" After ")[0] if same and len(line) > SHORT_QUEUE else why.message
        builder.say(Phase.QUEUED, why.reason, message)

    def _move_on(
        self, mine: Placement | None, choices: list[Placement], workload: Workload | None, reserved: bool
    ) -> None:
        builder, job, snapshot = self.builder, self.builder.job, self.snapshot
        bookkeeping, status = builder.bookkeeping, builder.status
        assert status.resolved
        held = status.resolved.offering
        # Kueue gives up on a workload whose provisioning request keeps failing.
        given_up = bool(workload and not workload.active and workload.eviction.endswith("AdmissionCheck"))
        if len(self.requests) == 1 and len(choices) <= 1 and not given_up:
            return
        overdue = self._overdue() or given_up
        busy = not reserved and not (mine and room.free(mine.candidate, snapshot) >= room.needed(mine.candidate))
        waited = f"The job waited {job.spec.fallback_after_seconds} s for {status.hardware} ({status.reason})"
        if (busy or overdue) and (other := idle_alternative(job, choices, held, bookkeeping, snapshot)):
            why = f"{status.hardware} was busy" if busy else waited
            builder.release(Reason.MOVED, f"{why}, and {summary(other.candidate)} has room.")
            bookkeeping.choice_since = stamp(builder.now)
            bookkeeping.passed += [] if busy else [held]
            self._stand_in_line(other, choices)
        elif overdue and len(self.requests) > 1:
            self._next_choice()
            builder.release(Reason.MOVED, f"{waited}, so it tries {describe(self.request)}.")
        elif given_up:
            builder.release(Reason.MOVED, f"The admission check for {status.hardware} kept failing.")
            builder.back_off(len(status.attempts))
        elif overdue and bookkeeping.passed:
            # Every offering has had its turn, so the round starts again.
            bookkeeping.choice_since, bookkeeping.passed = stamp(builder.now), []
            self._move_on(mine, choices, workload, reserved)


def reprioritise(namespace: str, jobset: JobSet, priority: str | None) -> tuple[Write, ...]:
    """Kueue lets the label change at any time, but lets it be added only while the JobSet waits."""
    if not priority or priority == jobset.priority or not (jobset.priority or jobset.suspended):
        return ()
    patch = {"metadata": {"labels": {labels.PRIORITY_CLASS: priority}}}
    return (Write(resource=kinds.JOBSET, name=jobset.name, namespace=namespace, patch=patch),)
