"""Predicts what the operator would do with a job that does not exist yet, using the operator's own code."""

from dataclasses import dataclass, replace
from enum import StrEnum

from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Bookkeeping
from slicewright.core.job.why_queued import why_queued
from slicewright.core.model.placement import Placement
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.placement.fit import free_units, has_room
from slicewright.core.placement.placements import missing_prerequisite, placements
from slicewright.core.planner.choice import build_first, in_order_of_preference
from slicewright.core.request.hardware import describe, hardware_requests
from slicewright.util.text import count
from slicewright.views.job import Job
from slicewright.views.kueue import CLUSTER_QUEUES


class Fit(StrEnum):
    """The members are listed best first. NEVER means not until someone changes the job or the cluster."""

    NOW = "now"
    LATER = "later"
    UNKNOWN = "unknown"
    NEVER = "never"


_TRANSIENT = (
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
    notes: tuple[str, ...] = ()  # the warnings that the job would carry


def plan(job: Job, snapshot: Snapshot, unread: str = "") -> Plan:
    """Predicts the job's fit. If `unread` names what could not be read, only mistakes in the spec are certain."""
    requests = hardware_requests(job, snapshot)
    if isinstance(requests, Refusal):
        certain = not unread or requests.reason == Reason.INVALID_SPEC or bool(snapshot.inventory.supplies)
        message = requests.message if certain else f"{requests.message} {unread}"
        return Plan(fit=Fit.NEVER if certain else Fit.UNKNOWN, reason=requests.reason, message=message)
    first, *others = (_choice(job, request, snapshot) for request in requests)
    if unread:
        return replace(first, fit=Fit.UNKNOWN, reason=Reason.INVENTORY_UNKNOWN, message=unread)
    best = min((first, *others), key=lambda each: list(Fit).index(each.fit))
    if best is first:
        return first
    number = next(index for index, each in enumerate(others, 1) if each is best)
    wait = number * job.spec.fallback_after_seconds
    message = f"{first.message} After {wait} s it tries {describe(requests[number])}: {best.message}"
    shown = first if first.placement else best
    return replace(shown, fit=Fit.LATER if best.fit == Fit.NOW else best.fit, reason=first.reason, message=message)


def _refused(why: Refusal) -> Plan:
    otherwise = Fit.UNKNOWN if why.reason == Reason.INVENTORY_UNKNOWN else Fit.NEVER
    return Plan(fit=Fit.LATER if why.reason in _TRANSIENT else otherwise, reason=why.reason, message=why.message)


def _choice(job: Job, request: HardwareRequest, snapshot: Snapshot) -> Plan:
    bookkeeping = Bookkeeping()
    found = missing_prerequisite(job, snapshot) or placements(job, request, bookkeeping, snapshot)
    if isinstance(found, Refusal):
        return _refused(found)
    chosen = build_first(job, in_order_of_preference(job, found, bookkeeping, snapshot), bookkeeping, snapshot)
    if isinstance(chosen, Refusal):
        return _refused(chosen)
    placement = chosen.placement
    why = why_queued(job, placement, None, snapshot)
    if why.reason in (Reason.WAITING_FOR_KUEUE, Reason.HARDWARE_BUSY):
        why = _administrator_quota(placement, snapshot) or why
    outcome = _check_fit(job, placement, snapshot) if why.reason == Reason.WAITING_FOR_KUEUE else _refused(why)
    notes = tuple(message for _, message in chosen.spec.warnings.values())
    return replace(outcome, placement=placement, writes=chosen.writes, notes=notes)


def _check_fit(job: Job, placement: Placement, snapshot: Snapshot) -> Plan:
    candidate = placement.candidate
    free, total = free_units(candidate, snapshot), candidate.total
    message = f"The job needs {candidate.description}, and {free} of {total} are free"
    if not has_room(candidate, snapshot, job.key):
        ahead = count(len(snapshot.usage.pending[candidate.offering.id]), "job")
        return Plan(fit=Fit.LATER, reason=Reason.HARDWARE_BUSY, message=f"{message}, with {ahead} ahead of it.")
    if job.spec.suspend:
        return Plan(fit=Fit.NOW, reason=Reason.SUSPENDED, message=f"{message}. It is suspended, so it will not start.")
    more = " or can be made, if Google has them in stock" if candidate.supply.creates_nodes else ""
    return Plan(fit=Fit.NOW, reason="Fits", message=f"{message}{more}.")


def _administrator_quota(placement: Placement, snapshot: Snapshot) -> Refusal | None:
    """Checks the job against an administrator's quota. A real job learns this from Kueue, which a plan cannot ask."""
    assignment, candidate = placement.assignment, placement.candidate
    queue = snapshot[CLUSTER_QUEUES].get(assignment.cluster_queue)
    if assignment.ours or not queue:
        return None
    if not assignment.flavor:
        problem = f"The ClusterQueue {queue.name} has no flavor for {candidate.description}."
        return Refusal(Reason.NO_MATCHING_FLAVOR, problem, "Name another queue.")
    limit, used = (
        queue.quotas[assignment.flavor][candidate.offering.resource],
        snapshot.usage.reserved[assignment.flavor],
    )
    if queue.cohort or candidate.chips <= limit - used:
        return None
    needs = f"The job needs {count(candidate.chips, candidate.chip_name)}, and ClusterQueue {queue.name}"
    if candidate.chips > limit:
        problem = f"{needs} allows {limit:g} at most."
        return Refusal(Reason.EXCEEDS_QUOTA, problem, "Ask for less, or for more quota.")
    problem = f"{needs} has {max(limit - used, 0):g} of {limit:g} left."
    return Refusal(Reason.HARDWARE_BUSY, problem, "It starts when other jobs end.")
