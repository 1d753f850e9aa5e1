"""Lists a job's pods, and works out the slice and rank of each."""

from slicewright.api import kinds, labels
from slicewright.client.job import Job
from slicewright.client.session import Session
from slicewright.util.objects import Json
from slicewright.views.ranks import RankedPod, read_ranked_pod


def ranked(pod: Json, job: Job) -> RankedPod:
    return read_ranked_pod(pod, job.status.resolved.hosts_per_slice if job.status.resolved else 1)


def selector(job: Job) -> str:
    return f"{labels.JOB_UID}={job.uid}"


def newest(pods: list[Json], job: Job) -> list[RankedPod]:
    """Returns the pods of the latest attempt, with the head first and the others by rank."""
    members = [ranked(pod, job) for pod in pods]
    latest = max((each.attempt for each in members), default=None)
    return sorted((each for each in members if each.attempt == latest), key=lambda each: each.order)


async def listing(session: Session, job: Job) -> list[Json]:
    return list((await session.listing(kinds.POD, job.namespace, selector(job)))["items"])


async def members(session: Session, job: Job) -> list[RankedPod]:
    return newest(await listing(session, job), job)
