"""Views of PersistentVolumeClaims, PersistentVolumes, StorageClasses and CSI drivers."""

import re
from dataclasses import dataclass

from slicewright.api import kinds, labels
from slicewright.api.disks import (
    CLASS_PREFIX,
    DISK_DRIVER,
    PROVISIONING_SUFFIX,
    SELECTED_NODE,
    VOLUME_LABEL,
    DiskIdentity,
    disk_identity,
)
from slicewright.api.kinds import CLAIM, DISK, STORAGE_CLASS, Resource
from slicewright.util.objects import Json
from slicewright.util.quantities import quantity
from slicewright.views.watched import WatchedKind, exists

_RANK_IN_POD_NAME = re.compile(r"-worker-(\d+-\d+)-\w{5}$")
_ZONE_KEYS = (labels.ZONE, "topology.gke.io/zone")


@dataclass(frozen=True, kw_only=True, slots=True)
class Claim:
    namespace: str
    name: str
    uid: str = ""
    modes: tuple[str, ...] = ()
    size: str = ""
    storage_class: str = ""
    disk: str = ""  # the PersistentVolume's name
    phase: str = "Bound"
    block: bool = False
    deleting: bool = False
    node: str = ""  # where the scheduler wants its disk
    identity: DiskIdentity | None = None  # of a pod's claim for a retained disk
    provisions_disk: bool = False  # Slicewright created this claim to provision a retained disk
    scratch_of: str = ""  # the uid of the pod whose scratch disk it has


def read_claim(obj: Json) -> Claim | None:
    meta, spec = obj["metadata"], obj["spec"]
    own_labels, storage_class = meta.get("labels") or {}, spec.get("storageClassName") or ""
    ours = kinds.is_ours(obj) and storage_class.startswith(CLASS_PREFIX)
    pod: Json = next((ref for ref in meta.get("ownerReferences") or () if ref["kind"] == "Pod"), {})
    source, rank, identity = spec.get("dataSourceRef") or {}, _RANK_IN_POD_NAME.search(pod.get("name", "")), None
    phase = (obj.get("status") or {}).get("phase", "Pending")
    scratch = ours and VOLUME_LABEL in own_labels and not source and phase == "Bound"
    if ours and rank and source.get("apiGroup") == labels.GROUP:
        identity = DiskIdentity(meta["namespace"], own_labels[labels.JOB], own_labels[VOLUME_LABEL], rank[1])
    elif pod and not scratch:
        return None
    return Claim(
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta["uid"],
        modes=tuple(spec["accessModes"]),
        size=spec["resources"]["requests"]["storage"],
        storage_class=storage_class,
        disk=spec.get("volumeName", ""),
        phase=phase,
        block=spec.get("volumeMode") == "Block",
        deleting="deletionTimestamp" in meta,
        node=(meta.get("annotations") or {}).get(SELECTED_NODE, ""),
        identity=identity,
        provisions_disk=ours and meta["name"].endswith(PROVISIONING_SUFFIX),
        scratch_of=pod.get("uid", "") if scratch else "",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Disk:
    """The view of a PersistentVolume."""

    name: str
    uid: str = ""
    driver: str = DISK_DRIVER
    storage_class: str = ""
    size: float = 0
    zones: frozenset[str] = frozenset()  # empty if the disk can be reached from any zone
    holder: str = ""  # the uid of the claim that has it, or had it last
    bound: bool = False
    identity: DiskIdentity | None = None
    scratch: bool = False  # of one of our classes, and deleted once no claim has it


def read_disk(obj: Json) -> Disk | None:
    meta, spec = obj["metadata"], obj["spec"]
    own_labels, claim = meta.get("labels") or {}, spec.get("claimRef") or {}
    identity = disk_identity(own_labels)
    storage_class = spec.get("storageClassName", "")
    scratch = (
        storage_class.startswith(CLASS_PREFIX)
        and not identity
        and not claim.get("name", "").endswith(PROVISIONING_SUFFIX)
    )
    bound = (obj.get("status") or {}).get("phase") == "Bound"
    # A scratch disk matters only if the operator may have to release it.
    if "deletionTimestamp" in meta or (scratch and not (bound and spec["persistentVolumeReclaimPolicy"] == "Delete")):
        return None
    terms = (spec.get("nodeAffinity") or {}).get("required", {}).get("nodeSelectorTerms", ())
    rules = (rule for term in terms for rule in term.get("matchExpressions", ()) if rule["operator"] == "In")
    return Disk(
        name=meta["name"],
        uid=meta["uid"],
        driver=(spec.get("csi") or {}).get("driver", ""),
        storage_class=storage_class,
        size=quantity(spec["capacity"]["storage"]),
        zones=frozenset(zone for rule in rules if rule["key"] in _ZONE_KEYS for zone in rule["values"]),
        holder=claim.get("uid", ""),
        bound=bound,
        identity=identity,
        scratch=scratch,
    )


def is_scratch(view: object) -> bool:
    return (isinstance(view, Claim) and bool(view.scratch_of)) or (isinstance(view, Disk) and view.scratch)


@dataclass(frozen=True, kw_only=True, slots=True)
class StorageClass:
    uid: str = ""
    ours: bool = False
    driver: str = DISK_DRIVER
    waits_for_pod: bool = True


def read_storage_class(obj: Json) -> StorageClass:
    return StorageClass(
        uid=obj["metadata"]["uid"],
        ours=kinds.is_ours(obj) and obj["metadata"]["name"].startswith(CLASS_PREFIX),
        driver=obj["provisioner"],
        waits_for_pod=obj.get("volumeBindingMode") == "WaitForFirstConsumer",
    )


CLAIMS = WatchedKind(CLAIM, read_claim)
DISKS = WatchedKind(DISK, read_disk)
STORAGE_CLASSES = WatchedKind(STORAGE_CLASS, read_storage_class)
CSI_DRIVERS = WatchedKind(Resource("storage.k8s.io/v1", "CSIDriver", "csidrivers"), exists)
