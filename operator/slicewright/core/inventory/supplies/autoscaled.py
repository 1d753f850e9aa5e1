"""Node pools that the cluster autoscaler grows, from zero nodes if need be."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, override

from slicewright.api import labels
from slicewright.api.hardware import parse_shape
from slicewright.api.names import QUEUED_CHECK
from slicewright.core.inventory.offerings import chips_of, template_node
from slicewright.core.inventory.supplies.pools import one_unit, pool_candidates
from slicewright.core.inventory.supplies.scaling import ScalingSupply
from slicewright.core.model.offering import Offering
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.supply import Candidate, RequiredCheck, UnitCounts
from slicewright.core.model.usage import Usage
from slicewright.util.selectors import term
from slicewright.views.gke import GkeCluster, Pool
from slicewright.views.kueue import Check
from slicewright.views.nodes import Node


@dataclass(frozen=True, kw_only=True)
class AutoscaledSupply(ScalingSupply):
    pools: tuple[Pool, ...]

    @classmethod
    def of(cls, offering: Offering, pools: list[Pool], hosts: list[Node]) -> Self:
        templates = [template_node(pool) for pool in pools]
        chips = max(chips_of(node, offering.kind) for node in hosts or templates)
        size = max(math.prod(parse_shape(offering.topology)) // chips, 1)
        live = Counter(node.labels.get(labels.POOL) for node in hosts)
        unhealthy = {node.labels.get(labels.POOL) for node in hosts if size > 1 and not node.usable}
        good = [pool for pool in pools if not pool.broken and pool.name not in unhealthy]
        limits = (max(pool.max_nodes, live[pool.name]) for pool in pools if not pool.broken)
        return cls(
            offering=offering,
            chips_per_host=chips,
            quota=sum(nodes // size * size for nodes in limits) * chips,
            hosts=tuple(hosts),
            pools=tuple(pools),
            templates=tuple(templates),
            # A pool's nodes are not ready while it scales up, so a job waits for it if there is no better pool.
            exclusions=(term(labels.POOL, "In", (pool.name for pool in good or pools)),),
        )

    @override
    def candidates(self, request: HardwareRequest) -> Iterator[Candidate]:
        # The exclusions name the pools, so no further terms are needed, whatever else GKE puts on their nodes.
        return pool_candidates(self, request, [], {self.offering.topology: labels.POOL})

    @override
    def total(self, candidate: Candidate) -> int:
        if candidate.level:
            return super().total(candidate)
        return self.quota // self.chips_per_host * (self.chips_per_host // candidate.chips_per_host)

    @override
    def zones(self, candidate: Candidate) -> set[str]:
        return set(self.offering.zones)

    @override
    def count(self, usage: Usage, flavor: str | None) -> UnitCounts:
        if not (unit := one_unit(self, parse_shape(self.offering.topology))):
            return UnitCounts()
        left = self.free(unit, usage, flavor)
        idle = min(left, unit.free_units_on(unit.healthy_hosts, usage))
        lost = sum(pool.max_nodes for pool in self.pools if pool.broken)
        broken = lost * (self.chips_per_host // unit.chips_per_host) // unit.hosts_per_slice
        return UnitCounts(busy=unit.total - left, free=idle, broken=broken, scalable=left - idle)

    @override
    def matches(self, node_labels: Mapping[str, str]) -> bool:
        # A template has no zone, since a pool may span several.
        zones = {(labels.ZONE, zone) for zone in self.offering.zones}
        return super().matches(dict(node_labels.items() - zones))

    @override
    def admission_check(self, checks: Mapping[str, Check]) -> RequiredCheck | None:
        if not self.offering.queued:
            return None
        active = QUEUED_CHECK in checks and checks[QUEUED_CHECK].active
        return RequiredCheck(QUEUED_CHECK, active, "Kueue, which needs the ProvisioningRequest CRD when it starts,")

    @override
    def gke_answer(self) -> GkeCluster:
        return GkeCluster(pools=self.pools)
