"""The view of a Node. It leaves out heartbeats and images, so that changes to them trigger no reconcile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from sys import intern

from slicewright.api import kinds, labels
from slicewright.util.objects import Json, conditions, holds
from slicewright.util.quantities import quantity
from slicewright.util.selectors import Taint
from slicewright.util.times import seconds
from slicewright.views.watched import WatchedKind

_LIFECYCLE_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "cloud.google.com/impending-node")
_LOST_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")


@dataclass(frozen=True, kw_only=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...] = ()  # without those that come and go with the node's health
    allocatable: Mapping[str, float]
    installed: int = 0  # the number of chips, including broken ones
    ready: bool = True
    unready_since: float = 0  # 0 if it is ready, or if only a taint says that it is not
    cordoned: bool = False

    @property
    def usable(self) -> bool:
        return self.ready and not self.cordoned

    @property
    def hostname(self) -> str:
        return self.labels.get(labels.HOSTNAME, self.name)

    def chips(self, resource: str) -> int:
        return math.ceil(self.allocatable.get(resource, 0))

    def has_healthy_partition(self, level: str) -> bool:
        """Returns whether GKE lets jobs use the partition of this level that the node is in."""
        return self.labels.get(labels.state_key(level)) not in labels.BAD_PARTITION_STATES


def read_taints(taints: list[Json] | None) -> tuple[Taint, ...]:
    """Returns the taints that keep pods off a node, which excludes those with PreferNoSchedule."""
    return tuple(
        Taint(key=intern(taint["key"]), value=intern(taint.get("value", "")), effect=intern(taint["effect"]))
        for taint in taints or ()
        if taint["effect"] != "PreferNoSchedule"
    )


@lru_cache(maxsize=256)
def _allocatable(amounts: tuple[tuple[str, str], ...]) -> Mapping[str, float]:
    """Nodes of one machine type share the result, which saves megabytes in a large cluster."""
    return {name: quantity(amount) for name, amount in amounts}


def read_node(obj: Json) -> Node:
    spec, status = obj.get("spec") or {}, obj.get("status") or {}
    taints = read_taints(spec.get("taints"))
    lasting = tuple(taint for taint in taints if not taint.key.startswith(_LIFECYCLE_TAINTS))
    capacity, found = status.get("capacity") or {}, conditions(obj)
    ready = holds(found, "Ready")
    return Node(
        name=obj["metadata"]["name"],
        labels={intern(key): intern(value) for key, value in (obj["metadata"].get("labels") or {}).items()},
        taints=lasting,
        allocatable=_allocatable(tuple((status.get("allocatable") or {}).items())),
        installed=int(max(quantity(capacity.get(name, 0)) for name in (labels.TPU_RESOURCE, labels.GPU_RESOURCE))),
        ready=ready and not any(taint.key in _LOST_TAINTS for taint in taints),
        unready_since=0 if ready else seconds(found.get("Ready", {}).get("lastTransitionTime")),
        cordoned=bool(spec.get("unschedulable")) or len(lasting) < len(taints),
    )


NODES = WatchedKind(kinds.NODE, read_node)
NAMESPACES = WatchedKind[Mapping[str, str]](kinds.NAMESPACE, lambda obj: obj["metadata"].get("labels") or {})
