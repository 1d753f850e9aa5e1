"""Wires the operator's parts together and runs them. Optional parts are imported only when they are asked for."""

import asyncio
import gc
import logging
import signal
import sys
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from slicewright.cache.cluster import ClusterCache
from slicewright.controller.events import Events
from slicewright.controller.google import GoogleReader
from slicewright.controller.jobs import JobReconciler
from slicewright.controller.quota import QuotaReconciler
from slicewright.controller.schedules import ScheduleReconciler
from slicewright.controller.triggers import Triggers
from slicewright.controller.unreadable import report_unreadable
from slicewright.controller.watches import Watches
from slicewright.core.model.snapshot import Settings
from slicewright.gke import Google
from slicewright.kube.connection import Kube
from slicewright.kube.reflector import SILENCE_SECONDS

if TYPE_CHECKING:
    from slicewright.controller.metrics import Metrics

log = logging.getLogger(__name__)
type Address = tuple[str, int]


class CannotListen(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Options:
    context: str | None = None
    settings: Settings = field(default_factory=Settings)
    google: Google | None = None
    gke_interval: float = 60
    leader_elect: bool = False
    lease_namespace: str = ""
    health_address: Address | None = None
    metrics_address: Address | None = None
    watch_timeout: float = SILENCE_SECONDS


async def run(options: Options) -> int:
    """Returns the exit code: 0 at SIGTERM or SIGINT, and 1 when another process has taken the lead."""
    # The API server accepts JSON 10,000 levels deep, and one such job must not end the watch of all.
    sys.setrecursionlimit(15_000)
    # Events make millions of short-lived objects and few cycles, so the collector need not look so often.
    gc.freeze()
    gc.set_threshold(20_000)
    kube = await Kube.connect(options.context)
    try:
        return await _Operator(options, kube).run()
    finally:
        await kube.close()


class _Operator:
    def __init__(self, options: Options, kube: Kube) -> None:
        self._options, self._kube = options, kube
        self._cache = ClusterCache(options.settings, gke_wanted=options.google is not None)
        # kopf installs signal handlers of its own each time that it starts.
        self._watches = Watches(kube, self._cache, options.watch_timeout, on_kopf_start=self._catch_signals)
        self._metrics: Metrics | None = None
        self._stop = asyncio.Event()
        self._synced = False
        self._exit_code = 0

    def _catch_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    async def run(self) -> int:
        self._catch_signals()
        async with AsyncExitStack() as ports:
            await self._open(ports)
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._watches.run()), group.create_task(self._take_part())]
                await self._stop.wait()
                for task in tasks:
                    task.cancel()
        return self._exit_code

    async def _open(self, ports: AsyncExitStack) -> None:
        options = self._options
        if not options.health_address and not options.metrics_address:
            return
        from slicewright.controller.serving import probe, serving

        routes: dict[Address, dict[str, Any]] = defaultdict(dict)
        if options.health_address:
            # A standby is ready too, or no rollout could ever replace the leader.
            ready = probe(lambda: self._dead() if self._synced else "The cluster has not been read yet.")
            routes[options.health_address] |= {"/healthz": probe(self._dead), "/readyz": ready}
        if options.metrics_address:
            from prometheus_client.aiohttp import make_aiohttp_handler

            from slicewright.controller.metrics import Metrics

            self._metrics = Metrics(self._cache, lambda: self._kube.may_write(), self._watches.dead)
            routes[options.metrics_address]["/metrics"] = make_aiohttp_handler(self._metrics.registry)
        for (host, port), handlers in routes.items():
            try:
                await ports.enter_async_context(serving(host, port, handlers))
            except OSError as error:
                raise CannotListen(f"Cannot listen on {host}:{port}: {error.strerror}.") from None

    def _dead(self) -> str:
        dead = self._watches.dead()
        return f"These watches are down: {', '.join(dead)}." if dead else ""

    async def _take_part(self) -> None:
        if self._options.leader_elect:
            await self._work_when_elected()
        else:
            await self._sync()
            await self._work()

    async def _sync(self) -> None:
        await self._watches.synced()
        self._synced = True

    async def _work_when_elected(self) -> None:
        from slicewright.kube.leader import Elector

        elector = Elector(self._kube, self._options.lease_namespace)
        self._kube.may_write = elector.leads
        await self._sync()
        try:
            await elector.acquire()
            async with asyncio.TaskGroup() as group:
                work = group.create_task(self._work())
                await elector.keep()
                work.cancel()
            self._exit_code = 1
            self._stop.set()
        finally:
            await elector.release()

    async def _work(self) -> None:
        options, kube, cache = self._options, self._kube, self._cache
        events = Events(kube)
        jobs = JobReconciler(kube, cache, events)
        report_unreadable(cache, events)
        triggers = Triggers(cache, jobs.queue)
        quota = QuotaReconciler(kube, cache, events, triggers)
        schedules = ScheduleReconciler(kube, cache, events)
        if self._metrics:
            self._metrics.begin({"jobs": jobs.queue, "fleet": quota.queue, "schedules": schedules.queue})
            jobs.observers.append(self._metrics.on_status)
        async with asyncio.TaskGroup() as group:
            if options.google:
                reader = GoogleReader(options.google, cache, quota, options.gke_interval)
                jobs.ask_zones = schedules.ask_zones = reader.ask_zones
                group.create_task(reader.run())
            cache.touch(hardware=True)
            triggers.begin()
            quota.wake(None)
            group.create_task(quota.queue.run(urgent=1, low_priority=0))
            group.create_task(jobs.queue.run())
            group.create_task(schedules.queue.run(urgent=4, low_priority=0))
            group.create_task(events.run(jobs.queue.wait_out_burst))
            log.info("Operator is ready.")
