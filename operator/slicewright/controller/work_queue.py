"""Decides which object is reconciled next.

The API server is the bottleneck, so passes that move hardware go before passes that only explain a wait.
At each priority, namespaces take turns, so that a burst in one starves no other.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from slicewright.kube.connection import NotLeader
from slicewright.kube.wire import FAILURES
from slicewright.views.watched import UnreadableObject

log = logging.getLogger(__name__)
URGENT_WORKERS = 64
LOW_PRIORITY_WORKERS = 8
_BURST_SECONDS = 0.25


class _FairQueue:
    def __init__(self) -> None:
        self._waiting: dict[str, dict[str, None]] = {}
        self._idle: list[asyncio.Future[None]] = []

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def add(self, key: str) -> None:
        self._waiting.setdefault(key.partition("/")[0], {})[key] = None
        self.wake_worker()

    def wake_worker(self) -> None:
        """Wakes only one idle worker, since dozens woken in vain would slow every job."""
        if self._idle and not (worker := self._idle.pop()).done():
            worker.set_result(None)

    def discard(self, key: str) -> None:
        namespace = key.partition("/")[0]
        if (keys := self._waiting.get(namespace)) and keys.pop(key, True) is None and not keys:
            del self._waiting[namespace]

    async def filled(self) -> None:
        while not self._waiting:
            self._idle.append(worker := asyncio.get_running_loop().create_future())
            await worker

    def pop(self) -> str | None:
        if not self._waiting:
            return None
        namespace = next(iter(self._waiting))
        keys = self._waiting.pop(namespace)
        key = next(iter(keys))
        del keys[key]
        if keys:
            self._waiting[namespace] = keys
        return key


class WorkQueue:
    """Runs `work` for each key that is woken. It never runs twice at once for a key, and retries after a back-off."""

    def __init__(self, work: Callable[[str], Awaitable[None]]) -> None:
        self._work = work
        self._urgent, self._low_priority = _FairQueue(), _FairQueue()
        self._running: dict[str, bool | None] = {}  # whether it was woken meanwhile, and if so whether urgently
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, tuple[int, str]] = {}  # how many passes in a row have failed, and the last error
        self._burst_until = 0.0
        self.observers: list[Callable[[float, bool], None]] = []  # told each pass's seconds and whether it failed

    def __len__(self) -> int:
        return len(self._urgent) + len(self._low_priority) + len(self._running)

    def wake(self, key: str, *, urgent: bool = True) -> None:
        if key in self._running:
            self._running[key] = urgent or bool(self._running[key])
        else:
            (self._urgent if urgent else self._low_priority).add(key)

    def wake_in(self, key: str, seconds: float) -> None:
        """Wakes the key after a delay. Only a key's earliest timer is kept, so each pass must set its next one."""
        loop = asyncio.get_running_loop()
        if old := self._timers.get(key):
            if old.when() <= loop.time() + seconds:
                return
            old.cancel()
        self._timers[key] = loop.call_later(max(seconds, 0.002), self._on_timer, key)

    def _on_timer(self, key: str) -> None:
        del self._timers[key]
        self.wake(key)

    def failures(self, key: str) -> int:
        """Returns how many of the key's latest passes have failed in a row."""
        return self._failures.get(key, (0, ""))[0]

    def forget(self, key: str) -> None:
        self._failures.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def note_burst(self) -> None:
        """Notes that JobSets are being created, so that writes of low priority yield for a moment."""
        self._burst_until = time.monotonic() + _BURST_SECONDS

    async def wait_out_burst(self) -> None:
        while (left := self._burst_until - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)

    async def run(self, urgent: int = URGENT_WORKERS, low_priority: int = LOW_PRIORITY_WORKERS) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(urgent):
                tasks.create_task(self._serve(self._urgent, yields=False))
            # One low-priority worker never yields, so that status writes are slowed and never stopped.
            for number in range(low_priority):
                tasks.create_task(self._serve(self._low_priority, yields=number > 0))

    async def _serve(self, queue: _FairQueue, *, yields: bool) -> None:
        while True:
            await queue.filled()
            if yields and self._burst_until > time.monotonic():
                queue.wake_worker()
                await self.wait_out_burst()
            if (key := queue.pop()) is None:
                continue
            if key in self._running:
                self.wake(key, urgent=queue is self._urgent)
                continue
            self._urgent.discard(key)
            self._low_priority.discard(key)
            self._running[key] = None
            await self._pass(key)
            if (again := self._running.pop(key)) is not None:
                self.wake(key, urgent=again)
            await asyncio.sleep(0)  # most passes never wait, and must not shut out the watches

    async def _pass(self, key: str) -> None:
        began = time.monotonic()
        try:
            await self._work(key)
            self._failures.pop(key, None)
        except Exception as error:
            failures, before = self.failures(key) + 1, self._failures.get(key)
            self._failures[key] = failures, repr(error)
            if not before or before[1] != repr(error):
                expected = isinstance(error, (*FAILURES, NotLeader, UnreadableObject))
                log.warning("Could not reconcile %s: %r", key, error, exc_info=not expected, extra={"key": key})
            self.wake_in(key, min(0.1 * 2 ** min(failures, 10), 30))
        for observer in self.observers:
            observer(time.monotonic() - began, key in self._failures)
