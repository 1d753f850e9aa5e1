"""The views of one kind. Watches, listings and the replies to our own writes all feed a store, in any order."""

import logging
from collections.abc import Callable, Iterable, Sequence
from sys import intern

from slicewright.util.objects import Json, key_of, version_of
from slicewright.views.watched import Unreadable, WatchedKind

log = logging.getLogger(__name__)
_REMEMBERED_DELETIONS = 2048


class Store[V]:
    """An object that cannot be read is noted in `unreadable`, and keeps its last view if it had one."""

    def __init__(self, kind: WatchedKind[V]) -> None:
        self.kind = kind
        self.views: dict[str, V] = {}
        self.unreadable: dict[str, Unreadable] = {}
        self.versions: dict[str, int] = {}
        self.listed: bool | None = None  # False if the cluster does not serve the kind; None until that is known
        self.listeners: list[Callable[[str, V | None, V | None], None]] = []  # told the key, the old and the new view
        self.unreadable_listeners: list[Callable[[Unreadable | None, Unreadable | None], None]] = []
        self.listed_listeners: list[Callable[[], None]] = []
        self.on_last_view: Callable[[str, V], None] = lambda _key, _view: (
            None
        )  # only a watch shows an object's last state
        # Lets a new view learn from the old one. It is also told the version, and whether it came from a watch.
        self.refine: Callable[[V | None, V, int, bool], V] = lambda _old, new, _version, _watched: new
        self._deleted: dict[str, int] = {}

    def put(self, obj: Json, *, watched: bool = False) -> None:
        key, version = intern(key_of(obj)), version_of(obj)
        if not self.is_news(key, version):
            return
        self.versions[key] = version
        old, new = self.views.get(key), self.kind.view(obj)
        if isinstance(new, Unreadable):
            self._mark(key, new)
            # The last view says nothing about another object that has taken over the name.
            self._change(key, old if getattr(old, "uid", new.uid) == new.uid else None)
        else:
            self._change(key, None if new is None else self.refine(old, new, version, watched))
            self._mark(key, None)

    def is_news(self, key: str, version: int) -> bool:
        return version > (self.versions.get(key) or self._deleted.get(key, 0))

    def set(self, key: str, view: V, version: int) -> None:
        """Stores a view that the caller has derived, such as a job with the status that was just written."""
        if self.is_news(key, version):
            self.versions[key] = version
            self._change(key, view)

    def delete(self, obj: Json) -> None:
        """Takes a watch's last word on an object. The listeners see its final state before they see it go."""
        self.put(obj, watched=True)
        if self.versions.get(key := key_of(obj)) == version_of(obj) and key in self.views:
            self.on_last_view(key, self.views[key])
        self.drop(key, version_of(obj))

    def drop(self, key: str, version: int) -> None:
        """Records that the object was gone at this version."""
        if version < self.versions.get(key, 0):
            return
        self.versions.pop(key, None)
        # The deletion is remembered, since a reply to one of our requests may still bring an older copy.
        self._deleted[key] = max(version, self._deleted.pop(key, 0))
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            del self._deleted[next(iter(self._deleted))]
        self._change(key, None)
        self._mark(key, None)

    def put_all(self, objects: Sequence[Json]) -> list[str]:
        """Returns their keys."""
        for obj in objects:
            self.put(obj)
        return [key_of(obj) for obj in objects]

    def sweep(self, among: Iterable[str], present: Iterable[str], version: int) -> None:
        """Drops those of these keys that a listing at this version did not hold."""
        for key in set(among).difference(present):
            self.drop(key, version)

    def set_listed(self, listed: bool) -> None:
        if not listed:
            self.sweep(self.versions, (), max(self.versions.values(), default=0))
            self._deleted.clear()  # the objects may come back unchanged, if the kind is served again
        if listed != self.listed:
            self.listed = listed
            for listener in self.listed_listeners:
                listener()

    def _change(self, key: str, new: V | None) -> None:
        old = self.views.get(key)
        if old == new:
            return
        if new is None:
            del self.views[key]
        else:
            self.views[key] = new
        for listener in self.listeners:
            try:
                listener(key, old, new)
            except Exception:
                # One object must not end the watch of its kind, nor keep a change from the other listeners.
                log.exception("Could not handle a change of %s %s.", self.kind.resource.kind, key)

    def _mark(self, key: str, new: Unreadable | None) -> None:
        old = self.unreadable.pop(key, None)
        if new:
            self.unreadable[key] = new
        if old != new:
            for listener in self.unreadable_listeners:
                listener(old, new)
