"""Decides whether a candidate fits right now, given the jobs that are running or queued."""

from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate


def free_units(candidate: Candidate, snapshot: Snapshot) -> int:
    """Returns how many of the job's slices, or GPU and CPU pods, fit on the hardware that nobody holds."""
    usage, flavor = snapshot.usage, snapshot.quota.flavor_of(candidate.offering.id)
    return usage.memo.get(("free", candidate), lambda: candidate.supply.free(candidate, usage, flavor))


def has_room(candidate: Candidate, snapshot: Snapshot, job: str, *, alone: bool = False) -> bool:
    """Returns whether the job fits after the jobs ahead of it. With `alone`, no job may be ahead of it."""
    left = free_units(candidate, snapshot) * candidate.chips_per_unit
    for other, chips in snapshot.usage.pending.get(candidate.offering.id, {}).items():
        if left < candidate.chips or other == job:
            break
        # Kueue passes over a job that does not fit.
        left = 0 if alone else left - chips if chips <= left else left
    return left >= candidate.chips
