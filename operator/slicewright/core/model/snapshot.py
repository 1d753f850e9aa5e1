"""The snapshot that decisions are made on."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from slicewright.core.model.supply import Inventory
from slicewright.core.model.write import Write
from slicewright.util.memo import Memo
from slicewright.util.objects import Json
from slicewright.views.gke import GoogleProblem
from slicewright.views.watched import WatchedKind


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The operator's flags, as far as decisions depend on them."""

    namespaces: Json = field(default_factory=dict)  # who may use our queues
    images: Mapping[str, str] = field(default_factory=dict)  # replacements for helper images, by name


@dataclass(frozen=True, kw_only=True)
class ManagedQuota:
    """Where we keep the quota of an offering."""

    cluster_queue: str
    flavor: str
    waiting_for: str = ""  # what Kueue still lacks before the flavor can be used


@dataclass(frozen=True, kw_only=True)
class QuotaPlan:
    managed: Mapping[str, ManagedQuota] = field(default_factory=dict)  # by offering id
    administered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # administrators' ClusterQueues, likewise
    retired: tuple[str, ...] = ()  # flavors that only wait for their last job to end
    writes: tuple[Write, ...] = ()  # in the order that keeps every queue active


@dataclass(kw_only=True)
class Usage:
    """Who holds the hardware and who waits for it."""

    reserved: Counter[str] = field(default_factory=Counter)  # chips, by flavor
    busy: Counter[str] = field(default_factory=Counter)  # chips, by node
    holders: dict[str, dict[str, float]] = field(default_factory=dict)  # by flavor: Workloads, and when each was made
    lines: dict[str, dict[str, int]] = field(default_factory=dict)  # by offering: waiting jobs, and their chips
    unmanaged: dict[str, int] = field(default_factory=dict)  # chips of others' pods, on the few nodes just read
    retired_hosts: frozenset[str] = frozenset()  # host names that run jobs of a retired flavor
    memo: Memo = field(default_factory=Memo)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    views: Mapping[WatchedKind[Any], Mapping[str, Any]] = field(
        default_factory=dict
    )  # only the kinds that are installed
    settings: Settings = field(default_factory=Settings)
    inventory: Inventory = field(default_factory=Inventory)
    quota: QuotaPlan = field(default_factory=QuotaPlan)
    usage: Usage = field(default_factory=Usage)
    # Where Compute Engine offers each machine type that has been asked about. None: there is nobody to ask.
    zones: Mapping[str, frozenset[str] | GoogleProblem] | None = None
    quota_error: str = ""  # why the last write to Kueue failed
    memo: Memo = field(default_factory=Memo, init=False)

    def __getitem__[V](self, kind: WatchedKind[V]) -> Mapping[str, V]:
        """Views by `namespace/name`, or by name alone."""
        return self.views.get(kind, {})

    def has(self, kind: WatchedKind[Any]) -> bool:
        return kind in self.views
