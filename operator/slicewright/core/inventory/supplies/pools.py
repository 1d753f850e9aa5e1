"""How a request becomes candidates on node pools that exist. Fixed, cube and autoscaled supplies share this."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Kind, Named, Shape, parse_shape
from slicewright.core.inventory.offerings import node_selector
from slicewright.core.model.offering import Offering
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.supply import Candidate, PodConstraints, Supply
from slicewright.util.objects import Json
from slicewright.util.selectors import term

_NARROWER = (labels.RESERVATION_BLOCK, labels.RESERVATION_SUBBLOCK)


def pool_candidates(
    supply: Supply, request: HardwareRequest, terms: list[Json], whole_slices: Mapping[str, str]
) -> Iterator[Candidate]:
    """`terms` tell the supply's nodes from others. `whole_slices` gives the level that holds each shape together."""
    offering = supply.offering
    if not _offers(offering, request):
        return
    narrower = {key: value for key, value in request.reservation if key in _NARROWER}
    selector = node_selector(offering) | dict(offering.node_labels) | narrower
    constraints = PodConstraints(selector, (*terms, *supply.exclusions, *request.zone_terms))
    hosts = tuple(filter(constraints.allows, supply.hosts))
    if not hosts and not any(narrower.items() <= node.labels.items() for node in supply.templates):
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
        constraints=constraints,
        hosts=hosts,
    )
    if offering.kind == Kind.TPU:
        yield from (_as_slices(candidate, *shape) for shape in _shapes(request, offering, whole_slices))
    elif candidate.chips_per_host <= supply.chips_per_host:
        yield candidate


def _offers(offering: Offering, request: HardwareRequest) -> bool:
    named, asked = request.named, dict(request.reservation)
    # An N1 machine with a GPU attached is not a CPU machine, so the kind counts beside the machine type.
    same_name = (
        _machine_type(offering) == named.machine_type
        if named.machine_type
        else offering.accelerator == named.accelerator
    )
    if offering.kind != named.kind or not same_name:
        return False
    if request.capacity not in (None, offering.capacity) or request.share not in (offering.shares or ("",)):
        return False
    if request.zones and offering.zones and not set(offering.zones) & set(request.zones):
        return False
    # Nodes name a reservation's project only if another project shares the reservation with this one.
    project = offering.label(labels.RESERVATION_PROJECT)
    return not asked or (
        asked[labels.RESERVATION] == offering.label(labels.RESERVATION)
        and project in ("", asked.get(labels.RESERVATION_PROJECT, project))
    )


def _machine_type(offering: Offering) -> str:
    """Nodes without the machine type's label are recognised by their number of chips."""
    known = (machine.name for machine in catalog.machines(offering.accelerator) if machine.chips == offering.chips)
    return offering.machine_type or next(known, "")


def _whole_host(kind: Kind, chips: int) -> int:
    # GKE's own pods need some of a host's CPUs.
    return chips if kind != Kind.CPU else max(1, chips - (1 if chips <= 8 else 2))


def _shapes(request: HardwareRequest, offering: Offering, whole_slices: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each shape that the request allows, with its level. Sub-slices count only if the request gives a size."""
    sub_slices = {shape: level for level in offering.levels if (shape := labels.level_shape(level))}
    sized = request.shape or request.named.chips
    for topology, level in {**(sub_slices if sized else {}), **whole_slices}.items():
        sides = parse_shape(topology)
        if request.shape in ((), sides) and request.named.chips in (0, math.prod(sides)):
            yield topology, level


def _as_slices(candidate: Candidate, topology: str, level: str) -> Candidate:
    hosts = max(math.prod(parse_shape(topology)) // candidate.chips_per_host, 1)
    selector, terms = dict(candidate.constraints.selector), list(candidate.constraints.terms)
    if level.startswith(labels.PARTITION_PREFIX):
        terms.append(term(labels.state_key(level), "NotIn", labels.BAD_PARTITION_STATES))
    elif level == labels.POOL and hosts > 1:
        # GKE wants the pods of a pool with a workload policy to name that policy.
        policies = {node.labels.get(labels.POLICY, "") for node in (*candidate.hosts, *candidate.supply.templates)}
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
        constraints=PodConstraints(selector, tuple(terms)),
    )


def one_unit(supply: Supply, shape: Shape) -> Candidate | None:
    """Returns the candidate of a job that asks for one slice of this shape, one GPU or one CPU host."""
    offering = supply.offering
    request = HardwareRequest(
        text=offering.id,
        named=Named(kind=offering.kind, accelerator=offering.accelerator, machine_type=offering.machine_type),
        shape=shape,
        per_host=int(offering.kind == Kind.GPU),
        share=next(iter(offering.shares), ""),
    )
    return next(supply.candidates(request), None)
