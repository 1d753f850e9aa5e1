"""How much of each offering is busy, free, broken or yet to be made, counted as the operator counts for a job."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Kind, Named, parse_shape
from slicewright.core.inventory.inventory import UNLIMITED
from slicewright.core.model.offering import SupplyKind
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate, Supply
from slicewright.core.placement import fit as room
from slicewright.core.placement.candidates import candidates_for
from slicewright.views.nodes import Node

_CUBE = (4, 4, 4)


@dataclass(frozen=True, kw_only=True)
class CapacitySummary:
    offering: str
    hardware: str
    capacity: str
    unit: str  # slice, cube, GPU, host or chip
    busy: int = 0
    free: int = 0
    broken: int = 0
    scalable: int | None = 0  # None where there is no limit
    waiting: tuple[str, ...] = ()  # jobs, in their order


def summarize_capacity(snapshot: Snapshot) -> list[CapacitySummary]:
    def order(supply: Supply) -> tuple[object, ...]:
        offering = supply.offering
        size = math.prod(parse_shape(offering.topology))
        return list(Kind).index(offering.kind), offering.accelerator, size, offering.id

    return [_summarize(supply, snapshot) for supply in sorted(snapshot.inventory.supplies.values(), key=order)]


def _summarize(supply: Supply, snapshot: Snapshot) -> CapacitySummary:
    offering = supply.offering
    name = catalog.short_name(offering.accelerator) if offering.accelerator else offering.machine_type
    gpus = f"x{supply.chips_per_host}" if offering.kind == Kind.GPU and not offering.shares else ""
    size = {SupplyKind.CUBES: "cubes", SupplyKind.PROVISIONED: "any"}.get(
        offering.supply_kind, offering.topology or gpus
    )
    zones = ",".join(offering.zones) if len(offering.zones) == 1 else ""
    capacity = offering.label(labels.RESERVATION) or offering.capacity
    summary = CapacitySummary(
        offering=offering.id,
        hardware=" ".join(filter(None, (name, size, *offering.shares, zones))),
        capacity="any" if offering.supply_kind == SupplyKind.PROVISIONED else capacity,
        unit={Kind.TPU: "cube" if offering.supply_kind == SupplyKind.CUBES else "slice", Kind.GPU: "GPU"}.get(
            offering.kind, "host"
        ),
        waiting=tuple(snapshot.usage.lines.get(offering.id, ())),
    )
    if offering.supply_kind == SupplyKind.PROVISIONED:
        managed_quota = snapshot.quota.managed.get(offering.id)
        busy = snapshot.usage.reserved[managed_quota.flavor] if managed_quota else 0
        left = None if supply.quota > UNLIMITED // 2 else max(supply.quota - busy, 0)
        return replace(summary, unit="GPU" if offering.kind == Kind.GPU else "chip", busy=busy, scalable=left)
    if not (candidate := _one_unit(supply, snapshot)):
        return summary
    return _scaling(summary, candidate, snapshot) if offering.scalable else _fixed(summary, candidate, snapshot)


def _one_unit(supply: Supply, snapshot: Snapshot) -> Candidate | None:
    """The option of a job that wants one slice, cube, GPU or host of this stock."""
    offering = supply.offering
    request = HardwareRequest(
        text=offering.id,
        named=Named(kind=offering.kind, accelerator=offering.accelerator, machine_type=offering.machine_type),
        shape=_CUBE if offering.supply_kind == SupplyKind.CUBES else parse_shape(offering.topology),
        per_host=int(offering.kind == Kind.GPU),
        share=next(iter(offering.shares), ""),
    )
    found = candidates_for(request, snapshot)
    return next((each for each in found if each.offering == offering), None) if isinstance(found, tuple) else None


def _fixed(summary: CapacitySummary, candidate: Candidate, snapshot: Snapshot) -> CapacitySummary:
    # A job stays within one block, but the fleet is the sum of them.
    blocks: dict[str, list[Node]] = defaultdict(list)
    for node in candidate.hosts:
        blocks[node.labels.get(labels.BLOCK, "") if candidate.level else ""].append(node)
    parts = [replace(candidate, hosts=tuple(hosts)) for hosts in blocks.values()]
    total, healthy, free = (
        sum(each(part, snapshot) for part in parts) for each in (room.total, room.healthy, room.free)
    )
    if candidate.level:
        # A slice that has lost a node is still there, and broken.
        groups = {(node.labels.get(labels.POOL), node.labels.get(candidate.level)) for node in candidate.hosts}
        total = max(total, len(groups))
    return replace(summary, busy=healthy - free, free=free, broken=total - healthy)


def _scaling(summary: CapacitySummary, candidate: Candidate, snapshot: Snapshot) -> CapacitySummary:
    total, left = room.total(candidate, snapshot), room.free(candidate, snapshot)
    idle = min(
        left, room.units(candidate, room.healthy_hosts(candidate), lambda node: room.spare(node, candidate, snapshot))
    )
    lost = sum(pool.max_nodes for pool in candidate.supply.pools if pool.broken)
    broken = lost * (candidate.supply.chips_per_host // candidate.chips_per_host) // candidate.hosts_per_slice
    return replace(summary, busy=total - left, free=idle, broken=broken, scalable=left - idle)
