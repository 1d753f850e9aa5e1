"""Chooses the placement on which a job waits, and finds a better one for it to move to."""

from collections.abc import Iterator
from dataclasses import replace

from slicewright.api import kinds
from slicewright.api.reasons import Refusal
from slicewright.api.status import Bookkeeping
from slicewright.core.model.placement import Placement, QueueAssignment
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.placement.fit import has_room
from slicewright.core.planner.pending import QueueEntry
from slicewright.core.quota import manifests
from slicewright.core.workload.build import BuiltAttempt, build
from slicewright.views.job import Job


def in_order_of_preference(
    job: Job, found: list[Placement], bookkeeping: Bookkeeping, snapshot: Snapshot
) -> list[Placement]:
    """Sorts placements: untried ones first, then those that have room, then healthy ones, then by stability."""
    if len(found) == 1:
        return found
    return sorted(
        found,
        key=lambda each: (
            each.candidate.offering.id in bookkeeping.passed,
            not has_room(each.candidate, snapshot, job.key),
            each.candidate.healthy < each.candidate.needed,
        ),
    )


def build_first(
    job: Job, found: list[Placement], bookkeeping: Bookkeeping, snapshot: Snapshot
) -> BuiltAttempt | Refusal:
    """Builds the job's next attempt on the first placement that can take it."""
    refusals = []
    for placement in found:
        built = build(job, placement, snapshot, bookkeeping.serial + 1)
        if not isinstance(built, Refusal):
            return replace(built, writes=(*missing_local_queue(job, placement.assignment), *built.writes))
        refusals.append(built)
    # A final refusal on one offering does not fail the job while another offering may still work.
    return min(refusals, key=lambda refusal: refusal.final)


def missing_local_queue(job: Job, assignment: QueueAssignment) -> Iterator[Write]:
    if assignment.missing:
        body = manifests.local_queue(assignment.local_queue, job.namespace, assignment.cluster_queue)
        yield Write.create(kinds.LOCAL_QUEUE, body)


def idle_alternative(
    job: Job, found: list[Placement], held: str, bookkeeping: Bookkeeping, snapshot: Snapshot
) -> Placement | None:
    """Returns a placement on another offering that has room and that no other job waits for."""
    idle = [
        each
        for each in found
        if each.candidate.offering.id not in (held, *bookkeeping.passed)
        and has_room(each.candidate, snapshot, job.key, alone=True)
    ]
    return (
        None
        if not idle or isinstance(move := build_first(job, idle, bookkeeping, snapshot), Refusal)
        else move.placement
    )


def queue_entry(chosen: Placement, found: list[Placement]) -> QueueEntry:
    held = chosen.candidate.offering.id
    alternatives = tuple(each.candidate.offering.id for each in found if each.candidate.offering.id != held)
    return QueueEntry(held, chosen.candidate.chips, alternatives)
