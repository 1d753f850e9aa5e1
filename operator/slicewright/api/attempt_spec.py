"""The annotation that describes an attempt on its JobSet."""

from pydantic import Field

from slicewright.api.names import WORKER
from slicewright.api.status import Resolved, Stored


class AttemptSpec(Stored):
    """Holds what is needed to rebuild an attempt's status, since a JobSet is created before the status mentions it."""

    serial: int
    work: str
    place: str
    signature: str
    hardware: str
    resolved: Resolved
    pods: int
    storage_classes: list[str] = []  # the classes that its pods will ask for
    workers_restart_alone: bool = Field(False, alias="elastic")
    warnings: dict[str, tuple[str, str]] = {}  # reason and message, by condition type

    def restarts_alone(self, role: str) -> bool:
        """Returns whether the job goes on when a pod of this role fails."""
        return self.workers_restart_alone and role == WORKER
