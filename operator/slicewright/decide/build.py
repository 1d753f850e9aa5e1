"""Everything that is created for one attempt, or what the cluster lacks for it."""

from slicewright.decide import room
from slicewright.decide.fabric import Network, network_for, security_level
from slicewright.decide.sizing import conflict, no_room_for_head, too_large
from slicewright.decide.storage import confined, storage_for
from slicewright.manifests import jobset, pathways, pod, volumes
from slicewright.manifests.fabric import wired
from slicewright.manifests.merge import overlay
from slicewright.manifests.rendezvous import with_rendezvous
from slicewright.model import kinds, labels
from slicewright.model.cluster import Cluster, Write
from slicewright.model.facilities import STORAGE_CLASSES
from slicewright.model.hardware import Capacity
from slicewright.model.images import DEFAULT_IMAGES
from slicewright.model.inventory import Option, Placement
from slicewright.model.job import Job
from slicewright.model.refusal import Refusal
from slicewright.model.status import Resolved, Ticket
from slicewright.model.values import Json, digest


def signature(placement: Placement, *fittings: object) -> str:
    """Changes when a waiting JobSet no longer asks for the right nodes or queue, or its pods' fittings change."""
    option, route = placement.option, placement.route
    size = [option.topology, option.slices, option.hosts_per_slice, option.chips_per_host]
    where = [dict(option.selector), option.terms, placement.avoid]
    return digest([option.offering.id, size, where, route.local_queue, route.levels, *filter(None, fittings)])


def summary(option: Option) -> str:
    size = f"{room.name(option)} {option.topology}"
    if not option.topology:
        size = f"{room.name(option)}-{option.chips_per_host}" if option.offering.accelerator else option.machine_type
    times = f"{room.needed(option)} x " if room.needed(option) > 1 else ""
    return times + size + ("" if option.capacity == Capacity.ON_DEMAND else f" {option.capacity}")


def resolved(placement: Placement) -> Resolved:
    option = placement.option
    return Resolved(
        accelerator=option.offering.accelerator,
        machine_type=option.machine_type,
        topology=option.topology,
        slices=option.slices,
        hosts_per_slice=option.hosts_per_slice,
        chips_per_host=option.chips_per_host,
        capacity=option.capacity,
        reservation=option.selector.get(labels.RESERVATION, ""),
        zones=list(option.wish.zones),
        queue=placement.route.local_queue,
        flavor=placement.route.flavor,
        offering=option.offering.id,
    )


def outdated(job: Job, placement: Placement, cluster: Cluster, ticket: Ticket) -> bool:
    """Whether a JobSet that still waits would now be built otherwise, or not at all."""
    spec = job.spec
    if not (spec.volumes or spec.pathways or "volumes" in (spec.pod_template.get("spec") or ())):
        return signature(placement, *_fittings(job, placement, cluster)) != ticket.signature
    writes = build(job, placement, cluster, ticket.serial)
    if isinstance(writes, Refusal):
        return True
    assert writes[-1].body
    return (
        Ticket.model_validate_json(writes[-1].body["metadata"]["annotations"][labels.TICKET]).signature
        != ticket.signature
    )


def _fittings(job: Job, placement: Placement, cluster: Cluster) -> list[object]:
    network = network_for(job, placement, cluster)
    wirings = [[each.link.name, each.networks, each.image] for each in network.wirings]
    return [_restricted(job, cluster), wirings, network.within, network.slow]


def _restricted(job: Job, cluster: Cluster) -> bool:
    return security_level(job.namespace, cluster) == "restricted"


def build(job: Job, placement: Placement, cluster: Cluster, serial: int) -> tuple[Write, ...] | Refusal:
    """The creates, in order, with the JobSet last. Each may be repeated."""
    option, settings, name = placement.option, job.spec.pathways, jobset.jobset_name(job, serial)
    network = network_for(job, placement, cluster)
    head: Json | None = None
    writes: list[Write] = []
    if settings:
        images = DEFAULT_IMAGES | dict(cluster.settings.images)
        head = pathways.head(job, settings, option, name, images)
        worker = pathways.worker(job, settings, option, name, images)
    else:
        worker, writes = _trainer(job, option, network)
    if refusal := conflict(worker, option) or too_large(worker, option, cluster):
        return refusal
    if head and (refusal := no_room_for_head(head, option, cluster)):
        return refusal
    storage = storage_for(job, worker, option, cluster)
    if isinstance(storage, Refusal):
        return storage
    near_disks = confined(placement, storage, cluster)
    if isinstance(near_disks, Refusal):
        return near_disks
    if not settings:
        env = {key: value for each in network.wirings for key, value in each.link.env.items()}
        worker = with_rendezvous(worker, name, option, env)

    def finished(template: Json) -> Json:
        return pod.completed(storage.applied(template), restricted=_restricted(job, cluster))

    replicated = [jobset.replicated_job(job, jobset.HEAD, finished(head), replicas=1, pods=1)] if head else []
    replicated.append(
        jobset.replicated_job(
            job,
            jobset.WORKER,
            pod.pinned(finished(worker), near_disks, network.within),
            replicas=option.slices,
            pods=option.hosts_per_slice,
            exclusive=pod.exclusive(placement),
            restarts=pathways.worker_restarts(settings, option) if settings else None,
        )
    )
    warnings = {"SlowNetwork": ("FabricUnavailable", network.slow), "DisksUnchanged": ("Retained", storage.stale)}
    ticket = Ticket(
        serial=serial,
        work=job.parsed.work,
        place=job.parsed.place,
        signature=signature(placement, *_fittings(job, placement, cluster), storage.fuse and "fuse"),
        hardware=summary(option),
        resolved=resolved(placement),
        pods=option.pods + bool(head),
        warnings={condition: words for condition, words in warnings.items() if words[1]},
        elastic=bool(settings),
        storage_classes=storage.classes,
    )
    writes += [volumes.storage_class(each) for each in storage.classes if each not in cluster[STORAGE_CLASSES]]
    body = jobset.jobset(job, placement, ticket, replicated)
    return (*writes, Write(resource=kinds.JOBSET, name=name, namespace=job.namespace, body=body))


def _trainer(job: Job, option: Option, network: Network) -> tuple[Json, list[Write]]:
    """The pod that runs the user's container on the accelerators, and the objects that it names."""
    spec = job.spec
    template = pod.plain_pod(spec, [pod.main_container(spec, pod.chips_of(option))])
    template, writes = wired(template, job, network.wirings, option.pods)
    if spec.volumes:
        template = overlay(template, volumes.mounted(job, [pod.MAIN]))
    return overlay(template, spec.pod_template), writes
