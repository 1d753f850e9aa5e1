"""Why a job that is in a queue has not been admitted. Kueue's words are evidence, never the message."""

import re
from bisect import bisect_right
from itertools import islice

from slicewright.decide import room
from slicewright.manifests.pod import tolerations
from slicewright.model.children import Workload
from slicewright.model.cluster import Cluster
from slicewright.model.inventory import Option, Placement
from slicewright.model.job import Job
from slicewright.model.kueue import CLUSTER_QUEUES, LOCAL_QUEUES
from slicewright.model.nodes import Node
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.selectors import tolerates
from slicewright.model.values import count, excerpt, listed

_MOST_HOSTS_READ = 32
_UNCOVERED = re.compile(r"resource (\S+) unavailable in ClusterQueue")
_OVER = re.compile(
    r"insufficient quota for (\S+) in flavor ([^\s,]+),.*?request \((\w+)\) > maximum capacity \((\w+)\)"
)
_BUSY = re.compile(r"insufficient unused quota for (\S+) in flavor ([^\s,]+), (\w+) more needed")
_NO_FIT = re.compile(r"doesn't allow to fit|allows to fit only|no topology domains|[Pp]ending the preemption")


def why_queued(job: Job, placement: Placement, workload: Workload | None, cluster: Cluster) -> Refusal:
    if workload and workload.checks:
        return checks_pending(workload)
    found = _queue_fault(job, placement, workload, cluster) or _hardware_fault(job, placement.option, cluster)
    words = workload.pending if workload else ""
    if found := found or (_never(placement, words) if not placement.route.ours or _UNCOVERED.search(words) else None):
        return found
    option = placement.option
    has_room = room.has_room(option, cluster, job.key)
    if not has_room or _NO_FIT.search(words) or _BUSY.search(words):
        return _busy(placement, workload, cluster, has_room)
    return Refusal(
        reason=Reason.WAITING_FOR_KUEUE,
        problem=f"There is room for {room.wanted(option)}, and the job is in queue {placement.route.local_queue}.",
        remedy="Kueue admits it next, provided that it runs and manages this namespace's JobSets.",
    )


def puzzling_hosts(job: Job, option: Option, workload: Workload, cluster: Cluster) -> list[str]:
    """Hosts that look free to us while Kueue finds no room. We watch only our own pods, so others' may be there."""
    # Kueue says nothing of a job that is like one it has already turned down.
    turned_down = not workload.pending or _NO_FIT.search(workload.pending)
    if not turned_down or option.offering.scalable or not room.has_room(option, cluster, job.key):
        return []
    idle = (node for node in room.healthy_hosts(option) if room.spare(node, option, cluster) >= option.chips_per_host)
    return [node.name for node in islice(idle, _MOST_HOSTS_READ)]


def checks_pending(workload: Workload) -> Refusal:
    name, words = workload.checks[0]
    return Refusal(
        reason=Reason.ADMISSION_CHECK_PENDING,
        problem=f"Quota is reserved, and the admission check {name} has not passed"
        + (f" ({words})." if words else "."),
        remedy="The job starts when it does.",
    )


def _queue_fault(job: Job, placement: Placement, workload: Workload | None, cluster: Cluster) -> Refusal | None:
    route = placement.route
    local = cluster[LOCAL_QUEUES].get(f"{job.namespace}/{route.local_queue}")
    queue = cluster[CLUSTER_QUEUES].get(route.cluster_queue)
    for kind, each in (("LocalQueue", local), ("ClusterQueue", queue)):
        if each and each.stopped:
            problem = f"The {kind} {each.name} is stopped (stopPolicy: {each.stopped})."
            return Refusal(reason=Reason.QUEUE_STOPPED, problem=problem, remedy="Ask its administrator to resume it.")
    if queue and queue.inactive:
        problem = f"The ClusterQueue {queue.name} is inactive ({queue.inactive.removesuffix('.')})."
        return Refusal(reason=Reason.QUEUE_INACTIVE, problem=problem, remedy="Ask its administrator to repair it.")
    if workload and not workload.active:
        problem = "Someone has deactivated the job's Workload in Kueue."
        return Refusal(
            reason=Reason.QUEUE_STOPPED, problem=problem, remedy="Suspend and resume the job to queue it again."
        )
    return None


def _hardware_fault(job: Job, option: Option, cluster: Cluster) -> Refusal | None:
    if option.offering.scalable:
        return None
    pod = job.spec.pod_template.get("spec") or {}
    tolerated, selector = pod.get("tolerations") or [], pod.get("nodeSelector") or {}
    return cluster.memo.get(
        ("fault", option, repr(tolerated), repr(selector)),
        lambda: _unhealthy(option, cluster) or _constraints(option, tolerated, selector),
    )


def _unhealthy(option: Option, cluster: Cluster) -> Refusal | None:
    if (healthy := room.healthy(option, cluster)) >= room.needed(option):
        return None
    resource = option.offering.resource
    well = {node.name for node in room.healthy_hosts(option) if node.chips(resource) >= option.chips_per_host}
    sick = [node.name for node in option.hosts if node.name not in well]
    return Refusal(
        reason=Reason.HARDWARE_UNHEALTHY,
        problem=(
            f"The job needs {room.wanted(option)}, and {healthy} of {room.total(option, cluster)} can be used: "
            f"{listed(sick, 3)} not ready, cordoned or unhealthy."
        ),
        remedy="It starts when the nodes are repaired or replaced.",
    )


def _constraints(option: Option, tolerated: list[dict[str, str]], selector: dict[str, str]) -> Refusal | None:
    def enough(hosts: list[Node]) -> bool:
        return room.units(option, hosts, lambda _: option.stock.chips_per_host) >= room.needed(option)

    hosts = [node for node in room.healthy_hosts(option) if all(node.labels.get(k) == v for k, v in selector.items())]
    if not enough(hosts):
        return Refusal(
            reason=Reason.NO_MATCHING_HARDWARE,
            problem=(
                f"The job needs {room.wanted(option)}, and podTemplate's nodeSelector leaves "
                f"{count(len(hosts), 'node')}."
            ),
            remedy="Correct the selector.",
        )
    tolerated = [*tolerated, *tolerations(option)]
    blocking = {node.name: taint for node in hosts for taint in node.taints if not tolerates(tolerated, taint)}
    if enough([node for node in hosts if node.name not in blocking]):
        return None
    taint = blocking[min(blocking)]
    return Refusal(
        reason=Reason.UNTOLERATED_TAINT,
        problem=(
            f"The job needs {room.wanted(option)}, and the taint {taint.key}={taint.value}:{taint.effect} keeps it "
            f"off {len(blocking)} of {count(len(hosts), 'node')}."
        ),
        remedy="Remove the taint, or add a toleration under podTemplate.spec.",
    )


def _never(placement: Placement, words: str) -> Refusal | None:
    """What an administrator's queue will refuse however long the job waits."""
    route, option = placement.route, placement.option
    ask = "Ask its administrator to add it, or name another queue."
    if match := _UNCOVERED.search(words):
        problem = f"The ClusterQueue {route.cluster_queue} has no quota at all for {excerpt(match[1], 100)}."
        return Refusal(reason=Reason.RESOURCE_NOT_COVERED, problem=problem, remedy=ask)
    if _BUSY.search(words):
        return None
    over = [each for each in _OVER.findall(words) if each[1] == route.flavor or not route.flavor]
    if over:
        resource, flavor, asked, limit = over[0]
        return Refusal(
            reason=Reason.EXCEEDS_QUOTA,
            problem=(
                f"The job needs {asked} {resource}, and ClusterQueue {route.cluster_queue} allows {limit} at most in "
                f"flavor {flavor}."
            ),
            remedy="Ask for less, or for more quota.",
        )
    if words and not _NO_FIT.search(words) and (not route.flavor or "couldn't assign flavors" in words):
        taint = re.search(r"untolerated taint \{([^\s}]+)", words) if route.flavor else None
        detail = f" (its flavor needs a toleration of {taint[1]})" if taint else ""
        problem = f"The ClusterQueue {route.cluster_queue} has no flavor for {room.wanted(option)}{detail}."
        return Refusal(reason=Reason.NO_MATCHING_FLAVOR, problem=problem, remedy=ask)
    return None


def _largest_gap(option: Option, cluster: Cluster) -> int:
    strangers = cluster.usage.strangers
    gaps = (room.spare(node, option, cluster) - strangers.get(node.name, 0) for node in room.healthy_hosts(option))
    return max(gaps, default=0)


def _busy(placement: Placement, workload: Workload | None, cluster: Cluster, has_room: bool) -> Refusal:
    option, route, usage = placement.option, placement.route, cluster.usage
    free, total, noun = room.free(option, cluster), room.total(option, cluster), room.noun(option)
    problem = f"The job needs {room.wanted(option)} ({count(option.chips, noun)}), and {free} of {total} are free"
    short = _BUSY.search(workload.pending if workload else "")
    if free >= room.needed(option) and short and not route.ours:
        problem += f", but ClusterQueue {route.cluster_queue} is {short[3]} {short[1]} short of quota"
    elif has_room:
        held = sum(usage.strangers.get(node.name, 0) for node in option.hosts)
        cause = f"pods outside it hold {count(held, noun)}" if held else "Kueue has found no place for the pods"
        problem += f" of Slicewright's jobs, but {cause}"
    elif free >= room.needed(option):
        problem += ", with other jobs ahead of it"
    if not option.topology and not option.offering.scalable:
        gap = usage.memo.get(("gap", option), lambda: _largest_gap(option, cluster))
        if 0 < gap < option.chips_per_host:
            problem += f"; the largest gap on one host is {count(gap, noun)}"
    holders = usage.memo.get(route.flavor, lambda: sorted(usage.holders.get(route.flavor, {}).values()))
    later = len(holders) - bisect_right(holders, workload.created) if workload else 0
    if later:
        remedy = f"It has been overtaken by {count(later, 'later job')}; a higher spec.priority would stop that."
    else:
        remedy = "It starts when other jobs end; a higher spec.priority or spec.fallbacks may get it there sooner."
    return Refusal(reason=Reason.HARDWARE_BUSY, problem=problem + ".", remedy=remedy)
