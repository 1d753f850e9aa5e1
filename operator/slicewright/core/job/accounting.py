"""Brings a job's status up to date with its JobSet, before the job's state is derived from that status."""

from slicewright.api.ended import read_summary
from slicewright.api.names import is_named_for
from slicewright.api.reasons import Reason
from slicewright.api.status import Attempt, Outcome
from slicewright.core.job.attempt import RUN_AGAIN, AttemptTracker
from slicewright.core.job.gang import read_gang
from slicewright.core.job.runs import refresh_fingerprints, remember_success
from slicewright.core.job.status import StatusBuilder
from slicewright.core.model.children import Children, NeedsLiveRead
from slicewright.core.model.snapshot import Snapshot
from slicewright.views.jobsets import JOBSETS, JobSet


def account(builder: StatusBuilder, children: Children, snapshot: Snapshot) -> AttemptTracker | None:
    """Updates the status, and returns the tracker of the attempt that was open if its JobSet still exists."""
    jobset, job = children.jobset, builder.job
    if not builder.status.run:
        if not jobset and (ended := read_summary(job.name, job.ended)):
            builder.restore(ended)
        else:
            first = jobset.spec if jobset else job.parsed
            builder.start_run(first.work, first.place)
            builder.spec_is_new = not jobset
    refresh_fingerprints(builder)
    if (attempt := builder.open) and not is_named_for(job.uid, attempt.job_set):
        builder.release(Reason.MOVED, "The job was restored from a copy, without its running pods.")
        if jobset:  # it was made before the copy's status arrived
            builder.bookkeeping.serial = jobset.spec.serial - 1
    if jobset and jobset.spec.serial > builder.bookkeeping.serial:
        _adopt(builder, jobset)
    if jobset and not builder.open:
        _reconsider(builder, jobset, children)
    if not (attempt := builder.open):
        return None
    if jobset and jobset.name == attempt.job_set and (not jobset.deleting or _has_ended(builder, jobset, children)):
        tracker = AttemptTracker(builder, children, snapshot, jobset, jobset.spec)
        tracker.account()
        if builder.final and builder.bookkeeping.work == job.parsed.work:
            # Whoever moved the job did so before it was known to have failed, and so asked for no new run.
            builder.bookkeeping.place = job.parsed.place
        builder.warnings |= {} if builder.final else tracker.spec.warnings
        return tracker
    if not jobset and not children.read_live and snapshot.has(JOBSETS):
        raise NeedsLiveRead
    _without_jobset(builder, attempt, children)
    return None


def _without_jobset(builder: StatusBuilder, attempt: Attempt, children: Children) -> None:
    """Ends an attempt whose JobSet someone has deleted. If it may have done its work, it does not run again."""
    name = attempt.job_set
    last = next((each for each in (children.jobset, children.deleted_jobset) if each and each.name == name), None)
    has_pods = any(pod.jobset == name for pod in children.pods)
    if attempt.admitted_at or (last.result or not last.suspended if last else has_pods):
        builder.fail(Reason.JOBSET_DELETED, f"Someone deleted the JobSet {name} after it was admitted. {RUN_AGAIN}")
    elif last:
        builder.release(Reason.JOBSET_DELETED, f"Someone deleted the JobSet {name} while it waited.")
    else:
        message = f"Someone deleted the JobSet {name} while the operator was away, so nothing shows whether it ran."
        builder.fail(Reason.OUTCOME_UNKNOWN, f"{message} Check its output. {RUN_AGAIN}")


def _has_ended(builder: StatusBuilder, jobset: JobSet, children: Children) -> bool:
    return jobset.result == "Completed" or read_gang(jobset, children, builder.bookkeeping, jobset.restarts).complete


def _adopt(builder: StatusBuilder, jobset: JobSet) -> None:
    """Opens the attempt of a JobSet that the status does not mention yet."""
    bookkeeping, spec, parsed = builder.bookkeeping, jobset.spec, builder.job.parsed
    bookkeeping.serial, bookkeeping.restarts, bookkeeping.evictions, bookkeeping.finished = spec.serial, 0, 0, ""
    bookkeeping.past_seconds = 0
    as_spelled = bookkeeping.work == parsed.work != spec.work and spec.work == parsed.versions_as_spelled()[0]
    # An interrupted pass may have left a JobSet for an older spec. That JobSet gets no attempt, and is deleted.
    if not builder.final and (spec.work == bookkeeping.work or as_spelled):
        builder.begin(jobset.name, spec, jobset.created)
        builder.show_attempt(jobset)


def _reconsider(builder: StatusBuilder, jobset: JobSet, children: Children) -> None:
    """A JobSet may be admitted, or may end, between the decision to give it up and its deletion."""
    bookkeeping, last, spec = builder.bookkeeping, builder.last, jobset.spec
    if spec.work != bookkeeping.work:
        if not bookkeeping.previous and read_gang(jobset, children, bookkeeping, jobset.restarts).complete:
            remember_success(builder, jobset)
        return
    if builder.final:
        return
    finished = read_gang(jobset, children, bookkeeping, jobset.restarts).complete
    if last and last.job_set == jobset.name and last.outcome == Outcome.RELEASED:
        admitted = last.reason == Reason.MOVED and not (jobset.suspended or last.admitted_at or jobset.result)
        ended = jobset.result == "Completed" or (jobset.result and last.reason == Reason.SUSPENDED)
        if finished or ((admitted or ended) and not jobset.deleting):
            last.outcome, last.ended_at, last.reason, last.message = None, None, "", ""
    elif finished:
        builder.begin(jobset.name, spec, builder.now)
        builder.show_attempt(jobset)
