"""A placement says where a job runs: on which candidate, and through which queue."""

from dataclasses import dataclass

from slicewright.core.model.supply import Candidate


@dataclass(frozen=True, kw_only=True)
class QueueAssignment:
    """The Kueue queues and the flavor through which a job uses an offering."""

    local_queue: str
    cluster_queue: str
    flavor: str = ""
    levels: tuple[str, ...] = ()  # the levels of the flavor's Topology; empty if it has none
    ours: bool = True
    missing: bool = False  # the LocalQueue has yet to be created


@dataclass(frozen=True, kw_only=True)
class Placement:
    candidate: Candidate
    assignment: QueueAssignment
    avoid: tuple[str, ...] = ()  # host names
