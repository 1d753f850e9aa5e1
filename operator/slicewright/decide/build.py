"""Everything that is created for one attempt, or what the cluster lacks for it."""

from collections import Counter

from slicewright import catalog
from slicewright.decide import room
from slicewright.manifests import jobset, pod
from slicewright.manifests.merge import overlay
from slicewright.model import kinds, labels
from slicewright.model.cluster import Cluster, Write
from slicewright.model.hardware import Capacity
from slicewright.model.inventory import Option, Placement
from slicewright.model.job import Job
from slicewright.model.refusal import Reason, Refusal, invalid
from slicewright.model.status import Resolved, Ticket
from slicewright.model.values import Json, digest, excerpt, quantity


def signature(placement: Placement) -> str:
    """Changes when a waiting JobSet no longer asks for the right nodes or queue."""
    option, route = placement.option, placement.route
    size = [option.topology, option.slices, option.hosts_per_slice, option.chips_per_host]
    where = [dict(option.selector), option.terms, placement.avoid]
    return digest([option.offering.id, size, where, route.local_queue, route.levels])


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


def build(job: Job, placement: Placement, cluster: Cluster, serial: int) -> tuple[Write, ...] | Refusal:
    """The creates, in order, with the JobSet last. Each may be repeated."""
    option, spec = placement.option, job.spec
    template = overlay(pod.plain_pod(spec, [pod.main_container(spec, pod.chips_of(option))]), spec.pod_template)
    if refusal := _conflict(template, option) or too_large(template, option, cluster):
        return refusal
    workers = jobset.replicated_job(
        job,
        jobset.WORKER,
        pod.pinned(template, placement),
        replicas=option.slices,
        pods=option.hosts_per_slice,
        exclusive=pod.exclusive(placement),
    )
    ticket = Ticket(
        serial=serial,
        work=job.parsed.work,
        place=job.parsed.place,
        signature=signature(placement),
        hardware=summary(option),
        resolved=resolved(placement),
        pods=option.pods,
    )
    body = jobset.jobset(job, placement, ticket, [workers])
    return (Write(resource=kinds.JOBSET, name=body["metadata"]["name"], namespace=job.namespace, body=body),)


def _requests(template: Json) -> Counter[str]:
    """What the scheduler counts for a pod: its containers and sidecars, or its largest init container."""
    running: Counter[str] = Counter()
    before: Counter[str] = Counter()
    spec = template.get("spec", {})
    for field in ("containers", "initContainers"):
        for container in spec.get(field, ()):
            resources = container.get("resources", {})
            amounts = resources.get("limits", {}) | resources.get("requests", {})
            asked = Counter({name: quantity(amount) for name, amount in amounts.items()})
            if field == "containers" or container.get("restartPolicy") == "Always":
                running += asked
            else:
                before |= asked
    return running | before


def _conflict(template: Json, option: Option) -> Refusal | None:
    """A podTemplate that undoes the choice of hardware."""
    resource = option.offering.resource
    if not template.get("spec", {}).get("containers"):
        return invalid("podTemplate leaves the pod no container.", "Keep the container main.")
    if resource != "cpu" and (asked := _requests(template)[resource]) != option.chips_per_host:
        problem = (
            f"With podTemplate the pod asks for {asked:g} {resource}, and the hardware gives it "
            f"{option.chips_per_host}."
        )
        return invalid(problem, "Leave the chips to accelerator, topology and gpusPerNode.")
    for key, value in template["spec"].get("nodeSelector", {}).items():
        if option.selector.get(key, value) != value:
            return Refusal(
                reason=Reason.NO_MATCHING_HARDWARE,
                problem=(
                    f"podTemplate selects {key}={excerpt(str(value), 63)}, and the hardware has {option.selector[key]}."
                ),
                remedy="Remove that selector.",
            )
    return None


def too_large(template: Json, option: Option, cluster: Cluster) -> Refusal | None:
    limits = cluster.memo.get(("largest", option), lambda: _largest(option))
    for name, asked in sorted(_requests(template).items()):
        # Of a host that does not exist yet, only the CPUs and memory are known.
        limit = limits.get(name, 0 if option.hosts and "/" in name else asked)
        if asked > limit and name != labels.TPU_RESOURCE and name != labels.GPU_RESOURCE:
            return Refusal(
                reason=Reason.POD_TOO_LARGE,
                problem=(
                    f"Each pod asks for {_amount(name, asked)} of {excerpt(name, 63)}, and a "
                    f"{option.machine_type or room.name(option)} host has {_amount(name, limit)}."
                ),
                remedy="Lower spec.resources.",
            )
    return None


def _largest(option: Option) -> dict[str, float]:
    limits: dict[str, float] = {}
    for node in option.hosts:
        for name, amount in node.allocatable.items():
            limits[name] = max(limits.get(name, 0), amount)
    if not option.hosts and (machine := catalog.machine(option.machine_type)):
        limits = {name: n for name, n in {"cpu": machine.cpus, "memory": machine.memory_gib * 2**30}.items() if n}
    return limits


def _amount(name: str, amount: float) -> str:
    return (
        f"{amount / 2**30:.5g}Gi"
        if name == "memory" or name.endswith("storage") or "hugepages" in name
        else f"{amount:g}"
    )
