"""Reads Google in the background. No job waits for it, but for the check of its own zones."""

import asyncio
import contextlib
import logging
import time

from slicewright.adapters.gke import Google
from slicewright.decide.inventory import with_known_shapes
from slicewright.model import labels
from slicewright.model.gke import GoogleProblem
from slicewright.model.nodes import NODES, Node
from slicewright.reconcile.fleet import FleetKeeper
from slicewright.reconcile.queue import WorkQueue
from slicewright.state.world import World

log = logging.getLogger(__name__)
_LONGEST_BACKOFF = 300
_ZONES_SECONDS = 600
_ZONES_PROBLEM_SECONDS = 30


class GoogleReader:
    def __init__(self, google: Google, world: World, fleet: FleetKeeper, interval: float) -> None:
        self._google, self._world, self._fleet, self._interval = google, world, fleet, interval
        self._zone_queue = WorkQueue(self._read_zones)
        self._fresh_until: dict[str, float] = {}
        self._new_pool = asyncio.Event()
        world.gke_problem = "GKE has not answered yet."
        world[NODES].listeners.append(self._on_node)

    def _on_node(self, _: str, old: Node | None, new: Node | None) -> None:
        gke, pool = self._world.gke, new.labels.get(labels.POOL) if new and not old else None
        if gke and pool and not self._world.gke_problem and all(each.name != pool for each in gke.pools):
            self._new_pool.set()

    def ask_zones(self, machine_type: str) -> None:
        if time.monotonic() >= self._fresh_until.get(machine_type, 0):
            self._zone_queue.wake(machine_type)

    async def run(self) -> None:
        try:
            await asyncio.gather(self._read_cluster(), self._zone_queue.run(urgent=8, calm=0))
        finally:
            await self._google.close()

    async def _read_cluster(self) -> None:
        world, failures = self._world, 0
        world.snapshot()  # takes up the answer that the flavors remember
        while True:
            self._new_pool.clear()
            answer = await self._google.read_cluster()
            failures = failures + 1 if isinstance(answer, GoogleProblem) else 0
            # The last good answer stands until there is a better one.
            gke, problem = (
                (world.gke, answer.message)
                if isinstance(answer, GoogleProblem)
                else with_known_shapes(answer, world.gke)
            )
            if (gke, problem) != (world.gke, world.gke_problem):
                log.log(logging.WARNING if problem else logging.INFO, "%s", problem or "Read the cluster from GKE.")
                world.gke, world.gke_problem = gke, problem
                world.touch(hardware=True)
                self._fleet.wake()
            wait = min(2 ** min(failures, 10), 5 * self._interval, _LONGEST_BACKOFF) if failures else self._interval
            await asyncio.sleep(min(wait, 2))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._new_pool.wait(), wait - 2)

    async def _read_zones(self, machine_type: str) -> None:
        if time.monotonic() < self._fresh_until.get(machine_type, 0):
            return
        answer, zones = await self._google.zones_offering(machine_type), self._world.zones
        failed = isinstance(answer, GoogleProblem)
        self._fresh_until[machine_type] = time.monotonic() + (_ZONES_PROBLEM_SECONDS if failed else _ZONES_SECONDS)
        if answer != zones.get(machine_type) and not (failed and isinstance(zones.get(machine_type), frozenset)):
            zones[machine_type] = answer
            self._fleet.wake()
