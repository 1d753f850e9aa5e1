"""The offerings on which a wish can run, best first, or why there are none."""

import math
from collections.abc import Iterator
from dataclasses import replace

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind, parse_shape, show_shape
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Resolved
from slicewright.core.inventory.offerings import capacity_labels, pin
from slicewright.core.model.offering import Offering, SupplyKind
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate, Inventory, Supply
from slicewright.core.placement import fit as room
from slicewright.core.request.hardware import describe
from slicewright.util.selectors import satisfies, term
from slicewright.util.text import count, listed

_NARROWER = (labels.RESERVATION_BLOCK, labels.RESERVATION_SUBBLOCK)


def candidates_for(
    request: HardwareRequest, snapshot: Snapshot, held: Resolved | None = None
) -> tuple[Candidate, ...] | Refusal:
    """Every offering of the right kind, large enough or not. `held` settles a size that has become ambiguous."""
    found = snapshot.memo.get(request, lambda: _candidates(request, snapshot.inventory))
    if not found:
        return _absent(request, snapshot.inventory)
    sizes = {_size(candidate): candidate for candidate in found}
    if len(sizes) > 1:
        usual = show_shape(catalog.default_shape(request.named.accelerator, request.named.chips))
        kept = (held.topology or str(held.chips_per_host)) if held else ""
        if not (size := next((size for size in (kept, usual) if size in sizes), "")):
            field = "topology" if request.named.kind == Kind.TPU else "gpusPerNode"
            ordered = sorted(sizes, key=lambda size: (sizes[size].chips, size))
            return Refusal(
                reason=Reason.AMBIGUOUS_TOPOLOGY,
                problem=f"The cluster has {describe(request)} in more than one size.",
                remedy=f"Set spec.{field} to one of: {listed(ordered, 12)}.",
            )
        return tuple(candidate for candidate in found if _size(candidate) == size)
    return found


def _size(candidate: Candidate) -> str:
    return candidate.topology or (str(candidate.chips_per_host) if candidate.offering.kind == Kind.GPU else "")


def _candidates(request: HardwareRequest, inventory: Inventory) -> tuple[Candidate, ...]:
    found = [
        candidate
        for supply in inventory.supplies.values()
        if _same_hardware(request, supply.offering)
        for candidate in (_built if supply.offering.supply_kind == SupplyKind.PROVISIONED else _existing)(
            request, supply, inventory
        )
    ]
    return tuple(sorted(found, key=_preference))


def _preference(candidate: Candidate) -> tuple[object, ...]:
    offering = candidate.offering
    # The smallest host or slice that fits leaves the larger ones to those who need them.
    unit = math.prod(parse_shape(offering.topology)) * candidate.supply.chips_per_host
    capacity, supply_kind = list(Capacity).index(candidate.capacity), list(SupplyKind).index(offering.supply_kind)
    return capacity, offering.queued, supply_kind, candidate.topology != offering.topology, unit, offering.id


def _same_hardware(request: HardwareRequest, offering: Offering) -> bool:
    named = request.named
    if named.machine_type and offering.supply_kind != SupplyKind.PROVISIONED:
        # With a GPU attached, an N1 is no CPU machine. Nodes without the label are known by their chips.
        return offering.kind == named.kind and _machine_type(offering) == named.machine_type
    return (offering.kind, offering.accelerator) == (named.kind, named.accelerator)


def _machine_type(offering: Offering) -> str:
    known = (machine.name for machine in catalog.machines(offering.accelerator) if machine.chips == offering.chips)
    return offering.machine_type or next(known, "")


def _existing(request: HardwareRequest, supply: Supply, inventory: Inventory) -> Iterator[Candidate]:
    offering, node_labels, asked = supply.offering, dict(supply.offering.node_labels), dict(request.reservation)
    if request.capacity not in (None, offering.capacity) or request.share not in (offering.shares or ("",)):
        return
    # Nodes name the project only of a reservation that another project shares with this one.
    project = node_labels.get(labels.RESERVATION_PROJECT)
    if asked and (
        asked[labels.RESERVATION] != node_labels.get(labels.RESERVATION)
        or (project and project != asked.get(labels.RESERVATION_PROJECT, project))
    ):
        return
    selector, terms = pin(offering, node_labels | {key: asked[key] for key in _NARROWER if key in asked})
    terms += supply.exclusions
    if request.zones:
        if offering.zones and not set(offering.zones) & set(request.zones):
            return
        terms.append(term(labels.ZONE, "In", request.zones))
    hosts = tuple(
        node for node in supply.hosts if selector.items() <= node.labels.items() and satisfies(node.labels, terms)
    )
    if not hosts and not any(
        all(node.labels.get(key) == asked[key] for key in _NARROWER if key in asked) for node in supply.examples
    ):
        return
    candidate = Candidate(
        supply=supply,
        request=request,
        machine_type=_machine_type(offering),
        capacity=offering.capacity,
        topology="",
        slices=1,
        hosts_per_slice=request.count,
        chips_per_host=request.per_host or _whole_host(offering.kind, supply.chips_per_host),
        level="",
        selector=selector,
        terms=tuple(terms),
        hosts=hosts,
    )
    if offering.kind == Kind.TPU:
        yield from (_slice(candidate, topology, level) for topology, level in _shapes(request, offering))
    elif candidate.chips_per_host <= supply.chips_per_host:
        yield candidate


def _whole_host(kind: Kind, chips: int) -> int:
    # GKE's own pods need some of a host's CPUs.
    return chips if kind != Kind.CPU else max(1, chips - (1 if chips <= 8 else 2))


def _shapes(request: HardwareRequest, offering: Offering) -> Iterator[tuple[str, str]]:
    """The shapes on this offering that the wish allows, each with the level that holds a slice of it together."""
    parts = {shape: level for level in offering.levels if (shape := labels.level_shape(level))}
    if offering.supply_kind == SupplyKind.CUBES:
        joined = request.shape or catalog.default_shape(offering.accelerator, request.named.chips) or (4, 4, 4)
        whole = {show_shape(joined): labels.CUBE} if all(side % 4 == 0 for side in joined) else {}
    else:
        whole = {offering.topology: labels.POOL if offering.scalable or labels.POOL in offering.levels else ""}
    sized = request.shape or request.named.chips
    for topology, level in ((parts if sized else {}) | whole).items():
        sides = parse_shape(topology)
        if request.shape in ((), sides) and request.named.chips in (0, math.prod(sides)):
            yield topology, level


def _slice(candidate: Candidate, topology: str, level: str) -> Candidate:
    hosts = max(math.prod(parse_shape(topology)) // candidate.chips_per_host, 1)
    selector, terms = dict(candidate.selector), list(candidate.terms)
    if level.startswith(labels.PARTITION_PREFIX):
        terms.append(term(labels.state_key(level), "NotIn", labels.BAD_PARTITION_STATES))
    elif level == labels.POOL and hosts > 1:
        # GKE wants the pods of a pool with a workload policy to name it.
        policies = {node.labels.get(labels.POLICY, "") for node in (*candidate.hosts, *candidate.supply.examples)}
        if len(policies) == 1 and "" not in policies:
            selector[labels.POLICY] = policies.pop()
        elif "" not in policies:
            terms.append(term(labels.POLICY, "In", policies))
    return replace(
        candidate,
        topology=topology,
        slices=candidate.request.count,
        hosts_per_slice=hosts,
        level="" if level == labels.POOL and hosts == 1 else level,
        selector=selector,
        terms=tuple(terms),
    )


def _built(request: HardwareRequest, supply: Supply, inventory: Inventory) -> Iterator[Candidate]:
    """Options on pools that GKE builds to order, from the pod's selector."""
    offering, named = supply.offering, request.named
    zones = inventory.gke.zones if inventory.gke else ()
    if request.share or (request.capacity == Capacity.RESERVATION and not request.reservation):
        return
    if request.zones and zones and not set(request.zones) & set(zones):
        return
    shape = request.shape or catalog.default_shape(offering.accelerator, named.chips)
    tpu = offering.kind == Kind.TPU
    machines = [
        machine
        for machine in (
            catalog.slice_machines(named.accelerator, shape) if shape else catalog.machines(named.accelerator)
        )
        if named.machine_type in ("", machine.name) and machine.chips >= request.per_host
    ]
    capacity = request.capacity or Capacity.ON_DEMAND
    node_labels = capacity_labels(capacity) | dict(request.reservation)
    node_labels |= {labels.RESERVATION_AFFINITY: "specific"} if request.reservation else {}
    # The first machine of each size; a size in the wish leaves one.
    sizes = {machine.chips: machine for machine in reversed(machines)}
    for machine in machines[:1] if shape or request.per_host else sizes.values():
        topology = show_shape(shape or catalog.single_host_shape(machine)) if tpu else ""
        # GKE picks the machine for the chips that a pod asks for, unless the job names one.
        selector, terms = pin(replace(offering, topology=topology, machine_type=named.machine_type), node_labels)
        terms += [*supply.exclusions, *([term(labels.ZONE, "In", request.zones)] if request.zones else [])]
        hosts = math.prod(shape) // machine.chips if shape else 1
        yield Candidate(
            supply=supply,
            request=request,
            machine_type=machine.name,
            capacity=capacity,
            topology=topology,
            slices=request.count if tpu else 1,
            hosts_per_slice=hosts if tpu else request.count,
            chips_per_host=request.per_host or machine.chips,
            level=labels.POOL if hosts > 1 else "",
            selector=selector,
            terms=tuple(terms),
            hosts=tuple(node for node in supply.hosts if selector.items() <= node.labels.items()),
        )


def _absent(request: HardwareRequest, inventory: Inventory) -> Refusal:
    if inventory.gke_wanted and (inventory.gke is None or inventory.gke_problem):
        why = inventory.gke_problem or "GKE has not answered yet."
        problem = f"No node has {describe(request)}, and whether a pool could is unknown."
        return Refusal(reason=Reason.INVENTORY_UNKNOWN, problem=problem, remedy=why)
    offerings = [supply.offering for supply in inventory.supplies.values()]
    near = [
        each for each in offerings if (each.kind, each.accelerator) == (request.named.kind, request.named.accelerator)
    ]
    others = sorted({_brief(each, inventory.supplies[each.id]) for each in near})
    others = others or sorted({each.accelerator for each in offerings} - {""})
    problem = f"The cluster has no {describe(request)}" + (f", only {listed(others, 6)}" if others else "")
    if inventory.set_aside:
        node, fault = min(inventory.set_aside.items())
        problem += f" ({count(len(inventory.set_aside), 'node')} set aside, such as {node}: {fault})"
    hint = "" if inventory.gke_wanted else "; the operator's --gke-cluster flag would reveal pools scaled to zero"
    remedy = f"The job starts by itself when such nodes appear{hint}."
    return Refusal(reason=Reason.NO_MATCHING_HARDWARE, problem=problem + ".", remedy=remedy)


def _brief(offering: Offering, supply: Supply) -> str:
    zones = offering.zones or {node.labels.get(labels.ZONE, "") for node in supply.hosts} - {""}
    size = offering.topology or ("cubes" if offering.supply_kind == SupplyKind.CUBES else offering.machine_type)
    words = [offering.capacity, offering.label(labels.RESERVATION), size or offering.accelerator, *offering.shares]
    return " ".join(filter(None, words)) + (f" in {'/'.join(sorted(zones)[:3])}" if zones else "")


def too_small(candidates: tuple[Candidate, ...], snapshot: Snapshot) -> Refusal:
    """For a job that is larger than every one of its options."""
    best = max(candidates, key=lambda candidate: room.total(candidate, snapshot))
    field = "slices" if best.offering.kind == Kind.TPU else "nodes"
    return Refusal(
        reason=Reason.EXCEEDS_CAPACITY,
        problem=f"The job needs {room.wanted(best)}, and the cluster can hold {room.total(best, snapshot)} at most.",
        remedy=f"Lower spec.{field} or add hardware; the job starts by itself when there is enough.",
    )
