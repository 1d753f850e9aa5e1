"""Reads Google in the background. No job waits for it, but for the check of its own zones."""

import asyncio
import contextlib
import logging
import time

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
_ZONES_SECONDS = 600
_ZONES_PROBLEM_SECONDS = 30


class GoogleReader:
    def __init__(self, google: Google, cache: ClusterCache, fleet: QuotaReconciler, interval: float) -> None:
        self._google, self._cache, self._fleet, self._interval = google, cache, fleet, interval
        self._zone_queue = WorkQueue(self._read_zones)
        self._fresh_until: dict[str, float] = {}
        self._new_pool = asyncio.Event()
        cache.gke_problem = "GKE has not answered yet."
        cache[NODES].listeners.append(self._on_node)

    def _on_node(self, _: str, old: Node | None, new: Node | None) -> None:
        gke, pool = self._cache.gke, new.labels.get(labels.POOL) if new and not old else None
        if gke and pool and not self._cache.gke_problem and all(each.name != pool for each in gke.pools):
            self._new_pool.set()

    def ask_zones(self, machine_type: str) -> None:
        if time.monotonic() >= self._fresh_until.get(machine_type, 0):
            self._zone_queue.wake(machine_type)

    async def run(self) -> None:
        try:
            await asyncio.gather(self._read_cluster(), self._zone_queue.run(urgent=8, low_priority=0))
        finally:
            await self._google.close()

    async def _read_cluster(self) -> None:
        cache, failures = self._cache, 0
        cache.snapshot()  # takes up the answer that the flavors remember
        while True:
            self._new_pool.clear()
            answer = await self._google.read_cluster()
            failures = failures + 1 if isinstance(answer, GoogleProblem) else 0
            # The last good answer stands until there is a better one.
            gke, problem = (
                (cache.gke, answer.message)
                if isinstance(answer, GoogleProblem)
                else with_known_shapes(answer, cache.gke)
            )
            if (gke, problem) != (cache.gke, cache.gke_problem):
                log.log(logging.WARNING if problem else logging.INFO, "%s", problem or "Read the cluster from GKE.")
                cache.gke, cache.gke_problem = gke, problem
                cache.touch(hardware=True)
                self._fleet.wake()
            wait = min(2 ** min(failures, 10), 5 * self._interval, _LONGEST_BACKOFF) if failures else self._interval
            await asyncio.sleep(min(wait, 2))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._new_pool.wait(), wait - 2)

    async def _read_zones(self, machine_type: str) -> None:
        if time.monotonic() < self._fresh_until.get(machine_type, 0):
            return
        answer, zones = await self._google.zones_offering(machine_type), self._cache.zones
        failed = isinstance(answer, GoogleProblem)
        self._fresh_until[machine_type] = time.monotonic() + (_ZONES_PROBLEM_SECONDS if failed else _ZONES_SECONDS)
        if answer != zones.get(machine_type) and not (failed and isinstance(zones.get(machine_type), frozenset)):
            zones[machine_type] = answer
            self._fleet.wake()
