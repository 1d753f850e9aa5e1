"""Node pools of a fixed size. Kueue sees their nodes, and chooses the hosts of each job."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Self, override

from slicewright.api import labels
from slicewright.api.hardware import Shape, parse_shape
from slicewright.core.inventory.offerings import chips_of, distinguishing_terms
from slicewright.core.inventory.supplies.pools import one_unit, pool_candidates
from slicewright.core.model.offering import Offering
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.supply import Candidate, Supply, UnitCounts
from slicewright.core.model.usage import Usage
from slicewright.util.selectors import term
from slicewright.views.nodes import Node


class FixedSupply(Supply):
    @classmethod
    def of(cls, offering: Offering, hosts: list[Node]) -> Self:
        chips = max(chips_of(node, offering.kind) for node in hosts)
        return cls(offering=offering, chips_per_host=chips, quota=_quota(offering, hosts, chips), hosts=tuple(hosts))

    @override
    def candidates(self, request: HardwareRequest) -> Iterator[Candidate]:
        offering = self.offering
        terms = distinguishing_terms(offering, dict(offering.node_labels))
        terms += [] if offering.machine_type else [term(labels.MACHINE_TYPE, "DoesNotExist")]
        return pool_candidates(self, request, terms, self._whole_slices(request))

    def _whole_slices(self, request: HardwareRequest) -> dict[str, str]:
        return {self.offering.topology: labels.POOL if labels.POOL in self.offering.levels else ""}

    @property
    def _unit_shape(self) -> Shape:
        return parse_shape(self.offering.topology)

    @override
    def total(self, candidate: Candidate) -> int:
        return candidate.idle_units_on(candidate.hosts)

    @override
    def healthy(self, candidate: Candidate) -> int:
        return candidate.units_on(candidate.healthy_hosts, lambda node: node.chips(self.offering.resource))

    @override
    def free(self, candidate: Candidate, usage: Usage, flavor: str | None) -> int:
        # Kueue reserves quota before pods are bound to nodes, so either count can be the lower one.
        return min(super().free(candidate, usage, flavor), candidate.free_units_on(candidate.healthy_hosts, usage))

    @override
    def can_hold(self, candidate: Candidate, hosts: Iterable[Node]) -> bool:
        return candidate.idle_units_on(hosts) >= candidate.needed

    @override
    def is_capped_by(self, candidate: Candidate, topology_labels: Mapping[str, str]) -> bool:
        hosts = (node for node in candidate.hosts if topology_labels.items() <= node.labels.items())
        return not self.can_hold(candidate, hosts)

    @override
    def zones(self, candidate: Candidate) -> set[str]:
        return {node.labels[labels.ZONE] for node in candidate.hosts if labels.ZONE in node.labels}

    @override
    def count(self, usage: Usage, flavor: str | None) -> UnitCounts:
        if not (unit := one_unit(self, self._unit_shape)):
            return UnitCounts()
        # One job stays within one block, but the supply is the sum of all its blocks.
        blocks: dict[str, list[Node]] = defaultdict(list)
        for node in unit.hosts:
            blocks[node.labels.get(labels.BLOCK, "") if unit.level else ""].append(node)
        parts = [replace(unit, hosts=tuple(hosts)) for hosts in blocks.values()]
        total, healthy = sum(part.total for part in parts), sum(part.healthy for part in parts)
        free = min(sum(self.free(part, usage, flavor) for part in parts), self.free_in_quota(unit, usage, flavor))
        if unit.level:
            # A slice that has lost a node still counts, as a broken one.
            slices = {(node.labels.get(labels.POOL), node.labels.get(unit.level)) for node in unit.hosts}
            total = max(total, len(slices))
        return UnitCounts(busy=healthy - free, free=free, broken=total - healthy)


def _quota(offering: Offering, hosts: list[Node], chips: int) -> int:
    """Returns the chips in whole slices whose hosts are all ready. A cordoned host counts, since its job may run on."""
    ready = [node for node in hosts if node.ready]
    slice_levels = [level for level in offering.levels if level == labels.POOL or labels.level_shape(level)]
    if not slice_levels:
        return sum(node.chips(offering.resource) for node in ready)
    in_whole_slices: set[str] = set()
    for level in slice_levels:
        size = math.prod(parse_shape(labels.level_shape(level) or offering.topology)) // chips or 1
        groups = defaultdict(list)
        for node in ready:
            if node.has_healthy_partition(level) and node.chips(offering.resource) == chips:
                groups[node.labels.get(labels.POOL), node.labels[level]].append(node.name)
        in_whole_slices.update(name for group in groups.values() for name in group[: len(group) // size * size])
    return len(in_whole_slices) * chips
