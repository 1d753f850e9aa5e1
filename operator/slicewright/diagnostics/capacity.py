"""Counts how much of each offering is busy, free, broken or yet to be created, in the same way as the operator."""

import math
from dataclasses import dataclass

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Kind, parse_shape
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Supply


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
    waiting: tuple[str, ...] = ()  # the waiting jobs, in queue order


def summarize_capacity(snapshot: Snapshot) -> list[CapacitySummary]:
    def sort_key(supply: Supply) -> tuple[object, ...]:
        offering = supply.offering
        size = math.prod(parse_shape(offering.topology))
        return list(Kind).index(offering.kind), offering.accelerator, size, offering.id

    return [_summarize(supply, snapshot) for supply in sorted(snapshot.inventory.supplies.values(), key=sort_key)]


def _summarize(supply: Supply, snapshot: Snapshot) -> CapacitySummary:
    offering = supply.offering
    name = catalog.short_name(offering.accelerator) if offering.accelerator else offering.machine_type
    gpus = f"x{supply.chips_per_host}" if offering.kind == Kind.GPU and not offering.shares else ""
    zone = offering.zones[0] if len(offering.zones) == 1 else ""
    return CapacitySummary(
        offering=offering.id,
        hardware=" ".join(filter(None, (name, supply.size_name or gpus, *offering.shares, zone))),
        capacity="any" if supply.creates_pools else offering.label(labels.RESERVATION) or offering.capacity,
        unit=supply.unit_name,
        waiting=tuple(snapshot.usage.pending.get(offering.id, ())),
        **supply.count(snapshot.usage, snapshot.quota.flavor_of(offering.id))._asdict(),
    )
