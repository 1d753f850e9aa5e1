"""A role is one replicatedJob of a JobSet: a group of identical pods with one purpose."""

from dataclasses import dataclass

from slicewright.core.model.supply import Candidate
from slicewright.core.model.write import Write
from slicewright.util.objects import Json


@dataclass(frozen=True, kw_only=True, slots=True)
class Role:
    name: str
    title: str  # what messages call the role
    hardware: Candidate | None  # None for a role that runs on any CPU node
    replicas: int = 1
    pods_per_replica: int = 1
    template: Json
    selector_field: str = "podTemplate.spec.nodeSelector"  # where a user narrows the role's nodes
    pod_restarts: int | None = None  # restarts of single pods in each replica; None restarts the whole gang instead
    decides_success: bool = True
    starts_after: tuple[str, ...] = ()  # names of earlier roles
    prerequisites: tuple[Write, ...] = ()  # objects that the template names

    @property
    def pods(self) -> int:
        return self.replicas * self.pods_per_replica
