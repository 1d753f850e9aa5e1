"""kopf watches our own CRDs, and its event handlers feed the stores. No handler writes anything.

A handler is never told where a listing ends, nor what was deleted while the watch was down. So each of kopf's
listings is followed by a listing of metadata alone, which tells both.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import kopf
import tenacity

from slicewright.api.kinds import Resource
from slicewright.cache.store import Store
from slicewright.kube.connection import Kube
from slicewright.kube.reflector import Listed, Page, Reflector
from slicewright.kube.wire import FAILURES, PAGE, from_cache
from slicewright.util.objects import Json, key_of, version_of

log = logging.getLogger(__name__)
_OWN_TASK = ContextVar("own_task", default=False)  # true in every task that `OwnKinds.run` or kopf has started


class _NoDiffBase(kopf.DiffBaseStorage):
    """Keeps kopf from copying every body for a comparison that no handler uses."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class _Forever:
    """Back-offs without an end, since kopf gives up on a watch when they run out."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain((0.2, 0.5, 1, 2, 3), itertools.repeat(5))


@dataclass(eq=False)
class _OwnKind:
    """What is known about kopf's watch of one kind."""

    store: Store[Any]
    stream: aiohttp.ClientResponse | None = None
    down_since: float | None = None
    relisted: bool = False  # kopf has listed the kind and has not begun to watch it yet
    cache_behind: bool = False  # a listing from the server's cache has failed, so the next ones go to etcd
    sweep: asyncio.Task[None] | None = None
    awaited: set[str] | None = None  # keys that exist, and that kopf has not delivered yet

    @property
    def resource(self) -> Resource:
        return self.store.kind.resource

    async def on_event(self, event: kopf.RawEvent, **_: Any) -> None:
        obj = cast(Json, event["object"])
        if event["type"] == "DELETED":
            self.store.delete(obj)
        else:
            self.store.put(obj)
        if self.awaited:
            self.awaited.discard(key_of(obj))
            self._check_complete()

    async def sweep_at(self, kube: Kube, version: str) -> None:
        store, present = self.store, dict[str, int]()
        reflector = Reflector(kube, self.resource.path(), metadata_only=True)
        async with aclosing(reflector.updates(at_least=version)) as updates:
            async for update in updates:
                match update:
                    case Page(items):
                        present |= {key_of(obj): version_of(obj) for obj in items}
                    case Listed(keys, listed_at):
                        store.sweep(store.versions, keys, listed_at)
                        self.awaited = {
                            key for key in keys if key not in store.versions and store.is_news(key, present[key])
                        }
                        return self._check_complete()

    def _check_complete(self) -> None:
        if not self.awaited:
            self.awaited = None
            self.store.set_listed(True)


class OwnKinds:
    def __init__(self, kube: Kube, stores: list[Store[Any]], timeout: float, on_start: Callable[[], None]) -> None:
        self._kube, self._timeout, self._on_start = kube, timeout, on_start
        prefix = urlsplit(kube.settings.host).path.rstrip("/")  # of a server behind a gateway
        self._kinds = {prefix + store.kind.resource.path(): _OwnKind(store) for store in stores}
        self._start_over = asyncio.Event()
        self._logged_in = False

    def down_since(self) -> dict[str, float | None]:
        for kind in self._kinds.values():
            if kind.stream and kind.stream.closed:
                kind.stream, kind.down_since = None, kind.down_since or time.monotonic()
        return {kind.resource.plural: kind.down_since for kind in self._kinds.values()}

    async def run(self) -> None:
        """Starts kopf again when a CRD comes or goes, and after the errors in a watch at which kopf stops for good."""
        _OWN_TASK.set(True)
        while True:
            self._start_over.clear()
            served = [kind for kind in self._kinds.values() if await self._is_served(kind)]
            missing = (
                Reflector(self._kube, kind.resource.path()) for kind in self._kinds.values() if kind not in served
            )
            tasks = [asyncio.create_task(each.until_served()) for each in missing]
            try:
                tasks += await self._start_kopf(served) if served else []
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                log.warning("The watches of jobs and schedules are starting again.")
            finally:
                await _cancel(tasks)
                # When one of kopf's watchers fails, kopf leaves the others running.
                others = asyncio.all_tasks() - {asyncio.current_task()}
                await _cancel([task for task in others if task.get_context().get(_OWN_TASK)])
            await asyncio.sleep(1)

    async def _is_served(self, kind: _OwnKind) -> bool:
        kind.down_since = kind.down_since or time.monotonic()
        patiently = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(FAILURES),
            wait=tenacity.wait_exponential(0.2, max=5),
            before_sleep=tenacity.before_sleep_log(log, logging.WARNING),
        )
        if await patiently(self._kube.serves, kind.resource):
            return True
        log.warning("The %s CRD is not installed; waiting for it.", kind.resource.kind)
        kind.stream = kind.down_since = None
        kind.store.set_listed(False)
        return False

    async def _start_kopf(self, served: list[_OwnKind]) -> list[asyncio.Task[Any]]:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry, id="login")(self._login)
        for kind in served:
            resource = kind.resource
            kopf.on.event(resource.api_version, resource.plural, registry=registry, id=resource.plural)(kind.on_event)
        self._logged_in = False
        # kopf.operator() would not do: when it stops, it cancels every task that is newer than itself.
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=self._settings(),
            clusterwide=True,
            standalone=True,
            identity=cast(Any, "slicewright"),
        )
        self._on_start()
        return [*tasks, asyncio.create_task(self._start_over.wait())]

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.process.ultimate_exiting_timeout = None
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.persistence.progress_storage = kopf.MultiProgressStorage([])
        settings.watching.chunk_size = PAGE
        settings.watching.inactivity_timeout = self._timeout
        settings.watching.connect_timeout = 10
        settings.networking.request_timeout = 60
        settings.networking.error_backoffs = _Forever()
        settings.queueing.idle_timeout = 0.1
        settings.queueing.exit_timeout = 0.2
        return settings

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        """kopf calls this when it starts, and again after a 401."""
        if self._logged_in:
            await self._kube.renew_credentials()
        self._logged_in, settings = True, self._kube.settings
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._kube.client.rest_client.ssl_context),
            middlewares=[self._kube.impersonate, self._on_request],
            proxy=settings.proxy,
            trust_env=self._kube.proxied,
        )
        return kopf.AiohttpSession(server=settings.host, aiohttp_session=session)

    async def _on_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Adds credentials, lists from the server's cache, and notes the state of each watch. It changes no reply."""
        request.headers.update(await self._kube.headers())
        request.server_hostname = self._kube.settings.tls_server_name
        if not (kind := self._kinds.get(request.url.path)):
            return await send(request)
        query = request.url.query
        kind.down_since = kind.down_since or time.monotonic()
        if "watch" not in query:
            kind.relisted = True
            request.headers["Accept-Encoding"] = "identity"
            request.url = request.url.update_query({} if "continue" in query or kind.cache_behind else from_cache())
        elif kind.relisted:
            if kind.sweep:
                kind.sweep.cancel()
            kind.relisted, kind.sweep = False, asyncio.create_task(kind.sweep_at(self._kube, query["resourceVersion"]))
        reply = await send(request)
        if "watch" in query and reply.ok:
            kind.stream, kind.down_since = reply, None
        elif reply.status == 404:
            self._start_over.set()
        elif reply.status in (410, 504) and kind.relisted:
            kind.cache_behind = True
        return reply


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
