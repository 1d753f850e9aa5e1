"""The summary of a run that has ended. It stands in an annotation, since a job that is restored loses its status."""

from contextlib import suppress

from pydantic import ValidationError

from slicewright.api.status import FINAL, Bookkeeping, JobStatus, Stored

_VERDICT = ("phase", "reason", "message", "hardware", "wanted_pods", "run", "start_time", "completion_time")
_DETAILS = ("resolved", "job_set", "failures", "disruptions", "queued_seconds", "starting_seconds", "running_seconds")


class EndedRun(Stored):
    name: str
    status: JobStatus


def summary(name: str, status: JobStatus, *, brief: bool = False) -> str:
    record = Bookkeeping(work=status.record.work, place=status.record.place)
    fields = _VERDICT if brief else _VERDICT + _DETAILS
    kept = JobStatus(**{field: getattr(status, field) for field in fields}, record=record)
    return EndedRun(name=name, status=kept).model_dump_json(exclude_defaults=True)


def read_summary(name: str, text: str) -> JobStatus | None:
    """Returns None unless the text says how a job of this name ended. A copy under another name is new work."""
    with suppress(ValidationError):
        ended = EndedRun.model_validate_json(text) if text else None
        if ended and ended.name == name and ended.status.phase in FINAL and ended.status.run:
            return ended.status
    return None
