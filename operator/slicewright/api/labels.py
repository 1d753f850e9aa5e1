"""Label, annotation and taint keys, and the rule for which node labels a ResourceFlavor may hold."""

from collections.abc import Mapping

GROUP = "slicewright.dev"
MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "slicewright"
OURS = {MANAGED_BY: MANAGER}
JOB = f"{GROUP}/job"
JOB_UID = f"{GROUP}/job-uid"
ATTEMPT_SPEC = f"{GROUP}/ticket"
ENDED = f"{GROUP}/ended"
PRIORITY = f"{GROUP}/priority"
STOPPED = f"{GROUP}/stopped"
OFFERING = f"{GROUP}/offering"
ADOPT = f"{GROUP}/adopt"
IGNORE = f"{GROUP}/ignore"
GKE_ANSWER = f"{GROUP}/gke-pools"

_GKE = "cloud.google.com/"
TPU_ACCELERATOR = _GKE + "gke-tpu-accelerator"
GPU_ACCELERATOR = _GKE + "gke-accelerator"
CHIP_COUNT = _GKE + "gke-accelerator-count"
TOPOLOGY = _GKE + "gke-tpu-topology"
SLICE_TOPOLOGY = _GKE + "gke-tpu-slice-topology"
SLICE_PREFIX = _GKE + "gke-tpu-slice-"
PARTITION_PREFIX = _GKE + "gke-tpu-partition-"
CUBE = PARTITION_PREFIX + "4x4x4-id"
POOL = _GKE + "gke-nodepool"
BLOCK = _GKE + "gce-topology-block"
SUBBLOCK = _GKE + "gce-topology-subblock"
RACK_HOST = _GKE + "gce-topology-host"
POLICY = _GKE + "placement-policy-name"
PROVISIONING = _GKE + "gke-provisioning"
SPOT = _GKE + "gke-spot"
PREEMPTIBLE = _GKE + "gke-preemptible"
FLEX_START = _GKE + "gke-flex-start"
QUEUED = _GKE + "gke-queued"
RESERVATION = _GKE + "reservation-name"
RESERVATION_PROJECT = _GKE + "reservation-project"
RESERVATION_AFFINITY = _GKE + "reservation-affinity"
RESERVATION_BLOCK = _GKE + "reservation-blocks"
RESERVATION_SUBBLOCK = _GKE + "reservation-subblocks"
GPU_PARTITION = _GKE + "gke-gpu-partition-size"
GPU_SHARING = _GKE + "gke-gpu-sharing-strategy"
PROVISIONING_REQUEST = "autoscaling.gke.io/provisioning-request"
MACHINE_TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
ARCH = "kubernetes.io/arch"

TPU_RESOURCE = "google.com/tpu"
GPU_RESOURCE = "nvidia.com/gpu"

_KUEUE = "kueue.x-k8s.io/"
QUEUE_NAME = _KUEUE + "queue-name"
PRIORITY_CLASS = _KUEUE + "priority-class"
REQUIRED_TOPOLOGY = _KUEUE + "podset-required-topology"
PREFERRED_TOPOLOGY = _KUEUE + "podset-preferred-topology"
ANY_TOPOLOGY = _KUEUE + "podset-unconstrained-topology"
SLICE_LEVEL = _KUEUE + "podset-slice-required-topology"
SLICE_SIZE = _KUEUE + "podset-slice-size"
PROVISIONING_CONTROLLER = _KUEUE + "provisioning-request"
SLICE_CONTROLLER = "accelerator.gke.io/slice"

_JOBSET = "jobset.sigs.k8s.io/"
JOBSET_NAME = _JOBSET + "jobset-name"
JOB_INDEX = _JOBSET + "job-index"
REPLICATED_JOB = _JOBSET + "replicatedjob-name"
RESTART = _JOBSET + "restart-attempt"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
POD_INDEX = "batch.kubernetes.io/job-completion-index"

BAD_PARTITION_STATES = ("INCOMPLETE", "UNHEALTHY", "UNSET")

_TOPOLOGY_KEYS = frozenset(
    {TOPOLOGY, _GKE + "gke-tpu-slice", _GKE + "gke-placement-group", POOL, BLOCK, SUBBLOCK, RACK_HOST, POLICY}
    | {RESERVATION_BLOCK, RESERVATION_SUBBLOCK, PROVISIONING_REQUEST, HOSTNAME}
)


def is_topology_label(key: str) -> bool:
    """Returns whether a flavor with this node label would confine its jobs to one shape, pool, slice or block."""
    return key in _TOPOLOGY_KEYS or key.startswith((SLICE_PREFIX, PARTITION_PREFIX))


def without_topology_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if not is_topology_label(key)}


def level_shape(key: str) -> str:
    """Returns the shape in a sub-slice or partition label key, or an empty string for any other key."""
    if key.startswith((SLICE_PREFIX, PARTITION_PREFIX)) and key.endswith("-id"):
        return key.split("-")[-2]
    return ""


def state_key(level: str) -> str:
    """Returns the key of the label that holds the health of a partition at this level."""
    return level.removesuffix("-id") + "-state"
