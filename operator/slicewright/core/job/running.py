"""Handlers of the states in which a job's pods run or are stopping."""

from collections.abc import Iterator

from slicewright.api import kinds
from slicewright.api.reasons import Reason
from slicewright.api.status import Phase
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.job.failures import lost
from slicewright.core.job.gang import worker_ranks
from slicewright.core.job.teardown import stop_sidecars
from slicewright.core.job.why_starting import StartDelay, why_waiting
from slicewright.core.model.write import Write
from slicewright.util.text import count
from slicewright.views.nodes import NODES

_HEAD_LAG_SECONDS = 10
_JOB_LAG_SECONDS = 2.0  # a Job counts a pod about a second after it has ended


def running(context: JobContext) -> Effects:
    tracker = context.attempt
    message = f"{count(tracker.spec.pods, 'pod')} running on {tracker.spec.hardware}."
    if tracker.gang.complete:
        message = "The program has finished, and its sidecars are stopping."
    elif silent := [pod.node for pod in tracker.pods if not pod.end and lost(pod, context.snapshot[NODES])]:
        message += f" Node {min(silent)} does not answer; if that lasts, the job restarts."
    elif waits := [pod.waiting for pod in tracker.pods if pod.waiting and pod.phase == "Pending" and pod.working]:
        message += f" A sidecar does not run. {why_waiting(min(waits)).problem}"
    elif tracker.gang.ready < tracker.spec.pods and tracker.start.cause != StartDelay.NORMAL:
        message += f" A worker has yet to come back. {tracker.start.why.problem}"
    context.builder.set_phase(Phase.RUNNING, Reason.RUNNING, message)
    enforce_active_deadline(context)
    return Effects(upkeep=tuple(restart_spent_slices(context)))


def restart_spent_slices(context: JobContext) -> Iterator[Write]:
    """A Job never replaces a worker that has exited 0. So that Job is deleted, and the JobSet makes it again."""
    builder, gang = context.builder, context.attempt.gang
    if not gang.spec.workers_restart_alone or gang.complete or not builder.open:
        return
    # Workers also exit 0 when their head finishes, so one that nobody stopped gets a moment's grace.
    filled = {
        pod.rank
        for pod in context.children.pods
        if pod.live or (pod.finished and not builder.is_due(float(pod.ended_at), _HEAD_LAG_SECONDS))
    }
    if not (empty := set(worker_ranks(gang.spec)) - filled):
        return
    completed = context.children.require_history().completed
    for job in sorted({completed[rank] for rank in empty if rank in completed}):
        yield Write(kinds.BATCH_JOB, job.name, context.job.namespace, uid=job.uid, cascade=True)
    if any(pod.rank in empty and pod.phase == "Succeeded" and not pod.deleted for pod in context.children.pods):
        builder.is_due(builder.now, _JOB_LAG_SECONDS)  # sets the timer


def stopping(context: JobContext) -> Effects:
    builder, cause = context.builder, context.attempt.cause
    started = bool(builder.open and builder.open.started_at)
    # Kueue's eviction shows first as deleted pods, so nobody is blamed for a deletion until the attempt has ended.
    words = cause.message if cause and cause.reason != Reason.POD_DELETED else "The pods have been told to stop."
    builder.set_phase(
        Phase.RUNNING if started else Phase.STARTING, Reason.STOPPING, f"{words} Waiting for all of them to end."
    )
    if started:
        enforce_active_deadline(context)
    # Once the first of these pods has failed, its Job stops the others and the pod stays for its log.
    ended = [pod for pod in context.attempt.gang.deciding if pod.lingering and not pod.finished]
    first = sorted(ended, key=lambda pod: (not cause or pod.name != cause.pod, pod.name))[:1]
    return Effects(upkeep=stop_sidecars(first))


def enforce_active_deadline(context: JobContext) -> None:
    builder, limit = context.builder, context.job.spec.active_deadline_seconds
    if not limit or context.attempt.gang.complete:
        return
    if builder.is_due(builder.bookkeeping.phase_since, limit - builder.status.running_seconds + 1):
        message = f"The job ran for its activeDeadlineSeconds of {limit} and was stopped."
        builder.fail(Reason.ACTIVE_DEADLINE_EXCEEDED, message)
