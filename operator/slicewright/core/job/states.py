"""The states of a job. A state is derived from stored facts in every pass, and is never stored itself."""

from enum import StrEnum

from slicewright.api.status import Phase
from slicewright.core.job.context import JobContext
from slicewright.core.job.why_starting import StartDelay
from slicewright.util.times import seconds


class JobState(StrEnum):
    WAITING = "Waiting"  # the job has no JobSet, and gets one as soon as the cluster can take it
    QUEUED = "Queued"  # its JobSet waits for Kueue
    PROVISIONING = "Provisioning"  # it is admitted, and its nodes do not exist yet
    STARTING = "Starting"  # it is admitted, and not all of its pods run yet
    RUNNING = "Running"
    STOPPING = "Stopping"  # a pod has failed or was told to stop, and the attempt's end is not yet known
    BACKING_OFF = "BackingOff"  # an attempt has ended, and the next one is not due yet
    DRAINING = "Draining"  # the last attempt's JobSet or pods are still there
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


def state_of(context: JobContext) -> JobState:
    builder, children = context.builder, context.children
    if builder.final:
        return JobState.SUCCEEDED if builder.status.phase == Phase.SUCCEEDED else JobState.FAILED
    if attempt := builder.open:
        if not attempt.admitted_at:
            return JobState.QUEUED
        if context.attempt.stopping:
            return JobState.STOPPING
        if attempt.started_at:
            return JobState.RUNNING
        return JobState.PROVISIONING if context.attempt.start.cause == StartDelay.NODES else JobState.STARTING
    if context.job.spec.suspend:
        return JobState.SUSPENDED
    # A stuck pod needs a person, so it is reported at once and not after the back-off.
    if seconds(builder.bookkeeping.retry_at) > builder.now and not context.stuck_pods:
        return JobState.BACKING_OFF
    if (
        children.jobset
        or context.has_predecessor
        or any(pod.live or (pod.kept and not pod.deleted) for pod in children.pods)
    ):
        return JobState.DRAINING
    return JobState.WAITING
