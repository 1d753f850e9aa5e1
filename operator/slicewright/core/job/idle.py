"""Handlers of the states in which a job has no open attempt."""

from dataclasses import replace

from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import Phase
from slicewright.core.job.choices import Choices
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.job.edits import valid_requests
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.teardown import delete_children, keep_logs
from slicewright.core.job.why_starting import why_held
from slicewright.core.model.request import HardwareRequest
from slicewright.core.placement.placements import missing_prerequisite, placements
from slicewright.core.placement.zones import machine_types
from slicewright.core.planner.choice import build_first, in_order_of_preference, queue_entry


def waiting(context: JobContext) -> Effects:
    """Gives the job a JobSet, or says what the cluster lacks for one."""
    job, builder, snapshot = context.job, context.builder, context.snapshot
    if not (requests := valid_requests(context)):
        return Effects()
    builder.show_attempt(None)
    if refusal := missing_prerequisite(job, snapshot):
        builder.explain(Phase.PENDING, refusal)
        return Effects()
    choices = Choices(requests, builder)
    effects = Effects(ask_zones=tuple(name for request in requests for name in machine_types(request, snapshot)))
    if refusal := _skip_impossible_zones(context, choices):
        builder.explain(Phase.PENDING, refusal)
        return effects
    result = _launch(context, choices.current)
    if isinstance(result, Refusal) and not result.final and choices.has_fallbacks and choices.is_overdue():
        choices.advance()
        result = _launch(context, choices.current)
    if isinstance(result, Refusal):
        builder.explain(Phase.PENDING, result)
        choices.mention_next()
        return effects
    if context.create_refused:
        builder.explain(Phase.PENDING, context.create_refused)
        return effects
    return replace(result, ask_zones=effects.ask_zones)


def _skip_impossible_zones(context: JobContext, choices: Choices) -> Refusal | None:
    """Passes over choices that their zones do not offer. The refusal is final only if that is true of them all."""
    for _ in choices.requests:
        if not (refusal := choices.check_zones(context.snapshot)) or not refusal.final:
            return refusal
        choices.skip()
    return choices.check_zones(context.snapshot)


def _launch(context: JobContext, request: HardwareRequest) -> Effects | Refusal:
    job, bookkeeping, snapshot = context.job, context.builder.bookkeeping, context.snapshot
    found = placements(job, request, bookkeeping, snapshot)
    if isinstance(found, Refusal):
        return found
    built = build_first(job, in_order_of_preference(job, found, bookkeeping, snapshot), bookkeeping, snapshot)
    if isinstance(built, Refusal):
        return built
    return Effects(launch=built.writes, entry=queue_entry(built.placement, found))


def backing_off(context: JobContext) -> Effects:
    builder, jobset, retry_at = context.builder, context.children.jobset, context.builder.bookkeeping.retry_at
    if not valid_requests(context):
        return delete_children(context)
    builder.is_due(retry_at, 0)  # sets the timer
    builder.set_phase(Phase.PENDING, Reason.BACKING_OFF, f"{_last_message(builder)}The next attempt is at {retry_at}.")
    # A JobSet that has ended holds no hardware, so it stays for its logs.
    return Effects() if jobset and jobset.result else delete_children(context)


def draining(context: JobContext) -> Effects:
    builder = context.builder
    if not valid_requests(context):
        return delete_children(context)
    if pod := min(context.stuck_pods, key=lambda pod: pod.name, default=None):
        message = (
            f"Pod {pod.name} cannot be stopped, as node {pod.node} does not answer, and the job waits so as not to "
            "run twice. Delete the node, or set retry.forceDeleteAfterSeconds."
        )
        builder.set_phase(Phase.PENDING, Reason.POD_STUCK_ON_NODE, message)
    elif held := why_held(context.children.pods):
        builder.explain(Phase.PENDING, held)
    elif context.has_predecessor:
        message = (
            "An earlier job of this name still has a JobSet or pods, and this one waits so as not to run beside it."
        )
        builder.set_phase(Phase.PENDING, Reason.WAITING_FOR_OLD_PODS, message)
    else:
        message = f"{_last_message(builder)}The next attempt follows when the last one's JobSet and pods are gone."
        builder.set_phase(Phase.PENDING, Reason.WAITING_FOR_OLD_PODS, message)
    return delete_children(context)


def suspended(context: JobContext) -> Effects:
    if valid_requests(context):
        context.builder.restart_wait()
        message = "The job is suspended and holds no hardware. Unset spec.suspend to queue it again."
        context.builder.set_phase(Phase.SUSPENDED, Reason.SUSPENDED, message)
    return delete_children(context)


def finished(context: JobContext) -> Effects:
    """Keeps the job's last pods for their logs until ttlSecondsAfterFinished."""
    builder, ttl = context.builder, context.job.spec.ttl_seconds_after_finished
    expired = ttl is not None and builder.is_due(builder.status.completion_time, ttl + bool(ttl))
    return delete_children(context) if expired else keep_logs(context)


def _last_message(builder: StatusBuilder) -> str:
    return f"{builder.last.message} " if builder.last else ""
