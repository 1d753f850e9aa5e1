"""The hardware that the cluster has or can get, and a job's place on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from slicewright.model import labels
from slicewright.model.gke import GkeCluster, Pool
from slicewright.model.hardware import Capacity, Kind, Named, Shape
from slicewright.model.nodes import Node
from slicewright.model.values import Json, digest, slug

RESOURCES = {Kind.TPU: labels.TPU_RESOURCE, Kind.GPU: labels.GPU_RESOURCE, Kind.CPU: "cpu"}
NAME_KEYS = {Kind.TPU: labels.TPU_ACCELERATOR, Kind.GPU: labels.GPU_ACCELERATOR}


class Supply(StrEnum):
    """Listed in the order a job prefers them: nodes that exist come before nodes to be made."""

    FIXED = "fixed"
    CUBES = "cubes"
    AUTOSCALED = "autoscaled"
    PROVISIONED = "auto"


@dataclass(frozen=True, kw_only=True)
class Offering:
    """Hosts that are interchangeable. No node belongs to two offerings, and each has its own flavor."""

    kind: Kind
    accelerator: str
    supply: Supply
    machine_type: str = ""
    topology: str = ""
    capacity: Capacity = Capacity.ON_DEMAND
    marks: tuple[tuple[str, str], ...] = ()  # labels of capacity, reservation and GPU sharing
    levels: tuple[str, ...] = ()  # for Topology-Aware Scheduling, widest first
    zones: tuple[str, ...] = ()
    queued: bool = False
    chips: int = 0  # only where no machine type tells TPU hosts apart

    @cached_property
    def id(self) -> str:
        # Flavors are named after this, so fields that are added must stay out of it while they are empty.
        facts = {name: value for name, value in vars(self).items() if value and name in self.__dataclass_fields__}
        size = self.topology or (self.machine_type if self.kind != Kind.TPU else "")
        name = self.accelerator.removeprefix("tpu-").removeprefix("nvidia-").removesuffix("-slice")
        supply = self.supply if self.supply in (Supply.CUBES, Supply.PROVISIONED) else ""
        capacity = "" if self.supply == Supply.PROVISIONED else self.capacity
        return f"{slug(f'{name} {size} {supply} {capacity}', 48)}-{digest(facts, 6)}"

    @property
    def resource(self) -> str:
        return RESOURCES[self.kind]

    @property
    def scalable(self) -> bool:
        return self.supply in (Supply.AUTOSCALED, Supply.PROVISIONED)

    @property
    def shares(self) -> tuple[str, ...]:
        return tuple(value for key, value in self.marks if key in (labels.GPU_PARTITION, labels.GPU_SHARING))

    def mark(self, key: str) -> str:
        return dict(self.marks).get(key, "")


@dataclass(frozen=True, kw_only=True)
class Stock:
    """How much there is of an offering."""

    offering: Offering
    chips_per_host: int
    quota: int
    hosts: tuple[Node, ...] = ()
    pools: tuple[Pool, ...] = ()  # autoscaled ones
    examples: tuple[Node, ...] = ()  # a node as each of those pools would make it
    fence: tuple[Json, ...] = ()  # affinity terms that keep pods off look-alike and broken pools


@dataclass(frozen=True, kw_only=True)
class Inventory:
    stocks: Mapping[str, Stock] = field(default_factory=dict)  # by offering id
    set_aside: Mapping[str, str] = field(default_factory=dict)  # node, and what is wrong with its labels
    gke: GkeCluster | None = None
    gke_wanted: bool = False
    gke_problem: str = ""  # why the answer is missing or old


@dataclass(frozen=True, kw_only=True)
class Wish:
    """One entry in a job's list of choices, understood but not yet held against the cluster."""

    text: str
    named: Named
    shape: Shape = ()
    count: int = 1  # slices, or GPU and CPU hosts
    per_host: int = 0  # GPUs or CPUs; 0 for the whole host
    share: str = ""
    capacity: Capacity | None = None
    reservation: tuple[tuple[str, str], ...] = ()  # as labels
    zones: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Option:
    """A wish laid on one offering."""

    stock: Stock
    wish: Wish
    machine_type: str
    capacity: Capacity
    topology: str
    slices: int
    hosts_per_slice: int
    chips_per_host: int
    level: str  # the node label that a slice must not cross, if any
    selector: Mapping[str, str]
    terms: tuple[Json, ...]
    hosts: tuple[Node, ...]  # those that the selector and terms allow

    @property
    def offering(self) -> Offering:
        return self.stock.offering

    @property
    def pods(self) -> int:
        return self.slices * self.hosts_per_slice

    @property
    def chips(self) -> int:
        return self.pods * self.chips_per_host


@dataclass(frozen=True, kw_only=True)
class Route:
    """The way to an offering through Kueue."""

    local_queue: str
    cluster_queue: str
    flavor: str = ""
    levels: tuple[str, ...] = ()  # of the flavor's Topology; none for plain quota
    ours: bool = True
    missing: bool = False  # the LocalQueue has yet to be made


@dataclass(frozen=True, kw_only=True)
class Placement:
    option: Option
    route: Route
    avoid: tuple[str, ...] = ()  # host names
