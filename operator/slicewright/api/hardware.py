"""The types that describe hardware, which the catalog and the inventory share."""

import re
from dataclasses import dataclass
from enum import StrEnum

type Shape = tuple[int, ...]

_SHAPE = re.compile(r"[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){1,2}")


def tidy_shape(text: str) -> str:
    """Converts a shape as people type it (`4 X 4`) into the form that node labels use."""
    return re.sub(r"\s+", "", text).lower().replace("\N{MULTIPLICATION SIGN}", "x").replace("*", "x")


def parse_shape(text: str) -> Shape:
    """Returns the sides of a shape such as `4x4x8`, or an empty tuple if the text is not a shape."""
    return tuple(map(int, text.split("x"))) if _SHAPE.fullmatch(text) else ()


def show_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


class Kind(StrEnum):
    TPU = "TPU"
    GPU = "GPU"
    CPU = "CPU"


class Capacity(StrEnum):
    """The capacity types are listed from the most stable to the least, which is the order in which a job tries them."""

    RESERVATION = "Reservation"
    ON_DEMAND = "OnDemand"
    FLEX_START = "FlexStart"
    SPOT = "Spot"


class Fabric(StrEnum):
    NONE = "None"
    TCPX = "TCPX"
    TCPXO = "TCPXO"
    RDMA = "RDMA"
    NVLINK = "NVLink"


@dataclass(frozen=True, kw_only=True, slots=True)
class Machine:
    """A Compute Engine machine type. `accelerator` is the GKE label value, empty for CPU machines."""

    name: str
    kind: Kind
    accelerator: str = ""
    chips: int = 0
    cpus: int = 0  # 0 where Google publishes no figure
    memory_gib: float = 0
    arm: bool = False
    fabric: Fabric = Fabric.NONE
    hyperdisk_balanced: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Named:
    """The hardware that `spec.accelerator` names. The rest of the spec and the cluster decide the empty fields."""

    kind: Kind
    accelerator: str = ""
    machine_type: str = ""
    shape: Shape = ()  # spelt out, as in tpu7x-4x4x8
    chips: int = 0  # of a TPU slice, or GPUs on each host
    known: bool = True  # False for a name that only looks like a GKE label or a machine type
