"""Chooses the placement on which a job waits, and finds a better one for it to move to."""

from collections.abc import Iterator
from dataclasses import dataclass

from slicewright.api import kinds
from slicewright.api.reasons import Refusal
from slicewright.api.status import Bookkeeping
from slicewright.core.model.placement import Placement, QueueAssignment
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.placement import fit as room
from slicewright.core.quota import manifests
from slicewright.core.workload.build import build
from slicewright.views.job import Job


@dataclass(frozen=True)
class Launch:
    placement: Placement
    writes: tuple[Write, ...]


def in_order_of_preference(
    job: Job, found: list[Placement], bookkeeping: Bookkeeping, snapshot: Snapshot
) -> list[Placement]:
    """The most stable offering that has room comes first; failing that, the most stable that works."""
    if len(found) == 1:
        return found
    return sorted(
        found,
        key=lambda each: (
            each.candidate.offering.id in bookkeeping.passed,
            not room.has_room(each.candidate, snapshot, job.key),
            room.healthy(each.candidate, snapshot) < room.needed(each.candidate),
        ),
    )


def launch(job: Job, found: list[Placement], bookkeeping: Bookkeeping, snapshot: Snapshot) -> Launch | Refusal:
    refusals = []
    for placement in found:
        writes = build(job, placement, snapshot, bookkeeping.serial + 1)
        if not isinstance(writes, Refusal):
            return Launch(placement, (*local_queue(job, placement.assignment), *writes))
        refusals.append(writes)
    # One offering's final word is not the job's while another may yet do.
    return min(refusals, key=lambda refusal: refusal.final)


def local_queue(job: Job, assignment: QueueAssignment) -> Iterator[Write]:
    if assignment.missing:
        body = manifests.local_queue(assignment.local_queue, job.namespace, assignment.cluster_queue)
        yield Write(resource=kinds.LOCAL_QUEUE, name=assignment.local_queue, namespace=job.namespace, body=body)


def idle_alternative(
    job: Job, found: list[Placement], held: str, bookkeeping: Bookkeeping, snapshot: Snapshot
) -> Placement | None:
    """Another of the job's offerings that has room, and that nobody waits for."""
    idle = [
        each
        for each in found
        if each.candidate.offering.id not in (held, *bookkeeping.passed)
        and room.has_room(each.candidate, snapshot, job.key, alone=True)
    ]
    return None if not idle or isinstance(move := launch(job, idle, bookkeeping, snapshot), Refusal) else move.placement
