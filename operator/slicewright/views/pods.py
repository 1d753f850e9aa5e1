"""The view of a job's pod, and helpers that count the chips that a pod requests."""

import math
from dataclasses import dataclass
from sys import intern

from slicewright.api import kinds, labels
from slicewright.api.names import MAIN, WORKER
from slicewright.util.objects import Json, conditions, holds
from slicewright.util.quantities import quantity
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.watched import WatchedKind

CHIP_RESOURCES = (labels.TPU_RESOURCE, labels.GPU_RESOURCE, "cpu")


def chips_among(resources: Json) -> int:
    return next((math.ceil(quantity(resources[name])) for name in CHIP_RESOURCES if name in resources), 0)


def accelerator_chips(pod: Json) -> int:
    """Returns the TPU chips or GPUs that any pod asks for, whoever made it."""
    asked = (each.get("resources", {}).get("requests", {}).keys() for each in pod["spec"]["containers"])
    return pod_chips(pod) if any({labels.TPU_RESOURCE, labels.GPU_RESOURCE} & names for names in asked) else 0


def pod_chips(pod: Json) -> int:
    """Returns the number of TPU chips or GPUs that a pod requests, or its CPUs if it requests neither."""
    requests = [each.get("resources", {}).get("requests", {}) for each in pod["spec"]["containers"]]
    return chips_among({name: sum(quantity(each.get(name, 0)) for each in requests) for name in set().union(*requests)})


@dataclass(frozen=True, kw_only=True, slots=True)
class Exit:
    container: str
    code: int
    reason: str = ""
    message: str = ""
    at: float = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class Pod:
    name: str
    namespace: str = ""
    uid: str = ""
    owner: str = ""  # the job's uid
    jobset: str = ""
    restart: int = 0
    group: str = ""  # the child Job: one slice
    role: str = WORKER
    node: str = ""
    assigned_host: str = ""  # the host name that Kueue chose
    chips: int = 0
    phase: str = "Running"
    deleted: float = 0  # when its deletion was asked for
    disruption: str = ""  # the reason on DisruptionTarget
    reason: str = ""  # the kubelet's, with its message, for a pod that it rejected or evicted
    message: str = ""
    unschedulable: str = ""
    waiting: tuple[str, str, str] | None = None  # a container's reason, image and message
    exit: Exit | None = None  # the first container to fail
    main_done: bool = False
    # These are set as watch events arrive, since the order in which pods end tells a cause from its effects.
    failed_version: int = 0
    deleted_version: int = 0
    interrupted: bool = False  # told to stop while it worked, so exit code 0 does not mean that it finished
    accounted: bool = False  # it belongs to an attempt that has been accounted for

    @property
    def stopped(self) -> bool:
        """Returns whether the pod has failed, or has been told to stop by a deletion or a disruption."""
        return bool(self.deleted or self.disruption) or self.phase == "Failed"

    @property
    def live(self) -> bool:
        return self.phase not in ("Succeeded", "Failed")


def read_pod(obj: Json) -> Pod | None:
    meta, spec, status = obj["metadata"], obj["spec"], obj.get("status") or {}
    pod_labels, found = meta.get("labels") or {}, conditions(obj)
    if labels.JOB_UID not in pod_labels or not pod_labels.get(labels.RESTART, "").isdecimal():
        return None
    sidecars = {each["name"] for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"}
    exits, waiting, main_done = [], None, False
    for container in (status.get("initContainerStatuses") or []) + (status.get("containerStatuses") or []):
        state = container.get("state") or {}
        if (end := state.get("terminated")) and container["name"] not in sidecars:
            main_done |= container["name"] == MAIN
            if end["exitCode"]:
                exits.append(_exit(container["name"], end))
        elif (wait := state.get("waiting")) and wait.get("reason") not in ("ContainerCreating", "PodInitializing"):
            waiting = waiting or (wait.get("reason", ""), container.get("image", ""), excerpt(wait.get("message", "")))
    scheduled = found.get("PodScheduled", {})
    grace = meta.get("deletionGracePeriodSeconds", 0)
    return Pod(
        name=meta["name"],
        namespace=intern(meta["namespace"]),
        uid=meta["uid"],
        owner=intern(pod_labels[labels.JOB_UID]),
        jobset=intern(pod_labels.get(labels.JOBSET_NAME, "")),
        restart=int(pod_labels[labels.RESTART]),
        group=intern(pod_labels.get("batch.kubernetes.io/job-name", "")),
        role=intern(pod_labels.get(labels.REPLICATED_JOB, "")),
        node=spec.get("nodeName", ""),
        assigned_host=(spec.get("nodeSelector") or {}).get(labels.HOSTNAME, ""),
        chips=pod_chips(obj),
        phase=intern(status.get("phase", "Pending")),
        deleted=seconds(meta["deletionTimestamp"]) - grace if "deletionTimestamp" in meta else 0,
        disruption=found["DisruptionTarget"].get("reason", "Evicted") if holds(found, "DisruptionTarget") else "",
        reason=status.get("reason", ""),
        message=excerpt(status.get("message", "")),
        unschedulable=intern(excerpt(scheduled.get("message", "")))
        if scheduled.get("reason") == "Unschedulable"
        else "",
        waiting=waiting,
        exit=min(exits, key=lambda end: end.at, default=None),
        main_done=main_done,
    )


def _exit(container: str, end: Json) -> Exit:
    return Exit(
        container=container,
        code=end["exitCode"],
        reason=end.get("reason", ""),
        message=excerpt(end.get("message", "")[-400:], 400),  # the last lines say the most
        at=seconds(end.get("finishedAt")),
    )


PODS = WatchedKind(kinds.POD, read_pod, labels=kinds.ONLY_OURS)
