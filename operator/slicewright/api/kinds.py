"""The kinds of Kubernetes object that Slicewright uses, and their API paths."""

from dataclasses import dataclass

from slicewright.api.labels import GROUP, MANAGED_BY, MANAGER
from slicewright.util.objects import Json

ONLY_OURS = f"{MANAGED_BY}={MANAGER}"


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    kind: str
    plural: str

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis/" if "/" in self.api_version else "/api/"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")

    def as_controller(self, name: str, uid: str) -> Json:
        """Returns the owner reference for an object that this one controls."""
        owner = {"apiVersion": self.api_version, "kind": self.kind, "name": name, "uid": uid}
        return owner | {"controller": True, "blockOwnerDeletion": True}

    def new(self, name: str, namespace: str = "", **metadata: object) -> Json:
        scope = {"namespace": namespace} if namespace else {}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": name} | scope | metadata}


def kueue(kind: str, plural: str = "") -> Resource:
    return Resource("kueue.x-k8s.io/v1beta2", kind, plural or kind.lower() + "s")


def is_ours(obj: Json) -> bool:
    return bool((obj["metadata"].get("labels") or {}).get(MANAGED_BY) == MANAGER)


JOB = Resource(f"{GROUP}/v1alpha1", "AcceleratorJob", "acceleratorjobs")
JOBSET = Resource("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
BATCH_JOB = Resource("batch/v1", "Job", "jobs")
POD = Resource("v1", "Pod", "pods")
NODE = Resource("v1", "Node", "nodes")
EVENT = Resource("v1", "Event", "events")
NAMESPACE = Resource("v1", "Namespace", "namespaces")
WORKLOAD = kueue("Workload")
FLAVOR = kueue("ResourceFlavor")
CLUSTER_QUEUE = kueue("ClusterQueue")
LOCAL_QUEUE = kueue("LocalQueue")
TOPOLOGY = kueue("Topology", "topologies")
CHECK = kueue("AdmissionCheck")
PROVISIONING_CONFIG = kueue("ProvisioningRequestConfig")
PRIORITY_CLASS = kueue("WorkloadPriorityClass", "workloadpriorityclasses")
CLAIM = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
DISK = Resource("v1", "PersistentVolume", "persistentvolumes")
STORAGE_CLASS = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses")
CLAIM_TEMPLATE = Resource("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
COMPUTE_DOMAIN = Resource("resource.nvidia.com/v1beta1", "ComputeDomain", "computedomains")
CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")
CRON = Resource(JOB.api_version, "CronAcceleratorJob", "cronacceleratorjobs")
