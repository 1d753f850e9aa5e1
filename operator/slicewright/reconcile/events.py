"""Kubernetes Events. They repeat what status says, so they go last and may be dropped."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from slicewright.adapters.kube import FAILURES, Kube, NotLeader
from slicewright.model import kinds
from slicewright.model.values import stamp

log = logging.getLogger(__name__)
_BACKLOG = 2000


class Note(NamedTuple):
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
        self._backlog: deque[tuple[Note, float]] = deque(maxlen=_BACKLOG)
        self._filled = asyncio.Event()

    def post(self, note: Note) -> None:
        level = logging.WARNING if note.warning else logging.INFO
        # Messages may quote a program's last words or the API server's, so the log gets only the reason.
        fields = {"kind": note.resource.kind, "namespace": note.namespace, "object": note.name, "reason": note.reason}
        key = f"{note.namespace}/{note.name}".lstrip("/")
        log.log(level, "%s %s: %s", note.resource.kind, key, note.reason, extra=fields)
        self._backlog.append((note, time.time()))
        self._filled.set()

    async def run(self, give_way: Callable[[], Awaitable[None]]) -> None:
        while await self._filled.wait():
            self._filled.clear()
            while self._backlog:
                await give_way()
                await self._send(*self._backlog.popleft())

    async def _send(self, note: Note, at: float) -> None:
        target = {"apiVersion": note.resource.api_version, "kind": note.resource.kind, "name": note.name}
        target |= {"uid": note.uid, "namespace": note.namespace}
        body = kinds.EVENT.new(f"{note.name[:200].rstrip('.-')}.{time.time_ns():x}", note.namespace or "default") | {
            "involvedObject": target,
            "type": "Warning" if note.warning else "Normal",
            "reason": note.reason,
            "message": note.message[:1024],
            "source": {"component": "slicewright"},
            "firstTimestamp": stamp(at),
            "lastTimestamp": stamp(at),
            "count": 1,
        }
        try:
            await self._kube.create(kinds.EVENT, body, brief=True)
        except (*FAILURES, NotLeader) as error:
            log.info("Dropped an Event for %s: %r", note.name, error)
