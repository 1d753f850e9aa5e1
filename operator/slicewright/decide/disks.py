"""Keeps the StorageClasses that jobs share, and gives each pod its rank's retained disk.

A Job has one pod template, so a pod gets a claim of its own only as an ephemeral volume, which is named at random
and deleted with the pod. What lasts is the PersistentVolume. As volume populators do, we have it made through a claim
of ours, and then point it at the claim of each pod that holds the rank. No pod can start before that is done.
"""

from collections.abc import Iterator

from slicewright.manifests import volumes
from slicewright.model.children import JOBSETS, JobSet
from slicewright.model.cluster import Cluster, Write
from slicewright.model.facilities import (
    CLAIM,
    CLAIMS,
    CLASS_PREFIX,
    DISKS,
    ORDER_SUFFIX,
    STORAGE_CLASS,
    STORAGE_CLASSES,
    Claim,
)
from slicewright.model.job import JOBS, Job
from slicewright.model.status import Phase, Ticket


def has_disks(view: Job | JobSet | None) -> bool:
    """A quick look that spares parsing every job."""
    if isinstance(view, Job):
        return b'"hyperdiskBalanced"' in view.spec_json
    return view is not None and CLASS_PREFIX in view.ticket


def plan_classes(cluster: Cluster) -> Iterator[Write]:
    if not (cluster.has(STORAGE_CLASSES) and cluster.has(JOBS) and cluster.has(JOBSETS)):
        return
    existing = cluster[STORAGE_CLASSES]
    needed = {
        name
        for jobset in cluster[JOBSETS].values()
        if has_disks(jobset) and not jobset.result and not jobset.deleting
        for name in Ticket.model_validate_json(jobset.ticket).storage_classes
    }
    yield from map(volumes.storage_class, sorted(needed - existing.keys()))
    unused = {name for name, each in existing.items() if each.ours} - needed
    # A job makes its class before its JobSet, and has no JobSet between attempts.
    for job in filter(has_disks, cluster[JOBS].values() if unused else ()):
        status = job.status()
        if status.phase not in (Phase.SUCCEEDED, Phase.FAILED) or status.observed_generation != job.generation:
            unused -= {volumes.class_name(disk) for each in job.spec.volumes if (disk := each.hyperdisk_balanced)}
    yield from (Write(resource=STORAGE_CLASS, name=name) for name in sorted(unused))


def plan_retained(cluster: Cluster) -> Iterator[Write]:
    if not cluster.has(CLAIMS) or not cluster.has(DISKS):
        return
    claims, disks = cluster[CLAIMS], cluster[DISKS].values()
    kept = {disk.seat: disk for disk in disks if disk.seat}
    held = {disk.holder: disk for disk in disks}
    present = {claim.uid for claim in claims.values()}
    served = set()
    for key, claim in sorted(claims.items()):
        if not (seat := claim.seat) or claim.deleting:
            continue
        order, disk = claims.get(key + ORDER_SUFFIX), kept.get(seat)
        if order and not order.order:
            continue
        if disk:
            # A disk is never taken from a pod that may still write to it.
            if not (claim.disk or disk.bound or disk.holder in present or seat in served):
                served.add(seat)
                yield volumes.hand_over(disk, claim, seat)
            yield from _cancel(order)
        elif claim.disk or seat in served:
            continue
        elif order and not order.deleting and (new := held.get(order.uid)):
            served.add(seat)
            yield volumes.hand_over(new, claim, seat)
        elif order and order.node != claim.node:
            # The driver has given up on that node, or the scheduler has chosen another.
            yield from _cancel(order)
        elif claim.node and not order:
            yield volumes.order(claim)


def _cancel(order: Claim | None) -> Iterator[Write]:
    if order and not order.deleting:
        yield Write(resource=CLAIM, name=order.name, namespace=order.namespace)
