"""Explains why a queued job has not been admitted. Kueue's messages are used as evidence, and are not shown as is."""

import re
from bisect import bisect_right
from functools import partial
from itertools import islice

from slicewright.api.reasons import Reason, Refusal
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.placement.fit import free_units, has_room
from slicewright.core.workload.pod import tolerations
from slicewright.util.selectors import tolerates
from slicewright.util.text import count, excerpt, listed
from slicewright.views.job import Job
from slicewright.views.kueue import CLUSTER_QUEUES, LOCAL_QUEUES
from slicewright.views.workloads import Workload

_MOST_HOSTS_READ = 32
_UNCOVERED = re.compile(r"resource (\S+) unavailable in ClusterQueue")
_OVER = re.compile(
    r"insufficient quota for (\S+) in flavor ([^\s,]+),.*?request \((\w+)\) > maximum capacity \((\w+)\)"
)
_BUSY = re.compile(r"insufficient unused quota for (\S+) in flavor ([^\s,]+), (\w+) more needed")
_NO_FIT = re.compile(r"doesn't allow to fit|allows to fit only|no topology domains|[Pp]ending the preemption")


def why_queued(job: Job, placement: Placement, workload: Workload | None, snapshot: Snapshot) -> Refusal:
    if workload and workload.checks:
        return checks_pending(workload)
    found = _queue_fault(job, placement, workload, snapshot) or _hardware_fault(job, placement.candidate, snapshot)
    message = workload.pending if workload else ""
    if found := found or (
        _blocker(placement, message) if not placement.assignment.ours or _UNCOVERED.search(message) else None
    ):
        return found
    candidate = placement.candidate
    fits = has_room(candidate, snapshot, job.key)
    if not fits or _NO_FIT.search(message) or _BUSY.search(message):
        return _busy(placement, workload, snapshot, fits)
    return Refusal(
        Reason.WAITING_FOR_KUEUE,
        f"There is room for {candidate.description}, and the job is in queue {placement.assignment.local_queue}.",
        "Kueue admits it next, provided that it runs and manages this namespace's JobSets.",
    )


def hosts_to_inspect(job: Job, candidate: Candidate, workload: Workload, snapshot: Snapshot) -> list[str]:
    """Returns hosts that look free although Kueue cannot place the job. Pods that we do not watch may be using them."""
    # Kueue gives no message for a job that resembles one it has already turned down.
    turned_down = not workload.pending or _NO_FIT.search(workload.pending)
    if not turned_down or candidate.supply.creates_nodes or not has_room(candidate, snapshot, job.key):
        return []
    idle = (
        node
        for node in candidate.healthy_hosts
        if candidate.spare_chips(node, snapshot.usage) >= candidate.chips_per_host
    )
    return [node.name for node in islice(idle, _MOST_HOSTS_READ)]


def checks_pending(workload: Workload) -> Refusal:
    name, message = workload.checks[0]
    return Refusal(
        Reason.ADMISSION_CHECK_PENDING,
        f"Quota is reserved, and the admission check {name} has not passed" + (f" ({message})." if message else "."),
        "The job starts when it does.",
    )


def _queue_fault(job: Job, placement: Placement, workload: Workload | None, snapshot: Snapshot) -> Refusal | None:
    assignment = placement.assignment
    local = snapshot[LOCAL_QUEUES].get(f"{job.namespace}/{assignment.local_queue}")
    queue = snapshot[CLUSTER_QUEUES].get(assignment.cluster_queue)
    for kind, each in (("LocalQueue", local), ("ClusterQueue", queue)):
        if each and each.stopped:
            problem = f"The {kind} {each.name} is stopped (stopPolicy: {each.stopped})."
            return Refusal(Reason.QUEUE_STOPPED, problem, "Ask its administrator to resume it.")
    if queue and queue.inactive:
        problem = f"The ClusterQueue {queue.name} is inactive ({queue.inactive.removesuffix('.')})."
        return Refusal(Reason.QUEUE_INACTIVE, problem, "Ask its administrator to repair it.")
    if workload and not workload.active:
        problem = "Someone has deactivated the job's Workload in Kueue."
        return Refusal(Reason.QUEUE_STOPPED, problem, "Suspend and resume the job to queue it again.")
    return None


def _hardware_fault(job: Job, candidate: Candidate, snapshot: Snapshot) -> Refusal | None:
    if candidate.supply.creates_nodes:
        return None
    pod = job.spec.pod_template.get("spec") or {}
    tolerated, selector = pod.get("tolerations") or [], pod.get("nodeSelector") or {}
    return snapshot.memo.get(
        ("fault", candidate, repr(tolerated), repr(selector)),
        lambda: _unhealthy(candidate, snapshot) or _constraints(candidate, tolerated, selector),
    )


def _unhealthy(candidate: Candidate, snapshot: Snapshot) -> Refusal | None:
    if (healthy := candidate.healthy) >= candidate.needed:
        return None
    resource = candidate.offering.resource
    usable = {node.name for node in candidate.healthy_hosts if node.chips(resource) >= candidate.chips_per_host}
    unusable = [node.name for node in candidate.hosts if node.name not in usable]
    return Refusal(
        Reason.HARDWARE_UNHEALTHY,
        f"The job needs {candidate.description}, and {healthy} of {candidate.total} can be used: "
        f"{listed(unusable, 3)} not ready, cordoned or unhealthy.",
        "It starts when the nodes are repaired or replaced.",
    )


def _constraints(candidate: Candidate, tolerated: list[dict[str, str]], selector: dict[str, str]) -> Refusal | None:
    enough = partial(candidate.supply.can_hold, candidate)
    hosts = [node for node in candidate.healthy_hosts if all(node.labels.get(k) == v for k, v in selector.items())]
    if not enough(hosts):
        return Refusal(
            Reason.NO_MATCHING_HARDWARE,
            f"The job needs {candidate.description}, and podTemplate's nodeSelector leaves "
            f"{count(len(hosts), 'node')}.",
            "Correct the selector.",
        )
    tolerated = [*tolerated, *tolerations(candidate)]
    blocking = {node.name: taint for node in hosts for taint in node.taints if not tolerates(tolerated, taint)}
    if enough([node for node in hosts if node.name not in blocking]):
        return None
    taint = blocking[min(blocking)]
    return Refusal(
        Reason.UNTOLERATED_TAINT,
        f"The job needs {candidate.description}, and the taint {taint.key}={taint.value}:{taint.effect} keeps it "
        f"off {len(blocking)} of {count(len(hosts), 'node')}.",
        "Remove the taint, or add a toleration under podTemplate.spec.",
    )


def _blocker(placement: Placement, message: str) -> Refusal | None:
    """Returns why the ClusterQueue will never admit the job, if Kueue's message shows such a reason."""
    assignment, candidate = placement.assignment, placement.candidate
    ask = "Ask its administrator to add it, or name another queue."
    if match := _UNCOVERED.search(message):
        problem = f"The ClusterQueue {assignment.cluster_queue} has no quota at all for {excerpt(match[1], 100)}."
        return Refusal(Reason.RESOURCE_NOT_COVERED, problem, ask)
    if _BUSY.search(message):
        return None
    over = [each for each in _OVER.findall(message) if each[1] == assignment.flavor or not assignment.flavor]
    if over:
        resource, flavor, asked, limit = over[0]
        return Refusal(
            Reason.EXCEEDS_QUOTA,
            f"The job needs {asked} {resource}, and ClusterQueue {assignment.cluster_queue} allows {limit} "
            f"at most in flavor {flavor}.",
            "Ask for less, or for more quota.",
        )
    if message and not _NO_FIT.search(message) and (not assignment.flavor or "couldn't assign flavors" in message):
        taint = re.search(r"untolerated taint \{([^\s}]+)", message) if assignment.flavor else None
        detail = f" (its flavor needs a toleration of {taint[1]})" if taint else ""
        problem = f"The ClusterQueue {assignment.cluster_queue} has no flavor for {candidate.description}{detail}."
        return Refusal(Reason.NO_MATCHING_FLAVOR, problem, ask)
    return None


def _largest_gap(candidate: Candidate, snapshot: Snapshot) -> int:
    unmanaged = snapshot.usage.unmanaged
    gaps = (
        candidate.spare_chips(node, snapshot.usage) - unmanaged.get(node.name, 0) for node in candidate.healthy_hosts
    )
    return max(gaps, default=0)


def _busy(placement: Placement, workload: Workload | None, snapshot: Snapshot, fits: bool) -> Refusal:
    candidate, assignment, usage = placement.candidate, placement.assignment, snapshot.usage
    free, total, noun = free_units(candidate, snapshot), candidate.total, candidate.chip_name
    problem = f"The job needs {candidate.description} ({count(candidate.chips, noun)}), and {free} of {total} are free"
    short = _BUSY.search(workload.pending if workload else "")
    if free >= candidate.needed and short and not assignment.ours:
        problem += f", but ClusterQueue {assignment.cluster_queue} is {short[3]} {short[1]} short of quota"
    elif fits:
        held = sum(usage.unmanaged.get(node.name, 0) for node in candidate.hosts)
        cause = f"pods outside it hold {count(held, noun)}" if held else "Kueue has found no place for the pods"
        problem += f" of Slicewright's jobs, but {cause}"
    elif free >= candidate.needed:
        problem += ", with other jobs ahead of it"
    if not candidate.topology and not candidate.supply.creates_nodes:
        gap = usage.memo.get(("gap", candidate), lambda: _largest_gap(candidate, snapshot))
        if 0 < gap < candidate.chips_per_host:
            problem += f"; the largest gap on one host is {count(gap, noun)}"
    holders = usage.memo.get(assignment.flavor, lambda: sorted(usage.holders.get(assignment.flavor, {}).values()))
    later = len(holders) - bisect_right(holders, workload.created) if workload else 0
    if later:
        remedy = f"It has been overtaken by {count(later, 'later job')}; a higher spec.priority would stop that."
    else:
        remedy = "It starts when other jobs end; a higher spec.priority or spec.fallbacks may get it there sooner."
    return Refusal(Reason.HARDWARE_BUSY, problem + ".", remedy)
