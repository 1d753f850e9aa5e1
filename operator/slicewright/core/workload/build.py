"""Builds the objects that are created for one attempt, or says what the cluster lacks for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from slicewright.api import kinds, labels
from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.hardware import Capacity
from slicewright.api.reasons import Refusal
from slicewright.api.status import Resolved
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.model.write import Write
from slicewright.core.storage import volumes
from slicewright.core.storage.needs import limit_to_disk_zones, storage_for
from slicewright.core.workload import jobset, pathways, plain, pod
from slicewright.core.workload.network import network_for, security_level
from slicewright.core.workload.roles import Role
from slicewright.core.workload.sizing import check_role
from slicewright.util.objects import digest
from slicewright.views.job import Job
from slicewright.views.storage import STORAGE_CLASSES

type _RoleBuilder = Callable[[Job, Placement, str, Snapshot], tuple[Role, ...]]


@dataclass(frozen=True)
class BuiltAttempt:
    placement: Placement
    spec: AttemptSpec
    writes: tuple[Write, ...]  # the creates in order, with the JobSet last; each is safe to repeat


def _role_builder(job: Job) -> _RoleBuilder:
    return pathways.roles if job.spec.pathways else plain.roles


def build(job: Job, placement: Placement, snapshot: Snapshot, serial: int) -> BuiltAttempt | Refusal:
    candidate, name = placement.candidate, jobset.jobset_name(job, serial)
    roles = _role_builder(job)(job, placement, name, snapshot)
    accelerated_first = sorted(roles, key=lambda role: not role.hardware)
    for role in accelerated_first:
        if refusal := check_role(role, snapshot):
            return refusal
    pods = sum(role.pods for role in roles)
    storage = storage_for(job, accelerated_first[0].template, pods, candidate, snapshot)
    if isinstance(storage, Refusal):
        return storage
    near_disks = limit_to_disk_zones(placement, storage, snapshot)
    if isinstance(near_disks, Refusal):
        return near_disks
    network = network_for(job, placement, snapshot)

    def finished(role: Role) -> Role:
        template = pod.with_defaults(storage.applied(role.template), restricted=_restricted(job, snapshot))
        return replace(
            role, template=pod.with_placement(template, near_disks, network.within) if role.hardware else template
        )

    warnings = {"SlowNetwork": ("FabricUnavailable", network.slow), "DisksUnchanged": ("Retained", storage.stale)}
    spec = AttemptSpec(
        serial=serial,
        work=job.parsed.work,
        place=job.parsed.place,
        signature=_signature(job, placement, snapshot, fuse=storage.fuse),
        hardware=hardware_summary(candidate),
        resolved=resolved(placement),
        pods=pods,
        warnings={condition: words for condition, words in warnings.items() if words[1]},
        workers_restart_alone=any(role.pod_restarts is not None for role in roles),
        storage_classes=storage.classes,
    )
    writes = [write for role in roles for write in role.prerequisites]
    writes += [volumes.storage_class(each) for each in storage.classes if each not in snapshot[STORAGE_CLASSES]]
    body = jobset.jobset(job, placement, spec, [finished(role) for role in roles])
    writes.append(Write.create(kinds.JOBSET, body))
    return BuiltAttempt(placement, spec, tuple(writes))


def is_outdated(job: Job, placement: Placement, snapshot: Snapshot, stored: AttemptSpec) -> bool:
    """Returns whether a JobSet that still waits would now be built differently, or could not be built at all."""
    has_volumes = job.spec.volumes or "volumes" in (job.spec.pod_template.get("spec") or ())
    if not has_volumes and _role_builder(job) is plain.roles:
        # Nothing else in the cluster affects such a job, so skip the build: there may be thousands of waiting jobs.
        return _signature(job, placement, snapshot) != stored.signature
    built = build(job, placement, snapshot, stored.serial)
    return isinstance(built, Refusal) or built.spec.signature != stored.signature


def _signature(job: Job, placement: Placement, snapshot: Snapshot, *, fuse: bool = False) -> str:
    """Hashes the nodes, queue and network that a JobSet is built for. It is stored, so its inputs must not change."""
    candidate, queue, network = placement.candidate, placement.assignment, network_for(job, placement, snapshot)
    size = [candidate.topology, candidate.slices, candidate.hosts_per_slice, candidate.chips_per_host]
    where = [dict(candidate.constraints.selector), candidate.constraints.terms, placement.avoid]
    wirings = [[each.link.name, each.networks, each.image] for each in network.wirings]
    optional = [_restricted(job, snapshot), wirings, network.within, network.slow, fuse and "fuse"]
    return digest([candidate.offering.id, size, where, queue.local_queue, queue.levels, *filter(None, optional)])


def hardware_summary(candidate: Candidate) -> str:
    """Returns the text of `status.hardware`, as in `2 x v6e 4x4 Spot`."""
    size = candidate.machine_type
    if candidate.topology:
        size = f"{candidate.hardware_name} {candidate.topology}"
    elif candidate.offering.accelerator:
        size = f"{candidate.hardware_name}-{candidate.chips_per_host}"
    times = f"{candidate.needed} x " if candidate.needed > 1 else ""
    return times + size + ("" if candidate.capacity == Capacity.ON_DEMAND else f" {candidate.capacity}")


def resolved(placement: Placement) -> Resolved:
    candidate = placement.candidate
    return Resolved(
        accelerator=candidate.offering.accelerator,
        machine_type=candidate.machine_type,
        topology=candidate.topology,
        slices=candidate.slices,
        hosts_per_slice=candidate.hosts_per_slice,
        chips_per_host=candidate.chips_per_host,
        capacity=candidate.capacity,
        reservation=candidate.constraints.selector.get(labels.RESERVATION, ""),
        zones=list(candidate.request.zones),
        queue=placement.assignment.local_queue,
        flavor=placement.assignment.flavor,
        offering=candidate.offering.id,
    )


def _restricted(job: Job, snapshot: Snapshot) -> bool:
    return security_level(job.namespace, snapshot) == "restricted"
