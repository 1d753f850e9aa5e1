"""Posts Kubernetes Events. They only repeat what a status says, so they yield to other writes and may be dropped."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from slicewright.api import kinds
from slicewright.kube.connection import Kube, NotLeader
from slicewright.kube.wire import FAILURES
from slicewright.util.times import stamp

log = logging.getLogger(__name__)
_BACKLOG = 2000


class Event(NamedTuple):
    resource: kinds.Resource
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    warning: bool


class Events:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._backlog: deque[tuple[Event, float]] = deque(maxlen=_BACKLOG)
        self._filled = asyncio.Event()

    def post(self, event: Event) -> None:
        level = logging.WARNING if event.warning else logging.INFO
        # Messages may quote a program's last words or the API server's, so the log gets only the reason.
        fields = {
            "kind": event.resource.kind,
            "namespace": event.namespace,
            "object": event.name,
            "reason": event.reason,
        }
        key = f"{event.namespace}/{event.name}".lstrip("/")
        log.log(level, "%s %s: %s", event.resource.kind, key, event.reason, extra=fields)
        self._backlog.append((event, time.time()))
        self._filled.set()

    async def run(self, wait_out_burst: Callable[[], Awaitable[None]]) -> None:
        while await self._filled.wait():
            self._filled.clear()
            while self._backlog:
                await wait_out_burst()
                await self._send(*self._backlog.popleft())

    async def _send(self, event: Event, at: float) -> None:
        target = {"apiVersion": event.resource.api_version, "kind": event.resource.kind, "name": event.name}
        target |= {"uid": event.uid, "namespace": event.namespace}
        body = kinds.EVENT.new(f"{event.name[:200].rstrip('.-')}.{time.time_ns():x}", event.namespace or "default") | {
            "involvedObject": target,
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message[:1024],
            "source": {"component": "slicewright"},
            "firstTimestamp": stamp(at),
            "lastTimestamp": stamp(at),
            "count": 1,
        }
        try:
            await self._kube.create(kinds.EVENT, body, brief=True)
        except (*FAILURES, NotLeader) as error:
            log.info("Dropped an Event for %s: %r", event.name, error)
