"""The operator's process: its parts, wired together."""

import asyncio
import logging
import signal
import sys
from dataclasses import dataclass, field

from slicewright.adapters.gke import Google
from slicewright.adapters.kube import Kube
from slicewright.handlers import Watcher
from slicewright.model.cluster import Settings
from slicewright.reconcile.events import Events
from slicewright.reconcile.fleet import FleetKeeper
from slicewright.reconcile.google import GoogleReader
from slicewright.reconcile.jobs import Jobs
from slicewright.reconcile.triggers import Triggers
from slicewright.state.world import World

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    context: str | None = None
    settings: Settings = field(default_factory=Settings)
    google: Google | None = None
    gke_interval: float = 60


async def run(options: Options) -> None:
    """Returns at SIGTERM or SIGINT."""
    # The API server accepts JSON 10,000 levels deep, and one such job must not end the watch of all.
    sys.setrecursionlimit(15_000)
    kube = await Kube.connect(options.context)
    world = World(options.settings, gke_wanted=options.google is not None)
    watcher, stop = Watcher(kube, world), asyncio.Event()

    def catch_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    watcher.on_start = catch_signals  # kopf installs its own each time that it starts
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(watcher.run()), group.create_task(_work(options, kube, world, watcher))]
            await stop.wait()
            for task in tasks:
                task.cancel()
    finally:
        await kube.close()


async def _work(options: Options, kube: Kube, world: World, watcher: Watcher) -> None:
    await watcher.synced()
    events = Events(kube)
    jobs = Jobs(kube, world, events)
    triggers = Triggers(world, jobs)
    fleet = FleetKeeper(kube, world, events, triggers)

    def on_listed() -> None:
        world.touch(hardware=True)
        fleet.wake()

    watcher.on_listed = on_listed
    async with asyncio.TaskGroup() as group:
        if options.google:
            reader = GoogleReader(options.google, world, fleet, options.gke_interval)
            jobs.ask_zones = reader.ask_zones
            group.create_task(reader.run())
        world.touch(hardware=True)
        triggers.begin()
        fleet.wake(None)
        group.create_task(fleet.queue.run(urgent=1, calm=0))
        group.create_task(jobs.queue.run())
        group.create_task(events.run(jobs.queue.give_way))
        log.info("Operator is ready.")
