"""The view of a JobSet that Slicewright made."""

from dataclasses import dataclass
from sys import intern

from slicewright.api import kinds, labels
from slicewright.util.objects import Json, conditions
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.watched import WatchedKind


@dataclass(frozen=True, kw_only=True, slots=True)
class JobSet:
    name: str
    uid: str
    owner: str  # the job's uid
    attempt_spec: str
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
    attempt_spec = (meta.get("annotations") or {}).get(labels.ATTEMPT_SPEC)
    owner = (meta.get("labels") or {}).get(labels.JOB_UID)
    if not attempt_spec or not owner:
        return None
    end = conditions(obj).get(status.get("terminalState", ""), {})
    return JobSet(
        name=meta["name"],
        uid=meta["uid"],
        owner=owner,
        attempt_spec=intern(attempt_spec),
        created=seconds(meta["creationTimestamp"]),
        priority=meta["labels"].get(labels.PRIORITY_CLASS, ""),
        suspended=bool(obj["spec"].get("suspend")),
        deleting="deletionTimestamp" in meta,
        restarts=status.get("restarts", 0),
        result=status.get("terminalState", ""),
        ended=seconds(end.get("lastTransitionTime")),
        message=excerpt(end.get("message", "")),
    )


JOBSETS = WatchedKind(kinds.JOBSET, read_jobset, labels=kinds.ONLY_OURS)
