"""Views of Kueue's configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slicewright.api import kinds, labels
from slicewright.util.objects import Json, conditions, holds
from slicewright.util.quantities import quantity
from slicewright.util.selectors import Taint
from slicewright.util.text import excerpt
from slicewright.views.nodes import read_taints
from slicewright.views.watched import WatchedKind


@dataclass(frozen=True, kw_only=True, slots=True)
class Owned:
    name: str
    uid: str = ""
    ours: bool = True
    deleting: bool = False
    seen: bool = True  # Kueue has put its finalizer on, so it knows the object


def _is_labelled(obj: Json, key: str) -> bool:
    return str((obj["metadata"].get("labels") or {}).get(key)).lower() == "true"


def _owned(obj: Json) -> Json:
    meta = obj["metadata"]
    return {
        "name": meta["name"],
        "uid": meta.get("uid", ""),
        "ours": kinds.is_ours(obj),
        "deleting": "deletionTimestamp" in meta,
        "seen": bool(meta.get("finalizers")),
    }


@dataclass(frozen=True, kw_only=True, slots=True)
class Flavor(Owned):
    node_labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Json, ...] = ()
    topology: str = ""
    offering: str = ""
    adopt: bool = False
    gke_answer: str = ""

    @property
    def topology_labels(self) -> dict[str, str]:
        """Returns the node labels that confine the flavor's jobs to one shape, pool, slice or block."""
        return {key: value for key, value in sorted(self.node_labels.items()) if labels.is_topology_label(key)}


def read_flavor(obj: Json) -> Flavor:
    spec, meta = obj.get("spec") or {}, obj["metadata"]
    return Flavor(
        **_owned(obj),
        node_labels=spec.get("nodeLabels") or {},
        taints=read_taints(spec.get("nodeTaints")),
        tolerations=tuple(spec.get("tolerations") or ()),
        topology=spec.get("topologyName", ""),
        offering=(meta.get("labels") or {}).get(labels.OFFERING, ""),
        adopt=_is_labelled(obj, labels.ADOPT),
        gke_answer=(meta.get("annotations") or {}).get(labels.GKE_ANSWER, ""),
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class ClusterQueue(Owned):
    quotas: Mapping[str, Mapping[str, float]]  # flavor, then resource, in the order that Kueue tries them
    checks: Mapping[str, tuple[str, ...]]  # AdmissionCheck, and the flavors it is for
    namespaces: Json | None
    policy: tuple[str, str]  # queueing strategy and preemption
    cohort: str = ""
    shares: bool = False  # it has a cohort, or a setting for one
    ignored: bool = False  # its administrator lets Slicewright hand out the same hardware
    stopped: str = ""
    inactive: str = ""  # Kueue's message on why the queue is inactive


def _shares(spec: Json) -> bool:
    preemption = spec.get("preemption") or {}
    policies = {preemption.get("reclaimWithinCohort"), (preemption.get("borrowWithinCohort") or {}).get("policy")}
    flavors = (flavor for group in spec.get("resourceGroups") or () for flavor in group["flavors"])
    limits = (quota.keys() & {"borrowingLimit", "lendingLimit"} for flavor in flavors for quota in flavor["resources"])
    return bool(spec.get("cohortName") or policies - {None, "Never"} or any(limits))


def read_cluster_queue(obj: Json) -> ClusterQueue:
    spec, active = obj.get("spec") or {}, conditions(obj).get("Active", {})
    checks = (spec.get("admissionChecksStrategy") or {}).get("admissionChecks") or ()
    return ClusterQueue(
        **_owned(obj),
        quotas={
            flavor["name"]: {quota["name"]: quantity(quota["nominalQuota"]) for quota in flavor["resources"]}
            for group in spec.get("resourceGroups") or ()
            for flavor in group["flavors"]
        },
        checks={check["name"]: tuple(check.get("onFlavors") or ()) for check in checks},
        namespaces=spec.get("namespaceSelector"),
        policy=(spec.get("queueingStrategy", ""), (spec.get("preemption") or {}).get("withinClusterQueue", "")),
        cohort=spec.get("cohortName", ""),
        shares=_shares(spec),
        ignored=_is_labelled(obj, labels.IGNORE),
        stopped=_stopped(spec),
        inactive=excerpt(active.get("message", "")) if active.get("status") == "False" else "",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class LocalQueue(Owned):
    namespace: str
    cluster_queue: str
    stopped: str = ""


def read_local_queue(obj: Json) -> LocalQueue:
    spec = obj.get("spec") or {}
    return LocalQueue(
        **_owned(obj),
        namespace=obj["metadata"]["namespace"],
        cluster_queue=spec.get("clusterQueue", ""),
        stopped=_stopped(spec),
    )


def _stopped(spec: Json) -> str:
    return "" if spec.get("stopPolicy", "None") == "None" else str(spec["stopPolicy"])


@dataclass(frozen=True, kw_only=True, slots=True)
class Topology(Owned):
    levels: tuple[str, ...]


def read_topology(obj: Json) -> Topology:
    return Topology(**_owned(obj), levels=tuple(level["nodeLabel"] for level in obj["spec"]["levels"]))


@dataclass(frozen=True, kw_only=True, slots=True)
class Check(Owned):
    controller: str
    active: bool


def read_check(obj: Json) -> Check:
    return Check(**_owned(obj), controller=obj["spec"]["controllerName"], active=holds(conditions(obj), "Active"))


FLAVORS = WatchedKind(kinds.FLAVOR, read_flavor)
CLUSTER_QUEUES = WatchedKind(kinds.CLUSTER_QUEUE, read_cluster_queue)
LOCAL_QUEUES = WatchedKind(kinds.LOCAL_QUEUE, read_local_queue)
TOPOLOGIES = WatchedKind(kinds.TOPOLOGY, read_topology)
CHECKS = WatchedKind(kinds.CHECK, read_check)
PROVISIONING_CONFIGS = WatchedKind(kinds.PROVISIONING_CONFIG, lambda obj: Owned(**_owned(obj)))
PRIORITY_CLASSES = WatchedKind[int](kinds.PRIORITY_CLASS, lambda obj: int(obj["value"]))
