"""The snapshot that decisions are made on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from slicewright.core.model.supply import Inventory
from slicewright.core.model.usage import Usage
from slicewright.core.model.write import Write
from slicewright.util.memo import Memo
from slicewright.util.objects import Json
from slicewright.views.gke import GoogleProblem
from slicewright.views.watched import Unreadable, UnreadableObject, WatchedKind


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The operator's flags that affect decisions."""

    namespaces: Json = field(default_factory=dict)  # selects the namespaces that may use our queues
    images: Mapping[str, str] = field(default_factory=dict)  # replacements for helper images, by name


@dataclass(frozen=True, kw_only=True)
class ManagedQuota:
    """The ClusterQueue and the flavor in which Slicewright keeps an offering's quota."""

    cluster_queue: str
    flavor: str
    waiting_for: str = ""  # what Kueue still lacks before the flavor can be used


@dataclass(frozen=True, kw_only=True)
class QuotaPlan:
    managed: Mapping[str, ManagedQuota] = field(default_factory=dict)  # by offering id
    administered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # others' ClusterQueues, by offering
    retired: tuple[str, ...] = ()  # flavors that only wait for their last job to end
    writes: tuple[Write, ...] = ()  # in the order that keeps every queue active

    def flavor_of(self, offering: str) -> str | None:
        return self.managed[offering].flavor if offering in self.managed else None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """What is known about the cluster. Decisions only read it."""

    views: Mapping[WatchedKind[Any], Mapping[str, Any]] = field(default_factory=dict)  # only of installed kinds
    unreadable: Mapping[WatchedKind[Any], Mapping[str, Unreadable]] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    inventory: Inventory = field(default_factory=Inventory)
    quota: QuotaPlan = field(default_factory=QuotaPlan)
    usage: Usage = field(default_factory=Usage)
    # The zones that offer each machine type asked about so far. None means that Compute Engine cannot be asked.
    zones: Mapping[str, frozenset[str] | GoogleProblem] | None = None
    retired_hosts: frozenset[str] = frozenset()  # host names that run jobs of a retired flavor
    quota_error: str = ""  # why the last write to Kueue failed
    memo: Memo = field(default_factory=Memo, init=False)

    def __getitem__[V](self, kind: WatchedKind[V]) -> Mapping[str, V]:
        """Returns the views by `namespace/name`, or by name alone. To learn that an object is absent, use `get`."""
        return self.views.get(kind, {})

    def has(self, kind: WatchedKind[Any]) -> bool:
        return kind in self.views

    def get[V](self, kind: WatchedKind[V], key: str) -> V | None:
        """Returns None only if the object is absent. Raises UnreadableObject if it exists and was never read."""
        view = self[kind].get(key)
        if view is None and (found := self.unreadable.get(kind, {}).get(key)):
            raise UnreadableObject(found)
        return view

    def unknown(self, *kinds: WatchedKind[Any]) -> list[Unreadable]:
        """Returns the objects of these kinds that exist and have no view, since no version of them could be read."""
        return [each for kind in kinds for key, each in self.unreadable.get(kind, {}).items() if key not in self[kind]]
