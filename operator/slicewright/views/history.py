"""Reads what a JobSet's Jobs and Events remember about pods that are gone.

A Job records for good which ranks exited 0. Events say who stopped a pod and when, but they expire and may be
dropped, so a missing Event proves nothing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from slicewright.api import labels
from slicewright.util.objects import Json
from slicewright.util.ranges import read_ranges
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.containers import PROGRAMS
from slicewright.views.jobsets import JobSet
from slicewright.views.pods import Rank, rank_in

SIGNALLED, DELETED_BY_JOB = "Killing", "SuccessfulDelete"  # the reasons of the Events
_PROGRAM_FIELDS = {f"spec.containers{{{name}}}" for name in PROGRAMS}


class Signal(NamedTuple):
    """The word of a kubelet or a Job that it has begun to stop a pod."""

    pod: str
    at: float
    message: str = ""


class ChildJob(NamedTuple):
    name: str
    uid: str


@dataclass(frozen=True, kw_only=True)
class History:
    completed: Mapping[Rank, ChildJob] = field(default_factory=dict)  # the ranks that get no new pod
    signals: Mapping[Rank, Signal] = field(default_factory=dict)  # the latest SIGTERM to each rank's program
    deletions: Mapping[Rank, Signal] = field(default_factory=dict)  # by the rank's own Job

    def is_by_job(self, rank: Rank, signal: Signal) -> bool:
        """A Job also deletes a pod that its kubelet has already begun to stop, which does not make it the cause."""
        deletion = self.deletions.get(rank)
        return deletion is not None and deletion.pod == signal.pod and deletion.at <= signal.at


def read_history(jobset: JobSet, jobs: Iterable[Json], events: Iterable[Json]) -> History:
    """Returns the history since the JobSet last started or was resumed."""
    completed: dict[Rank, ChildJob] = {}
    starts = []
    for job in jobs:
        meta, status = job["metadata"], job.get("status") or {}
        marks, owners = meta.get("labels") or {}, [each["uid"] for each in meta.get("ownerReferences") or ()]
        if jobset.uid in owners and marks.get(labels.RESTART) == str(jobset.restarts):
            starts.append(seconds(status.get("startTime") or meta["creationTimestamp"]))
            role, index = marks[labels.REPLICATED_JOB], int(marks[labels.JOB_INDEX])
            hosts = () if "deletionTimestamp" in meta else read_ranges(status.get("completedIndexes", ""))
            completed |= {Rank(role, index, host): ChildJob(meta["name"], meta["uid"]) for host in hosts}
    signals, deletions = {}, {}
    for event in sorted(events if starts else (), key=_time):
        target, message, at = event.get("involvedObject") or {}, event.get("message", ""), _time(event)
        pod = message.rpartition(" ")[2] if event["reason"] == DELETED_BY_JOB else target.get("name", "")
        if not (rank := rank_in(pod)) or not pod.startswith(f"{jobset.name}-{rank.role}-") or at < min(starts):
            continue
        if event["reason"] == DELETED_BY_JOB:
            deletions[rank] = Signal(pod, at)
        elif target.get("fieldPath") in _PROGRAM_FIELDS and at > min(starts):
            signals[rank] = Signal(pod, at, excerpt(message))
    return History(completed=completed, signals=signals, deletions=deletions)


def _time(event: Json) -> float:
    return seconds(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
