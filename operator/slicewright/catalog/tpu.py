"""TPU generations, their machine types and the rules for their slice shapes.

Source: GKE's "Plan TPUs" page and Compute Engine's "TPU machines" page. Sized names follow xpk.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from slicewright.api.hardware import Kind, Machine, Shape

CUBE_CHIPS = 64
LONGEST_SIDE = 256

_FLAT = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_BELOW_A_CUBE = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))


@dataclass(frozen=True, kw_only=True, slots=True)
class Tpu:
    label: str
    names: tuple[str, ...]  # the first is the one we print
    machines: tuple[Machine, ...]
    cores_per_chip: int  # what the number in a sized name counts
    small: tuple[Shape, ...]  # the shapes that are not made of cubes
    max_cubes: int = 0
    ordered: bool = True  # sides may not decrease
    compact: frozenset[int] = frozenset()  # cube counts whose sized name means the most compact shape, not the longest
    pathways: str = ""

    @property
    def name(self) -> str:
        return self.names[0]


def _hosts(label: str, series: str, *sizes: tuple[int, int, int], hyperdisk: bool = False) -> tuple[Machine, ...]:
    return tuple(
        Machine(
            name=f"{series}-{chips}t",
            kind=Kind.TPU,
            accelerator=label,
            chips=chips,
            cpus=cpus,
            memory_gib=memory,
            hyperdisk_balanced=hyperdisk,
        )
        for chips, cpus, memory in sizes
    )


_ALL = (
    Tpu(
        label="tpu-v3-device",
        names=("v3-device",),
        machines=_hosts("tpu-v3-device", "ct3-hightpu", (4, 96, 0)),
        cores_per_chip=2,
        small=((2, 2),),
    ),
    Tpu(
        label="tpu-v3-slice",
        names=("v3", "v3-slice"),
        machines=_hosts("tpu-v3-slice", "ct3p-hightpu", (4, 48, 0)),
        cores_per_chip=2,
        small=((4, 4), (4, 8), (8, 8), (8, 16), (16, 16), (16, 32), (32, 32)),
    ),
    Tpu(
        label="tpu-v4-podslice",
        names=("v4",),
        machines=_hosts("tpu-v4-podslice", "ct4p-hightpu", (4, 240, 407)),
        cores_per_chip=2,
        small=_BELOW_A_CUBE,
        max_cubes=64,
        ordered=False,
        compact=frozenset({4, 8, 12, 16, 32}),
        pathways="tpuv4",
    ),
    Tpu(
        label="tpu-v5-lite-podslice",
        names=("v5e", "v5litepod"),
        machines=_hosts("tpu-v5-lite-podslice", "ct5lp-hightpu", (1, 24, 48), (4, 112, 192), (8, 224, 384)),
        cores_per_chip=1,
        small=_FLAT,
        pathways="tpuv5e",
    ),
    Tpu(
        label="tpu-v5p-slice",
        names=("v5p",),
        machines=_hosts("tpu-v5p-slice", "ct5p-hightpu", (4, 208, 448)),
        cores_per_chip=2,
        small=_BELOW_A_CUBE,
        max_cubes=140,  # a whole pod; Google documents slices of up to 96
        compact=frozenset({*range(97), 108, 140}),
        pathways="tpuv5",
    ),
    Tpu(
        label="tpu-v6e-slice",
        names=("v6e",),
        # Compute Engine shows 360 vCPUs for the 8t, but it must run one thread on each core.
        machines=_hosts("tpu-v6e-slice", "ct6e-standard", (1, 44, 176), (4, 180, 720), (8, 180, 1440), hyperdisk=True),
        cores_per_chip=1,
        small=_FLAT,
        pathways="tpuv6e",
    ),
    Tpu(
        label="tpu7",
        names=("tpu7",),
        machines=_hosts("tpu7", "tpu7-standard", (1, 0, 0), (4, 0, 0), hyperdisk=True),
        cores_per_chip=2,
        small=((1, 1, 1), *_BELOW_A_CUBE),
        max_cubes=4,
        compact=frozenset({4}),
        pathways="tpu7",
    ),
    Tpu(
        label="tpu7x",
        names=("tpu7x",),
        machines=_hosts("tpu7x", "tpu7x-standard", (1, 0, 0), (4, 224, 960), hyperdisk=True),
        cores_per_chip=2,
        small=((1, 1, 1), *_BELOW_A_CUBE),
        max_cubes=144,
        compact=frozenset({*range(97), 108, 128, 140, 144}),
        pathways="tpu7x",
    ),
)
TPUS = {tpu.label: tpu for tpu in _ALL}


def _cube_shapes(cubes: int) -> Iterator[Shape]:
    """Yields the shapes of this many cubes whose sides do not decrease, the longest shape first."""
    for a in range(1, math.isqrt(cubes) + 1):
        for b in range(a, math.isqrt(cubes // a) + 1):
            c, rest = divmod(cubes, a * b)
            if not rest and 4 * c <= LONGEST_SIDE:
                yield (4 * a, 4 * b, 4 * c)


def shapes_of(tpu: Tpu, chips: int) -> tuple[Shape, ...]:
    """Returns the shapes that have this many chips, except those that only reorder the sides of another."""
    cubes, rest = divmod(chips, CUBE_CHIPS)
    joined = _cube_shapes(cubes) if not rest and 0 < cubes <= tpu.max_cubes else ()
    return (*(shape for shape in tpu.small if math.prod(shape) == chips), *joined)


@cache
def sizes(label: str) -> tuple[int, ...]:
    """Returns every chip count that a slice of this TPU can have, in ascending order."""
    tpu = TPUS[label]
    joined = (cubes * CUBE_CHIPS for cubes in range(1, tpu.max_cubes + 1))
    return (*map(math.prod, tpu.small), *(chips for chips in joined if shapes_of(tpu, chips)))


def default_shape(accelerator: str, chips: int) -> Shape:
    """Returns the shape that a sized name means unless the cluster has another, or an empty tuple if there is none."""
    tpu = TPUS.get(accelerator)
    if tpu is None or not (shapes := shapes_of(tpu, chips)):
        return ()
    return min(shapes, key=sum) if chips // CUBE_CHIPS in tpu.compact else shapes[0]


def single_host_shape(machine: Machine) -> Shape:
    """Returns the shape of a slice of just this host, or an empty tuple if the host cannot be a slice by itself."""
    return default_shape(machine.accelerator, machine.chips)


def pathways_version(accelerator: str) -> str:
    return TPUS[accelerator].pathways if accelerator in TPUS else ""
