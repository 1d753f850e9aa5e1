"""Reads the logs of a job's pods, and follows them from one attempt to the next."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Coroutine
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp

from slicewright.api import kinds
from slicewright.api.status import Outcome, Phase
from slicewright.client import pods
from slicewright.client.errors import InvalidJob, NoLogs, SlicewrightError, Unreachable
from slicewright.client.job import Job
from slicewright.client.session import DELETED, LISTED, Session
from slicewright.kube.connection import Kube
from slicewright.kube.wire import FAILURES, lines
from slicewright.util.objects import Json
from slicewright.util.text import listed
from slicewright.views.ranks import RankedPod

_LONGEST_LINE = 4 * 2**20
type Ranks = int | Collection[int] | Literal["all"] | None
# A quiet pod and a dead connection look alike, so the reader reconnects after a long silence.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=300)


@dataclass(frozen=True, slots=True)
class LogLine:
    text: str  # as the program wrote it, without the line's end
    pod: str
    rank: int | None  # None for the head of a Pathways job
    time: str  # RFC 3339

    def __str__(self) -> str:
        return self.text


def first_failure(job: Job) -> str:
    """Returns the name of the pod that failed first if the job's latest attempt failed, or else an empty string."""
    attempts = job.status.attempts
    last = attempts[-1] if attempts and attempts[-1].run == job.status.run else None
    return last.pod if last and (last.outcome == Outcome.FAILED or job.phase == Phase.FAILED) else ""


@dataclass
class Reader:
    session: Session
    job: Job
    ranks: Ranks
    container: str | None
    tail: int | None

    def _chosen(self, members: list[RankedPod]) -> list[RankedPod]:
        resolved, ranks = self.job.status.resolved, self.ranks
        if ranks == "all":
            return members
        if ranks is None:
            headed = self.job.raw["spec"].get("pathways") is not None
            return [each for each in members if each.rank == (None if headed else 0)]
        wanted = {ranks} if isinstance(ranks, int) else set(ranks)
        size = resolved.slices * resolved.hosts_per_slice if resolved else None
        if size and (beyond := sorted(rank for rank in wanted if not 0 <= rank < size)):
            raise InvalidJob(f"The job {self.job.name} has no rank {beyond[0]}. Its ranks are 0 to {size - 1}.")
        return [each for each in members if each.rank in wanted]

    def _started(self, pod: RankedPod) -> bool:
        names = list(pod.containers)
        if self.container and self.container not in names and self.ranks != "all":
            raise InvalidJob(f"The pod {pod.name} has no container {self.container!r}. It has {listed(names)}.")
        return not {"running", "terminated"}.isdisjoint(pod.states.get(pod.container(self.container), ()))

    async def read(self) -> AsyncGenerator[LogLine]:
        """Yields the lines that have been written so far, one pod after another."""
        job, members = self.job, await pods.members(self.session, self.job)
        failed_pod = first_failure(job) if self.ranks is None else ""
        chosen = [each for each in members if each.name == failed_pod] if failed_pod else self._chosen(members)
        if not (started := [each for each in chosen if self._started(each)]):
            if job.done or failed_pod:
                raise NoLogs(f"The pod is gone or never started, so there is no log. The job's status: {job.message}")
            raise NoLogs(f"The job {job.name} is {job.phase} and has no log yet; --follow waits for it. {job.message}")
        for pod in started:
            async with aclosing(self._stream(pod, follow=False)) as stream:
                async for line in stream:
                    yield line

    async def follow(self) -> AsyncGenerator[LogLine]:
        """Yields lines as they are written, until the job has ended or is deleted and its pods' logs have ended."""
        inbox: asyncio.Queue[LogLine | Exception | tuple[str, Json] | None] = asyncio.Queue(1024)
        tasks: list[asyncio.Task[None]] = []
        known: dict[str, Json] = {}
        seen: set[str] = set()
        reading, ended = 0, False

        async def forward(items: AsyncIterator[LogLine] | AsyncIterator[tuple[str, Json]]) -> None:
            try:
                async for item in items:
                    await inbox.put(item)
                await inbox.put(None)
            except Exception as error:
                await inbox.put(error)

        def start(work: Coroutine[Any, Any, None]) -> None:
            tasks.append(asyncio.create_task(work))

        namespace = self.job.namespace
        start(forward(self.session.watch(kinds.POD, namespace, pods.selector(self.job))))
        start(forward(self.session.watch(kinds.JOB, namespace, fields=f"metadata.name={self.job.name}")))
        try:
            while reading or not ended:
                item = await inbox.get()
                if isinstance(item, LogLine):
                    yield item
                elif isinstance(item, Exception):
                    raise item
                elif item is None:
                    reading -= 1
                elif not ended:
                    ended = await self._record_event(*item, known)
                    # A change of one pod concerns only that pod, which keeps a large job cheap.
                    changed = [item[1]] if item[1]["kind"] == kinds.POD.kind else list(known.values())
                    for pod in self._chosen(pods.newest(changed, self.job)):
                        if pod.uid not in seen and self._started(pod):
                            seen.add(pod.uid)
                            reading += 1
                            start(forward(self._stream(pod, follow=True)))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        # After a failure, rank 0 usually shows only that a peer went away, so the failed pod's log is added.
        failed_pod = first_failure(self.job) if self.ranks is None else ""
        for pod in pods.newest(list(known.values()), self.job):
            if pod.name == failed_pod and pod.uid not in seen and self._started(pod):
                async for line in self._stream(pod, follow=False):
                    yield line

    async def _record_event(self, event: str, obj: Json, known: dict[str, Json]) -> bool:
        """Records a watch event of the job or of a pod. Returns whether the job has ended or is deleted."""
        items = obj["items"] if event == LISTED else [obj]
        if not obj["kind"].startswith(kinds.JOB.kind):
            if event == LISTED:
                known.clear()
            known |= {pod["metadata"]["uid"]: pod for pod in items}
            if event == DELETED:
                del known[obj["metadata"]["uid"]]
            return False
        if event == DELETED or not items or Job(items[0]).uid != self.job.uid:
            return True
        self.job = Job(items[0])
        if self.job.done:
            # The watch of pods may be behind that of the job.
            known |= {each["metadata"]["uid"]: each for each in await pods.listing(self.session, self.job)}
        return self.job.done

    async def _stream(self, pod: RankedPod, *, follow: bool) -> AsyncGenerator[LogLine]:
        """Yields one container's log. After a disconnect it resumes at the last second seen and skips duplicates."""
        container, path = pod.container(self.container), kinds.POD.path(self.job.namespace, pod.name) + "/log"
        second, had = "", 0

        def connect(kube: Kube) -> Coroutine[Any, Any, aiohttp.ClientResponse]:
            start = {"sinceTime": f"{second}Z"} if second else {"tailLines": self.tail}
            query = {"container": container, "timestamps": "true", "follow": str(follow).lower()}
            return kube.open("GET", path, query=query | start, timeout=_TIMEOUT)

        while True:
            skip, whole, last_try = had, False, self.job.done
            try:
                async with await self.session.call(connect, kinds.POD) as reply:
                    async for raw in lines(reply.content, _LONGEST_LINE):
                        time, _, text = raw.decode(errors="replace").removesuffix("\r").partition(" ")
                        if time[:4].isdecimal() and time.endswith("Z"):
                            if skip and time[:19] == second:
                                skip -= 1
                                continue
                            second, had, skip = time[:19], had + 1 if time[:19] == second else 1, 0
                        else:
                            time, text = "", f"{time} {text}"  # a message from the kubelet, or the rest of a long line
                        yield LogLine(text, pod.name, pod.rank, time)
                whole = True
            except FAILURES as error:
                if not follow:
                    raise self.session.explained(error, kinds.POD) from error
            except SlicewrightError as error:
                if follow and error.status in (400, 404):
                    return
                if not (follow and isinstance(error, Unreachable)):
                    raise
            # The node of a job that has ended may never answer again.
            if not follow or last_try or await self._log_ended(pod, container, whole):
                return
            await asyncio.sleep(0.5)

    async def _log_ended(self, pod: RankedPod, container: str, whole: bool) -> bool:
        try:
            found = await self.session.get(kinds.POD, self.job.namespace, pod.name)
        except Unreachable:
            return False
        if not found or (now := pods.ranked(found, self.job)).uid != pod.uid:
            return True
        return whole and "running" not in now.states.get(container, ())
