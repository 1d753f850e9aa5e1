"""Decides which run a job's spec stands for: the current one, the one that ended last, or a new one."""

from slicewright.api.ended import read_summary, summary
from slicewright.api.reasons import Reason
from slicewright.api.status import FINAL, Bookkeeping, JobStatus, Phase
from slicewright.core.job.status import StatusBuilder
from slicewright.util.times import stamp
from slicewright.views.job import Job
from slicewright.views.jobsets import JobSet

UPDATE_PENDING = "UpdatePending"


def refresh_fingerprints(builder: StatusBuilder) -> None:
    """Replaces fingerprints that another release computed for the same spec, so that they do not look like an edit."""
    job, bookkeeping, parsed = builder.job, builder.bookkeeping, builder.job.parsed
    if (bookkeeping.work, bookkeeping.place) == (parsed.work, parsed.place):
        return
    # A failed pass also writes observedGeneration, but it leaves this condition alone.
    generations = {each.type: each.observed_generation for each in builder.status.conditions}
    unedited = generations.get("Complete") == job.generation and UPDATE_PENDING not in generations
    work, place = parsed.versions_as_spelled()
    if unedited or bookkeeping.work == work:
        bookkeeping.work = parsed.work
    if unedited or bookkeeping.place == place:
        bookkeeping.place = parsed.place


def _same_run(job: Job, previous: str) -> JobStatus | None:
    """Returns the run that ended, if the spec asks for no other. A job that failed may be tried in another place."""
    ended, parsed = read_summary(job.name, previous), job.parsed
    if ended and ended.record.work == parsed.work:
        return ended if ended.phase == Phase.SUCCEEDED or ended.record.place == parsed.place else None
    return None


def is_taken_back(builder: StatusBuilder) -> bool:
    return _same_run(builder.job, builder.bookkeeping.previous) is not None


def switch_run(builder: StatusBuilder) -> None:
    """Starts a run of the edited spec, unless the edit only takes back others that never ran."""
    job, status = builder.job, builder.status
    ran = status.phase == Phase.SUCCEEDED or any(
        each.run == status.run and each.admitted_at for each in status.attempts
    )
    previous = summary(job.name, status) if builder.final and ran else status.record.previous
    if ended := _same_run(job, previous):
        builder.restore(ended)
    else:
        builder.start_run(job.parsed.work, job.parsed.place)
        builder.bookkeeping.previous = previous


def remember_success(builder: StatusBuilder, jobset: JobSet) -> None:
    """Notes that the JobSet of an earlier run has finished after all, in case the edit that ended it is taken back."""
    spec = jobset.spec
    status = JobStatus(
        phase=Phase.SUCCEEDED,
        reason=Reason.COMPLETED,
        message="The job's pods succeeded.",
        hardware=spec.hardware,
        wanted_pods=spec.pods,
        run=builder.status.run,
        completion_time=stamp(builder.now),
        record=Bookkeeping(work=spec.work, place=spec.place),
    )
    builder.bookkeeping.previous = summary(builder.job.name, status)


def ended_annotation(job: Job, status: JobStatus) -> str:
    """Keeps an annotation that gives the same verdict, as when the process died before it could write the status."""
    if status.phase not in FINAL:
        return ""
    stored = read_summary(job.name, job.ended)
    verdicts = {(each.phase, each.reason, each.record.work, each.record.place) for each in (stored, status) if each}
    return job.ended if stored and len(verdicts) == 1 else summary(job.name, status, brief=True)
