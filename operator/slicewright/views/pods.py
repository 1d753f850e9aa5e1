"""The view of a job's pod, and helpers that count the chips that a pod requests."""

import math
import re
from dataclasses import dataclass
from sys import intern
from typing import NamedTuple

from slicewright.api import kinds, labels
from slicewright.api.names import HEAD, WORKER
from slicewright.util.objects import Json, conditions, holds
from slicewright.util.quantities import quantity
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.containers import Exit, Waiting, read_containers
from slicewright.views.pod_ends import LOST, End, NodeFault, read_ending
from slicewright.views.watched import WatchedKind

CHIP_RESOURCES = (labels.TPU_RESOURCE, labels.GPU_RESOURCE, "cpu")
_ENDED = ("Succeeded", "Failed")
_POD_NAME = re.compile(rf"-({WORKER}|{HEAD})-(\d+)-(\d+)-\w+$")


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


class Rank(NamedTuple):
    """A place in a JobSet, which one pod after another may fill."""

    role: str
    slice: int
    host: int


_FIRST = Rank(WORKER, 0, 0)


def rank_in(name: str) -> Rank | None:
    """Returns the rank of the pod with this name, which may no longer exist."""
    found = _POD_NAME.search(name)
    return Rank(intern(found[1]), int(found[2]), int(found[3])) if found else None


@dataclass(frozen=True, kw_only=True, slots=True)
class Pod:
    name: str
    namespace: str = ""
    uid: str = ""
    job: str = ""  # the job's name
    owner: str = ""  # the job's uid
    jobset: str = ""
    restart: int = 0
    rank: Rank = _FIRST
    created: float = 0
    in_job: bool = True  # a Job of the JobSet controls it
    kept: bool = False  # the AcceleratorJob owns it too, so that it outlasts its JobSet
    node: str = ""
    assigned_host: str = ""  # the host name that Kueue chose
    gates: tuple[str, ...] = ()  # its scheduling gates
    chips: int = 0
    phase: str = "Running"
    unschedulable: str = ""
    prepared: bool = False  # its volumes and its sandbox are ready
    working: bool = False  # its program runs, even if a sidecar keeps it Pending
    exited_0: bool = False  # its program has, though the pod may not yet show whether it had been told to
    supervised: bool = False  # the kubelet may stop its program for a probe or a hook, and leave no sign on the pod
    initializing: str = ""  # the init container that the others wait for
    waiting: Waiting | None = None
    end: End | None = None
    ended_at: float = 0
    # The version at which a watch showed the end, or 0. The order in which pods end tells a cause from its effects.
    end_version: int = 0
    exit: Exit | None = None  # the failure of the program or of an init container
    helper_exit: Exit | None = None
    lingering: bool = False  # the program has ended, and a plain sidecar keeps the pod alive
    stop_requested: bool = False  # Slicewright has asked the kubelet to stop that sidecar
    deleted: float = 0  # about when its deletion was asked for
    deleted_at: float = 0  # exactly when, or 0 if the pod no longer shows that
    held_by: str = ""  # another party's finalizer, once the pod has ended and been deleted
    disruption: str = ""  # the reason on DisruptionTarget, or on a condition like it
    fault: NodeFault | None = None
    reason: str = ""  # the kubelet's, with its message, for a pod that it rejected or evicted
    message: str = ""

    @property
    def live(self) -> bool:
        return self.phase not in _ENDED

    @property
    def is_leaving(self) -> bool:
        return self.live and (bool(self.deleted) or self.kept)

    @property
    def finished(self) -> bool:
        return self.end == End.FINISHED

    @property
    def only_marked(self) -> bool:
        """Returns whether an eviction has been announced and not begun, so that it may yet be called off."""
        return self.end == End.STOPPED and self.live and not (self.deleted or self.fault)

    @property
    def lost_sidecar(self) -> bool:
        return self.helper_exit is not None and self.helper_exit.reason in LOST

    @property
    def job_key(self) -> str:
        return f"{self.namespace}/{self.job}"


def read_pod(obj: Json) -> Pod | None:
    meta, spec, status = obj["metadata"], obj["spec"], obj.get("status") or {}
    pod_labels, found = meta.get("labels") or {}, conditions(obj)
    if labels.JOB_UID not in pod_labels or not pod_labels.get(labels.RESTART, "").isdecimal():
        return None
    containers, rank = read_containers(spec, status), rank_in(meta["name"])
    ending, scheduled = read_ending(obj, containers), found.get("PodScheduled", {})
    owners = {each["kind"] for each in meta.get("ownerReferences") or ()}
    phase, grace = intern(status.get("phase", "Pending")), meta.get("deletionGracePeriodSeconds", 0)
    others = (each for each in meta.get("finalizers") or () if each != "batch.kubernetes.io/job-tracking")
    return Pod(
        name=meta["name"],
        namespace=intern(meta["namespace"]),
        uid=meta["uid"],
        job=intern(pod_labels.get(labels.JOB, "")),
        owner=intern(pod_labels[labels.JOB_UID]),
        jobset=intern(pod_labels.get(labels.JOBSET_NAME, "")),
        restart=int(pod_labels[labels.RESTART]),
        rank=rank or _FIRST,
        created=seconds(meta.get("creationTimestamp")),
        in_job=kinds.BATCH_JOB.kind in owners and rank is not None,
        kept=kinds.JOB.kind in owners,
        node=spec.get("nodeName", ""),
        assigned_host=(spec.get("nodeSelector") or {}).get(labels.HOSTNAME, ""),
        gates=tuple(intern(each["name"]) for each in spec.get("schedulingGates") or ()),
        chips=pod_chips(obj),
        phase=phase,
        unschedulable=intern(excerpt(scheduled.get("message", ""), 600))
        if scheduled.get("reason") == "Unschedulable"
        else "",
        prepared=containers.begun or holds(found, "PodReadyToStartContainers"),
        initializing=containers.initializing if phase == "Pending" else "",
        working=containers.working,
        exited_0=containers.done,
        supervised=containers.supervised,
        waiting=containers.waiting,
        ended_at=containers.ended_at,
        exit=containers.exit,
        helper_exit=containers.helper_exit,
        lingering=containers.lingering and phase not in _ENDED,
        stop_requested=labels.STOPPED in (meta.get("annotations") or ()),
        deleted=seconds(meta["deletionTimestamp"]) - grace if "deletionTimestamp" in meta else 0,
        held_by=excerpt(min(others, default="")) if "deletionTimestamp" in meta and phase in _ENDED else "",
        message=excerpt(status.get("message", "")) if ending.reason else "",
        **ending._asdict(),
    )


PODS = WatchedKind(kinds.POD, read_pod, labels=kinds.ONLY_OURS)
