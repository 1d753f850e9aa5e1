"""Handlers of the states in which a job holds hardware."""

from dataclasses import replace

from slicewright.api.names import MAIN
from slicewright.api.reasons import Reason
from slicewright.api.status import Phase
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.job.edits import valid_requests
from slicewright.core.job.failures import FailureCause, lost
from slicewright.core.job.queued import await_hardware
from slicewright.core.job.why_starting import StartDelay, slow_start
from slicewright.util.text import count
from slicewright.util.times import stamp
from slicewright.views.nodes import NODES

DEFAULT_START_DEADLINE = 600
_SLOW_START = 60  # seconds after which the message says where to look


def enforce_deadlines(context: JobContext) -> None:
    """Ends an attempt that is past a deadline. It runs before an edit is applied, so that the edit sees the result."""
    builder, attempt = context.builder, context.builder.open
    if attempt and attempt.started_at and builder.status.phase == Phase.RUNNING:
        _enforce_active_deadline(context)
    elif attempt and attempt.admitted_at and not attempt.started_at and not context.attempt.stopping:
        _await_pods(context)


def provisioning(context: JobContext) -> Effects:
    """Waits for the autoscaler, and moves the job to other hardware if the nodes do not come."""
    _await_pods(context)
    requests = valid_requests(context) if context.builder.open else ()
    return await_hardware(context, requests) if requests else Effects()


def starting(context: JobContext) -> Effects:
    builder, tracker = context.builder, context.attempt
    _await_pods(context)
    if not builder.open or tracker.start.cause == StartDelay.NORMAL or not (requests := valid_requests(context)):
        return Effects()
    # Other hardware would not fix a bad image, but an edit of where the job runs still moves it.
    return await_hardware(context, requests) if tracker.spec.place != builder.bookkeeping.place else Effects()


def _await_pods(context: JobContext) -> None:
    """Says why the pods do not all run, and ends the attempt if they cannot or if its start deadline has passed."""
    builder, tracker = context.builder, context.attempt
    if host := _unusable_host(context):
        builder.release(Reason.MOVED, f"Node {host}, which Kueue had chosen, can no longer be used.")
        return
    assert builder.open
    (cause, why), admitted_at, bookkeeping = tracker.start, builder.open.admitted_at, builder.bookkeeping
    if cause == StartDelay.NORMAL and builder.is_due(admitted_at, _SLOW_START):
        why = replace(why, remedy=slow_start(tracker.spec, tracker.pods))
    builder.explain(Phase.STARTING, why)
    blocked = cause == StartDelay.OWN_FAULT
    bookkeeping.blocked_since = (bookkeeping.blocked_since or stamp(builder.now)) if blocked else None
    # If the user set no deadline, the default one counts only the time that the job's own fault blocks it.
    limit = context.job.spec.start_deadline_seconds
    since, limit = (admitted_at, limit) if limit else (bookkeeping.blocked_since, DEFAULT_START_DEADLINE)
    if since and builder.is_due(since, limit + 1):
        message = f"The job did not start within {limit} s. {why.message}"
        builder.record_failure(FailureCause(reason=Reason.START_DEADLINE_EXCEEDED, message=message, disruption=False))


def _unusable_host(context: JobContext) -> str:
    """Returns a host to which Kueue has sent a pod, and on which the scheduler will not place it."""
    chosen = {
        pod.assigned_host for pod in context.attempt.pods if pod.assigned_host and not pod.node and pod.unschedulable
    }
    if not chosen:
        return ""
    nodes = context.snapshot[NODES].values()
    usable = context.snapshot.memo.get("usable", lambda: {node.hostname for node in nodes if node.usable})
    return min(chosen - usable, default="")


def running(context: JobContext) -> Effects:
    spec, pods = context.attempt.spec, context.attempt.pods
    message = f"{count(spec.pods, 'pod')} running on {spec.hardware}."
    if silent := [pod.node for pod in pods if lost(pod, context.snapshot[NODES])]:
        message += f" Node {min(silent)} does not answer; if that lasts, the job restarts."
    elif all(pod.main_done for pod in pods) and any(pod.live for pod in pods) and _has_other_containers(context):
        message += " The container main has ended and another keeps the hardware: make that one a native sidecar."
    context.builder.set_phase(Phase.RUNNING, Reason.RUNNING, message)
    _enforce_active_deadline(context)
    return Effects()


def _has_other_containers(context: JobContext) -> bool:
    match context.job.spec.pod_template:
        case {"spec": {"containers": list(containers)}}:
            return any(isinstance(each, dict) and each.get("name") != MAIN for each in containers)
    return False


def stopping(context: JobContext) -> Effects:
    builder, cause = context.builder, context.attempt.cause
    started = bool(builder.open and builder.open.started_at)
    # Kueue's eviction shows first as deleted pods, so nobody is blamed for a deletion until the attempt has ended.
    words = cause.message if cause and cause.reason != Reason.POD_DELETED else "The pods have been told to stop."
    builder.set_phase(
        Phase.RUNNING if started else Phase.STARTING, Reason.STOPPING, f"{words} Waiting for all of them to end."
    )
    if started:
        _enforce_active_deadline(context)
    return Effects()


def _enforce_active_deadline(context: JobContext) -> None:
    builder, limit = context.builder, context.job.spec.active_deadline_seconds
    if limit and builder.is_due(builder.bookkeeping.phase_since, limit - builder.status.running_seconds + 1):
        message = f"The job ran for its activeDeadlineSeconds of {limit} and was stopped."
        builder.fail(Reason.ACTIVE_DEADLINE_EXCEEDED, message)
