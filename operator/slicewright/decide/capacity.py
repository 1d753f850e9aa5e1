"""How much of each offering is busy, free, broken or yet to be made, counted as the operator counts for a job."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from slicewright import catalog
from slicewright.decide import room
from slicewright.decide.inventory import UNLIMITED
from slicewright.decide.options import options_for
from slicewright.model import labels
from slicewright.model.cluster import Cluster
from slicewright.model.hardware import Kind, Named, parse_shape
from slicewright.model.inventory import Option, Stock, Supply, Wish
from slicewright.model.nodes import Node

_CUBE = (4, 4, 4)


@dataclass(frozen=True, kw_only=True)
class Tally:
    offering: str
    hardware: str
    capacity: str
    unit: str  # slice, cube, GPU, host or chip
    busy: int = 0
    free: int = 0
    broken: int = 0
    scalable: int | None = 0  # None where there is no limit
    waiting: tuple[str, ...] = ()  # jobs, in their order


def tallies(cluster: Cluster) -> list[Tally]:
    def order(stock: Stock) -> tuple[object, ...]:
        offering = stock.offering
        size = math.prod(parse_shape(offering.topology))
        return list(Kind).index(offering.kind), offering.accelerator, size, offering.id

    return [_tally(stock, cluster) for stock in sorted(cluster.inventory.stocks.values(), key=order)]


def _tally(stock: Stock, cluster: Cluster) -> Tally:
    offering = stock.offering
    name = catalog.short_name(offering.accelerator) if offering.accelerator else offering.machine_type
    gpus = f"x{stock.chips_per_host}" if offering.kind == Kind.GPU and not offering.shares else ""
    size = {Supply.CUBES: "cubes", Supply.PROVISIONED: "any"}.get(offering.supply, offering.topology or gpus)
    zones = ",".join(offering.zones) if len(offering.zones) == 1 else ""
    capacity = offering.mark(labels.RESERVATION) or offering.capacity
    tally = Tally(
        offering=offering.id,
        hardware=" ".join(filter(None, (name, size, *offering.shares, zones))),
        capacity="any" if offering.supply == Supply.PROVISIONED else capacity,
        unit={Kind.TPU: "cube" if offering.supply == Supply.CUBES else "slice", Kind.GPU: "GPU"}.get(
            offering.kind, "host"
        ),
        waiting=tuple(cluster.usage.lines.get(offering.id, ())),
    )
    if offering.supply == Supply.PROVISIONED:
        lane = cluster.fleet.lanes.get(offering.id)
        busy = cluster.usage.reserved[lane.flavor] if lane else 0
        left = None if stock.quota > UNLIMITED // 2 else max(stock.quota - busy, 0)
        return replace(tally, unit="GPU" if offering.kind == Kind.GPU else "chip", busy=busy, scalable=left)
    if not (option := _one_unit(stock, cluster)):
        return tally
    return _scaling(tally, option, cluster) if offering.scalable else _fixed(tally, option, cluster)


def _one_unit(stock: Stock, cluster: Cluster) -> Option | None:
    """The option of a job that wants one slice, cube, GPU or host of this stock."""
    offering = stock.offering
    wish = Wish(
        text=offering.id,
        named=Named(kind=offering.kind, accelerator=offering.accelerator, machine_type=offering.machine_type),
        shape=_CUBE if offering.supply == Supply.CUBES else parse_shape(offering.topology),
        per_host=int(offering.kind == Kind.GPU),
        share=next(iter(offering.shares), ""),
    )
    found = options_for(wish, cluster)
    return next((each for each in found if each.offering == offering), None) if isinstance(found, tuple) else None


def _fixed(tally: Tally, option: Option, cluster: Cluster) -> Tally:
    # A job stays within one block, but the fleet is the sum of them.
    blocks: dict[str, list[Node]] = defaultdict(list)
    for node in option.hosts:
        blocks[node.labels.get(labels.BLOCK, "") if option.level else ""].append(node)
    parts = [replace(option, hosts=tuple(hosts)) for hosts in blocks.values()]
    total, healthy, free = (
        sum(each(part, cluster) for part in parts) for each in (room.total, room.healthy, room.free)
    )
    if option.level:
        # A slice that has lost a node is still there, and broken.
        groups = {(node.labels.get(labels.POOL), node.labels.get(option.level)) for node in option.hosts}
        total = max(total, len(groups))
    return replace(tally, busy=healthy - free, free=free, broken=total - healthy)


def _scaling(tally: Tally, option: Option, cluster: Cluster) -> Tally:
    total, left = room.total(option, cluster), room.free(option, cluster)
    idle = min(left, room.units(option, room.healthy_hosts(option), lambda node: room.spare(node, option, cluster)))
    lost = sum(pool.max_nodes for pool in option.stock.pools if pool.broken)
    broken = lost * (option.stock.chips_per_host // option.chips_per_host) // option.hosts_per_slice
    return replace(tally, busy=total - left, free=idle, broken=broken, scalable=left - idle)
