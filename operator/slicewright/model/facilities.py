"""Views of the storage and networks that pods may need."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from slicewright.model import kinds, labels
from slicewright.model.kinds import Resource, Source
from slicewright.model.values import Json, conditions, quantity

DISK_DRIVER = "pd.csi.storage.gke.io"
BUCKET_DRIVER = "gcsfuse.csi.storage.gke.io"
CLASS_PREFIX = "slicewright-hyperdisk-balanced"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
ORDER_SUFFIX = ".new"  # of the claim that has a retained disk made; no pod's volume can have a dot in its name
VOLUME_LABEL = f"{labels.GROUP}/volume"

CLAIM = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
DISK = Resource("v1", "PersistentVolume", "persistentvolumes")
STORAGE_CLASS = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses")
CLAIM_TEMPLATE = Resource("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
COMPUTE_DOMAIN = Resource("resource.nvidia.com/v1beta1", "ComputeDomain", "computedomains")

_RANK_IN_POD_NAME = re.compile(r"-worker-(\d+-\d+)-\w{5}$")
_ZONE_KEYS = (labels.ZONE, "topology.gke.io/zone")


class Seat(NamedTuple):
    """Whose a retained disk is. It goes by names, so it outlives the job."""

    namespace: str
    job: str
    volume: str
    rank: str  # slice and host, as in 0-3


SEAT_LABELS = tuple(f"{labels.GROUP}/{field}" for field in Seat._fields)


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
    seat: Seat | None = None  # of a pod's claim for a retained disk
    order: bool = False  # we made it, to have a retained disk made
    scratch_of: str = ""  # the uid of the pod whose scratch disk it has


def read_claim(obj: Json) -> Claim | None:
    meta, spec = obj["metadata"], obj["spec"]
    marks, storage_class = meta.get("labels") or {}, spec.get("storageClassName") or ""
    ours = kinds.is_ours(obj) and storage_class.startswith(CLASS_PREFIX)
    pod: Json = next((ref for ref in meta.get("ownerReferences") or () if ref["kind"] == "Pod"), {})
    source, rank, seat = spec.get("dataSourceRef") or {}, _RANK_IN_POD_NAME.search(pod.get("name", "")), None
    phase = (obj.get("status") or {}).get("phase", "Pending")
    scratch = ours and VOLUME_LABEL in marks and not source and phase == "Bound"
    if ours and rank and source.get("apiGroup") == labels.GROUP:
        seat = Seat(meta["namespace"], marks[labels.JOB], marks[VOLUME_LABEL], rank[1])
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
        seat=seat,
        order=ours and meta["name"].endswith(ORDER_SUFFIX),
        scratch_of=pod.get("uid", "") if scratch else "",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Disk:
    """A PersistentVolume."""

    name: str
    uid: str = ""
    driver: str = DISK_DRIVER
    storage_class: str = ""
    size: float = 0
    zones: frozenset[str] = frozenset()  # none: it can be reached from anywhere
    holder: str = ""  # the uid of the claim that has it, or had it last
    bound: bool = False
    seat: Seat | None = None
    scratch: bool = False  # of one of our classes, and deleted once no claim has it


def read_disk(obj: Json) -> Disk | None:
    meta, spec = obj["metadata"], obj["spec"]
    marks, claim = meta.get("labels") or {}, spec.get("claimRef") or {}
    seat = Seat(*(marks[key] for key in SEAT_LABELS)) if marks.keys() >= set(SEAT_LABELS) else None
    storage_class = spec.get("storageClassName", "")
    scratch = storage_class.startswith(CLASS_PREFIX) and not seat and not claim.get("name", "").endswith(ORDER_SUFFIX)
    bound = (obj.get("status") or {}).get("phase") == "Bound"
    # Only a scratch disk that we may have to release is of interest.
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
        seat=seat,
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


def read_network(obj: Json) -> str | None:
    """The name of the GKENetworkParamSet, for a working network that hands a whole NIC to a pod."""
    spec = obj.get("spec") or {}
    if spec.get("type") != "Device" or conditions(obj).get("Ready", {}).get("status") == "False":
        return None
    return str((spec.get("parametersRef") or {}).get("name", ""))


@dataclass(frozen=True, slots=True)
class Installer:
    """A DaemonSet that prepares GPU nodes for a fabric."""

    role: str
    version: str = ""  # of its NCCL plugin


# Known by name or by image, since either may have been changed.
_ROLES = {
    "nccl-tcpxo-installer": re.compile("nccl-tcpxo-|nccl-fastrak-|gpudirect-tcpxo/nccl-plugin"),
    "nccl-tcpx-installer": re.compile("nccl-tcpx-|gpudirect-tcpx/nccl-plugin"),
    "nccl-rdma-installer": re.compile("nccl-rdma-|nccl-plugin-gib"),
    "device-injector": re.compile("device-injector"),
}


def read_installer(obj: Json) -> Installer | None:
    pod = obj["spec"]["template"]["spec"]
    images = [each.get("image", "") for each in (*pod.get("initContainers", ()), *pod["containers"])]
    text = " ".join([obj["metadata"]["name"], *images])
    role = next((role for role, pattern in _ROLES.items() if pattern.search(text)), None)
    version = re.search(r"nccl-plugin[\w-]*:(v[\d.]+\d)", text)
    return Installer(role, version[1] if version else "") if role else None


def _exists(_: Json) -> bool:
    return True


CLAIMS = Source(CLAIM, read_claim)
DISKS = Source(DISK, read_disk)
STORAGE_CLASSES = Source(STORAGE_CLASS, read_storage_class)
CSI_DRIVERS = Source(Resource("storage.k8s.io/v1", "CSIDriver", "csidrivers"), _exists)
DEVICE_CLASSES = Source(Resource("resource.k8s.io/v1", "DeviceClass", "deviceclasses"), _exists)
INSTALLERS = Source(Resource("apps/v1", "DaemonSet", "daemonsets"), read_installer)
NETWORKS = Source(Resource("networking.gke.io/v1", "Network", "networks"), read_network)
DEVICE_MODES = Source[str](
    Resource("networking.gke.io/v1", "GKENetworkParamSet", "gkenetworkparamsets"),
    lambda obj: (obj.get("spec") or {}).get("deviceMode"),
)
FACILITIES: tuple[Source[Any], ...] = (
    *(CLAIMS, DISKS, STORAGE_CLASSES, CSI_DRIVERS),
    *(DEVICE_CLASSES, INSTALLERS, NETWORKS, DEVICE_MODES),
)
