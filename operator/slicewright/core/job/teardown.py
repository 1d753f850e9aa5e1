"""Frees a job's hardware and removes what it no longer needs, without losing the logs of pods that have ended."""

from collections.abc import Iterable

from slicewright.api import kinds, labels
from slicewright.api.ended import read_summary
from slicewright.api.status import Phase
from slicewright.core.job.context import Effects, JobContext
from slicewright.core.model.write import Write
from slicewright.util.objects import Json
from slicewright.views.jobsets import JobSet
from slicewright.views.pod_ends import End
from slicewright.views.pods import Pod

_COMPLETION_SECONDS = 60  # how long a JobSet gets to notice that its pods have succeeded


def delete_children(context: JobContext) -> Effects:
    jobset = context.children.jobset
    kept = (Write(kinds.POD, pod.name, pod.namespace) for pod in context.children.pods if pod.kept and not pod.deleted)
    return Effects(delete=jobset if jobset and not jobset.deleting else None, upkeep=tuple(kept))


def keep_logs(context: JobContext) -> Effects:
    """Keeps a JobSet that has ended. Any other still holds hardware, so it goes, and leaves its ended pods behind."""
    job, status, jobset, pods = context.job, context.builder.status, context.children.jobset, context.children.pods
    if not jobset or jobset.deleting:
        # A Job would delete the other pods as soon as one of them had been stopped.
        return Effects(upkeep=stop_sidecars(pod for pod in pods if pod.kept and not pod.in_job))
    previous = read_summary(job.name, status.record.previous)
    if jobset.name not in (status.job_set, previous and previous.job_set):
        return Effects(delete=jobset)
    if jobset.result or _is_completing(context, jobset):
        return Effects()
    ended = [pod for pod in pods if pod.end in (End.FINISHED, End.CRASHED) and not (pod.kept or pod.deleted)]
    # The garbage collector spares an object that has another owner.
    owner = {"apiVersion": kinds.JOB.api_version, "kind": kinds.JOB.kind, "name": job.name, "uid": job.uid}
    adoptions = tuple(_patch(pod, {"metadata": {"ownerReferences": [owner]}}) for pod in ended)
    return Effects(upkeep=adoptions, delete=jobset)


def _is_completing(context: JobContext, jobset: JobSet) -> bool:
    status, workload = context.builder.status, context.children.workload
    if status.phase != Phase.SUCCEEDED or jobset.suspended or (workload and workload.evicted):
        return False
    pods = [pod for pod in context.children.pods if not jobset.spec.restarts_alone(pod.rank.role)]
    will_succeed = all(pod.finished and not (pod.lingering or pod.helper_exit or pod.phase == "Failed") for pod in pods)
    same_restart = all(pod.restart == jobset.restarts for pod in pods)
    return will_succeed and same_restart and not context.builder.is_due(status.completion_time, _COMPLETION_SECONDS)


def stop_sidecars(pods: Iterable[Pod]) -> tuple[Write, ...]:
    """Has the kubelet stop the containers that outlive the program. Unlike a deletion, a deadline keeps the logs."""
    patch = {"metadata": {"annotations": {labels.STOPPED: "true"}}, "spec": {"activeDeadlineSeconds": 1}}
    return tuple(_patch(pod, patch) for pod in pods if pod.lingering and not (pod.stop_requested or pod.deleted))


def delete_strays(context: JobContext) -> tuple[Write, ...]:
    """Deletes an unfinished JobSet of an earlier job of this name, unless the garbage collector is about to."""
    job = context.job
    return tuple(
        Write(kinds.JOBSET, each.name, job.namespace, cascade=True)
        for each in context.children.other_jobsets
        if each.controller in ("", job.uid) and not (each.result or each.deleting)
    )


def _patch(pod: Pod, patch: Json) -> Write:
    return Write(kinds.POD, pod.name, pod.namespace, patch=patch, strategic=True, or_delete=True)
