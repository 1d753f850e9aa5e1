"""The reasons that a job's status can give, and the `Refusal` that explains why a job cannot proceed."""

from dataclasses import dataclass, field
from enum import StrEnum


class Reason(StrEnum):
    """Users match on these values, so renaming one is a breaking change."""

    # The job can never run.
    INVALID_SPEC = "InvalidSpec"
    UNKNOWN_ACCELERATOR = "UnknownAccelerator"
    INVALID_TOPOLOGY = "InvalidTopology"
    INVALID_VOLUME = "InvalidVolume"
    MACHINE_TYPE_NOT_IN_ZONES = "MachineTypeNotInZones"
    # The job waits for something that the cluster lacks at present.
    KUEUE_NOT_INSTALLED = "KueueNotInstalled"
    JOBSET_NOT_INSTALLED = "JobSetNotInstalled"
    NO_MATCHING_HARDWARE = "NoMatchingHardware"
    AMBIGUOUS_TOPOLOGY = "AmbiguousTopology"
    INVENTORY_UNKNOWN = "InventoryUnknown"
    CHECKING_ZONES = "CheckingZones"
    EXCEEDS_CAPACITY = "ExceedsCapacity"
    POD_TOO_LARGE = "PodTooLarge"
    QUEUE_NOT_FOUND = "QueueNotFound"
    QUEUE_NOT_READY = "QueueNotReady"
    NAMESPACE_NOT_ALLOWED = "NamespaceNotAllowed"
    FLAVOR_CAPS_JOB = "FlavorCapsJob"
    PRIORITY_CLASS_NOT_FOUND = "PriorityClassNotFound"
    CLAIM_NOT_FOUND = "ClaimNotFound"
    CLAIM_NOT_SHAREABLE = "ClaimNotShareable"
    STORAGE_DRIVER_MISSING = "StorageDriverMissing"
    CREATE_REFUSED = "CreateRefused"
    BACKING_OFF = "BackingOff"
    WAITING_FOR_OLD_PODS = "WaitingForOldPods"
    POD_STUCK_ON_NODE = "PodStuckOnNode"
    # This can occur in any phase.
    RECONCILE_FAILED = "ReconcileFailed"
    # The job is in a queue.
    WAITING_FOR_KUEUE = "WaitingForKueue"
    HARDWARE_BUSY = "HardwareBusy"
    HARDWARE_UNHEALTHY = "HardwareUnhealthy"
    UNTOLERATED_TAINT = "UntoleratedTaint"
    QUEUE_STOPPED = "QueueStopped"
    QUEUE_INACTIVE = "QueueInactive"
    RESOURCE_NOT_COVERED = "ResourceNotCovered"
    EXCEEDS_QUOTA = "ExceedsQuota"
    NO_MATCHING_FLAVOR = "NoMatchingFlavor"
    ADMISSION_CHECK_PENDING = "AdmissionCheckPending"
    PREEMPTED = "Preempted"
    # The job has been admitted.
    PODS_STARTING = "PodsStarting"
    WAITING_FOR_NODES = "WaitingForNodes"
    UNSCHEDULABLE = "Unschedulable"
    PODS_NOT_CREATED = "PodsNotCreated"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    CONFIG_MISSING = "ConfigMissing"
    VOLUME_NOT_READY = "VolumeNotReady"
    CONTAINER_NOT_STARTING = "ContainerNotStarting"
    NODE_NOT_READY = "NodeNotReady"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUSPENDED = "Suspended"
    # An attempt or the job has ended.
    COMPLETED = "Completed"
    CONTAINER_FAILED = "ContainerFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    START_DEADLINE_EXCEEDED = "StartDeadlineExceeded"
    ACTIVE_DEADLINE_EXCEEDED = "ActiveDeadlineExceeded"
    TOO_MANY_DISRUPTIONS = "TooManyDisruptions"
    OUTCOME_UNKNOWN = "OutcomeUnknown"
    JOBSET_DELETED = "JobSetDeleted"
    WORKLOAD_REJECTED = "WorkloadRejected"
    SPOT_RECLAIMED = "SpotReclaimed"
    NODE_LOST = "NodeLost"
    EVICTED = "Evicted"
    POD_DELETED = "PodDeleted"
    POD_REJECTED = "PodRejected"
    EDITED = "Edited"
    MOVED = "Moved"


@dataclass(frozen=True, slots=True)
class Refusal:
    """Says why a job cannot proceed, and what to do about it. `final` means that no change to the cluster can help."""

    reason: Reason
    problem: str
    remedy: str = ""
    final: bool = field(default=False, kw_only=True)

    @property
    def message(self) -> str:
        return f"{self.problem} {self.remedy}".strip()


def invalid(problem: str, remedy: str) -> Refusal:
    return Refusal(Reason.INVALID_SPEC, problem, remedy, final=True)


def combined(faults: list[Refusal]) -> Refusal:
    """Combines several refusals into one, so that the user can fix all the mistakes in one edit."""
    first, *rest = faults
    more = " ".join(fault.message for fault in rest[:3]) + (f" There are {len(rest) - 3} more." if rest[3:] else "")
    return Refusal(first.reason, first.problem, f"{first.remedy} {more}".strip(), final=first.final)
