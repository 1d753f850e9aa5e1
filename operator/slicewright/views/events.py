"""The view of a warning Event that may explain why a job's pods do not start."""

import re
from dataclasses import dataclass

from slicewright.api import kinds
from slicewright.util.objects import Json
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.watched import WatchedKind

_JOBSET_IN_NAME = re.compile(r".*-[0-9a-f]{5}-\d+(?=$|-(?:worker|pathways-head)-\d)")
_RELEVANT_REASONS = frozenset(
    {"FailedCreate", "JobCreationFailed", "FailedMount", "FailedAttachVolume", "ProvisioningFailed", "FailedScaleUp"}
)


@dataclass(frozen=True, kw_only=True, slots=True)
class WarningEvent:
    """A warning Event about a JobSet, or about one of its Jobs, pods or claims."""

    jobset: str  # namespace/name
    about: str
    reason: str
    message: str
    at: float


def read_warning_event(obj: Json) -> WarningEvent | None:
    target = obj.get("involvedObject") or {}
    jobset = _JOBSET_IN_NAME.match(target.get("name", ""))
    # Exclusive placement rejects a slice's other pods until its first pod is bound, which is not a fault.
    if not jobset or obj.get("reason") not in _RELEVANT_REASONS or 'vpod.kb.io" denied' in obj.get("message", ""):
        return None
    return WarningEvent(
        jobset=f"{target.get('namespace')}/{jobset[0]}",
        about=target["name"],
        reason=obj["reason"],
        message=excerpt(obj.get("message", ""), 400),
        at=seconds(obj.get("lastTimestamp") or obj["metadata"]["creationTimestamp"]),
    )


WARNING_EVENTS = WatchedKind(kinds.EVENT, read_warning_event, fields="type=Warning")
