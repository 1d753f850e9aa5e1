"""The names and labels of the storage objects that Slicewright creates or relies on."""

from collections.abc import Mapping
from typing import NamedTuple

from slicewright.api import labels

DISK_DRIVER = "pd.csi.storage.gke.io"
BUCKET_DRIVER = "gcsfuse.csi.storage.gke.io"
CLASS_PREFIX = "slicewright-hyperdisk-balanced"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
PROVISIONING_SUFFIX = ".new"  # ends the name of a provisioning claim; no pod's volume can have a dot in its name
VOLUME_LABEL = f"{labels.GROUP}/volume"


class DiskIdentity(NamedTuple):
    """Identifies the owner of a retained disk. It holds names, not UIDs, so it stays valid once the job is deleted."""

    namespace: str
    job: str
    volume: str
    rank: str  # slice and host, as in 0-3


IDENTITY_LABELS = tuple(f"{labels.GROUP}/{key}" for key in ("namespace", "job", "volume", "rank"))


def disk_identity(disk_labels: Mapping[str, str]) -> DiskIdentity | None:
    """Returns None for a PersistentVolume that is not a retained disk."""
    values = [disk_labels[key] for key in IDENTITY_LABELS if key in disk_labels]
    return DiskIdentity(*values) if len(values) == len(IDENTITY_LABELS) else None
