"""Applies changes of a job's spec, which can come in any state."""

from collections.abc import Iterator

from slicewright.api import kinds, labels
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Phase
from slicewright.core.job.context import JobContext
from slicewright.core.job.why_starting import StartDelay
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.write import Write
from slicewright.core.request.hardware import hardware_requests
from slicewright.views.kueue import PRIORITY_CLASSES

_UPDATE_PENDING = "UpdatePending"


def apply_edits(context: JobContext) -> None:
    builder, parsed = context.builder, context.job.parsed
    bookkeeping = builder.bookkeeping
    builder.warnings.pop(_UPDATE_PENDING, None)
    if bookkeeping.work != parsed.work:
        if _is_working(context) and not parsed.spec.suspend and (warning := _why_edit_waits(context)):
            builder.warnings[_UPDATE_PENDING] = warning
        else:
            builder.release(Reason.EDITED, "The job's work was edited.")
            builder.start_run(parsed.work, parsed.place)
    elif bookkeeping.place != parsed.place and builder.status.phase == Phase.FAILED:
        builder.start_run(parsed.work, parsed.place)
    elif bookkeeping.place != parsed.place:
        bookkeeping.place, bookkeeping.choice, bookkeeping.retry_at = parsed.place, 0, None
        builder.restart_wait()
    if parsed.spec.suspend and builder.open:
        builder.release(Reason.SUSPENDED, "The job was suspended.")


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
    builder, found = context.builder, hardware_requests(context.job, context.snapshot)
    if not isinstance(found, Refusal):
        return found
    builder.release(Reason.MOVED, found.problem)
    unknown = found.reason in (Reason.UNKNOWN_ACCELERATOR, Reason.INVALID_TOPOLOGY)
    if unknown and builder.last and not found.problem.startswith("fallbacks["):
        # The catalog lacks this hardware, but the job has been placed on it before, so its nodes may return.
        problem = f"The cluster no longer has the {context.job.spec.accelerator} nodes that the job was to run on."
        found = Refusal(Reason.NO_MATCHING_HARDWARE, problem, "It goes on when they return.")
    builder.explain(Phase.PENDING, found)
    return ()


def priority_update(context: JobContext) -> Iterator[Write]:
    """Kueue lets a JobSet's priority change at any time, but lets one be added only while the JobSet waits."""
    job, jobset, priority = context.job, context.children.jobset, context.job.spec.priority
    if not (context.builder.open and jobset and priority and priority in context.snapshot[PRIORITY_CLASSES]):
        return
    if priority != jobset.priority and (jobset.priority or jobset.suspended):
        patch = {"metadata": {"labels": {labels.PRIORITY_CLASS: priority}}}
        yield Write(kinds.JOBSET, jobset.name, job.namespace, patch=patch)
