"""Explains why some pods of an admitted job are not running, and says whose fault that is.

What a pod's status shows outranks Events, which stay for an hour after the trouble has passed.
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from slicewright.api import labels
from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.reasons import Reason, Refusal
from slicewright.core.job.failures import lost
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Snapshot
from slicewright.util.text import count, excerpt, listed
from slicewright.views.containers import CRASH_LOOP, Waiting
from slicewright.views.events import NO_SANDBOX, NO_VOLUME, NOT_CREATED, WarningEvent
from slicewright.views.nodes import NODES
from slicewright.views.pods import Pod

_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_NO_ROOM = ("Insufficient ", "free ports", "Too many pods")
_NO_CHIPS = tuple(f"Insufficient {name}" for name in (labels.TPU_RESOURCE, labels.GPU_RESOURCE))
# A kubelet reports a lasting fault again within this many seconds. Its status says nothing while it pulls an image.
_REPEATED_WITHIN = dict.fromkeys(NO_SANDBOX, 90) | {"FailedMount": 360, "FailedMapVolume": 360}


class StartDelay(Enum):
    NORMAL = auto()  # nothing is wrong; pods take time to start
    NODES = auto()  # the nodes have yet to be created, or to be freed by other pods
    OLD_PODS = auto()  # earlier pods are still stopping on the job's hosts
    HELD_PODS = auto()  # the job's own earlier pods have ended, and a finalizer keeps them
    NO_CHIPS = auto()  # other pods have taken the chips that Kueue chose
    NO_ROOM = auto()  # the chosen hosts lack something else, because of other pods or of the job's own size
    NODE_FAULT = auto()  # a node cannot start the pod, and another node could
    OWN_FAULT = auto()  # waiting will not help, so the default start deadline counts this time


class StartDiagnosis(NamedTuple):
    cause: StartDelay
    why: Refusal
    pod: Pod | None = None  # the pod that a node cannot start
    until: float = 0  # when the Event behind the diagnosis is too old to count


def diagnose_start(
    spec: AttemptSpec, pods: Sequence[Pod], children: Children, snapshot: Snapshot, now: float
) -> StartDiagnosis:
    pending = sorted(
        (pod for pod in pods if pod.phase == "Pending" and not (pod.working or pod.end)), key=lambda pod: pod.name
    )
    for pod in pending:
        if lost(pod, snapshot[NODES]):
            why = Refusal(Reason.NODE_NOT_READY, f"Node {pod.node} does not answer, so pod {pod.name} cannot start.")
            return StartDiagnosis(StartDelay.NODE_FAULT, why, pod)
        if pod.waiting:
            return StartDiagnosis(StartDelay.OWN_FAULT, why_waiting(pod.waiting))
        if gates := [gate for gate in pod.gates if not gate.startswith("kueue.x-k8s.io/")]:
            problem = f"The pods are held by the scheduling gate {excerpt(listed(gates))}."
            why = Refusal(Reason.UNSCHEDULABLE, problem, "Remove it, or check the controller that should.")
            return StartDiagnosis(StartDelay.OWN_FAULT, why)
    unplaced = [pod for pod in pending if not pod.node and pod.unschedulable]
    lacks_pods = len(pods) < spec.pods and not unplaced
    if lacks_pods and (held := why_held(children.pods)):
        return StartDiagnosis(StartDelay.HELD_PODS, held)
    if lacks_pods and any(pod.live and pod.deleted for pod in children.pods):
        return _old_pods()
    for event in sorted(children.warning_events, key=lambda event: (event.about, event.reason, -event.at)):
        if event.reason in NOT_CREATED and lacks_pods:
            return StartDiagnosis(StartDelay.OWN_FAULT, not_created(event.message))
        until = event.at + _REPEATED_WITHIN[event.reason] if event.reason in _REPEATED_WITHIN else 0
        unprepared = (pod for pod in pending if not pod.prepared and event.about.startswith(pod.name))
        if not 0 < until <= now and (about := next(unprepared, None)) and (found := _from_event(event, about)):
            return found._replace(until=until)
    if unplaced:
        return _unplaced(spec, pods, unplaced, children.warning_events, snapshot)
    problem = f"The job is admitted, and its {count(spec.pods, 'pod')} on {spec.hardware} "
    why = Refusal(Reason.PODS_STARTING, f"{problem}{'is' if spec.pods == 1 else 'are'} starting.")
    return StartDiagnosis(StartDelay.NORMAL, why)


def slow_start(spec: AttemptSpec, pods: Sequence[Pod]) -> str:
    """Returns advice on what to check when a start is slow and nothing has reported a fault."""
    if busy := min(((pod.name, pod.initializing) for pod in pods if pod.initializing), default=None):
        return f"Pod {busy[0]} waits for its init container {busy[1]}."
    if len(pods) < spec.pods and not (spec.workers_restart_alone and any(pod.phase == "Pending" for pod in pods)):
        return "Not all its pods have been created: check that the JobSet and Job controllers run."
    if any(not pod.node for pod in pods):
        return "Some pods have not been sent to a node: check that Kueue and the scheduler run."
    return "The nodes are still pulling the image or mounting volumes."


def why_held(pods: Sequence[Pod]) -> Refusal | None:
    if not (pod := min((pod for pod in pods if pod.held_by), key=lambda pod: pod.name, default=None)):
        return None
    problem = f"Pod {pod.name} has ended, and the finalizer {pod.held_by} keeps it from being removed."
    return Refusal(Reason.WAITING_FOR_OLD_PODS, problem, "Check the controller that should remove that finalizer.")


def not_created(answer: str) -> Refusal:
    # The API server's answer starts with a pod's name, which differs at each try.
    words = (answer.partition("is forbidden: ")[2] or answer).removesuffix(".")
    return Refusal(
        Reason.PODS_NOT_CREATED, f"The pods cannot be created: {words}.", "Correct the job or the namespace."
    )


def why_waiting(waiting: Waiting) -> Refusal:
    words = waiting.message.removesuffix(".")
    if waiting.reason in _PULL:
        # The kubelet alternates between two messages as it retries, so neither is quoted.
        problem = f"The image {excerpt(waiting.image, 200)} cannot be pulled."
        return Refusal(Reason.IMAGE_PULL_FAILED, problem, "Check its name and tag, and spec.imagePullSecrets.")
    if waiting.reason in ("CreateContainerConfigError", "CreateContainerError"):
        problem = f"The containers cannot be set up: {words}."
        return Refusal(Reason.CONFIG_MISSING, problem, "Create what is missing, or correct the job.")
    how = "keeps crashing" if waiting.reason == CRASH_LOOP else "cannot start"
    problem = f"The container {waiting.container} {how} ({excerpt(waiting.reason, 63)})" + (
        f": {words}." if words else "."
    )
    return Refusal(Reason.CONTAINER_NOT_STARTING, problem, "Correct it, in the job or in the webhook that adds it.")


def _from_event(event: WarningEvent, pod: Pod) -> StartDiagnosis | None:
    words = event.message.removesuffix(".")
    if event.reason in NO_SANDBOX and pod.node:
        why = Refusal(Reason.NODE_NOT_READY, f"Node {pod.node} cannot start pod {pod.name}: {words}.")
        return StartDiagnosis(StartDelay.NODE_FAULT, why, pod)
    if event.reason not in NO_VOLUME or (event.reason == "ProvisioningFailed" and pod.node):
        return None
    missing = "not found" in words and ("secret" in words or "configmap" in words)
    reason = Reason.CONFIG_MISSING if missing else Reason.VOLUME_NOT_READY
    why = Refusal(reason, f"A volume is not ready: {words}.", "Create or repair what it names.")
    return StartDiagnosis(StartDelay.OWN_FAULT, why)


def _old_pods() -> StartDiagnosis:
    problem = "The job is admitted, and earlier pods are still stopping on its hosts."
    return StartDiagnosis(
        StartDelay.OLD_PODS, Refusal(Reason.WAITING_FOR_OLD_PODS, problem, "It starts when they end.")
    )


def chosen_nodes(pods: Sequence[Pod], snapshot: Snapshot) -> list[str]:
    """Returns the nodes to which Kueue has sent pods that the scheduler has not placed."""
    hosts = {pod.assigned_host for pod in pods if pod.assigned_host and not pod.node and pod.unschedulable}
    if not hosts:
        return []
    names = snapshot.memo.get(
        "node of each host", lambda: {each.hostname: each.name for each in snapshot[NODES].values()}
    )
    return sorted(names.get(host, host) for host in hosts)


def _unplaced(
    spec: AttemptSpec, pods: Sequence[Pod], unplaced: Sequence[Pod], events: Sequence[WarningEvent], snapshot: Snapshot
) -> StartDiagnosis:
    resolved, supply = spec.resolved, snapshot.inventory.supplies.get(spec.resolved.offering)
    words = unplaced[0].unschedulable.partition(" preemption:")[0].partition(" no new claims")[0].rstrip(". ,")
    no_room, chosen = any(each in words for each in _NO_ROOM), chosen_nodes(unplaced, snapshot)
    nodes = chosen or (node.name for node in (supply.hosts if supply and no_room else ()))
    if any(node in snapshot.usage.stopping for node in nodes):
        return _old_pods()
    bound = Counter((pod.rank.role, pod.rank.slice) for pod in pods if pod.node)
    placed = f"{bound.total()} of {count(spec.pods, 'pod')} placed"
    if resolved.slices > 1:
        placed = f"{sum(n >= resolved.hosts_per_slice for n in bound.values())} of {resolved.slices} slices placed"
    if chosen or (supply and not supply.creates_nodes and resolved.offering in snapshot.quota.managed):
        problem = f"The job is admitted, with {placed}; the scheduler says: {words}."
        if any(each in words for each in _NO_CHIPS):
            why = Refusal(
                Reason.UNSCHEDULABLE, problem, "If that lasts, the job gives up these hosts and queues again."
            )
            return StartDiagnosis(StartDelay.NO_CHIPS, why)
        why = Refusal(Reason.UNSCHEDULABLE, problem, "Check podTemplate's constraints and the job's volumes.")
        return StartDiagnosis(StartDelay.NO_ROOM if no_room else StartDelay.OWN_FAULT, why)
    outlook = (
        "The autoscaler could not get them and keeps trying"
        if any(each.reason == "FailedScaleUp" for each in events)
        else "New nodes can take minutes"
    )
    why = Refusal(
        Reason.WAITING_FOR_NODES,
        f"The job is admitted and waits for nodes for {spec.hardware}, with {placed} (the scheduler says: {words}).",
        f"{outlook}; spec.fallbacks can name other hardware to try.",
    )
    return StartDiagnosis(StartDelay.NODES, why)
