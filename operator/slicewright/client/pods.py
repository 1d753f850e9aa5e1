"""Lists a job's pods, and works out the slice and rank of each."""

from dataclasses import dataclass

from slicewright.api import kinds, labels
from slicewright.api.names import WORKER
from slicewright.client.job import Job
from slicewright.client.session import Session
from slicewright.util.objects import Json


@dataclass(frozen=True, kw_only=True)
class Member:
    raw: Json
    name: str
    uid: str
    slice: int
    rank: int | None  # None for a pod that is no worker, such as the head of a Pathways job
    attempt: tuple[int, int]  # its JobSet's serial number, and that one's restart

    @property
    def order(self) -> int:
        return -1 if self.rank is None else self.rank

    def container(self, wanted: str | None) -> str:
        names = [each["name"] for each in self.raw["spec"]["containers"]]
        return wanted or ("main" if "main" in names else str(names[0]))

    def state(self, container: str) -> Json:
        status = self.raw.get("status") or {}
        found = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
        return next((dict(each.get("state") or {}) for each in found if each["name"] == container), {})


def member(pod: Json, job: Job) -> Member:
    meta = pod["metadata"]
    tags = (meta.get("annotations") or {}) | meta["labels"]

    def number(text: str) -> int:
        return int(text) if text.isdecimal() else 0

    hosts = job.status.resolved.hosts_per_slice if job.status.resolved else 1
    index, host = number(tags.get(labels.JOB_INDEX, "")), number(tags.get(labels.POD_INDEX, ""))
    return Member(
        raw=pod,
        name=meta["name"],
        uid=meta["uid"],
        slice=index,
        rank=index * hosts + host if tags.get(labels.REPLICATED_JOB) == WORKER else None,
        attempt=(number(tags.get(labels.JOBSET_NAME, "").rpartition("-")[2]), number(tags.get(labels.RESTART, ""))),
    )


def selector(job: Job) -> str:
    return f"{labels.JOB_UID}={job.uid}"


def newest(pods: list[Json], job: Job) -> list[Member]:
    """Returns the pods of the latest attempt, with the head first and the others by rank."""
    members = [member(pod, job) for pod in pods]
    latest = max((each.attempt for each in members), default=None)
    return sorted((each for each in members if each.attempt == latest), key=lambda each: each.order)


async def members(session: Session, job: Job) -> list[Member]:
    return newest((await session.listing(kinds.POD, job.namespace, selector(job)))["items"], job)
