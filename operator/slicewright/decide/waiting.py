"""A job that does not run yet: giving it a JobSet, moving it among its choices, and saying why it waits."""

from dataclasses import dataclass, field

from slicewright.decide import placement as placing
from slicewright.decide import room
from slicewright.decide.build import outdated, summary
from slicewright.decide.ledger import Ledger
from slicewright.decide.why_queued import checks_pending, puzzling_hosts, why_queued
from slicewright.decide.wishes import describe
from slicewright.decide.zones import check_zones, machine_types
from slicewright.model import kinds, labels
from slicewright.model.children import JobSet, Workload
from slicewright.model.cluster import Cluster, Write
from slicewright.model.inventory import Placement, Wish
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.status import Outcome, Phase, Ticket
from slicewright.model.values import stamp

# In a longer line a job keeps its message until its reason changes, so that one admission rewrites few jobs.
SHORT_LINE = 20


@dataclass(frozen=True)
class Claim:
    """A place in the line for an offering."""

    offering: str
    chips: int
    others: tuple[str, ...] = ()  # offerings to which the job would move


@dataclass
class Waiter:
    ledger: Ledger
    cluster: Cluster
    wishes: tuple[Wish, ...]
    writes: tuple[Write, ...] = ()
    claim: Claim | None = None
    ask_zones: list[str] = field(default_factory=list)
    ask_hosts: list[str] = field(default_factory=list)

    @property
    def wish(self) -> Wish:
        return self.wishes[self.ledger.record.choice % len(self.wishes)]

    def _overdue(self) -> bool:
        record = self.ledger.record
        record.choice_since = record.choice_since or stamp(self.ledger.now)
        return self.ledger.due(record.choice_since, self.ledger.job.spec.fallback_after_seconds + 1)

    def _next_choice(self) -> None:
        record = self.ledger.record
        record.choice = (record.choice + 1) % len(self.wishes)
        record.choice_since, record.passed = stamp(self.ledger.now), []

    def _stand_in_line(self, placement: Placement, found: list[Placement]) -> None:
        held = placement.option.offering.id
        others = tuple(each.option.offering.id for each in found if each.option.offering.id != held)
        self.claim = Claim(held, placement.option.chips, others)

    def start(self) -> None:
        """For a job with no JobSet."""
        ledger, job, cluster = self.ledger, self.ledger.job, self.cluster
        ledger.status.resolved, ledger.status.hardware, ledger.status.job_set = None, "", ""
        ledger.status.wanted_pods = 0
        if refusal := placing.lacking(job, cluster) or self._zones():
            ledger.explain(Phase.PENDING, refusal)
            return
        result = self._try()
        if isinstance(result, Refusal) and not result.final and len(self.wishes) > 1 and self._overdue():
            self._next_choice()
            result = self._try()
        if isinstance(result, Refusal):
            ledger.explain(Phase.PENDING, result)
            self._mention_fallback()
        else:
            self.writes = result.writes

    def _zones(self) -> Refusal | None:
        """Fails the job only if none of its choices is possible."""
        found = [check_zones(wish, self.cluster) for wish in self.wishes]
        self.ask_zones = [name for wish in self.wishes for name in machine_types(wish, self.cluster)]
        record = self.ledger.record
        for _ in found:
            current = found[record.choice % len(found)]
            if not (isinstance(current, Refusal) and current.final):
                break
            record.choice = (record.choice + 1) % len(found)
        return self._note_zones(found[record.choice % len(found)])

    def _note_zones(self, result: Refusal | str) -> Refusal | None:
        if result and isinstance(result, str):
            self.ledger.warnings["ZonesUnchecked"] = ("CheckFailed", f"The zones were not checked. {result}")
        return result if isinstance(result, Refusal) else None

    def _try(self) -> placing.Launch | Refusal:
        job, record = self.ledger.job, self.ledger.record
        found = placing.placements(job, self.wish, record, self.cluster)
        if isinstance(found, Refusal):
            return found
        result = placing.launch(job, placing.by_merit(job, found, record, self.cluster), record, self.cluster)
        if isinstance(result, placing.Launch):
            self._stand_in_line(result.placement, found)
        return result

    def _mention_fallback(self) -> None:
        ledger = self.ledger
        if len(self.wishes) > 1 and not ledger.final:
            following = self.wishes[(ledger.record.choice + 1) % len(self.wishes)]
            wait = ledger.job.spec.fallback_after_seconds
            ledger.status.message += f" After {wait} s it tries {describe(following)}."
            self._overdue()

    def wait(self, jobset: JobSet, ticket: Ticket, workload: Workload | None, *, admitted: bool) -> None:
        """For a job with a JobSet that has no quota, or has quota and no nodes."""
        ledger, job, cluster = self.ledger, self.ledger.job, self.cluster
        record, held = ledger.record, ticket.resolved.offering
        reserved = admitted or bool(workload and workload.usage)
        found = placing.placements(job, self.wish, record, cluster, ticket.resolved)
        choices = [] if isinstance(found, Refusal) else found
        mine = next((each for each in choices if each.option.offering.id == held), None)
        unknown = isinstance(found, Refusal) and found.reason == Reason.INVENTORY_UNKNOWN
        if (not reserved or ticket.place != record.place) and not unknown:
            # While a slice is being repaired the job keeps its place in the queue.
            repairing = isinstance(found, Refusal) and found.reason in (Reason.EXCEEDS_CAPACITY, Reason.QUEUE_NOT_READY)
            if outdated(job, mine, cluster, ticket) if mine else not (repairing and ticket.place == record.place):
                why = "The job was edited." if ticket.place != record.place else "The hardware or its queue changed."
                ledger.release(Reason.MOVED, why)
                return
        self._note_zones(check_zones(self.wish, cluster))
        if not admitted:
            self._explain(mine, found, workload)
        if not reserved and (lack := placing.lacking(job, cluster)):
            ledger.release(Reason.MOVED, lack.problem)
            return
        if not reserved and jobset.priority and not job.spec.priority:
            ledger.release(Reason.MOVED, "The job's priority was removed, which Kueue does not allow in place.")
            return
        if mine and not reserved:
            self._stand_in_line(mine, choices)
            self.writes = tuple(placing.local_queue(job, mine.route))
        self._move_on(mine, choices, workload, reserved)
        if ledger.open:
            self._mention_fallback()

    def _explain(self, mine: Placement | None, found: list[Placement] | Refusal, workload: Workload | None) -> None:
        ledger, status = self.ledger, self.ledger.status
        if mine:
            why = why_queued(ledger.job, mine, workload, self.cluster)
            vague = why.reason in (Reason.HARDWARE_BUSY, Reason.WAITING_FOR_KUEUE)
            if vague and workload and not workload.usage and (workload.pending or ledger.due(workload.created, 10)):
                self.ask_hosts = puzzling_hosts(ledger.job, mine.option, workload, self.cluster)
        elif isinstance(found, Refusal) and not (workload and workload.checks):
            why = found
        elif workload and workload.checks:
            why = checks_pending(workload)
        else:
            why = Refusal(
                reason=Reason.WAITING_FOR_KUEUE, problem="Quota is reserved, and Kueue is about to start the job."
            )
        last = ledger.last
        if (
            last
            and last.outcome == Outcome.DISRUPTED
            and why.reason in (Reason.HARDWARE_BUSY, Reason.WAITING_FOR_KUEUE)
        ):
            reason = Reason.PREEMPTED if last.reason == Reason.PREEMPTED else why.reason
            why = Refusal(reason=reason, problem=f"{last.message} {why.problem}", remedy=why.remedy)
        line = self.cluster.usage.lines.get(status.resolved.offering if status.resolved else "", ())
        same = (status.phase, status.reason, status.observed_generation) == (
            Phase.QUEUED,
            why.reason,
            ledger.job.generation,
        )
        message = status.message.partition(" After ")[0] if same and len(line) > SHORT_LINE else why.message
        ledger.say(Phase.QUEUED, why.reason, message)

    def _move_on(
        self, mine: Placement | None, choices: list[Placement], workload: Workload | None, reserved: bool
    ) -> None:
        ledger, job, cluster = self.ledger, self.ledger.job, self.cluster
        record, status = ledger.record, ledger.status
        assert status.resolved
        held = status.resolved.offering
        # Kueue gives up on a workload whose provisioning request keeps failing.
        given_up = bool(workload and not workload.active and workload.eviction.endswith("AdmissionCheck"))
        if len(self.wishes) == 1 and len(choices) <= 1 and not given_up:
            return
        overdue = self._overdue() or given_up
        busy = not reserved and not (mine and room.free(mine.option, cluster) >= room.needed(mine.option))
        waited = f"The job waited {job.spec.fallback_after_seconds} s for {status.hardware} ({status.reason})"
        if (busy or overdue) and (other := placing.elsewhere(job, choices, held, record, cluster)):
            why = f"{status.hardware} was busy" if busy else waited
            ledger.release(Reason.MOVED, f"{why}, and {summary(other.option)} has room.")
            record.choice_since = stamp(ledger.now)
            record.passed += [] if busy else [held]
            self._stand_in_line(other, choices)
        elif overdue and len(self.wishes) > 1:
            self._next_choice()
            ledger.release(Reason.MOVED, f"{waited}, so it tries {describe(self.wish)}.")
        elif given_up:
            ledger.release(Reason.MOVED, f"The admission check for {status.hardware} kept failing.")
            ledger.back_off(len(status.attempts))
        elif overdue and record.passed:
            # Every offering has had its turn, so the round starts again.
            record.choice_since, record.passed = stamp(ledger.now), []
            self._move_on(mine, choices, workload, reserved)


def reprioritise(namespace: str, jobset: JobSet, priority: str | None) -> tuple[Write, ...]:
    """Kueue lets the label change at any time, but lets it be added only while the JobSet waits."""
    if not priority or priority == jobset.priority or not (jobset.priority or jobset.suspended):
        return ()
    patch = {"metadata": {"labels": {labels.PRIORITY_CLASS: priority}}}
    return (Write(resource=kinds.JOBSET, name=jobset.name, namespace=namespace, patch=patch),)
