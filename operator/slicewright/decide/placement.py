"""Picks where a waiting job should wait, and says when it should wait elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass

from slicewright.decide import room
from slicewright.decide.build import build
from slicewright.decide.options import options_for, too_small
from slicewright.decide.routing import route
from slicewright.manifests import kueue
from slicewright.model import kinds
from slicewright.model.children import JOBSETS
from slicewright.model.cluster import Cluster, Write
from slicewright.model.inventory import Option, Placement, Route, Wish
from slicewright.model.job import Job
from slicewright.model.kueue import CLUSTER_QUEUES, PRIORITY_CLASSES
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.status import Record, Resolved
from slicewright.model.values import listed

STRIKES = 2


@dataclass(frozen=True)
class Launch:
    placement: Placement
    writes: tuple[Write, ...]


def lacking(job: Job, cluster: Cluster) -> Refusal | None:
    """What every job needs of the cluster, whatever its hardware."""
    for source, reason, name in (
        (CLUSTER_QUEUES, Reason.KUEUE_NOT_INSTALLED, "Kueue 0.17"),
        (JOBSETS, Reason.JOBSET_NOT_INSTALLED, "JobSet 0.11"),
    ):
        if not cluster.has(source):
            problem = f"The cluster does not serve {source.resource.api_version}."
            return Refusal(reason=reason, problem=problem, remedy=f"Install {name} or later; the job then goes on.")
    if job.spec.priority and job.spec.priority not in cluster[PRIORITY_CLASSES]:
        known = sorted(cluster[PRIORITY_CLASSES])
        return Refusal(
            reason=Reason.PRIORITY_CLASS_NOT_FOUND,
            problem=f"There is no WorkloadPriorityClass {job.spec.priority}.",
            remedy=f"Create it, or set spec.priority to one of: {listed(known)}."
            if known
            else "Create it, or remove spec.priority.",
        )
    return None


def placements(
    job: Job, wish: Wish, record: Record, cluster: Cluster, held: Resolved | None = None
) -> list[Placement] | Refusal:
    """The ways in which the job could run, best first. If there are none, why the nearest one fails."""
    options = options_for(wish, cluster, held)
    if isinstance(options, Refusal):
        return options
    routes = {
        option: route(option, job.namespace, job.spec.queue, cluster)
        for option in options
        if room.fits(option, cluster)
    }
    found = [
        Placement(option=option, route=way, avoid=_avoid(option, record, cluster))
        for option, way in routes.items()
        if isinstance(way, Route)
    ]
    # An administrator's queue may have flavors for only some of the options.
    found = [each for each in found if each.route.flavor] or found
    return (
        found or next((way for way in routes.values() if isinstance(way, Refusal)), None) or too_small(options, cluster)
    )


def _avoid(option: Option, record: Record, cluster: Cluster) -> tuple[str, ...]:
    suspects = {node for node, strikes in record.strikes.items() if strikes >= STRIKES}
    if not suspects and not cluster.usage.leftover:
        return ()
    # Kueue does not see the jobs of a retired flavor on these hosts.
    avoid = {node.hostname for node in option.hosts} & cluster.usage.leftover
    rest = [node for node in room.healthy_hosts(option) if node.name not in suspects]
    if option.offering.scalable or room.units(option, rest, lambda _: option.stock.chips_per_host) >= room.needed(
        option
    ):
        avoid |= {node.hostname for node in option.hosts if node.name in suspects}
    return tuple(sorted(avoid))


def by_merit(job: Job, found: list[Placement], record: Record, cluster: Cluster) -> list[Placement]:
    """The most stable offering that has room comes first; failing that, the most stable that works."""
    if len(found) == 1:
        return found
    return sorted(
        found,
        key=lambda each: (
            each.option.offering.id in record.passed,
            not room.has_room(each.option, cluster, job.key),
            room.healthy(each.option, cluster) < room.needed(each.option),
        ),
    )


def launch(job: Job, found: list[Placement], record: Record, cluster: Cluster) -> Launch | Refusal:
    refusals = []
    for placement in found:
        writes = build(job, placement, cluster, record.serial + 1)
        if not isinstance(writes, Refusal):
            return Launch(placement, (*local_queue(job, placement.route), *writes))
        refusals.append(writes)
    # One offering's final word is not the job's while another may yet do.
    return min(refusals, key=lambda refusal: refusal.final)


def local_queue(job: Job, way: Route) -> Iterator[Write]:
    if way.missing:
        body = kueue.local_queue(way.local_queue, job.namespace, way.cluster_queue)
        yield Write(resource=kinds.LOCAL_QUEUE, name=way.local_queue, namespace=job.namespace, body=body)


def elsewhere(job: Job, found: list[Placement], held: str, record: Record, cluster: Cluster) -> Placement | None:
    """Another of the job's offerings that has room, and that nobody waits for."""
    idle = [
        each
        for each in found
        if each.option.offering.id not in (held, *record.passed)
        and room.has_room(each.option, cluster, job.key, alone=True)
    ]
    return None if not idle or isinstance(move := launch(job, idle, record, cluster), Refusal) else move.placement
