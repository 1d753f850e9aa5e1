"""A supply is the way in which an offering gets its hosts. A candidate is one hardware request on one supply."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind
from slicewright.core.model.offering import Offering
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.usage import Usage
from slicewright.util.objects import Json
from slicewright.util.selectors import satisfies
from slicewright.util.text import count
from slicewright.views.gke import GkeCluster
from slicewright.views.kueue import Check
from slicewright.views.nodes import Node

CUBE_HOSTS = 16


class PodConstraints(NamedTuple):
    """The node selector and the node affinity terms that keep pods on one offering."""

    selector: Mapping[str, str]
    terms: tuple[Json, ...]

    def allows(self, node: Node) -> bool:
        return self.selector.items() <= node.labels.items() and satisfies(node.labels, self.terms)


class RequiredCheck(NamedTuple):
    """An AdmissionCheck that every job on a supply must pass."""

    name: str
    active: bool
    controller: str  # the controller that activates it, as messages name it


class UnitCounts(NamedTuple):
    """How many slices, cubes, GPUs or hosts of a supply are in each state."""

    busy: int = 0
    free: int = 0
    broken: int = 0
    scalable: int | None = 0  # None if there is no limit


@dataclass(frozen=True, kw_only=True)
class Supply(ABC):
    """An offering with its capacity. `core.inventory.supplies` has one subclass for each kind of supply.

    Amounts that concern a candidate are in its units: slices for TPUs, and pods for GPUs and CPUs.
    """

    creates_nodes: ClassVar[bool] = False  # jobs are admitted before their nodes exist
    creates_pools: ClassVar[bool] = False  # GKE makes a node pool for whatever a pod selects
    required_level: ClassVar[str] = ""  # a topology level that all slices of a job must share

    offering: Offering
    chips_per_host: int
    quota: int  # in chips
    hosts: tuple[Node, ...] = ()
    templates: tuple[Node, ...] = ()  # nodes as the autoscaler would make them
    exclusions: tuple[Json, ...] = ()  # affinity terms that keep pods off similar offerings and broken pools

    @abstractmethod
    def candidates(self, request: HardwareRequest) -> Iterator[Candidate]:
        """Yields each way to run the request here, whether or not there are enough hosts."""

    @abstractmethod
    def total(self, candidate: Candidate) -> int:
        """Returns how many units would fit if every host were healthy and idle."""

    @abstractmethod
    def healthy(self, candidate: Candidate) -> int:
        """Returns how many units would fit if every healthy host were idle."""

    @abstractmethod
    def can_hold(self, candidate: Candidate, hosts: Iterable[Node]) -> bool:
        """Returns whether the job could run if, of the hosts that exist now, it could use only these."""

    @abstractmethod
    def is_capped_by(self, candidate: Candidate, topology_labels: Mapping[str, str]) -> bool:
        """Returns whether a flavor that adds these labels to each pod would leave the job too few hosts."""

    @abstractmethod
    def zones(self, candidate: Candidate) -> set[str]:
        """Returns the zones in which the candidate has hosts or can get them. Empty means that they are unknown."""

    @abstractmethod
    def count(self, usage: Usage, flavor: str | None) -> UnitCounts:
        """Counts the supply in the units that `unit_name` names. `flavor` is None under an administrator's queue."""

    def free(self, candidate: Candidate, usage: Usage, flavor: str | None) -> int:
        """Returns how many units fit right now."""
        return min(self.free_in_quota(candidate, usage, flavor), candidate.healthy)

    def free_in_quota(self, candidate: Candidate, usage: Usage, flavor: str | None) -> int:
        reserved = usage.reserved[flavor] if flavor else sum(usage.busy[node.name] for node in candidate.hosts)
        return max(self.quota - reserved, 0) // candidate.chips_per_unit

    def matches(self, node_labels: Mapping[str, str]) -> bool:
        """Returns whether Kueue could charge this hardware to a flavor with these node labels."""
        return any(node_labels.items() <= node.labels.items() for node in (*self.hosts, *self.templates))

    def labels_missing_from(self, other: Supply) -> set[str]:
        """Returns label keys that this supply's nodes have, and that the nodes of a similar supply lack."""
        return set(self.offering.levels) - set(other.offering.levels)

    def admission_check(self, checks: Mapping[str, Check]) -> RequiredCheck | None:
        return None

    def gke_answer(self) -> GkeCluster | None:
        """Returns the part of GKE's answer that determines the quota. The flavor stores it for use in an outage."""
        return None

    @property
    def unit_name(self) -> str:
        return {Kind.TPU: "slice", Kind.GPU: "GPU"}.get(self.offering.kind, "host")

    @property
    def size_name(self) -> str:
        """Returns the slice shape, or a word if the supply has no single shape. It is empty for GPUs and CPUs."""
        return self.offering.topology


@dataclass(frozen=True, kw_only=True)
class Inventory:
    supplies: Mapping[str, Supply] = field(default_factory=dict)  # by offering id
    unusable_nodes: Mapping[str, str] = field(default_factory=dict)  # by node: why no job can use it
    gke: GkeCluster | None = None
    gke_wanted: bool = False
    gke_problem: str = ""  # why GKE's answer is missing or old


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """A hardware request as it would run on one supply."""

    supply: Supply
    request: HardwareRequest
    machine_type: str
    capacity: Capacity
    topology: str
    slices: int
    hosts_per_slice: int
    chips_per_host: int
    level: str  # the node label whose value all hosts of a slice share, if there is one
    constraints: PodConstraints
    hosts: tuple[Node, ...]  # the hosts that the constraints allow

    @property
    def offering(self) -> Offering:
        return self.supply.offering

    @property
    def pods(self) -> int:
        return self.slices * self.hosts_per_slice

    @property
    def chips(self) -> int:
        return self.pods * self.chips_per_host

    @property
    def needed(self) -> int:
        """Returns how many units the job needs: slices for TPUs, and pods for GPUs and CPUs."""
        return self.request.count

    @property
    def chips_per_unit(self) -> int:
        return self.chips // self.needed

    @cached_property
    def total(self) -> int:
        return self.supply.total(self)

    @cached_property
    def healthy(self) -> int:
        return self.supply.healthy(self)

    @cached_property
    def healthy_hosts(self) -> tuple[Node, ...]:
        return tuple(node for node in self.hosts if node.usable and node.has_healthy_partition(self.level))

    def spare_chips(self, node: Node, usage: Usage) -> int:
        return node.chips(self.offering.resource) - usage.busy[node.name]

    def free_units_on(self, hosts: Iterable[Node], usage: Usage) -> int:
        return self.units_on(hosts, lambda node: self.spare_chips(node, usage))

    def idle_units_on(self, hosts: Iterable[Node]) -> int:
        return self.units_on(hosts, lambda _: self.supply.chips_per_host)

    def units_on(self, hosts: Iterable[Node], spare: Callable[[Node], int]) -> int:
        """Returns how many units fit on these hosts. `spare` gives the chips that a host has left."""
        if not self.level:
            return sum(max(spare(node), 0) // self.chips_per_host for node in hosts)
        # Kueue keeps all of a job's cubes within one block.
        by_block = labels.BLOCK in self.offering.levels
        groups = Counter(
            (
                node.labels.get(labels.BLOCK) if by_block else "",
                node.labels.get(labels.POOL),
                node.labels.get(self.level),
            )
            for node in hosts
            if spare(node) >= self.chips_per_host
        )
        size = CUBE_HOSTS if self.level == labels.CUBE else self.hosts_per_slice
        blocks: Counter[str | None] = Counter()
        for (block, _, _), members in groups.items():
            blocks[block] += members // size * size
        return max(blocks.values(), default=0) // self.hosts_per_slice

    @property
    def hardware_name(self) -> str:
        return catalog.short_name(self.offering.accelerator) if self.offering.accelerator else self.machine_type

    @property
    def chip_name(self) -> str:
        return "chip" if self.offering.kind == Kind.TPU else str(self.offering.kind)

    @property
    def description(self) -> str:
        """Describes what the job needs, as in `2 v6e 4x4 slices`."""
        if self.topology:
            return count(self.slices, f"{self.hardware_name} {self.topology} slice")
        return f"{count(self.pods, 'pod')} with {count(self.chips_per_host, f'{self.hardware_name} {self.chip_name}')}"
