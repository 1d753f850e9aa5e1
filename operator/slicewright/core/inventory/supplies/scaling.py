"""The base class of supplies that create nodes. Their capacity is their limit, whatever nodes exist now."""

from collections.abc import Iterable, Mapping
from typing import override

from slicewright.api import labels
from slicewright.core.model.supply import Candidate, Supply
from slicewright.views.nodes import Node


class ScalingSupply(Supply):
    creates_nodes = True

    @override
    def total(self, candidate: Candidate) -> int:
        return self.quota // candidate.chips_per_unit

    @override
    def healthy(self, candidate: Candidate) -> int:
        return candidate.total

    @override
    def can_hold(self, candidate: Candidate, hosts: Iterable[Node]) -> bool:
        return True

    @override
    def is_capped_by(self, candidate: Candidate, topology_labels: Mapping[str, str]) -> bool:
        # A pool holds only one slice of several hosts.
        return labels.POOL in topology_labels and bool(candidate.level) and candidate.slices > 1
