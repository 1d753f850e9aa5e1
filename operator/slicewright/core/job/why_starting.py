"""Explains why some pods of an admitted job are not running."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.reasons import Reason, Refusal
from slicewright.util.text import count, excerpt
from slicewright.views.events import WarningEvent
from slicewright.views.pods import Pod

_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_NOT_CREATED = ("FailedCreate", "JobCreationFailed")
_VOLUMES = ("FailedMount", "FailedAttachVolume", "ProvisioningFailed")


class StartDelay(Enum):
    NORMAL = auto()  # nothing is wrong; pods take time to start
    NODES = auto()  # the nodes have yet to be created, or to be freed by other pods
    OWN_FAULT = auto()  # waiting will not help, so the default start deadline counts this time


class StartDiagnosis(NamedTuple):
    cause: StartDelay
    why: Refusal


_DELAYS = {Reason.PODS_STARTING: StartDelay.NORMAL, Reason.WAITING_FOR_NODES: StartDelay.NODES}


def diagnose_start(
    spec: AttemptSpec, pods: Sequence[Pod], events: Sequence[WarningEvent], *, nodes_may_come: bool
) -> StartDiagnosis:
    why = _why_starting(spec, pods, events, nodes_may_come)
    return StartDiagnosis(_DELAYS.get(why.reason, StartDelay.OWN_FAULT), why)


def _why_starting(
    spec: AttemptSpec, pods: Sequence[Pod], events: Sequence[WarningEvent], nodes_may_come: bool
) -> Refusal:
    pods = sorted((pod for pod in pods if not pod.deleted), key=lambda pod: pod.name)
    for pod in pods:
        if pod.waiting and pod.waiting[0] in _PULL:
            # The kubelet alternates between two messages as it retries, so neither is quoted.
            problem = f"The image {excerpt(pod.waiting[1], 200)} cannot be pulled."
            return Refusal(Reason.IMAGE_PULL_FAILED, problem, "Check its name and tag, and spec.imagePullSecrets.")
        if pod.waiting and pod.waiting[0] in ("CreateContainerConfigError", "CreateContainerError"):
            problem = f"The containers cannot be set up: {pod.waiting[2].removesuffix('.')}."
            return Refusal(Reason.CONFIG_MISSING, problem, "Create what is missing, or correct the job.")
    unplaced = [pod for pod in pods if not pod.node and pod.unschedulable]
    waiting = tuple(pod.name for pod in pods if pod.phase == "Pending")
    for event in sorted(events, key=lambda event: (event.about, event.reason, -event.at)):
        if event.reason in _NOT_CREATED and len(pods) < spec.pods and not unplaced:
            problem = f"The pods cannot be created: {_cause(event)}."
            return Refusal(Reason.PODS_NOT_CREATED, problem, "Correct the job or the namespace.")
        if event.reason in _VOLUMES and event.about.startswith(waiting):
            missing = "not found" in event.message and ("secret" in event.message or "configmap" in event.message)
            reason = Reason.CONFIG_MISSING if missing else Reason.VOLUME_NOT_READY
            problem = f"A volume is not ready: {event.message.removesuffix('.')}."
            return Refusal(reason, problem, "Create or repair what it names.")
    if unplaced:
        return _unplaced(spec, pods, unplaced[0], events, nodes_may_come)
    return Refusal(
        Reason.PODS_STARTING,
        f"The job is admitted, and its {count(spec.pods, 'pod')} on {spec.hardware} "
        f"{'is' if spec.pods == 1 else 'are'} starting.",
    )


def slow_start(spec: AttemptSpec, pods: Sequence[Pod]) -> str:
    """Returns advice on what to check when a start is slow and nothing has reported a fault."""
    if len(pods) < spec.pods:
        return "Not all its pods have been created: check that the JobSet and Job controllers run."
    if any(not pod.node for pod in pods):
        return "Some pods have not been sent to a node: check that Kueue and the scheduler run."
    return "The nodes are still pulling the image, mounting volumes or running init containers."


def _cause(event: WarningEvent) -> str:
    # The text starts with a pod's name, which differs at each try.
    return event.message.partition("is forbidden: ")[2].removesuffix(".") or event.message.removesuffix(".")


def _unplaced(
    spec: AttemptSpec, pods: Sequence[Pod], first: Pod, events: Sequence[WarningEvent], nodes_may_come: bool
) -> Refusal:
    resolved = spec.resolved
    bound = Counter(pod.group for pod in pods if pod.node)
    placed = f"{bound.total()} of {count(spec.pods, 'pod')} placed"
    if resolved.slices > 1:
        placed = f"{sum(n >= resolved.hosts_per_slice for n in bound.values())} of {resolved.slices} slices placed"
    words = first.unschedulable.partition(" preemption:")[0].partition(" no new claims")[0].rstrip(". ,")
    if not nodes_may_come:
        problem = f"The job is admitted, with {placed}; the scheduler says: {words}."
        return Refusal(Reason.UNSCHEDULABLE, problem, "Check podTemplate's constraints and the job's volumes.")
    outlook = (
        "The autoscaler could not get them and keeps trying"
        if any(each.reason == "FailedScaleUp" for each in events)
        else "New nodes can take minutes"
    )
    return Refusal(
        Reason.WAITING_FOR_NODES,
        f"The job is admitted and waits for nodes for {spec.hardware}, with {placed} (the scheduler says: {words}).",
        f"{outlook}; spec.fallbacks can name other hardware to try.",
    )
