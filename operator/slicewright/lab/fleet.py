"""The fleet file: a short description of the GKE cluster that the lab pretends to be."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from slicewright import catalog
from slicewright.api.hardware import Kind
from slicewright.lab.errors import LabError

DEFAULT_FLEET = Path(__file__).with_name("default-fleet.yaml")
DISK_DRIVER = "pd.csi.storage.gke.io"
BUCKET_DRIVER = "gcsfuse.csi.storage.gke.io"
CUBE = "4x4x4"
MOST_REAL_NODES = 8
RESERVATION = re.compile(
    r"(?:projects/(?P<project>[^/]+)/reservations/)?(?P<name>[^/]+)"
    r"(?:/reservationBlocks/(?P<blocks>[^/]+)(?:/reservationSubBlocks/(?P<subblocks>[^/]+))?)?"
)
_RESERVED_LABEL = re.compile(r"(?!(node|topology)\.kubernetes\.io/)([^/]+\.)?(kubernetes|k8s)\.io/")

Shape = Annotated[str, Field(pattern=r"^[1-9]\d*(x[1-9]\d*){1,2}$")]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def sides(shape: str) -> list[int]:
    return [int(side) for side in shape.split("x")]


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid", frozen=True)


class Autoscaling(_Model):
    """Limits in nodes: `min` and `max` for each zone, or `totalMin` and `totalMax` for the pool."""

    min: Count = 0
    max: Positive | None = None
    total_min: Count = 0
    total_max: Positive | None = None

    @model_validator(mode="after")
    def _one_kind_of_limit(self) -> Self:
        if (self.max is None) == (self.total_max is None):
            raise ValueError("set either max (for each zone) or totalMax")
        if self.min > (self.max or 0) or self.total_min > (self.total_max or 0):
            raise ValueError("min needs a max, and totalMin a totalMax, that is at least as large")
        return self


class AttachedGpus(_Model):
    type: str
    count: Positive = 1


class GpuPlacement(_Model):
    hosts_per_sub_block: Positive = 4
    sub_blocks_per_block: Positive = 2


class Taint(_Model):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class Hardware(_Model):
    """The hardware of one node, which is the catalog's entry with the pool's overrides applied."""

    kind: Kind
    accelerator: str
    chips: int
    cpus: int
    memory_gib: int
    arm: bool


class Pool(_Model):
    name: str = Field(pattern=r"^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$")
    machine_type: str
    topology: Shape | None = None
    nodes: Count | None = None
    """The initial node count over all zones. Default: a whole slice or one node, or the minimum if autoscaled."""
    count: Positive = Field(default=1, validation_alias=AliasChoices("count", "slices"))
    """A count above one makes that many pools, called `name-0`, `name-1` and so on."""
    zones: list[str] = []
    capacity: Literal["OnDemand", "Spot", "Reservation", "FlexStart"] = "OnDemand"
    reservation: str | None = Field(default=None, pattern=f"^{RESERVATION.pattern}$")
    """A name, or `[projects/P/reservations/]NAME[/reservationBlocks/B[/reservationSubBlocks/S]]`."""
    queued: bool = False
    autoscaling: Autoscaling | None = None
    autoprovisioned: bool = False
    workload_policy: str | None = None
    cubes: bool = False
    block: str | None = None
    partitions: list[Shape] = []
    partition_states: dict[str, str] = {}
    """States other than HEALTHY, by `SHAPE` or `SHAPE/INDEX`, as in `2x2x2/0: UNHEALTHY`."""
    sub_slices: list[Shape] = []
    gpu_placement: GpuPlacement | None = None
    gpus: AttachedGpus | None = None
    mig: str | None = Field(default=None, pattern=r"^[1-7]g\.\d+gb$")
    time_sharing: Positive | None = None
    labels: dict[str, str | None] = {}
    """These override the generated labels. A null value removes a label."""
    taints: list[Taint] = []
    accelerator: str | None = None
    chips: Positive | None = None
    out_of_stock: bool = False
    stock: Count | None = None
    """The autoscaler never gets more than this many nodes."""
    real: bool = False
    """Each node has a real kubelet, which runs real containers."""

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        implied: dict[str, str] = {}
        if data.get("cubes"):
            implied["topology"] = CUBE
        if data.get("reservation"):
            implied["capacity"] = "Reservation"
        if data.get("queued"):
            implied["capacity"] = "FlexStart"
        return implied | data

    @model_validator(mode="after")
    def _possible(self) -> Self:
        hardware = self.hardware
        if (self.capacity == "Reservation") != bool(self.reservation):
            raise ValueError("capacity Reservation and a reservation name go together")
        if hardware.kind is not Kind.TPU and (self.topology or self.sub_slices or self.partitions):
            raise ValueError(f"{self.machine_type} has no TPUs, so it takes no topology")
        if hardware.kind is Kind.TPU and not self.topology:
            raise ValueError("a TPU pool needs a topology, such as 2x2 or 4x4x4")
        if self.topology and math.prod(sides(self.topology)) % hardware.chips:
            raise ValueError(f"hosts of {hardware.chips} chips cannot make a {self.topology} slice")
        if self.multi_host and (self.nodes or 0) > self.hosts_per_slice:
            raise ValueError(f"a {self.topology} pool has {self.hosts_per_slice} nodes; use count for more slices")
        if self.real and self.autoscaling:
            raise ValueError("a pool of real nodes cannot autoscale")
        if self.real and (key := next(filter(_RESERVED_LABEL.match, self.labels), None)):
            raise ValueError(f"a real kubelet may not give its node the label {key}; add it with kubectl label")
        whole = sides(self.topology) if self.topology else []
        for shape in (*self.sub_slices, *self.partitions):
            part = sides(shape)
            if len(part) != len(whole) or any(a % b for a, b in zip(whole, part, strict=True)):
                raise ValueError(f"{shape} does not divide {self.topology}")
        return self

    @property
    def hardware(self) -> Hardware:
        machine = catalog.machine(self.machine_type)
        accelerator = self.accelerator or (self.gpus and self.gpus.type) or (machine.accelerator if machine else "")
        chips = self.chips or (self.gpus and self.gpus.count) or (machine.chips if machine else 0)
        if (machine is None and not accelerator) or (accelerator and not chips):
            raise ValueError(f"the catalog lacks {self.machine_type}; correct it, or set accelerator and chips")
        return Hardware(
            kind=Kind.TPU if accelerator.startswith("tpu") else Kind.GPU if accelerator else Kind.CPU,
            accelerator=accelerator,
            chips=chips,
            cpus=int((machine and machine.cpus) or 96),
            memory_gib=int((machine and machine.memory_gib) or 384),
            arm=bool(machine and machine.arm),
        )

    @property
    def hosts_per_slice(self) -> int:
        return math.prod(sides(self.topology)) // self.hardware.chips if self.topology else 1

    @property
    def multi_host(self) -> bool:
        return self.hosts_per_slice > 1

    @property
    def min_nodes(self) -> int:
        if self.autoscaling is None:
            return self.initial_nodes
        least = self.autoscaling.total_min or self.autoscaling.min * max(len(self.zones), 1)
        return self.hosts_per_slice if self.multi_host and least else least

    @property
    def max_nodes(self) -> int:
        if self.autoscaling is None:
            return self.initial_nodes
        most = self.autoscaling.total_max or (self.autoscaling.max or 0) * max(len(self.zones), 1)
        return min(most, self.hosts_per_slice) if self.multi_host else most

    @property
    def initial_nodes(self) -> int:
        if self.nodes is not None:
            return self.nodes
        return self.min_nodes if self.autoscaling else self.hosts_per_slice


class AutoProvisioning(_Model):
    limits: dict[str, Count]
    """Maximums by `cpu`, `memory` (GB) or accelerator label."""
    zones: list[str] = []
    out_of_stock: bool = False


class Fleet(_Model):
    zones: list[str] = Field(default=["us-central1-a"], min_length=1)
    pools: list[Pool] = []
    auto_provisioning: AutoProvisioning | None = None
    autopilot: bool = False
    machine_types: dict[str, list[str]] = {}
    """The machine types that Compute Engine offers in each zone. If this is empty, every zone offers them all."""
    networks: list[str] = []
    csi_drivers: list[str] = [DISK_DRIVER, BUCKET_DRIVER]
    device_classes: list[str] = []
    daemon_sets: list[str] = ["nccl-tcpx-installer", "nccl-tcpxo-installer", "nccl-rdma-installer", "device-injector"]
    """The DaemonSets that prepare GPU nodes for their fast networks."""
    system_pods: bool = True
    """Whether simulated nodes get the pods of DaemonSets."""
    slice_controller: bool = True
    """Whether a fleet with cubes gets the AdmissionCheck that lets them be joined."""
    pod_start_seconds: Seconds = 0.5
    pod_stop_seconds: Seconds = 0.5
    boot_seconds: Seconds = 3
    scale_up_seconds: Seconds = 0
    scale_down_seconds: Seconds = 30

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = Counter(pool.name for pool in self.node_pools())
        if twice := [name for name, times in names.items() if times > 1]:
            raise ValueError(f"more than one pool is called {', '.join(twice)}")
        return self

    @model_validator(mode="after")
    def _few_real_nodes(self) -> Self:
        if (count := sum(pool.initial_nodes for pool in self.real_pools())) > MOST_REAL_NODES:
            raise ValueError(f"a lab has at most {MOST_REAL_NODES} real nodes, not {count}")
        return self

    def real_pools(self) -> list[Pool]:
        return [pool for pool in self.node_pools() if pool.real]

    def node_pools(self) -> list[Pool]:
        """Returns the pools as GKE would list them, with `count` expanded and the zones filled in."""
        return [
            pool.model_copy(
                update={
                    "name": f"{pool.name}-{index}" if pool.count > 1 else pool.name,
                    "count": 1,
                    "zones": pool.zones or self.zones[:1],
                    "block": pool.block or (f"{pool.name}-block" if pool.cubes or pool.gpu_placement else None),
                }
            )
            for pool in self.pools
            for index in range(pool.count)
        ]

    def to_data(self) -> dict[str, Any]:
        """Returns the fleet as it would be written in a fleet file."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def parse_fleet(data: object, source: str = "The fleet") -> Fleet:
    try:
        return Fleet.model_validate({} if data is None else data)
    except ValidationError as error:
        problems = [
            f"  {'.'.join(map(str, problem['loc'])) or 'fleet'}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise LabError("\n".join([f"{source} is not valid:", *problems])) from None


def with_real_slices(fleet: Fleet, slices: int) -> Fleet:
    """Adds v6e 2x4 slices of two real nodes each."""
    pool = {"name": "real", "machineType": "ct6e-standard-4t", "topology": "2x4", "count": slices, "real": True}
    data = fleet.to_data()
    return parse_fleet(data | {"pools": [*data.get("pools", []), pool]}, "With the real nodes, the fleet")


def load_fleet(path: Path) -> Fleet:
    try:
        # Given bytes, PyYAML finds the encoding from a byte-order mark.
        data = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise LabError(f"Cannot read the fleet file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise LabError(f"{path} is not YAML: {error}") from None
    return parse_fleet(data, str(path))
