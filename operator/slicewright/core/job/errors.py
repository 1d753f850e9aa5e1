"""Reports a failed reconcile in the job's status. It works on plain JSON, since the status may be unreadable."""

from typing import NamedTuple

from slicewright.api.reasons import Reason
from slicewright.api.status import FINAL, Phase
from slicewright.util.objects import Json, conditions
from slicewright.util.times import stamp
from slicewright.views.job import Job


class PassError(NamedTuple):
    uid: str  # the job's
    message: str
    since: float


def with_error(status: Json, job: Job, error: PassError) -> Json:
    """Returns the status with the error added. A job that has ended keeps its reason and its message."""
    reason, ended = Reason.RECONCILE_FAILED, status.get("phase") in FINAL
    found = conditions({"status": status})
    shown = {"reason": str(reason), "message": error.message, "observedGeneration": job.generation}
    for name in (reason,) if ended else ("Reconciling", reason):
        since = found.get(name, {}).get("lastTransitionTime", stamp(error.since))
        found[name] = {"type": str(name), "status": "True", "lastTransitionTime": since} | shown
    changed = {} if ended else {"phase": status.get("phase", str(Phase.PENDING))} | shown
    return status | changed | {"conditions": list(found.values())}
