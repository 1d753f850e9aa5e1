"""The fields of a job that make its pods ready to train. Docstrings here become the CRD's descriptions."""

import posixpath
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, WithJsonSchema

from slicewright.api.schema import DNS_LABEL, Model, rules
from slicewright.util.objects import Json

_ONE_SOURCE = (
    "[has(self.hyperdiskBalanced), has(self.bucket), has(self.claimName)].exists_one(given, given)",
    "set exactly one of hyperdiskBalanced, bucket and claimName",
)
_DISTINCT_PATHS = (
    "self.all(a, self.exists_one(b, a.mountPath == b.mountPath))",
    "two volumes have the same mountPath: give each its own",
)
_BY_NAME: Json = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


def _tidy_size(value: object) -> str:
    """Normalises a size, so that `100 GiB` becomes `100Gi`."""
    text = re.sub(r"\s+", "", str(value))
    match = re.fullmatch(r"(?i)([\d.]+)([MGTP]i?)B?", text)
    return match[1] + match[2].capitalize() if match else text


def _tidy_path(text: str) -> str:
    return posixpath.normpath(re.sub("/+", "/", text.strip()))


def _tidy_bucket(text: str) -> str:
    return "gs://" + re.sub(r"(?i)^gs://", "", text.strip()).rstrip("/")


Size = Annotated[str, BeforeValidator(_tidy_size), WithJsonSchema({"x-kubernetes-int-or-string": True})]
Bucket = Annotated[str, Field(max_length=1024), AfterValidator(_tidy_bucket)]
Image = Annotated[str, Field(max_length=1024), AfterValidator(str.strip)]


class Hyperdisk(Model):
    size: Size
    """The size of each pod's disk, from 4Gi to 64Ti."""
    iops: int | None = Field(None, ge=2000, le=160_000)
    """From 3000 to 500 for each GiB. Default: Google's, 3000 and 6 for each GiB."""
    throughput_mi_bps: int | None = Field(None, ge=140, le=2400)
    """MiB/s, from iops/256 to iops/4. Default: Google's, 140 and 1.5 for each GiB."""
    retain: bool = False
    """Keeps each rank's disk over restarts and after the job is deleted. Otherwise every restart gets empty disks."""


class Volume(Model):
    model_config = ConfigDict(json_schema_extra=rules(_ONE_SOURCE))

    name: str = Field(max_length=63, pattern=DNS_LABEL)
    """The volume's name in the pod."""
    mount_path: Annotated[str, Field(min_length=1, max_length=512), AfterValidator(_tidy_path)]
    """Where the container sees it."""
    read_only: bool = False
    """Mounts it read-only."""
    hyperdisk_balanced: Hyperdisk | None = None
    """A Hyperdisk Balanced disk for each pod."""
    bucket: Bucket | None = None
    """A Cloud Storage bucket or a folder in one, as gs://name/prefix, mounted through GCS FUSE."""
    claim_name: Annotated[str, Field(max_length=253), AfterValidator(str.strip)] | None = None
    """A PersistentVolumeClaim that all pods share: Filestore, Lustre, Hyperdisk ML or any other."""


class Pathways(Model):
    headless: bool = False
    """Runs only Pathways, for a client elsewhere, until the job is stopped. The job's image is not run."""
    # The operator requires this field but the schema does not, so jobs stored without it can be read and restored.
    scratch_location: Bucket | None = None
    """Required. A gs:// folder of yours for Pathways' temporary files, which include compiled programs."""
    elastic_slices: int = Field(0, ge=0, le=1024)
    """How many slices may be missing while the program goes on. Default: 0."""
    max_slice_restarts: int | None = Field(None, ge=0, le=10_000)
    """How often the workers of a slice may restart before the attempt fails. Default: 4."""
    proxy_image: Image = ""
    """The proxy's image. Default: the operator's setting."""
    server_image: Image = ""
    """The image of the resource manager and the workers. Default: the operator's setting."""
    colocated_python_image: Image = ""
    """Adds a sidecar with this image to each worker, for colocated Python."""
    proxy_args: list[str] = Field([], max_length=256)
    """Further flags for the proxy."""
    server_args: list[str] = Field([], max_length=256)
    """Further flags for the resource manager."""
    worker_args: list[str] = Field([], max_length=256)
    """Further flags for the workers."""
    head_node_selector: dict[str, str] = Field({}, max_length=32)
    """Labels of the head's node. Default: any node without accelerators."""


class Training(Model):
    volumes: list[Volume] = Field([], max_length=30, json_schema_extra=_BY_NAME | rules(_DISTINCT_PATHS))
    """Disks, buckets and claims to mount."""
    fabric: Literal["Auto", "None"] = "Auto"
    """Auto (the default) gives jobs on several whole GPU hosts their machine's fast network. None opts out."""
    pathways: Pathways | None = None
    """Runs the job under Pathways: the container on a CPU node, and Pathways workers on the TPUs."""

    def dump(self) -> Json:
        fields = super().dump()
        # Fingerprints leave out empty fields, and `pathways: {}` does change the work.
        return fields | {"pathways": {"headless": False}} if fields.get("pathways") == {} else fields
