"""Empties a lab between tests, without waiting for the slow parts of Kubernetes."""

import time

from slicewright.lab.api import ALL, Api, ApiError, Object, in_parallel
from slicewright.lab.nodes import REAL

_SYSTEM = {"kube-system", "kueue-system", "jobset-system", "local-path-storage"}  # on kind, real pods run in them
LASTING_NAMESPACES = _SYSTEM | {"default", "kube-public", "kube-node-lease", "slicewright-system"}
# Owners come before what they would make again.
_WORK = ("CronAcceleratorJob", "AcceleratorJob", "JobSet", "Workload", "Job", "Pod", "ProvisioningRequest")
_FLEET = (
    "Node",
    "LocalQueue",
    "ClusterQueue",
    "Cohort",
    "ResourceFlavor",
    "Topology",
    "AdmissionCheck",
    "ProvisioningRequestConfig",
    "WorkloadPriorityClass",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "ComputeDomain",
    "ResourceClaim",
    "DeviceClass",
    "ResourceSlice",
)
_FOR_NODES = ("ClusterQueue", "ResourceFlavor", "Topology")
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_QUIET_SECONDS = 0.2
_TIMEOUT_SECONDS = 90


def remove_work(api: Api) -> None:
    _sweep(api, _WORK, quiet=0)
    # Their controller takes seconds, but nothing new can appear in them meanwhile.
    for namespace in api.list("Namespace", fields="status.phase=Active"):
        if namespace["metadata"]["name"] not in LASTING_NAMESPACES:
            api.delete("Namespace", namespace["metadata"]["name"])


def remove_fleet(api: Api, *, real_pools: bool = False) -> None:
    """The operator remakes its queues until it has seen the nodes go, so this ends only after a quiet moment."""
    kept = _FOR_NODES if real_pools else ()
    _sweep(api, tuple(kind for kind in _WORK + _FLEET if kind not in kept), quiet=_QUIET_SECONDS)


def _sweep(api: Api, kinds: tuple[str, ...], quiet: float) -> None:
    served = [kind for kind in kinds if api.serves(kind)]
    started = last_found = time.monotonic()
    while True:
        lists = in_parallel(lambda kind: api.request("GET", api.path(kind, namespace=ALL), accept=_METADATA), served)
        left = {
            kind: ours for kind, found in zip(served, lists, strict=True) if (ours := _simulated(found["items"] or []))
        }
        if not left and time.monotonic() - last_found >= quiet:
            return
        names = {kind: [obj["metadata"]["name"] for obj in objects] for kind, objects in left.items()}
        assert time.monotonic() - started < _TIMEOUT_SECONDS, f"Clean-up could not remove {names}"
        for kind, objects in left.items():
            in_parallel(lambda obj, kind=kind: _remove(api, kind, obj), objects)
            last_found = time.monotonic()
        time.sleep(0.02 if left else quiet)


def _simulated(objects: list[Object]) -> list[Object]:
    return [
        obj
        for obj in objects
        if obj["metadata"].get("namespace") not in _SYSTEM and REAL not in obj["metadata"].get("labels", {})
    ]


def _remove(api: Api, kind: str, obj: Object) -> None:
    metadata = obj["metadata"]
    name, namespace = metadata["name"], metadata.get("namespace")
    try:
        if "deletionTimestamp" in metadata and metadata.get("finalizers"):
            api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
        else:
            api.delete(kind, name, namespace, grace=0)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
