"""Reconciles one job: accounts for what has happened, applies edits, and runs the handler of the job's state.

Two rules let the process die between any two writes. A JobSet is created before the status mentions it, and carries
what the status will need. A JobSet is deleted only after the status says why it ended.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import JobStatus, Phase
from slicewright.core.job import idle, queued, running, starting
from slicewright.core.job.accounting import account
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.job.edits import apply_edits, priority_update
from slicewright.core.job.runs import ended_annotation
from slicewright.core.job.states import JobState, state_of
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.teardown import delete_strays
from slicewright.core.model.children import Children, NeedsHistory, NeedsLiveRead
from slicewright.core.model.snapshot import Snapshot
from slicewright.views.job import Job
from slicewright.views.nodes import NODES
from slicewright.views.pods import Pod
from slicewright.views.watched import UnreadableObject

HANDLERS: Mapping[JobState, Callable[[JobContext], Effects]] = {
    JobState.WAITING: idle.waiting,
    JobState.QUEUED: queued.queued,
    JobState.PROVISIONING: starting.provisioning,
    JobState.STARTING: starting.starting,
    JobState.RUNNING: running.running,
    JobState.STOPPING: running.stopping,
    JobState.BACKING_OFF: idle.backing_off,
    JobState.DRAINING: idle.draining,
    JobState.SUSPENDED: idle.suspended,
    JobState.SUCCEEDED: idle.finished,
    JobState.FAILED: idle.finished,
}


@dataclass(frozen=True, kw_only=True)
class Step(Effects):
    status: JobStatus
    states: tuple[JobState, ...] = ()  # the states that this pass went through, in order
    needs_live_read: bool = False  # read the children from the API server and decide again; ignore the other fields
    needs_history: bool = False  # also read what the JobSet's Jobs and Events remember
    ended: str = ""  # the annotation that says how the run ended; it is written before the status
    wake_at: float | None = None


def advance(job: Job, children: Children, snapshot: Snapshot, now: float, refused: Refusal | None = None) -> Step:
    """Decides the job's next step. `refused` is why the last create failed, until it is time to try again.

    Raises UnreadableObject if the decision would depend on an object that cannot be read.
    """
    if children.unreadable:
        raise UnreadableObject(children.unreadable[0])
    for pod in children.pods if snapshot.unknown(NODES) else ():
        snapshot.get(NODES, pod.node)  # raises, so that an unreadable node is not mistaken for a lost one
    try:
        return _advance(StatusBuilder(job, now), children, snapshot, refused)
    except NeedsLiveRead as need:
        return Step(status=job.status(), needs_live_read=True, needs_history=isinstance(need, NeedsHistory))


def _advance(builder: StatusBuilder, children: Children, snapshot: Snapshot, refused: Refusal | None) -> Step:
    job = builder.job
    stored = (builder.status.run or 1, builder.bookkeeping.choice, builder.open is not None)
    tracker = account(builder, children, snapshot)
    context = JobContext(
        job=job, children=children, snapshot=snapshot, builder=builder, tracker=tracker, create_refused=refused
    )
    states, effects = _run_handlers(context)
    if effects.launch:
        builder.set_phase(Phase.PENDING, Reason.WAITING_FOR_KUEUE, "The job is about to join a queue.")
        # Store the decision behind a new JobSet first, unless the stored status would lead to the same decision.
        if stored != (builder.status.run, builder.bookkeeping.choice, False):
            effects = replace(effects, launch=())
            builder.is_due(builder.now, 0.001)
        elif (builder.bookkeeping.serial or children.name_reused) and not children.read_live:
            raise NeedsLiveRead
    upkeep = (*priority_update(context), *delete_strays(context), *effects.upkeep)
    effects = replace(effects, upkeep=upkeep, force_delete=_pods_to_force_delete(context))
    status = builder.finish()
    return Step(
        **vars(effects),
        status=status,
        states=states,
        ended=ended_annotation(job, status),
        wake_at=builder.wake_at,
    )


def _run_handlers(context: JobContext) -> tuple[tuple[JobState, ...], Effects]:
    """Runs handlers until one leaves the job in its state. Within a pass, no handler leads back to an earlier one."""
    states: tuple[JobState, ...] = ()
    effects = Effects()
    if context.builder.status.observed_generation != context.job.generation:
        _enforce_deadlines(context)
    while True:
        apply_edits(context)
        if (state := state_of(context)) in states:
            return states, effects
        states += (state,)
        latest = HANDLERS[state](context)
        # A job that leaves its JobSet for another offering keeps the place that it has just taken there.
        effects = replace(latest, entry=latest.entry or effects.entry)


def _enforce_deadlines(context: JobContext) -> None:
    """Ends an attempt that is past a deadline. It runs before an edit is applied, so that the edit sees the result."""
    builder, attempt = context.builder, context.builder.open
    if attempt and attempt.started_at and builder.status.phase == Phase.RUNNING:
        running.enforce_active_deadline(context)
    elif attempt and attempt.admitted_at and not attempt.started_at and not context.attempt.stopping:
        starting.await_pods(context)


def _pods_to_force_delete(context: JobContext) -> tuple[Pod, ...]:
    if (wait := context.job.spec.retry.force_delete_after_seconds) is None:
        return ()
    return tuple(pod for pod in context.stuck_pods if context.builder.is_due(pod.deleted, wait))
