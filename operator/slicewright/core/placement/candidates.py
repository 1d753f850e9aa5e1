"""Finds the candidates for a hardware request, best first, or explains why there are none."""

import math

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind, parse_shape, show_shape
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Resolved
from slicewright.core.model.offering import SupplyKind
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate, Inventory, Supply
from slicewright.core.request.hardware import describe
from slicewright.util.text import count, listed
from slicewright.views.nodes import NODES


def candidates_for(
    request: HardwareRequest, snapshot: Snapshot, held: Resolved | None = None
) -> tuple[Candidate, ...] | Refusal:
    """Returns all candidates, even those too small. If several sizes match, the size in `held` is preferred."""
    found = snapshot.memo.get(request, lambda: _candidates(request, snapshot.inventory))
    if not found:
        return _absent(request, snapshot)
    sizes = {_size(candidate): candidate for candidate in found}
    if len(sizes) > 1:
        usual = show_shape(catalog.default_shape(request.named.accelerator, request.named.chips))
        kept = (held.topology or str(held.chips_per_host)) if held else ""
        if not (size := next((size for size in (kept, usual) if size in sizes), "")):
            field = "topology" if request.named.kind == Kind.TPU else "gpusPerNode"
            ordered = sorted(sizes, key=lambda size: (sizes[size].chips, size))
            return Refusal(
                Reason.AMBIGUOUS_TOPOLOGY,
                f"The cluster has {describe(request)} in more than one size.",
                f"Set spec.{field} to one of: {listed(ordered, 12)}.",
            )
        return tuple(candidate for candidate in found if _size(candidate) == size)
    return found


def _size(candidate: Candidate) -> str:
    return candidate.topology or (str(candidate.chips_per_host) if candidate.offering.kind == Kind.GPU else "")


def _candidates(request: HardwareRequest, inventory: Inventory) -> tuple[Candidate, ...]:
    found = (candidate for supply in inventory.supplies.values() for candidate in supply.candidates(request))
    return tuple(sorted(found, key=_preference))


def _preference(candidate: Candidate) -> tuple[object, ...]:
    offering = candidate.offering
    # Prefer the smallest host or slice that fits, to leave the larger ones for jobs that need them.
    unit = math.prod(parse_shape(offering.topology)) * candidate.supply.chips_per_host
    capacity, supply_kind = list(Capacity).index(candidate.capacity), list(SupplyKind).index(offering.supply_kind)
    return capacity, offering.queued, supply_kind, candidate.topology != offering.topology, unit, offering.id


def _absent(request: HardwareRequest, snapshot: Snapshot) -> Refusal:
    inventory = snapshot.inventory
    if unknown := snapshot.unknown(NODES):
        return Refusal(
            Reason.INVENTORY_UNKNOWN, f"No node that can be read has {describe(request)}.", unknown[0].message
        )
    if inventory.gke_wanted and (inventory.gke is None or inventory.gke_problem):
        why = inventory.gke_problem or "GKE has not answered yet."
        problem = f"No node has {describe(request)}, and whether a pool could is unknown."
        return Refusal(Reason.INVENTORY_UNKNOWN, problem, why)
    offerings = [supply.offering for supply in inventory.supplies.values()]
    near = [
        each for each in offerings if (each.kind, each.accelerator) == (request.named.kind, request.named.accelerator)
    ]
    others = sorted({_brief(inventory.supplies[each.id]) for each in near})
    others = others or sorted({each.accelerator for each in offerings} - {""})
    problem = f"The cluster has no {describe(request)}" + (f", only {listed(others, 6)}" if others else "")
    if inventory.unusable_nodes:
        node, fault = min(inventory.unusable_nodes.items())
        problem += f" ({count(len(inventory.unusable_nodes), 'node')} set aside, such as {node}: {fault})"
    hint = "" if inventory.gke_wanted else "; the operator's --gke-cluster flag would reveal pools scaled to zero"
    remedy = f"The job starts by itself when such nodes appear{hint}."
    return Refusal(Reason.NO_MATCHING_HARDWARE, problem + ".", remedy)


def _brief(supply: Supply) -> str:
    offering = supply.offering
    zones = offering.zones or {node.labels.get(labels.ZONE, "") for node in supply.hosts} - {""}
    size = "" if supply.creates_pools else supply.size_name or offering.machine_type
    words = [offering.capacity, offering.label(labels.RESERVATION), size or offering.accelerator, *offering.shares]
    return " ".join(filter(None, words)) + (f" in {'/'.join(sorted(zones)[:3])}" if zones else "")


def too_small(candidates: tuple[Candidate, ...]) -> Refusal:
    """Returns the refusal for a job that is larger than every one of its candidates."""
    best = max(candidates, key=lambda candidate: candidate.total)
    field = "slices" if best.offering.kind == Kind.TPU else "nodes"
    return Refusal(
        Reason.EXCEEDS_CAPACITY,
        f"The job needs {best.description}, and the cluster can hold {best.total} at most.",
        f"Lower spec.{field} or add hardware; the job starts by itself when there is enough.",
    )
