"""kopf does the watching, and its events feed the views.

kopf is no informer: a handler never learns where a listing ends, nor what was deleted while a watch was down.
So kopf gets an HTTP session that hands each page of a listing straight to the views. That gives an exact barrier
at start-up and an exact sweep after every re-list, with no further request.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import kopf
import orjson
import tenacity
from kopf._core.reactor.inventory import ResourceMemories

from slicewright.cache.cluster import ClusterCache
from slicewright.cache.store import Store
from slicewright.kube.connection import FAILURES, PAGE, Kube, decode, lines
from slicewright.util.objects import Json, key_of
from slicewright.views.job import JOBS
from slicewright.views.pods import PODS

log = logging.getLogger(__name__)
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class _NoDiffBase(kopf.DiffBaseStorage):
    """Keeps kopf from copying every body for a comparison that no handler uses."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class _NoMemories(ResourceMemories):
    """kopf would keep a kilobyte of notes on each object, which no handler reads."""

    async def recall(self, *args: Any, **options: Any) -> Any:
        options["ephemeral"] = True
        return await super().recall(*args, **options)


class _Forever:
    """Back-offs without an end, since kopf gives up on a watch when they run out."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain((0.2, 0.5, 1, 2, 3), itertools.repeat(5))


class _Shortcut:
    """A watch's body that hands each event to the views itself, and tells kopf only how far the watch has got.

    A large gang's pods change thousands of times in seconds, and kopf's dispatch costs twice what we do with them.
    """

    def __init__(self, stream: aiohttp.StreamReader, store: Store[Any]) -> None:
        self._stream, self._store = stream, store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        async for line in lines(self._stream):
            event: Any = decode(line)
            if event["type"] not in ("ERROR", "BOOKMARK"):
                await _on_event(event, self._store)
                version = event["object"]["metadata"]["resourceVersion"]
                line = orjson.dumps({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}})
            yield line + b"\n"


class Watcher:
    def __init__(self, kube: Kube, cache: ClusterCache) -> None:
        self._kube, self._cache = kube, cache
        self._listing: dict[str, list[str]] = {}  # by path: the keys of a listing under way
        self._streams: dict[str, aiohttp.ClientResponse] = {}
        self._down_since: dict[str, float] = {}
        self._progress = asyncio.Event()
        self._start_over = asyncio.Event()
        self._synced = False
        self._checks: set[asyncio.Task[None]] = set()
        self._prefix = urlsplit(kube.settings.host).path.rstrip("/")  # of a server behind a gateway
        self.timeout = 70.0  # of silence before a watch is made anew, and of failure before it counts as dead
        self.on_listed: Callable[[], None] = lambda: None
        self.on_start: Callable[[], None] = lambda: None

    @property
    def _stores(self) -> dict[str, Store[Any]]:
        return {kind.resource.path(): store for kind, store in self._cache.stores.items()}

    async def synced(self) -> None:
        """Returns when every kind that the cluster serves has been listed."""
        patient = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(FAILURES),
            wait=tenacity.wait_exponential(0.2, max=5),
            before_sleep=tenacity.before_sleep_log(log, logging.WARNING),
        )
        for kind, store in self._cache.stores.items():
            if not store.listed and not await patient(self._kube.serves, kind.resource):
                if kind is not JOBS:
                    continue
                log.warning("The AcceleratorJob CRD is not installed; waiting for it.")
            while not store.listed:
                self._progress.clear()
                await self._progress.wait()
        self._synced = True

    def dead_watches(self) -> list[str]:
        """The kinds whose watch has been down for too long."""
        now = time.monotonic()
        for path, stream in self._streams.items():
            if stream.closed:
                self._down_since.setdefault(path, now)
        return sorted(path.rpartition("/")[2] for path, since in self._down_since.items() if now - since > self.timeout)

    async def run(self) -> None:
        """kopf stops for good at some errors in a watch, so it is started again."""
        while True:
            self._start_over.clear()
            # Not kopf.operator(), which on stopping cancels every task that is newer than itself.
            tasks = await kopf.spawn_tasks(
                registry=self._registry(),
                settings=self._settings(),
                memories=_NoMemories(),
                clusterwide=True,
                standalone=True,
                identity=cast(Any, "slicewright"),
            )
            self.on_start()
            waiter = asyncio.create_task(self._start_over.wait())
            try:
                await asyncio.wait([*tasks, waiter], return_when=asyncio.FIRST_COMPLETED)
                log.warning("The watches have stopped; starting them again.")
            finally:
                for task in (*tasks, waiter):
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.sleep(1)

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.process.ultimate_exiting_timeout = None
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.persistence.progress_storage = kopf.MultiProgressStorage([])
        settings.watching.chunk_size = PAGE
        settings.watching.inactivity_timeout = self.timeout
        settings.watching.connect_timeout = 10
        settings.networking.request_timeout = 60
        settings.networking.error_backoffs = _Forever()
        settings.queueing.idle_timeout = 0.1
        settings.queueing.exit_timeout = 0.2
        for kind in self._cache.stores:
            if kind.labels:
                settings.watching.label_selectors[_selector(kind.resource.path())] = kind.labels
            if kind.fields:
                settings.watching.field_selectors[_selector(kind.resource.path())] = kind.fields
        return settings

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry, id="login")(self._login)
        for path, store in self._stores.items():
            kopf.on.event(*_selector(path), registry=registry, id=store.kind.resource.plural, param=store)(_on_event)
        return registry

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        """Called again after a 401."""
        if self._streams:
            await self._kube.renew_credentials()
        watcher, settings = self, self._kube.settings

        class Reply(aiohttp.ClientResponse):
            async def json(self, **_: Any) -> Any:
                body = decode(await self.read())
                return (
                    watcher._on_page(self.url.path, body, first="continue" not in self.url.query) if self.ok else body
                )

        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._kube.client.rest_client.ssl_context),
            response_class=Reply,
            middlewares=[self._kube.impersonate, self._on_request],
            proxy=settings.proxy,
            trust_env=self._kube.proxied,
        )
        return kopf.AiohttpSession(server=settings.host, aiohttp_session=session)

    async def _on_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        path, watching = request.url.path.removeprefix(self._prefix), "watch" in request.url.query
        request.headers.update(await self._kube.headers())
        request.server_hostname = self._kube.settings.tls_server_name
        if path == _CRDS and not watching:
            request.headers["Accept"] = _NAMES_ONLY  # the bodies are megabytes, and kopf ignores them
        if path == "/apis" and self._synced:
            await asyncio.sleep(0.5)  # a new CRD shows in discovery a moment after its event
        store = self._stores.get(path)
        if store:
            self._down_since.setdefault(path, time.monotonic())
        if store and not watching:
            # From the server's cache, which is several times quicker than etcd; the watch brings what it lags by.
            request.headers["Accept-Encoding"] = "identity"
            if "continue" not in request.url.query:
                request.url = request.url.update_query(resourceVersion="1", resourceVersionMatch="NotOlderThan")
        reply = await send(request)
        if store and watching and reply.ok:
            self._streams[path] = reply
            del self._down_since[path]
            if store.kind is PODS:
                reply.content = cast(Any, _Shortcut(reply.content, store))
        elif store and reply.status == 404:
            self._uninstalled(path, store)
        return reply

    def _uninstalled(self, path: str, store: Store[Any]) -> None:
        self._streams.pop(path, None)
        self._down_since.pop(path, None)
        store.sweep(store.versions, (), max(store.versions.values(), default=0))
        store.listed = False
        self.on_listed()

    def _on_page(self, path: str, page: Json, *, first: bool) -> Json:
        path = path.removeprefix(self._prefix)
        if path == _CRDS:
            self._check_installed({item["metadata"]["name"] for item in page["items"] or ()})
        elif store := self._stores.get(path):
            if first:
                self._listing[path] = []
            self._listing[path] += store.take_page(page)
            if not page["metadata"].get("continue"):
                store.sweep(store.versions, self._listing.pop(path), int(page["metadata"]["resourceVersion"]))
                if not store.listed:
                    store.listed = True
                    self._progress.set()
                    self.on_listed()
        else:
            return page
        return page | {"items": []}

    def _check_installed(self, crds: set[str]) -> None:
        """kopf misses a CRD that is made while it is not watching them."""

        async def check(store: Store[Any]) -> None:
            await asyncio.sleep(10)
            if (
                store.kind.resource.path() not in self._down_since
                and not store.listed
                and await self._kube.serves(store.kind.resource)
            ):
                self._start_over.set()

        for kind, store in self._cache.stores.items():
            if not store.listed and f"{kind.resource.plural}.{kind.resource.api_version.partition('/')[0]}" in crds:
                self._checks.add(task := asyncio.create_task(check(store)))
                task.add_done_callback(self._checks.discard)


def _selector(path: str) -> tuple[str, str, str]:
    *group, version, plural = path.split("/")[2:]
    return "".join(group), version, plural


async def _on_event(event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
    obj: Any = event["object"]
    param.put(obj, watched=True)
    if event["type"] == "DELETED":
        param.drop(key_of(obj), int(obj["metadata"]["resourceVersion"]))
