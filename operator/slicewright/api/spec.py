"""The spec of an AcceleratorJob. Docstrings here become the CRD's descriptions."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, WithJsonSchema

from slicewright.api.hardware import Capacity, tidy_shape
from slicewright.api.schema import DNS_NAME, Model, Opaque, Quantity, rules
from slicewright.api.training import Training
from slicewright.api.versions import respelled, versions

_YEAR = 365 * 24 * 3600
_CAPACITIES = {capacity.lower(): capacity for capacity in Capacity}
_CAPACITY_RULE = (
    "self.matches('(?i)^ *(on[-_ ]?demand|spot|reservation|flex[-_ ]?start) *$')",
    "must be OnDemand, Spot, Reservation or FlexStart",
)
_ONE_KIND_OF_SIZE = (
    "!has(self.topology) || self.topology == '' || !(has(self.nodes) || has(self.gpusPerNode))",
    "topology is for TPUs, and nodes and gpusPerNode are for GPUs: set one or the other",
)


def _capacity(value: object) -> object:
    return _CAPACITIES.get(re.sub(r"[-_ ]", "", value).lower(), value) if isinstance(value, str) else value


Word = Annotated[str, Field(max_length=63), AfterValidator(lambda text: text.strip().lower())]
Name = Annotated[str, Field(max_length=63, pattern=DNS_NAME)]
Seconds = Annotated[int, Field(ge=1, le=_YEAR)]
AnyCapacity = Annotated[
    Capacity, BeforeValidator(_capacity), WithJsonSchema({"type": "string", "maxLength": 32} | rules(_CAPACITY_RULE))
]


class Hardware(Model):
    """Hardware to try. Fields that are not set keep the job's own values."""

    accelerator: Word | None = None
    """Another accelerator. The job's topology, gpusPerNode and gpuShare are not carried over to it."""
    topology: Annotated[str, Field(max_length=32), AfterValidator(tidy_shape)] | None = None
    """The shape of each TPU slice, such as 4x4 or 4x4x8. Unset, the name or the cluster decides."""
    slices: int | None = Field(None, ge=1, le=1024)
    """The number of TPU slices. Default: 1."""
    nodes: int | None = Field(None, ge=1, le=65536)
    """The number of GPU or CPU hosts, each with one pod. Default: 1."""
    gpus_per_node: int | None = Field(None, ge=1, le=1024)
    """GPUs for each pod. Default: the count in a sized name, else the whole host."""
    gpu_share: Word | None = None
    """Asks for part of a GPU: a MIG profile such as 1g.5gb, time-sharing or mps. Unset means whole GPUs."""
    capacity: AnyCapacity | None = None
    """OnDemand, Spot, Reservation or FlexStart. Unset takes what the cluster has, the most stable first."""
    reservation: Annotated[str, Field(max_length=512), AfterValidator(str.strip)] | None = None
    """A reservation's name, or [projects/P/reservations/]NAME[/reservationBlocks/B[/reservationSubBlocks/S]]."""
    zones: list[Word] | None = Field(None, max_length=64)
    """The zones in which the job may run. Default: any."""


class EnvVar(Model):
    name: str = Field(min_length=1, max_length=253)
    """The variable's name."""
    value: str | None = None
    """Its value."""
    value_from: Opaque | None = None
    """Where to read its value, as in a pod."""


class Resources(Model):
    requests: dict[str, Quantity] = Field({}, max_length=32)
    """What each pod needs beside its chips."""
    limits: dict[str, Quantity] = Field({}, max_length=32)
    """What each pod may use at most."""


class SecretName(Model):
    name: str = Field(max_length=253)
    """The Secret's name."""


class Retry(Model):
    max_failures: int = Field(0, ge=0, le=10_000)
    """Restarts after failures of the job's own. Default: 0."""
    on_exit_codes: list[Annotated[int, Field(ge=1, le=255)]] = Field([], max_length=255)
    """Restart only after these exit codes. Default: after any failure."""
    backoff_seconds: int = Field(10, ge=0, le=86_400)
    """The first wait before a restart. It doubles each time, up to 10 minutes or this value. Default: 10."""
    max_disruptions: int = Field(100, ge=0, le=100_000)
    """Restarts after preemptions, evictions and lost nodes, which spend no maxFailures. Default: 100."""
    force_delete_after_seconds: int | None = Field(None, ge=0, le=_YEAR)
    """Force out a pod that has been stopping for this long on an unreachable node, where it may still run."""


class JobSpec(Hardware, Training):
    """What to run, and on what."""

    model_config = ConfigDict(json_schema_extra=rules(_ONE_KIND_OF_SIZE))

    accelerator: Word = Field(min_length=1)
    """A sized name (v6e-16, h100-80gb-8), a family (v6e, l4), a GKE label value or a machine type."""
    fallbacks: list[Hardware] = Field([], max_length=32)
    """Alternatives, tried in order when the hardware is absent, busy or out of stock."""
    fallback_after_seconds: Seconds = 600
    """How long to wait on one choice of hardware before trying the next. Default: 600."""
    image: Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(str.strip)]
    """The image of the container, which is called main."""
    command: list[str] = Field([], max_length=4096)
    """The program to run, as in a pod. No shell is put around it."""
    args: list[str] = Field([], max_length=4096)
    """Its arguments."""
    env: list[EnvVar] = Field([], max_length=4096)
    """Environment variables. They win over those that Slicewright sets."""
    env_from: list[Opaque] = Field([], max_length=256)
    """ConfigMaps and Secrets to read variables from, as in a pod."""
    resources: Resources = Field(default_factory=Resources)
    """CPU, memory and storage for the container. The chips are added for you."""
    service_account_name: str = Field("", max_length=253)
    """The pods' ServiceAccount."""
    image_pull_secrets: list[SecretName] = Field([], max_length=64)
    """Secrets for pulling the image."""
    pod_template: Opaque = {}
    """Laid over the generated pod as kubectl merges: containers, env and volumes by name."""
    queue: Name | None = None
    """A Kueue LocalQueue. Default: the one that serves the hardware."""
    priority: Name | None = None
    """A Kueue WorkloadPriorityClass."""
    suspend: bool = False
    """Stops the job and frees its hardware until this is unset."""
    retry: Retry = Field(default_factory=Retry)
    """When the job is restarted."""
    start_deadline_seconds: Seconds | None = None
    """How long an admitted job may take to start. Default: 600 s of a fault of its own, and no other limit."""
    active_deadline_seconds: Seconds | None = None
    """How long the job may run, over all its attempts."""
    ttl_seconds_after_finished: int | None = Field(None, ge=0, le=_YEAR)
    """Removes the JobSet and its pods this long after the end. The AcceleratorJob stays."""
    update_policy: Literal["WaitForCompletion", "Restart"] = "WaitForCompletion"
    """Whether an edit of the work waits for running pods to end (the default) or stops them."""

    def versions(self) -> tuple[str, str]:
        """Returns hashes of what the job runs and of where, which do not depend on how the spec is spelled."""
        return versions(respelled(self.dump()))
