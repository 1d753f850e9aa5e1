"""Turns a spec into an ordered list of hardware requests, and finds every mistake that would fail on any cluster."""

import math
from collections.abc import Iterator

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind, Named, Shape, parse_shape, show_shape
from slicewright.api.reasons import Reason, Refusal, combined, invalid
from slicewright.api.reservation import reservation_labels
from slicewright.api.spec import Hardware, JobSpec
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Inventory
from slicewright.core.request.pod_checks import check_pod
from slicewright.util.quantities import quantity
from slicewright.util.text import count, excerpt, listed
from slicewright.views.job import Job

MAX_PODS = 65_536
UNKNOWN_HARDWARE = (Reason.UNKNOWN_ACCELERATOR, Reason.INVALID_TOPOLOGY)
_SIZE = ("topology", "gpus_per_node", "gpu_share")


def hardware_requests(
    job: Job, snapshot: Snapshot, *, skip_unknown: bool = False
) -> tuple[HardwareRequest, ...] | Refusal:
    """Returns the requests for the job's own hardware and then its fallbacks, or a refusal with every mistake.

    With `skip_unknown`, hardware that is not known is left out as long as some other choice remains.
    """
    if job.parsed.problem:
        return invalid(job.parsed.problem, "Correct the job and apply it again.")
    spec, inventory = job.spec, snapshot.inventory
    found = [_request(spec, spec, inventory)]
    for index, fallback in enumerate(spec.fallbacks):
        request = _request(_with_fallback(spec, fallback, inventory), spec, inventory)
        if isinstance(request, Refusal):
            request = Refusal(request.reason, f"fallbacks[{index}]: {request.message}", final=True)
        found.append(request)
    requests = tuple(request for request in found if isinstance(request, HardwareRequest))
    skipped = UNKNOWN_HARDWARE if skip_unknown and requests else ()
    faults = [fault for fault in found if isinstance(fault, Refusal) and fault.reason not in skipped]
    faults += check_pod(spec, requests)
    return combined(faults) if faults else requests


def _with_fallback(spec: JobSpec, fallback: Hardware, inventory: Inventory) -> Hardware:
    fields = {name: getattr(spec, name) for name in Hardware.model_fields}
    if fallback.accelerator:
        fields |= dict.fromkeys(_SIZE)
        named = _identify(fallback.accelerator, inventory)
        fields["nodes" if isinstance(named, Named) and named.kind == Kind.TPU else "slices"] = None
    if fallback.topology and not fallback.accelerator:
        # A new shape replaces the size in a name such as v6e-16.
        named = _identify(spec.accelerator, inventory)
        fields["accelerator"] = named.accelerator if isinstance(named, Named) and named.chips else spec.accelerator
    if fallback.capacity or fallback.reservation:
        fields |= {"capacity": None} | ({} if fallback.capacity == Capacity.RESERVATION else {"reservation": None})
    return Hardware.model_construct(**fields | {name: value for name, value in fallback if value is not None})


def _identify(text: str, inventory: Inventory) -> Named | Refusal:
    named = catalog.identify(text)
    if isinstance(named, Named) and named.known:
        return named
    # A name that the catalog lacks is still valid if the cluster's nodes are labelled with it.
    offerings = [supply.offering for supply in inventory.supplies.values()]
    for offering in offerings:
        if text and text == offering.accelerator.lower():
            return Named(kind=offering.kind, accelerator=offering.accelerator, known=False)
        if text and text == offering.machine_type.lower():
            return Named(kind=offering.kind, machine_type=offering.machine_type, known=False)
    if isinstance(named, Refusal) and (here := sorted({each.accelerator for each in offerings} - {""})):
        remedy = f"{named.remedy.removesuffix('.')}; this cluster has {listed(here)}."
        return Refusal(named.reason, named.problem, remedy, final=True)
    return named


def _request(hardware: Hardware, spec: JobSpec, inventory: Inventory) -> HardwareRequest | Refusal:
    text = hardware.accelerator or ""
    named = _identify(text, inventory)
    if isinstance(named, Refusal):
        return named
    shape = parse_shape(hardware.topology or "") or named.shape
    reservation = reservation_labels(hardware.reservation) if hardware.reservation else {}
    faults = list(
        _tpu_faults(hardware, named, shape, inventory) if named.kind == Kind.TPU else _gpu_cpu_faults(hardware, named)
    )
    if reservation is None:
        path = "projects/P/reservations/NAME/reservationBlocks/B/reservationSubBlocks/S"
        faults.append(
            invalid(f"{excerpt(hardware.reservation or '', 80)!r} is no reservation.", f"Give a name or {path}.")
        )
    if hardware.reservation and hardware.capacity not in (None, Capacity.RESERVATION):
        faults.append(
            invalid(f"A reservation cannot be {hardware.capacity} capacity.", "Remove one of the two fields.")
        )
    if bad := [zone for zone in hardware.zones or () if not (zone.isascii() and zone.replace("-", "").isalnum())]:
        faults.append(invalid(f"{excerpt(bad[0])!r} is no zone.", "List each zone by itself, as in us-east5-b."))
    if faults:
        return combined(faults)
    gpus = hardware.gpus_per_node or named.chips or (1 if hardware.gpu_share else 0)
    return HardwareRequest(
        text=text,
        named=named,
        shape=shape,
        count=(hardware.slices if named.kind == Kind.TPU else hardware.nodes) or 1,
        per_host={Kind.TPU: 0, Kind.GPU: gpus, Kind.CPU: _cpus(spec)}[named.kind],
        share=hardware.gpu_share or "",
        capacity=Capacity.RESERVATION if reservation else hardware.capacity,
        reservation=tuple((reservation or {}).items()),
        zones=tuple(sorted(set(hardware.zones or ()))),
    )


def _cpus(spec: JobSpec) -> int:
    try:
        return math.ceil(quantity((spec.resources.limits | spec.resources.requests).get("cpu", 0)))
    except ValueError:
        return 0  # check_pod reports it


def _tpu_faults(hardware: Hardware, named: Named, shape: Shape, inventory: Inventory) -> Iterator[Refusal]:
    def bad_shape(problem: str, remedy: str) -> Refusal:
        return Refusal(Reason.INVALID_TOPOLOGY, problem, remedy, final=True)

    text, size = hardware.accelerator, math.prod(shape)
    if (hardware.nodes or 1) > 1 or hardware.gpus_per_node or hardware.gpu_share:
        yield invalid(f"{text} is a TPU, and nodes, gpusPerNode and gpuShare are for GPUs.", "Use topology and slices.")
    offerings = (
        supply.offering
        for supply in inventory.supplies.values()
        if named.machine_type in ("", supply.offering.machine_type)
    )
    live = any((each.accelerator, each.topology) == (named.accelerator, show_shape(shape)) for each in offerings)
    if hardware.topology and not parse_shape(hardware.topology):
        yield bad_shape(f"{excerpt(hardware.topology)!r} is not a slice shape.", "Write it as 4x4 or 4x4x8.")
    elif shape and not live and (fault := catalog.shape_problem(named.accelerator, shape)):
        yield fault
    elif shape and named.chips and (size != named.chips or named.shape not in ((), shape)):
        problem = f"{text} has {count(named.chips, 'chip')}, and topology {show_shape(shape)} says otherwise."
        yield bad_shape(problem, f"Remove topology, or set accelerator to {catalog.short_name(named.accelerator)}.")
    elif shape and not live and named.known and named.machine_type:
        fitting = [machine.name for machine in catalog.slice_machines(named.accelerator, shape)]
        if named.machine_type not in fitting:
            yield bad_shape(f"{text} hosts cannot form a {show_shape(shape)} slice.", f"Use {' or '.join(fitting)}.")
    if (pods := max(size, named.chips) // 4 * (hardware.slices or 1)) > MAX_PODS:
        yield invalid(f"The job would have {pods} pods, and the limit is {MAX_PODS}.", "Ask for fewer slices.")


def _gpu_cpu_faults(hardware: Hardware, named: Named) -> Iterator[Refusal]:
    text = hardware.accelerator
    if hardware.topology or (hardware.slices or 1) > 1:
        yield invalid(f"{text} is no TPU, and topology and slices are for TPUs.", "Set nodes to the number of hosts.")
    # N1 machines take attached GPUs, so the machine type alone does not say that there are none.
    if named.kind == Kind.CPU and (hardware.gpus_per_node or hardware.gpu_share):
        yield invalid(f"{text} is a CPU machine type.", "To use GPUs attached to it, name the GPU, as in t4-1.")
    if named.kind == Kind.GPU and named.chips and hardware.gpus_per_node and hardware.gpus_per_node > named.chips:
        problem = f"{text} has {count(named.chips, 'GPU')}, fewer than gpusPerNode."
        yield invalid(problem, f"Set accelerator to {catalog.short_name(named.accelerator)}, or lower gpusPerNode.")


def describe(request: HardwareRequest) -> str:
    """Describes the request in the words that a user would write."""
    shape = f" {show_shape(request.shape)}" if request.shape and not request.named.shape else ""
    share = f" ({request.share})" if request.share else ""
    capacity = f"{request.capacity} " if request.capacity and not request.reservation else ""
    reservation = f" of reservation {dict(request.reservation)[labels.RESERVATION]}" if request.reservation else ""
    zones = f" in {listed(list(request.zones), 4)}" if request.zones else ""
    return f"{capacity}{request.text}{shape}{share}{reservation}{zones}"
