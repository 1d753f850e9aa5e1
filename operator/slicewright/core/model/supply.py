"""The hardware that the cluster has or can get, and a job's place on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slicewright.api.hardware import Capacity
from slicewright.core.model.offering import Offering
from slicewright.core.model.request import HardwareRequest
from slicewright.util.objects import Json
from slicewright.views.gke import GkeCluster, Pool
from slicewright.views.nodes import Node


@dataclass(frozen=True, kw_only=True)
class Supply:
    """How much there is of an offering."""

    offering: Offering
    chips_per_host: int
    quota: int
    hosts: tuple[Node, ...] = ()
    pools: tuple[Pool, ...] = ()  # autoscaled ones
    examples: tuple[Node, ...] = ()  # a node as each of those pools would make it
    exclusions: tuple[Json, ...] = ()  # affinity terms that keep pods off look-alike and broken pools


@dataclass(frozen=True, kw_only=True)
class Inventory:
    supplies: Mapping[str, Supply] = field(default_factory=dict)  # by offering id
    set_aside: Mapping[str, str] = field(default_factory=dict)  # node, and what is wrong with its labels
    gke: GkeCluster | None = None
    gke_wanted: bool = False
    gke_problem: str = ""  # why the answer is missing or old


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """A wish laid on one offering."""

    supply: Supply
    request: HardwareRequest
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
        return self.supply.offering

    @property
    def pods(self) -> int:
        return self.slices * self.hosts_per_slice

    @property
    def chips(self) -> int:
        return self.pods * self.chips_per_host
