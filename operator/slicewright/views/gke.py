"""The parts of GKE's description of a cluster that the inventory needs."""

from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from slicewright.api.hardware import Capacity
from slicewright.util.selectors import Taint


@dataclass(frozen=True, kw_only=True, slots=True)
class Pool:
    name: str
    machine_type: str
    zones: tuple[str, ...] = ()
    accelerator: str = ""  # the GKE label value of an attached GPU; TPUs show only in the machine type
    gpus: int = 0
    gpu_partition: str = ""
    gpu_sharing: str = ""  # as on the node label: time-sharing or mps
    gpu_clients: int = 0
    topology: str = ""  # of TPU pools only, from the pool or from its workload policy
    policy: str = ""
    provision_only: bool = False  # the workload policy leaves the shape to dynamic slicing
    capacity: Capacity = Capacity.ON_DEMAND
    preemptible: bool = False
    queued: bool = False
    reservation: str = ""  # made by node auto-provisioning, which may delete it again
    autoscaled: bool = False
    provisioned: bool = False  # made by auto-provisioning, so it comes and goes
    max_nodes: int = 0  # of the whole pool, over all its zones
    broken: bool = False  # in state ERROR or STOPPING
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class GkeCluster:
    pools: tuple[Pool, ...] = ()
    autopilot: bool = False
    limits: dict[str, int] = field(default_factory=dict)  # auto-provisioning: cpu, memory or a label value
    zones: tuple[str, ...] = ()  # where auto-provisioning may build


@dataclass(frozen=True, kw_only=True, slots=True)
class GoogleProblem:
    """Says why a call to Google failed. The text is stable, since it is copied into the status of jobs."""

    cause: str  # PermissionDenied, ApiDisabled, ClusterNotFound, NoCredentials, RateLimited or Unavailable
    message: str


_STORED = TypeAdapter(GkeCluster)


def encode_gke_answer(answer: GkeCluster) -> str:
    """Returns the text that a flavor stores. The field names of `GkeCluster` and `Pool` are its keys."""
    ordered = replace(answer, pools=tuple(sorted(answer.pools, key=lambda pool: pool.name)))
    return _STORED.dump_json(ordered, exclude_defaults=True).decode()


def decode_gke_answer(text: str) -> GkeCluster | None:
    """Returns None if the text is damaged. That is harmless, as the next answer from GKE replaces the stored copy."""
    try:
        return _STORED.validate_json(text)
    except ValidationError:
        return None
