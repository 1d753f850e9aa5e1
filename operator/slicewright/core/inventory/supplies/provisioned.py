"""Node auto-provisioning and Autopilot, where GKE makes a node pool for whatever a pod selects."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self, override

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind, show_shape
from slicewright.core.inventory.offerings import capacity_labels, distinguishing_terms, node_selector, template_node
from slicewright.core.inventory.supplies.scaling import ScalingSupply
from slicewright.core.model.offering import NAME_KEYS, Offering
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.supply import Candidate, PodConstraints, Supply, UnitCounts
from slicewright.core.model.usage import Usage
from slicewright.views.gke import GkeCluster
from slicewright.views.nodes import Node

_UNLIMITED = 1_000_000


@dataclass(frozen=True, kw_only=True)
class ProvisionedSupply(ScalingSupply):
    """All the chips of one accelerator, since GKE can arrange them in any shape and as any capacity."""

    creates_pools = True
    size_name = "any"

    gke: GkeCluster

    @classmethod
    def of(cls, offering: Offering, gke: GkeCluster, hosts: list[Node], others: list[Supply]) -> Self:
        # GKE's limit covers the whole cluster, so the chips that other pools may hold are not handed out again.
        held = sum(other.quota for other in others if other.offering.accelerator == offering.accelerator)
        limit = min(gke.limits.get(offering.accelerator, _UNLIMITED), _UNLIMITED)
        chips = max(machine.chips for machine in catalog.machines(offering.accelerator))
        return cls(offering=offering, chips_per_host=chips, quota=max(limit - held, 0), hosts=tuple(hosts), gke=gke)

    @override
    def candidates(self, request: HardwareRequest) -> Iterator[Candidate]:
        if not self._offers(request):
            return
        named, tpu = request.named, self.offering.kind == Kind.TPU
        shape = request.shape or catalog.default_shape(named.accelerator, named.chips)
        known = catalog.slice_machines(named.accelerator, shape) if shape else catalog.machines(named.accelerator)
        machines = [each for each in known if named.machine_type in ("", each.name) and each.chips >= request.per_host]
        first_of_each_size = {machine.chips: machine for machine in reversed(machines)}
        for machine in machines[:1] if shape or request.per_host else first_of_each_size.values():
            topology = show_shape(shape or catalog.single_host_shape(machine)) if tpu else ""
            constraints = self._constraints(request, topology)
            hosts = math.prod(shape) // machine.chips if shape else 1
            yield Candidate(
                supply=self,
                request=request,
                machine_type=machine.name,
                capacity=request.capacity or Capacity.ON_DEMAND,
                topology=topology,
                slices=request.count if tpu else 1,
                hosts_per_slice=hosts if tpu else request.count,
                chips_per_host=request.per_host or machine.chips,
                level=labels.POOL if hosts > 1 else "",
                constraints=constraints,
                hosts=tuple(node for node in self.hosts if constraints.selector.items() <= node.labels.items()),
            )

    def _offers(self, request: HardwareRequest) -> bool:
        if (request.named.kind, request.named.accelerator) != (self.offering.kind, self.offering.accelerator):
            return False
        if request.share or (request.capacity == Capacity.RESERVATION and not request.reservation):
            return False
        return not request.zones or not self.gke.zones or bool(set(request.zones) & set(self.gke.zones))

    def _constraints(self, request: HardwareRequest, topology: str) -> PodConstraints:
        wanted = capacity_labels(request.capacity or Capacity.ON_DEMAND) | dict(request.reservation)
        wanted |= {labels.RESERVATION_AFFINITY: "specific"} if request.reservation else {}
        # GKE picks the machine type for the chips that a pod asks for, unless the job names one.
        selector = node_selector(replace(self.offering, topology=topology, machine_type=request.named.machine_type))
        terms = (*distinguishing_terms(self.offering, wanted), *self.exclusions, *request.zone_terms)
        return PodConstraints(selector | wanted, terms)

    @override
    def zones(self, candidate: Candidate) -> set[str]:
        return set(self.gke.zones)

    @override
    def count(self, usage: Usage, flavor: str | None) -> UnitCounts:
        busy = usage.reserved[flavor] if flavor else 0
        return UnitCounts(busy=busy, scalable=None if self.quota > _UNLIMITED // 2 else max(self.quota - busy, 0))

    @override
    def matches(self, node_labels: Mapping[str, str]) -> bool:
        named = {(key, node_labels[key]) for key in NAME_KEYS.values() if key in node_labels}
        return named <= {(NAME_KEYS[self.offering.kind], self.offering.accelerator)}

    @override
    def gke_answer(self) -> GkeCluster:
        gke, name = self.gke, self.offering.accelerator
        pools = tuple(
            pool for pool in gke.pools if not pool.provisioned and name in template_node(pool).labels.values()
        )
        return replace(gke, pools=pools, limits={key: limit for key, limit in gke.limits.items() if key == name})

    @property
    @override
    def unit_name(self) -> str:
        return "GPU" if self.offering.kind == Kind.GPU else "chip"
