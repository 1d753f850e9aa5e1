"""A cache for the results of pure functions."""

from collections.abc import Callable, Hashable
from typing import Any


class Memo:
    """Caches results while its owner is unchanged, since thousands of jobs need the same ones."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get[V](self, key: Hashable, compute: Callable[[], V]) -> V:
        if key not in self._results:
            if len(self._results) > 8192:
                self.clear()
            self._results[key] = compute()
        return self._results[key]  # type: ignore[no-any-return]

    def clear(self) -> None:
        self._results.clear()
