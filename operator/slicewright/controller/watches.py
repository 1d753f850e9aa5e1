"""Keeps every store current. kopf watches our own two kinds, and a reflector watches each of the others."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from slicewright.cache.cluster import ClusterCache
from slicewright.cache.store import Store
from slicewright.controller.handlers import OwnKinds
from slicewright.kube.connection import Kube
from slicewright.kube.reflector import Changed, Deleted, Listed, NotServed, Page, Reflector, Update
from slicewright.views.cron import CRONS
from slicewright.views.job import JOBS

log = logging.getLogger(__name__)
_OWN = (JOBS, CRONS)


class Watches:
    def __init__(self, kube: Kube, cache: ClusterCache, timeout: float, on_kopf_start: Callable[[], None]) -> None:
        """`timeout` is how long a watch may be silent before it is reopened, and down before it counts as dead."""
        self._cache, self._timeout = cache, timeout
        self._own = OwnKinds(kube, [cache[kind] for kind in _OWN], timeout, on_kopf_start)
        self._reflectors = {
            kind: Reflector(kube, kind.resource.path(), labels=kind.labels, fields=kind.fields, silence=timeout)
            for kind in cache.stores
            if kind not in _OWN
        }
        self._progress = asyncio.Event()
        for store in cache.stores.values():
            store.listed_listeners.append(self._progress.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._own.run())
            for kind, reflector in self._reflectors.items():
                tasks.create_task(_feed(self._cache[kind], reflector))

    async def synced(self) -> None:
        """Returns when the jobs have been listed, and so has every other kind that the cluster serves."""
        while not self._cache[JOBS].listed or any(store.listed is None for store in self._cache.stores.values()):
            self._progress.clear()
            await self._progress.wait()

    def dead(self) -> list[str]:
        """Returns the kinds whose watch has been down for too long."""
        down = {
            kind.resource.plural: each.down_since for kind, each in self._reflectors.items()
        } | self._own.down_since()
        return sorted(name for name, since in down.items() if since and time.monotonic() - since > self._timeout)


async def _feed(store: Store[Any], reflector: Reflector) -> None:
    async for update in reflector.updates():
        _apply(update, store)


def _apply(update: Update, store: Store[Any]) -> None:
    match update:
        case Changed(obj):
            store.put(obj, watched=True)
        case Deleted(obj):
            store.delete(obj)
        case Page(items):
            store.put_all(items)
        case Listed(keys, version):
            store.sweep(store.versions, keys, version)
            store.set_listed(True)
        case NotServed():
            store.set_listed(False)
