"""An offering is a group of interchangeable hosts. Each offering has one ResourceFlavor."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind
from slicewright.util.objects import digest
from slicewright.util.text import slug

RESOURCES = {Kind.TPU: labels.TPU_RESOURCE, Kind.GPU: labels.GPU_RESOURCE, Kind.CPU: "cpu"}
_STORED_KEYS = {"supply_kind": "supply", "node_labels": "marks"}  # the names that go into an offering's id
NAME_KEYS = {Kind.TPU: labels.TPU_ACCELERATOR, Kind.GPU: labels.GPU_ACCELERATOR}


class SupplyKind(StrEnum):
    """The members are in order of preference: existing nodes come before nodes that must be created."""

    FIXED = "fixed"
    CUBES = "cubes"
    AUTOSCALED = "autoscaled"
    PROVISIONED = "auto"


@dataclass(frozen=True, kw_only=True)
class Offering:
    """A group of interchangeable hosts. No node belongs to two offerings, and each offering has its own flavor."""

    kind: Kind
    accelerator: str
    supply_kind: SupplyKind
    machine_type: str = ""
    topology: str = ""
    capacity: Capacity = Capacity.ON_DEMAND
    node_labels: tuple[tuple[str, str], ...] = ()  # labels of capacity, reservation and GPU sharing
    levels: tuple[str, ...] = ()  # for Topology-Aware Scheduling, widest first
    zones: tuple[str, ...] = ()
    queued: bool = False
    chips: int = 0  # only where no machine type tells TPU hosts apart

    @cached_property
    def id(self) -> str:
        stored = {_STORED_KEYS.get(name, name): getattr(self, name) for name in self.__dataclass_fields__}
        # Flavors are named after this hash. Empty fields are left out, so that adding a field renames no flavor.
        facts = {key: value for key, value in stored.items() if value}
        size = self.topology or (self.machine_type if self.kind != Kind.TPU else "")
        name = self.accelerator.removeprefix("tpu-").removeprefix("nvidia-").removesuffix("-slice")
        supply_kind = self.supply_kind if self.supply_kind in (SupplyKind.CUBES, SupplyKind.PROVISIONED) else ""
        capacity = "" if self.supply_kind == SupplyKind.PROVISIONED else self.capacity
        return f"{slug(f'{name} {size} {supply_kind} {capacity}', 48)}-{digest(facts, 6)}"

    @property
    def resource(self) -> str:
        return RESOURCES[self.kind]

    @property
    def shares(self) -> tuple[str, ...]:
        return tuple(value for key, value in self.node_labels if key in (labels.GPU_PARTITION, labels.GPU_SHARING))

    def label(self, key: str) -> str:
        return dict(self.node_labels).get(key, "")
