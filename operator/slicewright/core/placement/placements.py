"""Lists the placements that a job could use, and checks what every job needs from the cluster."""

from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Bookkeeping, Resolved
from slicewright.core.model.placement import Placement, QueueAssignment
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.placement.candidates import candidates_for, too_small
from slicewright.core.placement.queues import assign_queue
from slicewright.util.text import listed
from slicewright.views.job import Job
from slicewright.views.jobsets import JOBSETS
from slicewright.views.kueue import CLUSTER_QUEUES, PRIORITY_CLASSES

NODE_FAILURE_LIMIT = 2


def missing_prerequisite(job: Job, snapshot: Snapshot) -> Refusal | None:
    """Returns a refusal if the cluster lacks Kueue, JobSet or the job's priority class."""
    for kind, reason, name in (
        (CLUSTER_QUEUES, Reason.KUEUE_NOT_INSTALLED, "Kueue 0.17"),
        (JOBSETS, Reason.JOBSET_NOT_INSTALLED, "JobSet 0.11"),
    ):
        if not snapshot.has(kind):
            problem = f"The cluster does not serve {kind.resource.api_version}."
            return Refusal(reason, problem, f"Install {name} or later; the job then goes on.")
    if job.spec.priority and snapshot.get(PRIORITY_CLASSES, job.spec.priority) is None:
        known = sorted(snapshot[PRIORITY_CLASSES])
        return Refusal(
            Reason.PRIORITY_CLASS_NOT_FOUND,
            f"There is no WorkloadPriorityClass {job.spec.priority}.",
            f"Create it, or set spec.priority to one of: {listed(known)}."
            if known
            else "Create it, or remove spec.priority.",
        )
    return None


def placements(
    job: Job, request: HardwareRequest, bookkeeping: Bookkeeping, snapshot: Snapshot, held: Resolved | None = None
) -> list[Placement] | Refusal:
    """Returns the job's possible placements, best first. If there are none, returns why the closest one fails."""
    candidates = candidates_for(request, snapshot, held)
    if isinstance(candidates, Refusal):
        return candidates
    assignments = {
        candidate: assign_queue(candidate, job.namespace, job.spec.queue, snapshot)
        for candidate in candidates
        if candidate.total >= candidate.needed
    }
    found = [
        Placement(candidate=candidate, assignment=assignment, avoid=_avoid(candidate, bookkeeping, snapshot))
        for candidate, assignment in assignments.items()
        if isinstance(assignment, QueueAssignment)
    ]
    # An administrator's queue may have flavors for only some of the candidates.
    found = [each for each in found if each.assignment.flavor] or found
    return (
        found
        or next((assignment for assignment in assignments.values() if isinstance(assignment, Refusal)), None)
        or too_small(candidates)
    )


def _avoid(candidate: Candidate, bookkeeping: Bookkeeping, snapshot: Snapshot) -> tuple[str, ...]:
    suspects = {
        node for node, node_failures in bookkeeping.node_failures.items() if node_failures >= NODE_FAILURE_LIMIT
    }
    if not suspects and not snapshot.retired_hosts:
        return ()
    # Kueue does not see the jobs of a retired flavor on these hosts.
    avoid = {node.hostname for node in candidate.hosts} & snapshot.retired_hosts
    # Trying a suspect again is better than waiting beside it for hosts that other jobs hold.
    busy, needed = snapshot.usage.busy, candidate.chips_per_host
    resource = candidate.offering.resource
    others = (
        node
        for node in candidate.healthy_hosts
        if node.name not in suspects and node.chips(resource) - busy[node.name] >= needed
    )
    if suspects and candidate.supply.can_hold(candidate, others):
        avoid |= {node.hostname for node in candidate.hosts if node.name in suspects}
    return tuple(sorted(avoid))
