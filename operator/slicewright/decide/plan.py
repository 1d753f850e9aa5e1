"""What the operator would do with a job that does not exist yet, by the operator's own steps."""

from dataclasses import dataclass, replace
from enum import StrEnum

from slicewright.decide import placement as placing
from slicewright.decide import room
from slicewright.decide.why_queued import why_queued
from slicewright.decide.wishes import describe, wishes_of
from slicewright.model import labels
from slicewright.model.cluster import Cluster, Write
from slicewright.model.inventory import Placement, Wish
from slicewright.model.job import Job
from slicewright.model.kueue import CLUSTER_QUEUES
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.status import Record, Ticket
from slicewright.model.values import count


class Fit(StrEnum):
    """Best first. NEVER means not until someone changes the job or the cluster."""

    NOW = "now"
    LATER = "later"
    UNKNOWN = "unknown"
    NEVER = "never"


_PASSING = (
    *(Reason.HARDWARE_BUSY, Reason.HARDWARE_UNHEALTHY),
    *(Reason.QUEUE_NOT_READY, Reason.QUEUE_STOPPED, Reason.QUEUE_INACTIVE),
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    fit: Fit
    reason: str
    message: str
    placement: Placement | None = None
    writes: tuple[Write, ...] = ()

    @property
    def notes(self) -> list[str]:
        """The warnings that the job would carry."""
        if not self.writes or not (jobset := self.writes[-1].body):
            return []
        ticket = Ticket.model_validate_json(jobset["metadata"]["annotations"][labels.TICKET])
        return [message for _, message in ticket.warnings.values()]


def plan(job: Job, cluster: Cluster, unread: str = "") -> Plan:
    """`unread` says what could not be read of the cluster. Then only the job's own mistakes are certain."""
    wishes = wishes_of(job, cluster)
    if isinstance(wishes, Refusal):
        certain = not unread or wishes.reason == Reason.INVALID_SPEC or bool(cluster.inventory.stocks)
        message = wishes.message if certain else f"{wishes.message} {unread}"
        return Plan(fit=Fit.NEVER if certain else Fit.UNKNOWN, reason=wishes.reason, message=message)
    first, *others = (_choice(job, wish, cluster) for wish in wishes)
    if unread:
        return replace(first, fit=Fit.UNKNOWN, reason=Reason.INVENTORY_UNKNOWN, message=unread)
    best = min((first, *others), key=lambda each: list(Fit).index(each.fit))
    if best is first:
        return first
    number = next(index for index, each in enumerate(others, 1) if each is best)
    wait = number * job.spec.fallback_after_seconds
    message = f"{first.message} After {wait} s it tries {describe(wishes[number])}: {best.message}"
    shown = first if first.placement else best
    return replace(shown, fit=Fit.LATER if best.fit == Fit.NOW else best.fit, reason=first.reason, message=message)


def _refused(why: Refusal) -> Plan:
    fit = Fit.LATER if why.reason in _PASSING else Fit.UNKNOWN if why.reason == Reason.INVENTORY_UNKNOWN else Fit.NEVER
    return Plan(fit=fit, reason=why.reason, message=why.message)


def _choice(job: Job, wish: Wish, cluster: Cluster) -> Plan:
    record = Record()
    found = placing.lacking(job, cluster) or placing.placements(job, wish, record, cluster)
    if isinstance(found, Refusal):
        return _refused(found)
    launch = placing.launch(job, placing.by_merit(job, found, record, cluster), record, cluster)
    if isinstance(launch, Refusal):
        return _refused(launch)
    placement = launch.placement
    why = why_queued(job, placement, None, cluster)
    if why.reason in (Reason.WAITING_FOR_KUEUE, Reason.HARDWARE_BUSY):
        why = _their_quota(placement, cluster) or why
    verdict = _with_room(job, placement, cluster) if why.reason == Reason.WAITING_FOR_KUEUE else _refused(why)
    return replace(verdict, placement=placement, writes=launch.writes)


def _with_room(job: Job, placement: Placement, cluster: Cluster) -> Plan:
    option = placement.option
    free, total = room.free(option, cluster), room.total(option, cluster)
    message = f"The job needs {room.wanted(option)}, and {free} of {total} are free"
    if not room.has_room(option, cluster, job.key):
        ahead = count(len(cluster.usage.lines[option.offering.id]), "job")
        return Plan(fit=Fit.LATER, reason=Reason.HARDWARE_BUSY, message=f"{message}, with {ahead} ahead of it.")
    if job.spec.suspend:
        return Plan(fit=Fit.NOW, reason=Reason.SUSPENDED, message=f"{message}. It is suspended, so it will not start.")
    more = " or can be made, if Google has them in stock" if option.offering.scalable else ""
    return Plan(fit=Fit.NOW, reason="Fits", message=f"{message}{more}.")


def _their_quota(placement: Placement, cluster: Cluster) -> Refusal | None:
    """A live job learns this from Kueue's answer, and a plan has only the administrator's numbers."""
    route, option = placement.route, placement.option
    queue = cluster[CLUSTER_QUEUES].get(route.cluster_queue)
    if route.ours or not queue:
        return None
    if not route.flavor:
        problem = f"The ClusterQueue {queue.name} has no flavor for {room.wanted(option)}."
        return Refusal(reason=Reason.NO_MATCHING_FLAVOR, problem=problem, remedy="Name another queue.")
    limit, used = queue.quotas[route.flavor][option.offering.resource], cluster.usage.reserved[route.flavor]
    if queue.cohort or option.chips <= limit - used:
        return None
    needs = f"The job needs {count(option.chips, room.noun(option))}, and ClusterQueue {queue.name}"
    if option.chips > limit:
        problem = f"{needs} allows {limit:g} at most."
        return Refusal(reason=Reason.EXCEEDS_QUOTA, problem=problem, remedy="Ask for less, or for more quota.")
    problem = f"{needs} has {max(limit - used, 0):g} of {limit:g} left."
    return Refusal(reason=Reason.HARDWARE_BUSY, problem=problem, remedy="It starts when other jobs end.")
