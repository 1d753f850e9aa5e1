"""The view of a warning Event that may explain why a job's pods do not start, or why they stopped."""

import re
from dataclasses import dataclass

from slicewright.api import kinds
from slicewright.util.objects import Json
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.watched import WatchedKind

_JOBSET_IN_NAME = re.compile(r".*-[0-9a-f]{5,12}-\d+(?=$|-(?:worker|pathways-head)-\d)")
NOT_CREATED = ("FailedCreate", "JobCreationFailed")
NO_VOLUME = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "ProvisioningFailed")
NO_SANDBOX = ("FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer", "FailedPrepareDynamicResources")
MAY_KILL = (
    "Evicted",
    "Unhealthy",
    "FailedPostStartHook",
)  # the kubelet may stop a container after these, and leave no sign on its pod
_RELEVANT_REASONS = frozenset({*NOT_CREATED, *NO_VOLUME, *NO_SANDBOX, *MAY_KILL, "FailedScaleUp"})


@dataclass(frozen=True, kw_only=True, slots=True)
class WarningEvent:
    """A warning Event about a JobSet, or about one of its Jobs, pods or claims."""

    jobset: str  # namespace/name
    about: str
    uid: str = ""  # of the object that it is about
    reason: str
    message: str
    at: float


def read_warning_event(obj: Json) -> WarningEvent | None:
    target, namespace, message = obj.get("involvedObject") or {}, obj["metadata"]["namespace"], obj.get("message", "")
    if obj.get("reason") not in _RELEVANT_REASONS or target.get("namespace") != namespace:
        return None
    jobset = _JOBSET_IN_NAME.match(target.get("name", ""))
    # Exclusive placement rejects a slice's other pods until its first pod is bound, which is not a fault.
    if not jobset or 'vpod.kb.io" denied' in message or message.startswith("Readiness probe"):
        return None
    return WarningEvent(
        jobset=f"{namespace}/{jobset[0]}",
        about=target["name"],
        uid=target.get("uid", ""),
        reason=obj["reason"],
        message=excerpt(message, 400),
        at=seconds(obj.get("lastTimestamp") or obj["metadata"]["creationTimestamp"]),
    )


WARNING_EVENTS = WatchedKind(kinds.EVENT, read_warning_event, fields="type=Warning")
