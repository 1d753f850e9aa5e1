"""Builds the Kueue objects that Slicewright owns."""

from collections.abc import Mapping

from slicewright.api import kinds, labels
from slicewright.api.names import QUEUED_CHECK
from slicewright.util.objects import Json

POLICY = ("BestEffortFIFO", "LowerPriority")
# The flavor of pods that need no accelerator, such as the head of a Pathways job.
HELPERS = "helpers"


def offering_taint(offering: str) -> Json:
    """Returns a taint that no node has. It only makes Kueue charge a job to the flavor of its own offering."""
    return {"key": labels.OFFERING, "value": offering, "effect": "NoSchedule"}


def flavor_spec(offering: str, node_labels: Mapping[str, str], topology: str) -> Json:
    spec = {"nodeLabels": labels.without_topology_labels(node_labels), "nodeTaints": [offering_taint(offering)]}
    return {key: value for key, value in (spec | {"topologyName": topology}).items() if value}


def flavor(name: str, offering: str, spec: Json, gke_answer: str) -> Json:
    annotations = {labels.GKE_ANSWER: gke_answer} if gke_answer else {}
    flavor_labels = labels.OURS | {labels.OFFERING: offering}
    return kinds.FLAVOR.new(name, labels=flavor_labels, annotations=annotations) | {"spec": spec}


def requeue_trigger() -> Json:
    """Returns a flavor that makes Kueue retry every waiting job, as any new flavor with a Topology does.
    The flavor matches no node, and is later removed as stale."""
    name = "slicewright-reminder"
    return flavor(name, name, flavor_spec(name, {labels.OFFERING: name}, name), "")


def topology(name: str, levels: tuple[str, ...]) -> Json:
    spec = {"levels": [{"nodeLabel": level} for level in levels]}
    return kinds.TOPOLOGY.new(name, labels=labels.OURS) | {"spec": spec}


def _amount(number: float) -> str:
    return {1e9: "1G", 1e18: "1E"}.get(number) or str(int(number))


def cluster_queue_spec(
    quotas: Mapping[str, Mapping[str, float]], checks: Mapping[str, tuple[str, ...]], namespaces: Json
) -> Json:
    """Returns a ClusterQueue's spec. It also works as a merge patch, in which None removes a field."""
    flavors = [
        {"name": name, "resources": [{"name": each, "nominalQuota": _amount(limit)} for each, limit in quota.items()]}
        for name, quota in quotas.items()
    ]
    # There is one group, since Topology-Aware Scheduling takes all of a pod set's resources from one flavor.
    groups = [{"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}] if quotas else None
    strategy = [{"name": name, "onFlavors": list(on)} for name, on in checks.items()]
    return {
        "namespaceSelector": namespaces,
        "queueingStrategy": POLICY[0],
        "cohortName": None,
        "preemption": {"withinClusterQueue": POLICY[1]},
        "resourceGroups": groups,
        "admissionChecksStrategy": {"admissionChecks": strategy} if strategy else None,
    }


def cluster_queue(name: str, spec: Json) -> Json:
    return kinds.CLUSTER_QUEUE.new(name, labels=labels.OURS) | {
        "spec": {k: v for k, v in spec.items() if v is not None}
    }


def local_queue(name: str, namespace: str, cluster_queue: str) -> Json:
    return kinds.LOCAL_QUEUE.new(name, namespace, labels=labels.OURS) | {"spec": {"clusterQueue": cluster_queue}}


def provisioning_config() -> Json:
    selector = {"key": labels.PROVISIONING_REQUEST, "valueFromProvisioningClassDetail": "ResizeRequestName"}
    spec = {
        "provisioningClassName": "queued-provisioning.gke.io",
        "managedResources": [labels.TPU_RESOURCE, labels.GPU_RESOURCE],
        "podSetUpdates": {"nodeSelector": [selector]},
    }
    return kinds.PROVISIONING_CONFIG.new(QUEUED_CHECK, labels=labels.OURS) | {"spec": spec}


def provisioning_check() -> Json:
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": kinds.PROVISIONING_CONFIG.kind, "name": QUEUED_CHECK}
    spec = {"controllerName": labels.PROVISIONING_CONTROLLER, "parameters": parameters}
    return kinds.CHECK.new(QUEUED_CHECK, labels=labels.OURS) | {"spec": spec}
