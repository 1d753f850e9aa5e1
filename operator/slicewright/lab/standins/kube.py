"""The client, watch caches and work queue that the stand-ins share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
import orjson

from slicewright.kube import wire
from slicewright.kube.reflector import Changed, Deleted, Listed, Page, Reflector
from slicewright.lab.api import MERGE, ApiError, Connection, Object
from slicewright.lab.nodes import now
from slicewright.util.objects import key_of

log = logging.getLogger("standins")

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
_RETRY_SECONDS = 0.5
_TRANSIENT = (ApiError, aiohttp.ClientError, TimeoutError)


def path_of(collection: str, key: str) -> str:
    root, _, plural = collection.rpartition("/")
    namespace, _, name = key.rpartition("/")
    return f"{root}/namespaces/{namespace}/{plural}/{name}" if namespace else f"{collection}/{name}"


class Kube:
    def __init__(self, connection: Connection, tasks: asyncio.TaskGroup) -> None:
        self.tasks = tasks
        self.session = aiohttp.ClientSession(
            connection.server,
            connector=aiohttp.TCPConnector(ssl=connection.ssl_context()),
            headers={"Authorization": f"Bearer {connection.token}", "User-Agent": "slicewright-lab"},
        )
        self._watches: dict[str, Watch] = {}

    def watch(self, collection: str) -> Watch:
        if collection not in self._watches:
            self._watches[collection] = Watch(self, collection)
            self.tasks.create_task(self._watches[collection].run())
        return self._watches[collection]

    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object],
        headers: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        params = {name: str(value) for name, value in query.items() if value}
        reply = await self.session.request(method, path, params=params, headers=headers, timeout=timeout)
        if reply.status >= 400:
            raise wire.ApiError(reply.status, await reply.text())
        return reply

    async def request(self, method: str, path: str, body: object = None, *, ignore: tuple[int, ...] = ()) -> Any:
        """Returns None for a status in `ignore`."""
        headers = {"Content-Type": MERGE if method == "PATCH" else "application/json"}
        data = None if body is None else orjson.dumps(body)
        async with self.session.request(method, path, data=data, headers=headers) as reply:
            content = await reply.read()
        if reply.status in ignore:
            return None
        if reply.status >= 400:
            raise ApiError(reply.status, content.decode())
        return orjson.loads(content)

    async def create(self, collection: str, obj: Object) -> Any:
        return await self.request("POST", path_of(collection, key_of(obj)).rpartition("/")[0], obj, ignore=(409,))

    async def delete(self, collection: str, obj: Object, **options: int) -> None:
        body = {"preconditions": {"uid": obj["metadata"]["uid"]}, **options}
        await self.request("DELETE", path_of(collection, key_of(obj)), body, ignore=(404, 409))

    async def write_status(self, collection: str, obj: Object, status: Object) -> Any:
        """Patches the status. Returns None if the object has changed, as its watch then delivers the newer version."""
        patch = {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"]}, "status": status}
        return await self.request("PATCH", f"{path_of(collection, key_of(obj))}/status", patch, ignore=(404, 409))

    async def post_event(
        self, pod: Object, kind: str, reason: str, message: str, source: str, container: str = ""
    ) -> None:
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        target = {"apiVersion": "v1", "kind": "Pod", "name": name, "namespace": namespace, "uid": uid}
        event = {
            "metadata": {"generateName": f"{name}."},
            "involvedObject": target | ({"fieldPath": f"spec.containers{{{container}}}"} if container else {}),
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": source},
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        }
        await self.request("POST", f"/api/v1/namespaces/{namespace}/events", event, ignore=(403, 404))


class Watch:
    """Keeps an up-to-date copy of the objects of one kind. The kind need not exist yet."""

    def __init__(self, kube: Kube, collection: str) -> None:
        self.objects: dict[str, Object] = {}
        self.listeners: list[Callable[[Object], None]] = []
        self.listed = asyncio.Event()
        self._reflector = Reflector(kube, collection)

    async def run(self) -> None:
        pages: dict[str, Object] = {}
        async for update in self._reflector.updates():
            match update:
                case Page(items):
                    pages |= {key_of(obj): obj for obj in items}
                case Listed(keys):
                    before, self.objects, pages = self.objects, {key: pages[key] for key in keys}, {}
                    for obj in (before | self.objects).values():
                        self._notify(obj)
                    self.listed.set()
                case Changed(obj):
                    self.objects[key_of(obj)] = obj
                    self._notify(obj)
                case Deleted(obj):
                    self.objects.pop(key_of(obj), None)
                    self._notify(obj)

    def _notify(self, obj: Object) -> None:
        for listener in self.listeners:
            listener(obj)


class Worker:
    """Calls `handle` with each watched object after it changes, never twice at once, and again if it fails."""

    def __init__(self, kube: Kube, watch: Watch, handle: Callable[[Object], Awaitable[None]], width: int = 4) -> None:
        self._watch = watch
        self._handle = handle
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._due: set[str] = set()
        self._busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        watch.listeners.append(self.wake)
        for _ in range(width):
            kube.tasks.create_task(self._work())

    def wake(self, obj: Object) -> None:
        self._wake(key_of(obj))

    def wake_all(self, _cause: object = None) -> None:
        for key in self._watch.objects:
            self._wake(key)

    def wake_after(self, obj: Object, seconds: float) -> None:
        key = key_of(obj)
        if timer := self._timers.get(key):
            timer.cancel()
        self._timers[key] = asyncio.get_running_loop().call_later(seconds, self._timer_fired, key)

    def _timer_fired(self, key: str) -> None:
        del self._timers[key]
        self._wake(key)

    def _wake(self, key: str) -> None:
        if key not in self._due:
            self._due.add(key)
            if key not in self._busy:
                self._queue.put_nowait(key)

    async def _work(self) -> None:
        while True:
            key = await self._queue.get()
            self._due.discard(key)
            if (obj := self._watch.objects.get(key)) is None:
                continue
            self._busy.add(key)
            try:
                await self._handle(obj)
            except _TRANSIENT as error:
                log.warning("%s: %s", key, error)
                self.wake_after(obj, _RETRY_SECONDS)
            except Exception:
                # An error with one object must not stop the others.
                log.exception("Cannot handle %s", key)
            self._busy.discard(key)
            if key in self._due:
                self._queue.put_nowait(key)
