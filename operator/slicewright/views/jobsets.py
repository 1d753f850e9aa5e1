"""The view of a JobSet that Slicewright made."""

from dataclasses import dataclass
from functools import lru_cache
from sys import intern

from pydantic import ValidationError

from slicewright.api import kinds, labels
from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.names import is_named_for
from slicewright.util.objects import Json, conditions
from slicewright.util.times import seconds
from slicewright.views.watched import DamagedObject, WatchedKind


@dataclass(frozen=True, kw_only=True, slots=True)
class JobSet:
    name: str
    uid: str
    owner: str  # the job's uid
    job: str = ""  # the job's name
    spec_json: str  # kept as text, which is a quarter of its size as objects
    created: float
    controller: str = ""  # the uid in its owner reference, which a restore from backup drops or changes
    priority: str = ""
    asked_priority: str = ""  # the job's own request, since a webhook may add a priority too
    suspended: bool = True
    deleting: bool = False
    restarts: int = 0
    result: str = ""  # Completed or Failed
    ended: float = 0

    @property
    def spec(self) -> AttemptSpec:
        return _parse(self.spec_json)


_parse = lru_cache(maxsize=256)(AttemptSpec.model_validate_json)


def read_jobset(obj: Json) -> JobSet | None:
    meta, status = obj["metadata"], obj.get("status") or {}
    if not (owner := (meta.get("labels") or {}).get(labels.JOB_UID)) or not is_named_for(owner, meta["name"]):
        return None
    spec_json = (meta.get("annotations") or {}).get(labels.ATTEMPT_SPEC, "")
    try:
        _parse(spec_json)
    except ValidationError:
        raise DamagedObject(
            f"its annotation {labels.ATTEMPT_SPEC} is {'damaged' if spec_json else 'missing'}"
        ) from None
    end = conditions(obj).get(status.get("terminalState", ""), {})
    return JobSet(
        name=meta["name"],
        uid=intern(meta["uid"]),
        owner=intern(owner),
        job=intern(meta["labels"].get(labels.JOB, "")),
        spec_json=intern(spec_json),
        created=seconds(meta["creationTimestamp"]),
        priority=meta["labels"].get(labels.PRIORITY_CLASS, ""),
        asked_priority=meta["annotations"].get(labels.PRIORITY, ""),
        controller=intern(next((each["uid"] for each in meta.get("ownerReferences") or ()), "")),
        suspended=bool(obj["spec"].get("suspend")),
        deleting="deletionTimestamp" in meta,
        restarts=status.get("restarts", 0),
        result=status.get("terminalState", ""),
        ended=seconds(end.get("lastTransitionTime")),
    )


JOBSETS = WatchedKind(kinds.JOBSET, read_jobset, labels=kinds.ONLY_OURS)
