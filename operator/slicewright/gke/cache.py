"""Caches the answers of Google's APIs, and for a short time their failures."""

from collections.abc import Awaitable, Callable
from typing import cast

from async_lru import alru_cache

from slicewright.views.gke import GoogleProblem

_MAX_KEYS = 4096  # jobs choose some of the keys


class _FetchFailed(Exception):
    """Carries a GoogleProblem through the cache of answers, which does not store exceptions."""


class Cache[T]:
    """Shares one fetch among the callers of a key. If a fetch fails, they get the key's last good answer, if any."""

    def __init__(
        self, fetch: Callable[[str], Awaitable[T | GoogleProblem]], seconds: float | None, failure_seconds: float
    ) -> None:
        self._fetch = fetch
        self._last_good: dict[str, T] = {}
        self._answer = alru_cache(_MAX_KEYS, ttl=seconds)(self._fetch_answer)
        self.get = alru_cache(_MAX_KEYS, ttl=failure_seconds)(self._answer_or_problem)

    async def _fetch_answer(self, key: str) -> T:
        if isinstance(answer := await self._fetch(key), GoogleProblem):
            raise _FetchFailed(answer)
        if len(self._last_good) >= _MAX_KEYS:
            del self._last_good[next(iter(self._last_good))]
        self._last_good[key] = answer
        return answer

    async def _answer_or_problem(self, key: str) -> T | GoogleProblem:
        try:
            return await self._answer(key)
        except _FetchFailed as failure:
            return self._last_good.get(key, cast(GoogleProblem, failure.args[0]))

    async def close(self) -> None:
        await self.get.cache_close()
        await self._answer.cache_close()
