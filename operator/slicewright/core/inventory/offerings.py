"""Finds the offering that a node belongs to, and the selectors that keep pods on an offering."""

import math
from collections.abc import Mapping

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind, parse_shape, show_shape
from slicewright.api.reservation import reservation_labels
from slicewright.core.model.offering import NAME_KEYS, RESOURCES, Offering, SupplyKind
from slicewright.util.objects import Json
from slicewright.util.selectors import term
from slicewright.views.gke import Pool
from slicewright.views.nodes import Node

GPU_LEVELS = (labels.BLOCK, labels.SUBBLOCK, labels.RACK_HOST)
CAPACITY_FLAGS = {
    labels.SPOT: Capacity.SPOT,
    labels.PREEMPTIBLE: Capacity.SPOT,
    labels.FLEX_START: Capacity.FLEX_START,
    labels.QUEUED: Capacity.FLEX_START,
}
_PROVISIONING = {"spot": Capacity.SPOT, "preemptible": Capacity.SPOT, "flex-start": Capacity.FLEX_START}
_SHARES = (labels.GPU_PARTITION, labels.GPU_SHARING)


def kind_of(node: Node) -> Kind:
    tpu, gpu = labels.TPU_ACCELERATOR in node.labels, labels.GPU_ACCELERATOR in node.labels
    if node.chips(labels.GPU_RESOURCE) or (gpu and not node.chips(labels.TPU_RESOURCE)):
        return Kind.GPU
    return Kind.TPU if tpu or node.chips(labels.TPU_RESOURCE) else Kind.CPU


def chips_of(node: Node, kind: Kind) -> int:
    """Returns how many chips the host has, even before its device plugin has reported them."""
    if found := max(node.installed if kind != Kind.CPU else 0, node.chips(RESOURCES[kind])):
        return found
    if (counted := node.labels.get(labels.CHIP_COUNT, "")).isdecimal() and int(counted):
        return int(counted)
    known = catalog.machine(node.labels.get(labels.MACHINE_TYPE, ""))
    return known.chips if known and known.kind == kind else 0


def classify(node: Node, *, joinable: bool, zones: tuple[str, ...] | None = None) -> Offering | str | None:
    """Returns the node's offering, a message if its labels are wrong, or None if it offers nothing.

    `zones` is given for a node of an autoscaled pool.
    """
    kind, found = kind_of(node), node.labels
    machine_type = found.get(labels.MACHINE_TYPE, "")
    if kind == Kind.CPU:
        if (known := catalog.machine(machine_type)) and known.kind != Kind.CPU:
            return f"it is a {machine_type} without the label {NAME_KEYS[known.kind]}"
        if not machine_type:
            return None
    accelerator = found.get(NAME_KEYS[kind], "") if kind != Kind.CPU else ""
    if kind != Kind.CPU and not accelerator:
        return f"it has {kind}s but no label {NAME_KEYS[kind]}"
    if not (chips := chips_of(node, kind)):
        return f"it reports no {RESOURCES[kind]}"
    supply_kind = SupplyKind.FIXED if zones is None else SupplyKind.AUTOSCALED
    topology, levels = "", [key for key in GPU_LEVELS if kind == Kind.GPU and key in found]
    if kind == Kind.TPU and joinable and labels.CUBE in found:
        supply_kind, zones = SupplyKind.CUBES, None
        levels = [labels.BLOCK] * (labels.BLOCK in found) + _sub_levels(found, labels.PARTITION_PREFIX, 65)
    elif kind == Kind.TPU:
        topology = found.get(labels.TOPOLOGY, "")
        size = math.prod(parse_shape(topology) or (0,))
        if not size or size % chips:
            fault = f"is {topology!r}, no shape for hosts of {chips} chips" if topology else "is missing"
            return f"its label {labels.TOPOLOGY} {fault}"
        if size > chips:
            if labels.POOL not in found:
                return f"it is part of a {topology} slice but has no label {labels.POOL}"
            levels = [labels.POOL, *_sub_levels(found, labels.SLICE_PREFIX, size)]
    if zones is None and labels.HOSTNAME not in found:
        return f"it has no label {labels.HOSTNAME}"
    capacity, node_labels = _capacity(found)
    node_labels |= {key: found[key] for key in _SHARES if kind == Kind.GPU and key in found}
    return Offering(
        kind=kind,
        accelerator=accelerator,
        supply_kind=supply_kind,
        machine_type=machine_type,
        topology=topology,
        capacity=capacity,
        node_labels=tuple(sorted(node_labels.items())),
        levels=(*levels, labels.HOSTNAME) if zones is None else (),
        zones=zones or (),
        chips=chips if kind == Kind.TPU and not machine_type else 0,
    )


def _sub_levels(found: Mapping[str, str], prefix: str, below: int) -> list[str]:
    """Returns the node's sub-slice label keys for shapes of fewer than `below` chips, largest first."""
    sizes = {key: math.prod(parse_shape(labels.level_shape(key)) or (0,)) for key in found if key.startswith(prefix)}
    # A Kueue Topology allows 16 levels at most.
    return sorted((key for key, size in sizes.items() if 0 < size < below), key=lambda key: (-sizes[key], key))[:12]


def _capacity(found: Mapping[str, str]) -> tuple[Capacity, dict[str, str]]:
    for key, capacity in CAPACITY_FLAGS.items():
        if found.get(key) == "true":
            return capacity, {key: "true"}
    if (model := found.get(labels.PROVISIONING, "")) in _PROVISIONING:
        return _PROVISIONING[model], {labels.PROVISIONING: model}
    reservation = {key: found[key] for key in (labels.RESERVATION, labels.RESERVATION_PROJECT) if key in found}
    return (Capacity.RESERVATION, reservation) if labels.RESERVATION in found else (Capacity.ON_DEMAND, {})


def capacity_labels(capacity: Capacity) -> dict[str, str]:
    flag = next((key for key, meaning in CAPACITY_FLAGS.items() if meaning == capacity), None)
    return {flag: "true"} if flag else {}


def template_node(pool: Pool) -> Node:
    """Returns a node like those that the pool would create."""
    known = catalog.machine(pool.machine_type)
    found = dict(pool.labels) | {labels.POOL: pool.name, labels.MACHINE_TYPE: pool.machine_type}
    found |= {labels.PREEMPTIBLE: "true"} if pool.preemptible else capacity_labels(pool.capacity)
    found |= reservation_labels(pool.reservation) or {}
    optional = {labels.POLICY: pool.policy, labels.GPU_PARTITION: pool.gpu_partition}
    found |= {key: value for key, value in (optional | {labels.GPU_SHARING: pool.gpu_sharing}).items() if value}
    allocatable = {"cpu": float(known.cpus), "memory": known.memory_gib * 2**30} if known else {}
    if known and known.kind == Kind.TPU:
        topology = pool.topology or ("" if pool.policy else show_shape(catalog.single_host_shape(known)))
        found |= {labels.TPU_ACCELERATOR: known.accelerator, labels.TOPOLOGY: topology}
        allocatable[labels.TPU_RESOURCE] = known.chips
    elif accelerator := pool.accelerator or (known.accelerator if known else ""):
        parts = catalog.mig_slices(accelerator, pool.gpu_partition) if pool.gpu_partition else 1
        found[labels.GPU_ACCELERATOR] = accelerator
        allocatable[labels.GPU_RESOURCE] = (
            (pool.gpus or (known.chips if known else 0)) * parts * (pool.gpu_clients or 1)
        )
    return Node(name=pool.name, labels=found, taints=pool.taints, allocatable=allocatable)


def node_selector(offering: Offering) -> dict[str, str]:
    """Returns the labels that name the offering's hardware."""
    selector = {labels.MACHINE_TYPE: offering.machine_type, labels.TOPOLOGY: offering.topology}
    if offering.kind != Kind.CPU:
        selector[NAME_KEYS[offering.kind]] = offering.accelerator
    return {key: value for key, value in selector.items() if value}


def distinguishing_terms(offering: Offering, node_labels: Mapping[str, str]) -> list[Json]:
    """Returns affinity terms that rule out nodes with another capacity, reservation or kind of GPU sharing.

    Most offerings differ by the labels that they lack, which a node selector cannot express.
    """
    terms = [term(level, "Exists") for level in offering.levels if level not in (labels.POOL, labels.HOSTNAME)]
    for flag in CAPACITY_FLAGS:
        if flag in node_labels:
            break
        terms.append(term(flag, "NotIn", ["true"]))
    else:
        if labels.PROVISIONING not in node_labels:
            terms.append(term(labels.PROVISIONING, "NotIn", _PROVISIONING))
            terms += _absent(
                node_labels, labels.RESERVATION_PROJECT if labels.RESERVATION in node_labels else labels.RESERVATION
            )
    if offering.kind == Kind.GPU:
        terms += _absent(node_labels, *_SHARES)
    if offering.kind == Kind.CPU:
        terms += _absent({}, labels.GPU_ACCELERATOR)
    return terms


def _absent(node_labels: Mapping[str, str], *keys: str) -> list[Json]:
    return [term(key, "DoesNotExist") for key in keys if key not in node_labels]
