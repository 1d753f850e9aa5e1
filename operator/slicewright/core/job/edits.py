"""Applies changes of a job's spec, which can come in any state."""

from collections.abc import Iterator

from slicewright.api import kinds, labels
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Phase
from slicewright.core.job.context import JobContext
from slicewright.core.job.runs import UPDATE_PENDING, is_taken_back, switch_run
from slicewright.core.job.why_starting import StartDelay
from slicewright.core.model.children import NeedsLiveRead
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.write import Write
from slicewright.core.request.hardware import UNKNOWN_HARDWARE, hardware_requests
from slicewright.views.kueue import PRIORITY_CLASSES


def apply_edits(context: JobContext) -> None:
    builder, parsed = context.builder, context.job.parsed
    bookkeeping = builder.bookkeeping
    builder.warnings.pop(UPDATE_PENDING, None)
    if bookkeeping.work != parsed.work:
        if _is_working(context) and not parsed.spec.suspend and (warning := _why_edit_waits(context)):
            builder.warnings[UPDATE_PENDING] = warning
        else:
            _give_up_attempt(context, Reason.EDITED, "The job's work was edited.")
            switch_run(builder)
    elif bookkeeping.place != parsed.place and (builder.status.phase == Phase.FAILED or is_taken_back(builder)):
        _give_up_attempt(context, Reason.MOVED, "The job was edited.")
        switch_run(builder)
    elif bookkeeping.place != parsed.place:
        bookkeeping.place, bookkeeping.choice, bookkeeping.retry_at = parsed.place, 0, None
        builder.spec_is_new = True
        builder.restart_wait()
    if parsed.spec.suspend:
        _give_up_attempt(context, Reason.SUSPENDED, "The job was suspended.")


def _give_up_attempt(context: JobContext, reason: Reason, message: str) -> None:
    """Ends the open attempt, if there is one. What has already happened to it still counts."""
    builder = context.builder
    if not builder.open:
        return
    if not context.children.read_live:
        raise NeedsLiveRead
    if (cause := builder.bookkeeping.cause) and not cause.disruption:
        builder.record_failure(cause)
    else:
        builder.release(reason, message)


def _is_working(context: JobContext) -> bool:
    """Returns whether pods are doing the job's work. A few pods of a gang that cannot start are not."""
    if not (attempt := context.builder.open) or not attempt.admitted_at:
        return False
    tracker = context.attempt
    some_run = context.builder.status.ready_pods > 0 and not tracker.stopping
    return bool(attempt.started_at) or (some_run and tracker.start.cause == StartDelay.NORMAL)


def _why_edit_waits(context: JobContext) -> tuple[str, str] | None:
    """Returns the reason and the message, or None if the edit stops the running pods."""
    if isinstance(fault := hardware_requests(context.job, context.snapshot), Refusal):
        return fault.reason, f"An edit cannot work, so these pods run on: {fault.message}"
    if context.job.spec.update_policy == "Restart":
        return None
    return "WaitForCompletion", "An edit waits for these pods to end; updatePolicy: Restart would stop them."


def valid_requests(context: JobContext) -> tuple[HardwareRequest, ...]:
    """Returns the job's hardware requests. If the spec is wrong, ends any open attempt, says why, and returns none."""
    builder = context.builder
    # Hardware that the catalog lacks is known only from its nodes. If they were there once, they may return.
    found = hardware_requests(context.job, context.snapshot, skip_unknown=not builder.spec_is_new)
    if not isinstance(found, Refusal):
        return found
    builder.release(Reason.MOVED, found.problem)
    was_known = not builder.spec_is_new or (builder.last and not found.problem.startswith("fallbacks["))
    if found.reason in UNKNOWN_HARDWARE and was_known:
        problem = f"The cluster no longer has the {context.job.spec.accelerator} nodes that the job was to run on."
        found = Refusal(Reason.NO_MATCHING_HARDWARE, problem, "It goes on when they return.")
    builder.explain(Phase.PENDING, found)
    return ()


def priority_update(context: JobContext) -> Iterator[Write]:
    """Kueue lets a JobSet's priority change at any time, but lets one be added only while the JobSet waits."""
    job, jobset, priority = context.job, context.children.jobset, context.job.spec.priority
    if not (context.builder.open and jobset and priority and priority in context.snapshot[PRIORITY_CLASSES]):
        return
    if {jobset.priority, jobset.asked_priority} != {priority} and (jobset.priority or jobset.suspended):
        patch = {"metadata": {"labels": {labels.PRIORITY_CLASS: priority}, "annotations": {labels.PRIORITY: priority}}}
        yield Write(kinds.JOBSET, jobset.name, job.namespace, patch=patch)
