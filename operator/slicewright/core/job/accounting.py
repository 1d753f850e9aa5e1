"""Brings a job's status up to date with its JobSet, before the job's state is derived from that status."""

from slicewright.api.reasons import Reason
from slicewright.api.status import Outcome
from slicewright.core.job.attempt import AttemptTracker, NeedsLiveRead
from slicewright.core.job.status import StatusBuilder
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Snapshot
from slicewright.views.jobsets import JOBSETS, JobSet


def account(builder: StatusBuilder, children: Children, snapshot: Snapshot) -> AttemptTracker | None:
    """Updates the status, and returns the tracker of the attempt that was open if its JobSet still exists."""
    jobset, parsed = children.jobset, builder.job.parsed
    if not builder.status.run:
        first = jobset.spec if jobset else parsed
        builder.start_run(first.work, first.place)
    if jobset:
        _adopt(builder, jobset)
    if not (attempt := builder.open):
        return None
    if jobset and jobset.name == attempt.job_set and (jobset.result == "Completed" or not jobset.deleting):
        tracker = AttemptTracker(builder, children, snapshot, jobset, jobset.spec)
        tracker.account()
        builder.warnings |= {} if builder.final else tracker.spec.warnings
        return tracker
    if not jobset and not children.read_live and snapshot.has(JOBSETS):
        raise NeedsLiveRead
    if attempt.admitted_at or any(pod.jobset == attempt.job_set for pod in children.pods + children.gone):
        # The attempt may have finished its work, so the job does not run again unless its user asks.
        message = f"Someone deleted the JobSet {attempt.job_set} after it was admitted."
        builder.fail(Reason.JOBSET_DELETED, f"{message} To run the job again, delete it and apply it again.")
    else:
        builder.release(Reason.JOBSET_DELETED, f"Someone deleted the JobSet {attempt.job_set} while it waited.")
    return None


def _adopt(builder: StatusBuilder, jobset: JobSet) -> None:
    """Opens the attempt of a JobSet that the status does not mention yet, or reopens one that was released too late."""
    bookkeeping, last, spec = builder.bookkeeping, builder.last, jobset.spec
    if spec.serial > bookkeeping.serial:
        bookkeeping.serial, bookkeeping.restarts, bookkeeping.evictions, bookkeeping.retry_at = spec.serial, 0, 0, None
        # An interrupted pass may have left a JobSet for an older spec. That JobSet gets no attempt, and is deleted.
        if spec.work == bookkeeping.work and not builder.final:
            builder.begin(jobset.name, spec, jobset.created)
            builder.show_attempt(jobset)
    elif last and last.job_set == jobset.name and not (builder.open or builder.final or jobset.deleting):
        # The JobSet may have been admitted, or have finished, between the decision to release it and its deletion.
        admitted = last.reason == Reason.MOVED and not (jobset.suspended or last.admitted_at or jobset.result)
        if admitted or (last.outcome == Outcome.RELEASED and jobset.result == "Completed"):
            last.outcome, last.ended_at, last.reason, last.message = None, None, "", ""
