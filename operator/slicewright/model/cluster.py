"""The snapshot that decisions are made on."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from slicewright.model.gke import GoogleProblem
from slicewright.model.inventory import Inventory
from slicewright.model.kinds import Resource, Source
from slicewright.model.values import Json


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The operator's flags, as far as decisions depend on them."""

    namespaces: Json = field(default_factory=dict)  # who may use our queues
    images: Mapping[str, str] = field(default_factory=dict)  # replacements for helper images, by name


@dataclass(frozen=True, kw_only=True)
class Write:
    """One request: a create with `body`, a merge patch with `patch`, else a delete."""

    resource: Resource
    name: str
    namespace: str = ""
    body: Json | None = None
    patch: Json | None = None


@dataclass(frozen=True, kw_only=True)
class Lane:
    """Where we keep the quota of an offering."""

    cluster_queue: str
    flavor: str
    waiting_for: str = ""  # what Kueue still lacks before the flavor can be used


@dataclass(frozen=True, kw_only=True)
class Fleet:
    lanes: Mapping[str, Lane] = field(default_factory=dict)  # by offering id
    taken: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # administrators' ClusterQueues, likewise
    retired: tuple[str, ...] = ()  # flavors that only wait for their last job to end
    writes: tuple[Write, ...] = ()  # in the order that keeps every queue active


class Memo:
    """Results that hold for as long as their owner is unchanged. Thousands of jobs ask the same questions."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get[V](self, key: Hashable, compute: Callable[[], V]) -> V:
        if key not in self._results:
            if len(self._results) > 8192:
                self._results.clear()
            self._results[key] = compute()
        return self._results[key]  # type: ignore[no-any-return]


@dataclass(kw_only=True)
class Usage:
    """Who holds the hardware and who waits for it."""

    reserved: Counter[str] = field(default_factory=Counter)  # chips, by flavor
    busy: Counter[str] = field(default_factory=Counter)  # chips, by node
    holders: dict[str, dict[str, float]] = field(default_factory=dict)  # by flavor: Workloads, and when each was made
    lines: dict[str, dict[str, int]] = field(default_factory=dict)  # by offering: waiting jobs, and their chips
    strangers: dict[str, int] = field(default_factory=dict)  # chips of others' pods, on the few nodes just read
    leftover: frozenset[str] = frozenset()  # host names that run jobs of a retired flavor
    memo: Memo = field(default_factory=Memo)


@dataclass(frozen=True, kw_only=True)
class Cluster:
    views: Mapping[Source[Any], Mapping[str, Any]] = field(default_factory=dict)  # only the kinds that are installed
    settings: Settings = field(default_factory=Settings)
    inventory: Inventory = field(default_factory=Inventory)
    fleet: Fleet = field(default_factory=Fleet)
    usage: Usage = field(default_factory=Usage)
    # Where Compute Engine offers each machine type that has been asked about. None: there is nobody to ask.
    zones: Mapping[str, frozenset[str] | GoogleProblem] | None = None
    trouble: str = ""  # why the last write to Kueue failed
    memo: Memo = field(default_factory=Memo, init=False)

    def __getitem__[V](self, source: Source[V]) -> Mapping[str, V]:
        """Views by `namespace/name`, or by name alone."""
        return self.views.get(source, {})

    def has(self, source: Source[Any]) -> bool:
        return source in self.views
