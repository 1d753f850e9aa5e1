"""Pools and plain Kubernetes objects that many tests need."""

from typing import Any

from slicewright.lab.api import Object

V6E_2X2 = {"name": "v6e-2x2", "machineType": "ct6e-standard-4t", "topology": "2x2"}
V6E_4X4 = {"name": "v6e-4x4", "machineType": "ct6e-standard-4t", "topology": "4x4"}
CUBES = {"name": "cube", "machineType": "tpu7x-standard-4t", "cubes": True}
A3_HIGH = {"name": "a3-high", "machineType": "a3-highgpu-8g"}
A3_MEGA = {"name": "a3-mega", "machineType": "a3-megagpu-8g"}
CPU = {"name": "cpu-np", "machineType": "n2-standard-32"}
SLICE_CHECK = {
    "kind": "AdmissionCheck",
    "metadata": {"name": "slices"},
    "spec": {"controllerName": "accelerator.gke.io/slice"},
    "status": {"conditions": [{"type": "Active", "status": "True"}]},
}


def pod_spec(*, tpus: int = 0, container: Object | None = None, **spec: Any) -> Object:
    main: Object = {"name": "main", "image": "example.com/train:v1"}
    if tpus:
        main["resources"] = {"limits": {"google.com/tpu": tpus}}
    return {"restartPolicy": "Never", "containers": [main | (container or {})]} | spec


def pod(name: str, annotations: dict[str, str] | None = None, **spec: Any) -> Object:
    return {"kind": "Pod", "metadata": {"name": name, "annotations": annotations}, "spec": pod_spec(**spec)}


def jobset(name: str, hosts: int, *, queue: str | None = None, **spec: Any) -> Object:
    """Made by hand, without the operator. Its pods are labelled so that `Cluster.pods(name)` finds them."""
    template = {"metadata": {"labels": {"slicewright.dev/job": name}}, "spec": pod_spec(**spec)}
    job = {"parallelism": hosts, "completions": hosts, "backoffLimit": 0, "template": template}
    return {
        "kind": "JobSet",
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue} if queue else {}},
        "spec": {"replicatedJobs": [{"name": "worker", "template": {"spec": job}}]},
    }


def tpu_queue(name: str, chips: int, *, node_labels: Object | None = None, check: str | None = None) -> list[Object]:
    """An administrator's ResourceFlavor, ClusterQueue and LocalQueue, all with this name."""
    flavors = [{"name": name, "resources": [{"name": "google.com/tpu", "nominalQuota": chips}]}]
    spec: Object = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": ["google.com/tpu"], "flavors": flavors}],
    }
    if check:
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": check}]}
    return [
        {"kind": "ResourceFlavor", "metadata": {"name": name}, "spec": {"nodeLabels": node_labels or {}}},
        {"kind": "ClusterQueue", "metadata": {"name": name}, "spec": spec},
        {"kind": "LocalQueue", "metadata": {"name": name}, "spec": {"clusterQueue": name}},
    ]
