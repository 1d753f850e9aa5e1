"""The views of one kind. Watches, listings and our own writes all feed it, in any order."""

import logging
from collections.abc import Callable, Iterable
from sys import intern

from slicewright.util.objects import Json, key_of
from slicewright.views.watched import WatchedKind

log = logging.getLogger(__name__)
_REMEMBERED_DELETIONS = 2048


class Store[V]:
    def __init__(self, kind: WatchedKind[V]) -> None:
        self.kind = kind
        self.views: dict[str, V] = {}
        self.versions: dict[str, int] = {}
        self.listed = False
        self.listeners: list[Callable[[str, V | None, V | None], None]] = []
        # Lets a view learn from the one before it: old, new, version, and whether it came in order from a watch.
        self.refine: Callable[[V | None, V, int, bool], V] = lambda _old, new, _version, _watched: new
        self._deleted: dict[str, int] = {}

    def put(self, obj: Json, *, watched: bool = False) -> None:
        key, version = intern(key_of(obj)), int(obj["metadata"].get("resourceVersion") or 1)
        if not self._is_news(key, version):
            return
        try:
            view = self.kind.read(obj)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            log.warning("Ignoring %s %s, which cannot be read: %r", self.kind.resource.kind, key, error)
            view = None
        self.set(key, view if view is None else self.refine(self.views.get(key), view, version, watched), version)

    def _is_news(self, key: str, version: int) -> bool:
        return version > (self.versions.get(key) or self._deleted.get(key, 0))

    def set(self, key: str, view: V | None, version: int) -> None:
        if self._is_news(key, version):
            self.versions[key] = version
            self._change(key, view)

    def drop(self, key: str, version: int) -> None:
        """The object was gone at this version."""
        if version < self.versions.get(key, 0):
            return
        self.versions.pop(key, None)
        # A reply to one of our requests may still bring an older copy.
        self._deleted[key] = max(version, self._deleted.pop(key, 0))
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            del self._deleted[next(iter(self._deleted))]
        self._change(key, None)

    def take_page(self, page: Json) -> list[str]:
        for obj in page["items"]:
            self.put(obj)
        return [key_of(obj) for obj in page["items"]]

    def sweep(self, among: Iterable[str], present: Iterable[str], version: int) -> None:
        """Drops what a listing at this version did not hold."""
        for key in set(among).difference(present):
            self.drop(key, version)

    def _change(self, key: str, new: V | None) -> None:
        old = self.views.get(key)
        if old == new:
            return
        if new is None:
            del self.views[key]
        else:
            self.views[key] = new
        for listener in self.listeners:
            listener(key, old, new)
