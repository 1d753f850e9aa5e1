"""Builds the volumes of a pod, and the storage objects behind them."""

import re
from collections.abc import Sequence

from slicewright.api import kinds, labels
from slicewright.api.disks import (
    BUCKET_DRIVER,
    CLASS_PREFIX,
    DISK_DRIVER,
    IDENTITY_LABELS,
    PROVISIONING_SUFFIX,
    SELECTED_NODE,
    VOLUME_LABEL,
    DiskIdentity,
)
from slicewright.api.kinds import CLAIM, DISK, STORAGE_CLASS
from slicewright.api.training import Hyperdisk, Volume
from slicewright.catalog.hyperdisk import gibibytes
from slicewright.core.model.write import Write
from slicewright.util.objects import Json
from slicewright.views.job import Job
from slicewright.views.storage import Claim, Disk

# The first annotation makes GKE add the GCS FUSE sidecar. The others lift its limits, which would throttle training.
FUSE_ANNOTATIONS = {"gke-gcsfuse/volumes": "true"} | {
    f"gke-gcsfuse/{resource}-limit": "0" for resource in ("cpu", "memory", "ephemeral-storage")
}
# Every process in the pod joins this group, so any user can write. The policy avoids a recursive chown at each start.
_WRITABLE = {"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}


def split_bucket(url: str) -> tuple[str, str]:
    return url.removeprefix("gs://").partition("/")[::2]


def mounted(job: Job, containers: Sequence[str]) -> Json:
    """Returns a patch that mounts the job's volumes in these containers."""
    volumes = job.spec.volumes
    mounts = [{"name": each.name, "mountPath": each.mount_path} | _read_only(each) for each in volumes]
    spec: Json = {
        "volumes": [{"name": each.name} | _source(job, each) for each in volumes],
        "containers": [{"name": name, "volumeMounts": mounts} for name in containers],
    }
    return {"spec": spec | ({} if all(each.claim_name for each in volumes) else {"securityContext": _WRITABLE})}


def _read_only(volume: Volume) -> Json:
    return {"readOnly": True} if volume.read_only else {}


def _source(job: Job, volume: Volume) -> Json:
    if volume.bucket:
        bucket, prefix = split_bucket(volume.bucket)
        attributes = {"bucketName": bucket, "mountOptions": "implicit-dirs" + (f",only-dir={prefix}" if prefix else "")}
        return {"csi": {"driver": BUCKET_DRIVER, "volumeAttributes": attributes} | _read_only(volume)}
    if not (disk := volume.hyperdisk_balanced):
        return {"persistentVolumeClaim": {"claimName": volume.claim_name} | _read_only(volume)}
    spec = _claim_spec(class_name(disk), f"{gibibytes(disk)}Gi")
    if disk.retain:
        # The disk driver ignores a claim with this data source, so Slicewright can bind it.
        spec["dataSourceRef"] = {"apiGroup": labels.GROUP, "kind": kinds.JOB.kind, "name": job.name}
    claim_labels = labels.OURS | {labels.JOB: job.name, VOLUME_LABEL: volume.name}
    return {"ephemeral": {"volumeClaimTemplate": {"metadata": {"labels": claim_labels}, "spec": spec}}}


def _claim_spec(storage_class: str, size: str) -> Json:
    resources = {"requests": {"storage": size}}
    return {"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class, "resources": resources}


def class_name(disk: Hyperdisk) -> str:
    """Returns a name that holds the IOPS and throughput, so equal disks share a class that its name can rebuild."""
    settings = (("iops", disk.iops), ("mibps", disk.throughput_mi_bps))
    return CLASS_PREFIX + "".join(f"-{figure}{unit}" for unit, figure in settings if figure)


def storage_class(name: str) -> Write:
    parameters = {"type": "hyperdisk-balanced"}
    if iops := re.search(r"-(\d+)iops", name):
        parameters["provisioned-iops-on-create"] = iops[1]
    if throughput := re.search(r"-(\d+)mibps", name):
        parameters["provisioned-throughput-on-create"] = f"{throughput[1]}Mi"
    body = STORAGE_CLASS.new(name, labels=labels.OURS) | {
        "provisioner": DISK_DRIVER,
        "parameters": parameters,
        "volumeBindingMode": "WaitForFirstConsumer",
        "reclaimPolicy": "Delete",
    }
    return Write.create(STORAGE_CLASS, body)


def provisioning_claim(claim: Claim) -> Write:
    """Creates a claim that provisions a disk at the pod's node. If the pod is deleted first, so is the unused disk."""
    name = claim.name + PROVISIONING_SUFFIX
    owner = {"apiVersion": CLAIM.api_version, "kind": CLAIM.kind, "name": claim.name, "uid": claim.uid}
    head = CLAIM.new(
        name, claim.namespace, labels=labels.OURS, annotations={SELECTED_NODE: claim.node}, ownerReferences=[owner]
    )
    body = head | {"spec": _claim_spec(claim.storage_class, claim.size)}
    return Write.create(CLAIM, body)


def bind_disk(disk: Disk, claim: Claim, identity: DiskIdentity) -> Write:
    """Binds the disk to the claim. The same write labels and retains it, so no pod ever has a disk without that."""
    holder = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid, "resourceVersion": None}
    patch = {
        "metadata": {"labels": labels.OURS | dict(zip(IDENTITY_LABELS, identity, strict=True))},
        "spec": {"claimRef": holder, "persistentVolumeReclaimPolicy": "Retain"},
    }
    return Write(DISK, disk.name, patch=patch)


def release(disk: Disk) -> Write:
    """Changes the uid in claimRef, so that Kubernetes sees the volume as released and the disk driver deletes it."""
    return Write(DISK, disk.name, patch={"spec": {"claimRef": {"uid": "released-by-slicewright"}}})
