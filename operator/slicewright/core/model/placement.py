"""Where a job runs: a candidate, and the queue that leads to it."""

from dataclasses import dataclass

from slicewright.core.model.supply import Candidate


@dataclass(frozen=True, kw_only=True)
class QueueAssignment:
    """The way to an offering through Kueue."""

    local_queue: str
    cluster_queue: str
    flavor: str = ""
    levels: tuple[str, ...] = ()  # of the flavor's Topology; none for plain quota
    ours: bool = True
    missing: bool = False  # the LocalQueue has yet to be made


@dataclass(frozen=True, kw_only=True)
class Placement:
    candidate: Candidate
    assignment: QueueAssignment
    avoid: tuple[str, ...] = ()  # host names
