"""Handlers of the states in which a job holds hardware and not all of its pods run."""

from dataclasses import replace

from slicewright.api.reasons import Reason
from slicewright.api.status import Cause, Phase
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.job.edits import valid_requests
from slicewright.core.job.queued import await_hardware
from slicewright.core.job.why_starting import StartDelay, chosen_nodes, slow_start
from slicewright.util.times import stamp
from slicewright.views.nodes import NODES

DEFAULT_START_DEADLINE = 600
_SLOW_START = 60  # seconds after which the message says where to look
_PATIENCE = 20  # seconds; the scheduler and the Job controller both try again sooner
_NODE_PATIENCE = 120  # a new node's network and drivers may take this long
_MOST_NODES_TO_READ = 8


def provisioning(context: JobContext) -> Effects:
    """Waits for the autoscaler, and moves the job to other hardware if the nodes do not come."""
    await_pods(context)
    requests = valid_requests(context) if context.builder.open else ()
    return await_hardware(context, requests) if requests else Effects()


def starting(context: JobContext) -> Effects:
    builder, tracker = context.builder, context.attempt
    await_pods(context)
    if not builder.open or tracker.start.cause == StartDelay.NORMAL or not (requests := valid_requests(context)):
        return Effects()
    # Other hardware would not fix a bad image, but an edit of where the job runs still moves it.
    if tracker.spec.place != builder.bookkeeping.place:
        return await_hardware(context, requests)
    return Effects(ask_hosts=tuple(chosen_nodes(tracker.pods, context.snapshot)[:_MOST_NODES_TO_READ]))


def await_pods(context: JobContext) -> None:
    """Says why the pods do not all run, and ends the attempt if they cannot or if its start deadline has passed."""
    builder, tracker, nodes = context.builder, context.attempt, context.snapshot[NODES]
    for name in chosen_nodes(tracker.pods, context.snapshot):
        if name not in nodes or not nodes[name].usable:
            builder.release(Reason.MOVED, f"Node {name}, which Kueue had chosen, can no longer be used.")
            return
    assert builder.open
    delay, why, bookkeeping = tracker.start.cause, tracker.start.why, builder.bookkeeping
    if delay == StartDelay.NORMAL and builder.is_due(builder.open.admitted_at, _SLOW_START):
        why = replace(why, remedy=slow_start(tracker.spec, tracker.pods))
    builder.explain(Phase.STARTING, why)
    builder.is_due(float(tracker.start.until), 0)  # sets the timer
    patience = _patience(context)
    bookkeeping.held_since = (bookkeeping.held_since or stamp(builder.now)) if patience else None
    if patience and builder.is_due(bookkeeping.held_since, patience):
        _give_up_hosts(context)
    elif delay in (StartDelay.OLD_PODS, StartDelay.HELD_PODS, StartDelay.NO_CHIPS, StartDelay.NODE_FAULT):
        builder.pause_start_deadline()
    elif delay in (StartDelay.OWN_FAULT, StartDelay.NO_ROOM) or context.job.spec.start_deadline_seconds:
        _enforce_start_deadline(context, why.message)
    else:
        builder.pause_start_deadline()


def _patience(context: JobContext) -> int:
    """Returns the seconds after which the job gives up its hardware and spends no retry, or 0 if it does not."""
    start, last = context.attempt.start, context.builder.last
    # If queueing again did not help the first time, the cause is one that neither Kueue nor a dry run can see.
    tried = last is not None and last.reason == start.why.reason
    if start.cause == StartDelay.NODE_FAULT:
        return _NODE_PATIENCE
    if start.cause == StartDelay.HELD_PODS:
        return _PATIENCE
    if start.cause == StartDelay.NO_CHIPS:
        return DEFAULT_START_DEADLINE if tried else _PATIENCE
    if start.cause == StartDelay.NO_ROOM or start.why.reason == Reason.PODS_NOT_CREATED:
        return 0 if tried else _PATIENCE
    return 0


def _give_up_hosts(context: JobContext) -> None:
    _, why, pod, _ = context.attempt.start
    if pod:
        cause = Cause(reason=Reason.POD_REJECTED, message=why.problem, pod=pod.name, node=pod.node, node_at_fault=True)
        context.builder.record_failure(cause)
    else:
        context.builder.release(why.reason, why.problem)


def _enforce_start_deadline(context: JobContext, message: str) -> None:
    builder, bookkeeping = context.builder, context.builder.bookkeeping
    limit = context.job.spec.start_deadline_seconds or DEFAULT_START_DEADLINE
    if not builder.start_deadline_since():
        bookkeeping.blocked_since = stamp(builder.now)
    if builder.is_due(builder.start_deadline_since(), limit - bookkeeping.blocked_seconds + 1):
        message = f"The job did not start within {limit} s. {message}"
        builder.record_failure(Cause(reason=Reason.START_DEADLINE_EXCEEDED, message=message, disruption=False))
