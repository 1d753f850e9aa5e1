"""Everything that is created for one attempt, or what the cluster lacks for it."""

from slicewright.api import kinds, labels
from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.hardware import Capacity
from slicewright.api.names import HEAD, MAIN, WORKER
from slicewright.api.reasons import Refusal
from slicewright.api.status import Resolved
from slicewright.core.model.images import DEFAULT_IMAGES
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.model.write import Write
from slicewright.core.placement import fit as room
from slicewright.core.storage import volumes
from slicewright.core.storage.needs import confined, storage_for
from slicewright.core.workload import jobset, pathways, pod
from slicewright.core.workload.fabric import wired
from slicewright.core.workload.network import Network, network_for, security_level
from slicewright.core.workload.rendezvous import with_rendezvous
from slicewright.core.workload.sizing import conflict, no_room_for_head, too_large
from slicewright.util.merge import overlay
from slicewright.util.objects import Json, digest
from slicewright.views.job import Job
from slicewright.views.storage import STORAGE_CLASSES


def signature(placement: Placement, *fittings: object) -> str:
    """Changes when a waiting JobSet no longer asks for the right nodes or queue, or its pods' fittings change."""
    candidate, assignment = placement.candidate, placement.assignment
    size = [candidate.topology, candidate.slices, candidate.hosts_per_slice, candidate.chips_per_host]
    where = [dict(candidate.selector), candidate.terms, placement.avoid]
    return digest(
        [candidate.offering.id, size, where, assignment.local_queue, assignment.levels, *filter(None, fittings)]
    )


def summary(candidate: Candidate) -> str:
    size = f"{room.name(candidate)} {candidate.topology}"
    if not candidate.topology:
        size = (
            f"{room.name(candidate)}-{candidate.chips_per_host}"
            if candidate.offering.accelerator
            else candidate.machine_type
        )
    times = f"{room.needed(candidate)} x " if room.needed(candidate) > 1 else ""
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
        reservation=candidate.selector.get(labels.RESERVATION, ""),
        zones=list(candidate.request.zones),
        queue=placement.assignment.local_queue,
        flavor=placement.assignment.flavor,
        offering=candidate.offering.id,
    )


def outdated(job: Job, placement: Placement, snapshot: Snapshot, attempt_spec: AttemptSpec) -> bool:
    """Whether a JobSet that still waits would now be built otherwise, or not at all."""
    spec = job.spec
    if not (spec.volumes or spec.pathways or "volumes" in (spec.pod_template.get("spec") or ())):
        return signature(placement, *_fittings(job, placement, snapshot)) != attempt_spec.signature
    writes = build(job, placement, snapshot, attempt_spec.serial)
    if isinstance(writes, Refusal):
        return True
    assert writes[-1].body
    return (
        AttemptSpec.model_validate_json(writes[-1].body["metadata"]["annotations"][labels.ATTEMPT_SPEC]).signature
        != attempt_spec.signature
    )


def _fittings(job: Job, placement: Placement, snapshot: Snapshot) -> list[object]:
    network = network_for(job, placement, snapshot)
    wirings = [[each.link.name, each.networks, each.image] for each in network.wirings]
    return [_restricted(job, snapshot), wirings, network.within, network.slow]


def _restricted(job: Job, snapshot: Snapshot) -> bool:
    return security_level(job.namespace, snapshot) == "restricted"


def build(job: Job, placement: Placement, snapshot: Snapshot, serial: int) -> tuple[Write, ...] | Refusal:
    """The creates, in order, with the JobSet last. Each may be repeated."""
    candidate, settings, name = placement.candidate, job.spec.pathways, jobset.jobset_name(job, serial)
    network = network_for(job, placement, snapshot)
    head: Json | None = None
    writes: list[Write] = []
    if settings:
        images = DEFAULT_IMAGES | dict(snapshot.settings.images)
        head = pathways.head(job, settings, candidate, name, images)
        worker = pathways.worker(job, settings, candidate, name, images)
    else:
        worker, writes = _trainer(job, candidate, network)
    if refusal := conflict(worker, candidate) or too_large(worker, candidate, snapshot):
        return refusal
    if head and (refusal := no_room_for_head(head, candidate, snapshot)):
        return refusal
    storage = storage_for(job, worker, candidate, snapshot)
    if isinstance(storage, Refusal):
        return storage
    near_disks = confined(placement, storage, snapshot)
    if isinstance(near_disks, Refusal):
        return near_disks
    if not settings:
        env = {key: value for each in network.wirings for key, value in each.link.env.items()}
        worker = with_rendezvous(worker, name, candidate, env)

    def finished(template: Json) -> Json:
        return pod.completed(storage.applied(template), restricted=_restricted(job, snapshot))

    replicated = [jobset.replicated_job(job, HEAD, finished(head), replicas=1, pods=1)] if head else []
    replicated.append(
        jobset.replicated_job(
            job,
            WORKER,
            pod.pinned(finished(worker), near_disks, network.within),
            replicas=candidate.slices,
            pods=candidate.hosts_per_slice,
            exclusive=pod.exclusive(placement),
            restarts=pathways.worker_restarts(settings, candidate) if settings else None,
        )
    )
    warnings = {"SlowNetwork": ("FabricUnavailable", network.slow), "DisksUnchanged": ("Retained", storage.stale)}
    attempt_spec = AttemptSpec(
        serial=serial,
        work=job.parsed.work,
        place=job.parsed.place,
        signature=signature(placement, *_fittings(job, placement, snapshot), storage.fuse and "fuse"),
        hardware=summary(candidate),
        resolved=resolved(placement),
        pods=candidate.pods + bool(head),
        warnings={condition: words for condition, words in warnings.items() if words[1]},
        elastic=bool(settings),
        storage_classes=storage.classes,
    )
    writes += [volumes.storage_class(each) for each in storage.classes if each not in snapshot[STORAGE_CLASSES]]
    body = jobset.jobset(job, placement, attempt_spec, replicated)
    return (*writes, Write(resource=kinds.JOBSET, name=name, namespace=job.namespace, body=body))


def _trainer(job: Job, candidate: Candidate, network: Network) -> tuple[Json, list[Write]]:
    """The pod that runs the user's container on the accelerators, and the objects that it names."""
    spec = job.spec
    template = pod.plain_pod(spec, [pod.main_container(spec, pod.chips_of(candidate))])
    template, writes = wired(template, job, network.wirings, candidate.pods)
    if spec.volumes:
        template = overlay(template, volumes.mounted(job, [MAIN]))
    return overlay(template, spec.pod_template), writes
