"""Views of what a job gives rise to: its JobSet, Workload, pods and their warnings."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from sys import intern

from slicewright.model import kinds, labels
from slicewright.model.values import Json, conditions, excerpt, holds, quantity, seconds

_JOBSET_IN_NAME = re.compile(r".*-[0-9a-f]{5}-\d+(?=$|-(?:worker|pathways-head)-\d)")
_CHIP_RESOURCES = (labels.TPU_RESOURCE, labels.GPU_RESOURCE, "cpu")
_TELLING_EVENTS = frozenset(
    {"FailedCreate", "JobCreationFailed", "FailedMount", "FailedAttachVolume", "ProvisioningFailed", "FailedScaleUp"}
)


def _chips(resources: Json) -> int:
    return next((math.ceil(quantity(resources[name])) for name in _CHIP_RESOURCES if name in resources), 0)


def pod_chips(pod: Json) -> int:
    """Its TPU chips or GPUs, or if it has none its CPUs."""
    requests = [each.get("resources", {}).get("requests", {}) for each in pod["spec"]["containers"]]
    return _chips({name: sum(quantity(each.get(name, 0)) for each in requests) for name in set().union(*requests)})


def _owner(obj: Json, kind: str) -> Json | None:
    return next((ref for ref in obj["metadata"].get("ownerReferences") or () if ref["kind"] == kind), None)


@dataclass(frozen=True, kw_only=True, slots=True)
class JobSet:
    name: str
    uid: str
    owner: str  # the job's uid
    ticket: str
    created: float
    priority: str = ""
    suspended: bool = True
    deleting: bool = False
    restarts: int = 0
    result: str = ""  # Completed or Failed
    ended: float = 0
    message: str = ""


def read_jobset(obj: Json) -> JobSet | None:
    meta, status = obj["metadata"], obj.get("status") or {}
    ticket = (meta.get("annotations") or {}).get(labels.TICKET)
    owner = (meta.get("labels") or {}).get(labels.JOB_UID)
    if not ticket or not owner:
        return None
    end = conditions(obj).get(status.get("terminalState", ""), {})
    return JobSet(
        name=meta["name"],
        uid=meta["uid"],
        owner=owner,
        ticket=intern(ticket),
        created=seconds(meta["creationTimestamp"]),
        priority=meta["labels"].get(labels.PRIORITY_CLASS, ""),
        suspended=bool(obj["spec"].get("suspend")),
        deleting="deletionTimestamp" in meta,
        restarts=status.get("restarts", 0),
        result=status.get("terminalState", ""),
        ended=seconds(end.get("lastTransitionTime")),
        message=excerpt(end.get("message", "")),
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Workload:
    jobset: str = ""  # its uid; empty for the workloads of others, which count only as usage
    created: float = 0
    usage: Mapping[str, int] = field(default_factory=dict)  # chips reserved, by flavor
    hosts: tuple[str, ...] = ()  # the host names that Kueue chose
    pending: str = ""  # Kueue's words for why there is no quota
    checks: tuple[tuple[str, str], ...] = ()  # name and message of those not ready
    admitted: bool = False
    evicted: bool = False
    evictions: int = 0
    eviction: str = ""  # the reason for the last one
    active: bool = True
    refused: str = ""  # why Kueue will not go on with it


def _hosts(assignment: Json) -> Iterator[str]:
    """Kueue stores names that are alike as a shared prefix and suffix around their roots."""
    for part in assignment["slices"] if labels.HOSTNAME in assignment.get("levels", ()) else ():
        values = part["valuesPerLevel"][-1]
        names = values.get("individual") or {"roots": [values["universal"]]}
        yield from (intern(names.get("prefix", "") + root + names.get("suffix", "")) for root in names["roots"])


def read_workload(obj: Json) -> Workload:
    status, found, owner = obj.get("status") or {}, conditions(obj), _owner(obj, "JobSet")
    usage: dict[str, int] = {}
    hosts: list[str] = []
    if not holds(found, "Finished"):
        for assignment in (status.get("admission") or {}).get("podSetAssignments") or ():
            hosts += _hosts(assignment.get("topologyAssignment") or {})
            flavors = assignment.get("flavors") or {}
            flavor = next((flavors[name] for name in _CHIP_RESOURCES if name in flavors), "")
            usage[flavor] = usage.get(flavor, 0) + _chips(assignment.get("resourceUsage") or {})
    history = (status.get("schedulingStats") or {}).get("evictions") or ()
    evicted, finished = holds(found, "Evicted"), found.get("Finished", {})
    return Workload(
        jobset=owner["uid"] if owner else "",
        created=seconds(obj["metadata"]["creationTimestamp"]),
        usage=usage,
        hosts=tuple(hosts),
        pending="" if usage else intern(excerpt(found.get("QuotaReserved", {}).get("message", ""), 4000)),
        checks=tuple(
            (check["name"], excerpt(check.get("message", "")))
            for check in status.get("admissionChecks") or ()
            if usage and check["state"] != "Ready"
        ),
        admitted=holds(found, "Admitted"),
        evicted=evicted,
        evictions=sum(entry["count"] for entry in history),
        eviction=found["Evicted"]["reason"] if evicted else history[-1]["reason"] if history else "",
        active=obj["spec"].get("active", True),
        refused=excerpt(finished["message"]) if finished.get("reason") == "FailedToStart" else "",
    )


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
    uid: str = ""
    owner: str = ""  # the job's uid
    jobset: str = ""
    restart: int = 0
    group: str = ""  # the child Job: one slice
    worker: bool = True
    node: str = ""
    sent_to: str = ""  # the host name that Kueue chose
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
    # Set as events come in, since the order of ends tells a cause from its effects.
    failed_turn: int = 0
    deleted_turn: int = 0
    cut_short: bool = False  # told to stop while it worked, so exit code 0 does not mean that it finished
    spent: bool = False  # it belongs to an attempt that has been accounted for

    @property
    def stopped(self) -> bool:
        """Or told to stop."""
        return bool(self.deleted or self.disruption) or self.phase == "Failed"

    @property
    def live(self) -> bool:
        return self.phase not in ("Succeeded", "Failed")


def read_pod(obj: Json) -> Pod | None:
    meta, spec, status = obj["metadata"], obj["spec"], obj.get("status") or {}
    marks, found = meta.get("labels") or {}, conditions(obj)
    if labels.JOB_UID not in marks or not marks.get(labels.RESTART, "").isdecimal():
        return None
    sidecars = {each["name"] for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"}
    exits, waiting, main_done = [], None, False
    for container in (status.get("initContainerStatuses") or []) + (status.get("containerStatuses") or []):
        state = container.get("state") or {}
        if (end := state.get("terminated")) and container["name"] not in sidecars:
            main_done |= container["name"] == "main"
            if end["exitCode"]:
                exits.append(_exit(container["name"], end))
        elif (wait := state.get("waiting")) and wait.get("reason") not in ("ContainerCreating", "PodInitializing"):
            waiting = waiting or (wait.get("reason", ""), container.get("image", ""), excerpt(wait.get("message", "")))
    scheduled = found.get("PodScheduled", {})
    grace = meta.get("deletionGracePeriodSeconds", 0)
    return Pod(
        name=meta["name"],
        uid=meta["uid"],
        owner=intern(marks[labels.JOB_UID]),
        jobset=intern(marks.get(labels.JOBSET_NAME, "")),
        restart=int(marks[labels.RESTART]),
        group=intern(marks.get("batch.kubernetes.io/job-name", "")),
        worker=marks.get(labels.REPLICATED_JOB) == "worker",
        node=spec.get("nodeName", ""),
        sent_to=(spec.get("nodeSelector") or {}).get(labels.HOSTNAME, ""),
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


@dataclass(frozen=True, kw_only=True, slots=True)
class Notice:
    """A warning Event about a JobSet, or about one of its Jobs, pods or claims."""

    jobset: str  # namespace/name
    about: str
    reason: str
    message: str
    at: float


def read_notice(obj: Json) -> Notice | None:
    target = obj.get("involvedObject") or {}
    jobset = _JOBSET_IN_NAME.match(target.get("name", ""))
    # Exclusive placement refuses a slice's other pods until its first is bound, which is no fault.
    if not jobset or obj.get("reason") not in _TELLING_EVENTS or 'vpod.kb.io" denied' in obj.get("message", ""):
        return None
    return Notice(
        jobset=f"{target.get('namespace')}/{jobset[0]}",
        about=target["name"],
        reason=obj["reason"],
        message=excerpt(obj.get("message", ""), 400),
        at=seconds(obj.get("lastTimestamp") or obj["metadata"]["creationTimestamp"]),
    )


JOBSETS = kinds.Source(kinds.JOBSET, read_jobset, labels=kinds.ONLY_OURS)
WORKLOADS = kinds.Source(kinds.WORKLOAD, read_workload)
PODS = kinds.Source(kinds.POD, read_pod, labels=kinds.ONLY_OURS)
NOTICES = kinds.Source(kinds.EVENT, read_notice, fields="type=Warning")


@dataclass(frozen=True, kw_only=True, slots=True)
class Children:
    """What exists of one job."""

    jobset: JobSet | None = None
    workload: Workload | None = None
    pods: tuple[Pod, ...] = ()
    gone: tuple[Pod, ...] = ()  # deleted pods, as they were last seen
    notices: tuple[Notice, ...] = ()
    confirmed: bool = False  # the JobSet and pods were just read from the API server
