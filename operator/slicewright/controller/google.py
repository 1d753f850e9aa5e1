"""Reads Google in the background. A job waits for an answer only when its own zones must be checked."""

import asyncio
import contextlib
import logging

import tenacity

from slicewright.api import labels
from slicewright.cache.cluster import ClusterCache
from slicewright.controller.quota import QuotaReconciler
from slicewright.controller.work_queue import WorkQueue
from slicewright.core.inventory.inventory import with_known_shapes
from slicewright.gke import Google
from slicewright.views.gke import GoogleProblem
from slicewright.views.nodes import NODES, Node

log = logging.getLogger(__name__)
_LONGEST_BACKOFF = 300
_SHORTEST_INTERVAL = 2  # between reads that new node pools set off


class GoogleReader:
    def __init__(self, google: Google, cache: ClusterCache, quota: QuotaReconciler, interval: float) -> None:
        self._google, self._cache, self._quota, self._interval = google, cache, quota, interval
        self._zone_queue = WorkQueue(self._read_zones)
        self._new_pool = asyncio.Event()
        cache.gke_problem = "GKE has not answered yet."
        cache[NODES].listeners.append(self._on_node)

    def _on_node(self, _: str, old: Node | None, new: Node | None) -> None:
        gke, pool = self._cache.gke, new.labels.get(labels.POOL) if new and not old else None
        if gke and pool and not self._cache.gke_problem and all(each.name != pool for each in gke.pools):
            self._new_pool.set()

    def ask_zones(self, machine_type: str) -> None:
        self._zone_queue.wake(machine_type)

    async def run(self) -> None:
        try:
            await asyncio.gather(self._follow_cluster(), self._zone_queue.run(urgent=8, low_priority=0))
        finally:
            await self._google.close()

    async def _follow_cluster(self) -> None:
        self._cache.snapshot()  # takes up the answer that the flavors have stored
        until_answered = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda answered: not answered),
            wait=tenacity.wait_exponential(2, max=min(5 * self._interval, _LONGEST_BACKOFF)),
        )
        while True:
            await until_answered(self._read_cluster)
            await asyncio.sleep(min(self._interval, _SHORTEST_INTERVAL))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._new_pool.wait(), self._interval - _SHORTEST_INTERVAL)

    async def _read_cluster(self) -> bool:
        """Returns whether GKE answered. If it did not, the last good answer stands."""
        self._new_pool.clear()
        cache, answer = self._cache, await self._google.read_cluster()
        gke, problem = (
            (cache.gke, answer.message) if isinstance(answer, GoogleProblem) else with_known_shapes(answer, cache.gke)
        )
        if (gke, problem) != (cache.gke, cache.gke_problem):
            log.log(logging.WARNING if problem else logging.INFO, "%s", problem or "Read the cluster from GKE.")
            cache.gke, cache.gke_problem = gke, problem
            cache.touch(hardware=True)
            self._quota.wake()
        return not isinstance(answer, GoogleProblem)

    async def _read_zones(self, machine_type: str) -> None:
        answer = await self._google.zones_offering(machine_type)
        if answer != self._cache.zones.get(machine_type):
            self._cache.zones[machine_type] = answer
            self._quota.wake()
