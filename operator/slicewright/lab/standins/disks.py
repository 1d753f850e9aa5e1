"""Stands in for the Persistent Disk driver. Each claim gets a zonal volume, deleted with it unless it is retained."""

import asyncio
import shutil

from slicewright.lab.api import Object
from slicewright.lab.fleet import DISK_DRIVER
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import is_real
from slicewright.lab.real import DISKS
from slicewright.lab.standins.kube import NODES, Kube, Worker

_CLAIMS = "/api/v1/persistentvolumeclaims"
_VOLUMES = "/api/v1/persistentvolumes"
_ZONE = "topology.gke.io/zone"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


class DiskDriver:
    def __init__(self, kube: Kube, lab: LabDir) -> None:
        self._kube = kube
        self._lab = lab
        self._nodes = kube.watch(NODES)
        self._drivers = kube.watch("/apis/storage.k8s.io/v1/csidrivers")
        self._classes = kube.watch("/apis/storage.k8s.io/v1/storageclasses")
        claims = Worker(kube, kube.watch(_CLAIMS), self._provision)
        self._drivers.listeners.append(claims.wake_all)
        self._classes.listeners.append(claims.wake_all)
        Worker(kube, kube.watch(_VOLUMES), self._reclaim)

    async def _provision(self, claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        annotations = metadata.get("annotations", {})
        storage_class = self._classes.objects.get(spec.get("storageClassName"))
        # Kubernetes sets this annotation once the claim is ready for a volume, so after a node is chosen.
        ours = annotations.get("volume.kubernetes.io/storage-provisioner") == DISK_DRIVER
        if not ours or not storage_class or DISK_DRIVER not in self._drivers.objects:
            return
        if spec.get("volumeName") or "deletionTimestamp" in metadata:
            return
        # As with the real driver, a claim with a source that it does not know is left to that source's controller.
        if spec.get("dataSourceRef", {}).get("apiGroup") not in (None, "", "snapshot.storage.k8s.io"):
            return
        name = f"pvc-{metadata['uid']}"
        volume: Object = {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": DISK_DRIVER, "volumeHandle": name, "volumeAttributes": storage_class.get("parameters")},
        }
        node = self._nodes.objects.get(annotations.get("volume.kubernetes.io/selected-node"))
        if node and is_real(node):
            # A real kubelet has no such driver, so it gets a folder that all real nodes share.
            del volume["csi"]
            volume["hostPath"] = {"path": f"{DISKS}/{name}", "type": "DirectoryOrCreate"}
        if zone := node and node["metadata"].get("labels", {}).get(_ZONE):
            term = {"matchExpressions": [{"key": _ZONE, "operator": "In", "values": [zone]}]}
            volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        made = {"metadata": {"name": name, "annotations": {_PROVISIONED_BY: DISK_DRIVER}}, "spec": volume}
        await self._kube.create(_VOLUMES, made)

    async def _reclaim(self, volume: Object) -> None:
        if (
            volume["metadata"].get("annotations", {}).get(_PROVISIONED_BY) == DISK_DRIVER
            and volume["status"].get("phase") == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        ):
            await asyncio.to_thread(shutil.rmtree, self._lab.disks / volume["metadata"]["name"], ignore_errors=True)
            await self._kube.delete(_VOLUMES, volume)
