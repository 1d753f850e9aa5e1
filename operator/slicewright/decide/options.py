"""The offerings on which a wish can run, best first, or why there are none."""

import math
from collections.abc import Iterator
from dataclasses import replace

from slicewright import catalog
from slicewright.decide import room
from slicewright.decide.offerings import capacity_labels, pin
from slicewright.decide.wishes import describe
from slicewright.model import labels
from slicewright.model.cluster import Cluster
from slicewright.model.hardware import Capacity, Kind, parse_shape, show_shape
from slicewright.model.inventory import Inventory, Offering, Option, Stock, Supply, Wish
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.selectors import satisfies, term
from slicewright.model.status import Resolved
from slicewright.model.values import count, listed

_NARROWER = (labels.RESERVATION_BLOCK, labels.RESERVATION_SUBBLOCK)


def options_for(wish: Wish, cluster: Cluster, held: Resolved | None = None) -> tuple[Option, ...] | Refusal:
    """Every offering of the right kind, large enough or not. `held` settles a size that has become ambiguous."""
    found = cluster.memo.get(wish, lambda: _options(wish, cluster.inventory))
    if not found:
        return _absent(wish, cluster.inventory)
    sizes = {_size(option): option for option in found}
    if len(sizes) > 1:
        usual = show_shape(catalog.default_shape(wish.named.accelerator, wish.named.chips))
        kept = (held.topology or str(held.chips_per_host)) if held else ""
        if not (size := next((size for size in (kept, usual) if size in sizes), "")):
            field = "topology" if wish.named.kind == Kind.TPU else "gpusPerNode"
            ordered = sorted(sizes, key=lambda size: (sizes[size].chips, size))
            return Refusal(
                reason=Reason.AMBIGUOUS_TOPOLOGY,
                problem=f"The cluster has {describe(wish)} in more than one size.",
                remedy=f"Set spec.{field} to one of: {listed(ordered, 12)}.",
            )
        return tuple(option for option in found if _size(option) == size)
    return found


def _size(option: Option) -> str:
    return option.topology or (str(option.chips_per_host) if option.offering.kind == Kind.GPU else "")


def _options(wish: Wish, inventory: Inventory) -> tuple[Option, ...]:
    found = [
        option
        for stock in inventory.stocks.values()
        if _same_hardware(wish, stock.offering)
        for option in (_built if stock.offering.supply == Supply.PROVISIONED else _existing)(wish, stock, inventory)
    ]
    return tuple(sorted(found, key=_preference))


def _preference(option: Option) -> tuple[object, ...]:
    offering = option.offering
    # The smallest host or slice that fits leaves the larger ones to those who need them.
    unit = math.prod(parse_shape(offering.topology)) * option.stock.chips_per_host
    capacity, supply = list(Capacity).index(option.capacity), list(Supply).index(offering.supply)
    return capacity, offering.queued, supply, option.topology != offering.topology, unit, offering.id


def _same_hardware(wish: Wish, offering: Offering) -> bool:
    named = wish.named
    if named.machine_type and offering.supply != Supply.PROVISIONED:
        # With a GPU attached, an N1 is no CPU machine. Nodes without the label are known by their chips.
        return offering.kind == named.kind and _machine_type(offering) == named.machine_type
    return (offering.kind, offering.accelerator) == (named.kind, named.accelerator)


def _machine_type(offering: Offering) -> str:
    known = (machine.name for machine in catalog.machines(offering.accelerator) if machine.chips == offering.chips)
    return offering.machine_type or next(known, "")


def _existing(wish: Wish, stock: Stock, inventory: Inventory) -> Iterator[Option]:
    offering, marks, asked = stock.offering, dict(stock.offering.marks), dict(wish.reservation)
    if wish.capacity not in (None, offering.capacity) or wish.share not in (offering.shares or ("",)):
        return
    # Nodes name the project only of a reservation that another project shares with this one.
    project = marks.get(labels.RESERVATION_PROJECT)
    if asked and (
        asked[labels.RESERVATION] != marks.get(labels.RESERVATION)
        or (project and project != asked.get(labels.RESERVATION_PROJECT, project))
    ):
        return
    selector, terms = pin(offering, marks | {key: asked[key] for key in _NARROWER if key in asked})
    terms += stock.fence
    if wish.zones:
        if offering.zones and not set(offering.zones) & set(wish.zones):
            return
        terms.append(term(labels.ZONE, "In", wish.zones))
    hosts = tuple(
        node for node in stock.hosts if selector.items() <= node.labels.items() and satisfies(node.labels, terms)
    )
    if not hosts and not any(
        all(node.labels.get(key) == asked[key] for key in _NARROWER if key in asked) for node in stock.examples
    ):
        return
    option = Option(
        stock=stock,
        wish=wish,
        machine_type=_machine_type(offering),
        capacity=offering.capacity,
        topology="",
        slices=1,
        hosts_per_slice=wish.count,
        chips_per_host=wish.per_host or _whole_host(offering.kind, stock.chips_per_host),
        level="",
        selector=selector,
        terms=tuple(terms),
        hosts=hosts,
    )
    if offering.kind == Kind.TPU:
        yield from (_slice(option, topology, level) for topology, level in _shapes(wish, offering))
    elif option.chips_per_host <= stock.chips_per_host:
        yield option


def _whole_host(kind: Kind, chips: int) -> int:
    # GKE's own pods need some of a host's CPUs.
    return chips if kind != Kind.CPU else max(1, chips - (1 if chips <= 8 else 2))


def _shapes(wish: Wish, offering: Offering) -> Iterator[tuple[str, str]]:
    """The shapes on this offering that the wish allows, each with the level that holds a slice of it together."""
    parts = {shape: level for level in offering.levels if (shape := labels.level_shape(level))}
    if offering.supply == Supply.CUBES:
        joined = wish.shape or catalog.default_shape(offering.accelerator, wish.named.chips) or (4, 4, 4)
        whole = {show_shape(joined): labels.CUBE} if all(side % 4 == 0 for side in joined) else {}
    else:
        whole = {offering.topology: labels.POOL if offering.scalable or labels.POOL in offering.levels else ""}
    sized = wish.shape or wish.named.chips
    for topology, level in ((parts if sized else {}) | whole).items():
        sides = parse_shape(topology)
        if wish.shape in ((), sides) and wish.named.chips in (0, math.prod(sides)):
            yield topology, level


def _slice(option: Option, topology: str, level: str) -> Option:
    hosts = max(math.prod(parse_shape(topology)) // option.chips_per_host, 1)
    selector, terms = dict(option.selector), list(option.terms)
    if level.startswith(labels.PARTITION_PREFIX):
        terms.append(term(labels.state_key(level), "NotIn", labels.BAD_PARTITION_STATES))
    elif level == labels.POOL and hosts > 1:
        # GKE wants the pods of a pool with a workload policy to name it.
        policies = {node.labels.get(labels.POLICY, "") for node in (*option.hosts, *option.stock.examples)}
        if len(policies) == 1 and "" not in policies:
            selector[labels.POLICY] = policies.pop()
        elif "" not in policies:
            terms.append(term(labels.POLICY, "In", policies))
    return replace(
        option,
        topology=topology,
        slices=option.wish.count,
        hosts_per_slice=hosts,
        level="" if level == labels.POOL and hosts == 1 else level,
        selector=selector,
        terms=tuple(terms),
    )


def _built(wish: Wish, stock: Stock, inventory: Inventory) -> Iterator[Option]:
    """Options on pools that GKE builds to order, from the pod's selector."""
    offering, named = stock.offering, wish.named
    zones = inventory.gke.zones if inventory.gke else ()
    if wish.share or (wish.capacity == Capacity.RESERVATION and not wish.reservation):
        return
    if wish.zones and zones and not set(wish.zones) & set(zones):
        return
    shape = wish.shape or catalog.default_shape(offering.accelerator, named.chips)
    tpu = offering.kind == Kind.TPU
    machines = [
        machine
        for machine in (
            catalog.slice_machines(named.accelerator, shape) if shape else catalog.machines(named.accelerator)
        )
        if named.machine_type in ("", machine.name) and machine.chips >= wish.per_host
    ]
    capacity = wish.capacity or Capacity.ON_DEMAND
    marks = capacity_labels(capacity) | dict(wish.reservation)
    marks |= {labels.RESERVATION_AFFINITY: "specific"} if wish.reservation else {}
    # The first machine of each size; a size in the wish leaves one.
    sizes = {machine.chips: machine for machine in reversed(machines)}
    for machine in machines[:1] if shape or wish.per_host else sizes.values():
        topology = show_shape(shape or catalog.single_host_shape(machine)) if tpu else ""
        # GKE picks the machine for the chips that a pod asks for, unless the job names one.
        selector, terms = pin(replace(offering, topology=topology, machine_type=named.machine_type), marks)
        terms += [*stock.fence, *([term(labels.ZONE, "In", wish.zones)] if wish.zones else [])]
        hosts = math.prod(shape) // machine.chips if shape else 1
        yield Option(
            stock=stock,
            wish=wish,
            machine_type=machine.name,
            capacity=capacity,
            topology=topology,
            slices=wish.count if tpu else 1,
            hosts_per_slice=hosts if tpu else wish.count,
            chips_per_host=wish.per_host or machine.chips,
            level=labels.POOL if hosts > 1 else "",
            selector=selector,
            terms=tuple(terms),
            hosts=tuple(node for node in stock.hosts if selector.items() <= node.labels.items()),
        )


def _absent(wish: Wish, inventory: Inventory) -> Refusal:
    if inventory.gke_wanted and (inventory.gke is None or inventory.gke_problem):
        why = inventory.gke_problem or "GKE has not answered yet."
        problem = f"No node has {describe(wish)}, and whether a pool could is unknown."
        return Refusal(reason=Reason.INVENTORY_UNKNOWN, problem=problem, remedy=why)
    offerings = [stock.offering for stock in inventory.stocks.values()]
    near = [each for each in offerings if (each.kind, each.accelerator) == (wish.named.kind, wish.named.accelerator)]
    others = sorted({_brief(each, inventory.stocks[each.id]) for each in near})
    others = others or sorted({each.accelerator for each in offerings} - {""})
    problem = f"The cluster has no {describe(wish)}" + (f", only {listed(others, 6)}" if others else "")
    if inventory.set_aside:
        node, fault = min(inventory.set_aside.items())
        problem += f" ({count(len(inventory.set_aside), 'node')} set aside, such as {node}: {fault})"
    hint = "" if inventory.gke_wanted else "; the operator's --gke-cluster flag would reveal pools scaled to zero"
    remedy = f"The job starts by itself when such nodes appear{hint}."
    return Refusal(reason=Reason.NO_MATCHING_HARDWARE, problem=problem + ".", remedy=remedy)


def _brief(offering: Offering, stock: Stock) -> str:
    zones = offering.zones or {node.labels.get(labels.ZONE, "") for node in stock.hosts} - {""}
    size = offering.topology or ("cubes" if offering.supply == Supply.CUBES else offering.machine_type)
    words = [offering.capacity, offering.mark(labels.RESERVATION), size or offering.accelerator, *offering.shares]
    return " ".join(filter(None, words)) + (f" in {'/'.join(sorted(zones)[:3])}" if zones else "")


def too_small(options: tuple[Option, ...], cluster: Cluster) -> Refusal:
    """For a job that is larger than every one of its options."""
    best = max(options, key=lambda option: room.total(option, cluster))
    field = "slices" if best.offering.kind == Kind.TPU else "nodes"
    return Refusal(
        reason=Reason.EXCEEDS_CAPACITY,
        problem=f"The job needs {room.wanted(best)}, and the cluster can hold {room.total(best, cluster)} at most.",
        remedy=f"Lower spec.{field} or add hardware; the job starts by itself when there is enough.",
    )
