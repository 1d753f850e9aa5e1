"""The view of a Kueue Workload."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from sys import intern

from slicewright.api import kinds, labels
from slicewright.util.objects import Json, conditions, holds
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.pods import CHIP_RESOURCES, chips_among
from slicewright.views.watched import WatchedKind


def _owner(obj: Json, kind: str) -> Json | None:
    return next((ref for ref in obj["metadata"].get("ownerReferences") or () if ref["kind"] == kind), None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Workload:
    jobset: str = ""  # its uid; empty for the workloads of others, which count only as usage
    created: float = 0
    usage: Mapping[str, int] = field(default_factory=dict)  # chips reserved, by flavor
    hosts: tuple[str, ...] = ()  # the host names that Kueue chose
    pending: str = ""  # Kueue's message on why no quota is reserved
    checks: tuple[tuple[str, str], ...] = ()  # name and message of those not ready
    admitted: bool = False
    admitted_at: float = 0
    past_seconds: int = 0  # for how long it was admitted before that
    evicted: bool = False
    evictions: int = 0
    eviction: str = ""  # the reason for the last one
    active: bool = True
    refused: str = ""  # why Kueue will not go on with it
    abandoned: bool = False  # Kueue has finished it because it did not find its JobSet


def _hosts(assignment: Json) -> Iterator[str]:
    """Yields the assigned host names. Kueue stores similar names as a shared prefix and suffix and a list of roots."""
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
            flavor = next((flavors[name] for name in CHIP_RESOURCES if name in flavors), "")
            usage[flavor] = usage.get(flavor, 0) + chips_among(assignment.get("resourceUsage") or {})
    history = (status.get("schedulingStats") or {}).get("evictions") or ()
    evicted, finished = holds(found, "Evicted"), found.get("Finished", {})
    return Workload(
        jobset=intern(owner["uid"]) if owner else "",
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
        admitted_at=seconds(found.get("Admitted", {}).get("lastTransitionTime")),
        past_seconds=status.get("accumulatedPastExecutionTimeSeconds", 0),
        evicted=evicted,
        evictions=sum(entry["count"] for entry in history),
        eviction=found["Evicted"]["reason"] if evicted else history[-1]["reason"] if history else "",
        active=obj["spec"].get("active", True),
        refused=excerpt(finished["message"]) if finished.get("reason") == "FailedToStart" else "",
        abandoned=finished.get("reason") == "OwnerNotFound",
    )


WORKLOADS = WatchedKind(kinds.WORKLOAD, read_workload)
