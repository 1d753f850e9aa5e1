"""Remembering Google's answers, and for a short while its refusals."""

import asyncio
from collections.abc import Awaitable, Callable

from slicewright.views.gke import GoogleProblem

FAILURE_SECONDS = 15
_MOST_KEYS = 4096  # keys can come from jobs


class Cache[T]:
    """Callers of one key share one fetch. Once a key has had an answer, a failed fetch gives that answer again."""

    def __init__(
        self, fetch: Callable[[str], Awaitable[T | GoogleProblem]], seconds: float, clock: Callable[[], float]
    ) -> None:
        self._fetch = fetch
        self._seconds = seconds
        self._clock = clock
        self._answers: dict[str, tuple[T | GoogleProblem, float]] = {}
        self._running: dict[str, asyncio.Task[T | GoogleProblem]] = {}

    async def get(self, key: str) -> T | GoogleProblem:
        if (known := self._answers.get(key)) and self._clock() < known[1]:
            return known[0]
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._refresh(key))
        # One caller giving up must not cancel the others.
        return await asyncio.shield(self._running[key])

    async def _refresh(self, key: str) -> T | GoogleProblem:
        try:
            answer = await self._fetch(key)
        finally:
            del self._running[key]
        seconds = self._seconds
        before = self._answers.pop(key, None)
        if isinstance(answer, GoogleProblem):
            seconds = FAILURE_SECONDS
            if before and not isinstance(before[0], GoogleProblem):
                answer = before[0]
        self._answers[key] = (answer, self._clock() + seconds)
        if len(self._answers) > _MOST_KEYS:
            del self._answers[next(iter(self._answers))]
        return answer

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
