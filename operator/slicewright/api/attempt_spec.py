"""The annotation that describes an attempt on its JobSet."""

from slicewright.api.status import Resolved, Stored


class AttemptSpec(Stored):
    """Kept on a JobSet, which is made before status is written, so that status can be rebuilt from it."""

    serial: int
    work: str
    place: str
    signature: str
    hardware: str
    resolved: Resolved
    pods: int
    storage_classes: list[str] = []  # those that its pods will ask for
    elastic: bool = False  # the job goes on when workers fail, so only its other pods are judged
    warnings: dict[str, tuple[str, str]] = {}  # condition type: reason and message
