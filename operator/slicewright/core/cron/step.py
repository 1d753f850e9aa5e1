"""Decides the next step of a schedule. A tick is one scheduled time, in seconds since the epoch.

A job is created before the status records its tick, and pruned only after the status has recorded its result.
So the process may die between any two writes without repeating a tick or losing a result.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from slicewright.api.cron import CronStatus, Result
from slicewright.api.reasons import Reason
from slicewright.api.source import shipped
from slicewright.api.status import FINAL, JobStatus, Phase
from slicewright.core.cron.manifests import job_name, scheduled_job, tick_of
from slicewright.core.cron.times import Schedule, read_schedule
from slicewright.core.job.lifecycle import Step, advance
from slicewright.core.model.children import Children
from slicewright.core.model.conditions import updated_conditions
from slicewright.core.model.snapshot import Snapshot
from slicewright.util.objects import Json
from slicewright.util.text import listed
from slicewright.util.times import seconds, stamp
from slicewright.views.cron import Cron
from slicewright.views.job import Job

CANCELLED = "Cancelled"


class State(StrEnum):
    """Users match on these values, so renaming one is a breaking change."""

    SCHEDULED = "Scheduled"
    SUSPENDED = "Suspended"
    PREVIOUS_JOB_ACTIVE = "PreviousJobActive"
    MISSED_SCHEDULE = "MissedSchedule"
    CREATE_REFUSED = "CreateRefused"
    INVALID_SCHEDULE = "InvalidSchedule"
    INVALID_TEMPLATE = "InvalidTemplate"


BROKEN = (State.INVALID_SCHEDULE, State.INVALID_TEMPLATE)


@dataclass(kw_only=True)
class CronStep:
    status: CronStatus
    replace: list[Job] = field(default_factory=list)  # these are deleted before the new job is created
    create: Json | None = None  # it is created before the status is written, which already lists it
    prune: list[Job] = field(default_factory=list)  # these are deleted after the status is written
    needs_live_read: bool = False  # the step is too risky to take on cached data, which may be stale


def dry_run(cron: Cron, snapshot: Snapshot, now: float) -> Step:
    """Returns the first step that a job would take if the schedule created it now."""
    return advance(cron.template_job, Children(), snapshot, now)


def advance_cron(
    cron: Cron, jobs: Iterable[Job], trial: JobStatus, now: float, *, rejected: str = "", refused: str = ""
) -> CronStep:
    """Returns the next step. The API server's errors are `rejected` for the template and `refused` for the new job."""
    step = CronStep(status=cron.status.model_copy(deep=True))
    status, active = step.status, _review_jobs(cron, jobs, step, now)
    schedule = read_schedule(cron.timing.schedule, cron.timing.time_zone, now)
    status.next_schedule_time = None
    if isinstance(schedule, str):
        state, message = State.INVALID_SCHEDULE, schedule
    elif trial.phase == Phase.FAILED:
        state, message = State.INVALID_TEMPLATE, f"Each job would fail with {trial.reason}: {trial.message}"
    elif rejected:
        state, message = State.INVALID_TEMPLATE, f"The API server refuses what the template makes: {rejected}"
    elif borrowed := _borrowed_code_problem(cron):
        state, message = State.INVALID_TEMPLATE, borrowed
    elif cron.timing.suspend:
        state, message = State.SUSPENDED, "No job is created until spec.suspend is unset."
    else:
        status.next_schedule_time = stamp(schedule.after(now))
        state, message = _tick(cron, schedule, active, step, now, refused)
        message = f"{message} The next run is at {status.next_schedule_time}.".strip()
    _finish(cron, status, state, message, trial, now)
    return step


def _borrowed_code_problem(cron: Cron) -> str:
    """Returns a message if the template uses another job's code. The operator may not read ConfigMaps to copy it."""
    code = shipped(cron.template_job.spec.pod_template)
    if not code or not code.namespace:
        return ""
    return (
        f"The template uses the code of job {code.job}, which is deleted with that job. Give the schedule its own: "
        f"run slicewright submit {cron.template_job.name} -f JOB.yaml --source DIR --dry-run, "
        "apply the ConfigMap that it prints, and use the spec that it prints as the template."
    )


def _review_jobs(cron: Cron, jobs: Iterable[Job], step: CronStep, now: float) -> list[Job]:
    """Records results, chooses what to prune, and returns the jobs that have not ended."""
    status, timing = step.status, cron.timing
    ours = {tick: job for job in jobs if job.owner == cron.template_job.uid and (tick := tick_of(cron, job.name))}
    slots_left = {Phase.SUCCEEDED: timing.successful_jobs_history_limit, Phase.FAILED: timing.failed_jobs_history_limit}
    active: list[Job] = []
    for tick, job in sorted(ours.items(), reverse=True):
        status.last_schedule_time = max(status.last_schedule_time or "", stamp(tick))
        result = job.status()
        # An edit may start another run. A deletion also raises the generation, but starts none.
        if result.phase not in FINAL or (result.observed_generation != job.generation and not job.deleting):
            active.insert(0, job)
            continue
        _record(status, job.name, tick, result.phase, result.reason, result.message, result.completion_time)
        if result.phase == Phase.SUCCEEDED and result.completion_time:
            status.last_successful_time = max(status.last_successful_time or "", result.completion_time)
        slots_left[result.phase] -= 1
        if slots_left[result.phase] < 0 and not job.deleting:
            step.prune.append(job)
    for name in sorted(set(status.active) - {job.name for job in ours.values()}):
        step.needs_live_read = True
        _cancel(cron, status, name, "JobDeleted", "The job was deleted before its end.", now)
    status.active = [job.name for job in active]
    return active


def _record(status: CronStatus, job: str, tick: int, phase: str, reason: str, message: str, at: str | None) -> None:
    if not status.last_result or seconds(status.last_result.scheduled_at) <= tick:
        status.last_result = Result(
            job=job, scheduled_at=stamp(tick), phase=str(phase), reason=reason, message=message, completion_time=at
        )


def _cancel(cron: Cron, status: CronStatus, name: str, reason: str, message: str, now: float) -> None:
    last = status.last_result
    if (tick := tick_of(cron, name)) and not (last and (last.job, last.phase) == (name, CANCELLED)):
        _record(status, name, tick, CANCELLED, reason, message, stamp(now))


def _tick(
    cron: Cron, schedule: Schedule, active: list[Job], step: CronStep, now: float, refused: str
) -> tuple[State, str]:
    """Plans the job for the newest tick that is due. Older ticks are skipped, so downtime causes no burst of jobs."""
    status, timing = step.status, cron.timing
    tick = schedule.latest(seconds(status.last_schedule_time) or cron.template_job.created, now)
    if tick is None:
        return State.SCHEDULED, ""
    run, deadline = f"The run of {stamp(tick)}", timing.starting_deadline_seconds
    if deadline is not None and int(now - tick) > deadline:
        return State.MISSED_SCHEDULE, f"{run} was skipped, as it could not start within {deadline} s."
    if active and timing.concurrency_policy == "Forbid":
        return State.PREVIOUS_JOB_ACTIVE, f"{run} waits for {listed(status.active)} to end or be deleted."
    if refused:
        return State.CREATE_REFUSED, f"{run} is refused, and is tried again: {refused.removesuffix('.')}."
    step.create, step.needs_live_read = scheduled_job(cron, tick), True
    if timing.concurrency_policy == "Replace":
        step.replace = [job for job in active if not job.deleting]
        for job in step.replace:
            _cancel(cron, status, job.name, "Replaced", f"{run} took its place.", now)
    status.active.append(job_name(cron, tick))
    status.last_schedule_time = stamp(tick)
    return State.SCHEDULED, ""


def _finish(cron: Cron, status: CronStatus, state: State, message: str, trial: JobStatus, now: float) -> None:
    broken = state in BROKEN
    wanted = {"Ready": (not broken, str(state), message), "Stalled": (broken, str(state), message if broken else "")}
    transient = (Reason.WAITING_FOR_KUEUE, Reason.CHECKING_ZONES, Reason.QUEUE_NOT_READY)
    if not broken and trial.phase == Phase.PENDING and trial.reason not in transient:
        wanted["JobWouldWait"] = (True, trial.reason, trial.message)
        message += f" A job that was created now would wait: {trial.message}"
    status.observed_generation, status.reason, status.message = cron.template_job.generation, str(state), message
    status.conditions = updated_conditions(status.conditions, wanted, cron.template_job.generation, now)
