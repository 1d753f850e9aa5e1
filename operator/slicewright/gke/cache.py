"""Remembers Google's answers, and for a short while its refusals."""

from collections.abc import Awaitable, Callable
from typing import cast

from async_lru import alru_cache

from slicewright.views.gke import GoogleProblem

_MOST_KEYS = 4096  # jobs choose some of the keys


class _Refused(Exception):
    """Carries a problem past the cache of answers, which keeps no exception."""


class Cache[T]:
    """Callers of one key share one fetch. Once a key has had an answer, a failed fetch gives that answer again."""

    def __init__(
        self, fetch: Callable[[str], Awaitable[T | GoogleProblem]], seconds: float | None, failure_seconds: float
    ) -> None:
        self._fetch = fetch
        self._last_good: dict[str, T] = {}
        self._answer = alru_cache(_MOST_KEYS, ttl=seconds)(self._fetch_answer)
        self.get = alru_cache(_MOST_KEYS, ttl=failure_seconds)(self._answer_or_problem)

    async def _fetch_answer(self, key: str) -> T:
        if isinstance(answer := await self._fetch(key), GoogleProblem):
            raise _Refused(answer)
        if len(self._last_good) >= _MOST_KEYS:
            del self._last_good[next(iter(self._last_good))]
        self._last_good[key] = answer
        return answer

    async def _answer_or_problem(self, key: str) -> T | GoogleProblem:
        try:
            return await self._answer(key)
        except _Refused as refused:
            return self._last_good.get(key, cast(GoogleProblem, refused.args[0]))

    async def close(self) -> None:
        await self.get.cache_close()
        await self._answer.cache_close()
