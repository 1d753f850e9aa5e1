"""GPU models and their machine types. Source: Compute Engine's "GPU machine types" and Hyperdisk Balanced pages."""

import re
from dataclasses import dataclass, replace

from slicewright.api.hardware import Fabric, Kind, Machine


@dataclass(frozen=True, kw_only=True, slots=True)
class Gpu:
    label: str
    names: tuple[str, ...]  # the first is the one we print
    machines: tuple[Machine, ...]  # fewest GPUs first; among equals, the one that a sized name means
    memory_gb: int
    mig_units: int = 7

    @property
    def name(self) -> str:
        return self.names[0]


def _host(name: str, gpus: int, cpus: int, memory: int, fabric: Fabric = Fabric.NONE) -> Machine:
    series = name.partition("-")[0]
    return Machine(
        name=name,
        kind=Kind.GPU,
        chips=gpus,
        cpus=cpus,
        memory_gib=memory,
        arm=series in {"a4x", "a5x"},
        fabric=fabric,
        hyperdisk_balanced=series not in {"n1", "g2", "a2"},
    )


def _gpu(label: str, names: str, memory_gb: int, *hosts: Machine, mig_units: int = 7) -> Gpu:
    machines = tuple(replace(host, accelerator=label) for host in hosts)
    return Gpu(label=label, names=tuple(names.split()), machines=machines, memory_gb=memory_gb, mig_units=mig_units)


_ALL = (
    _gpu("nvidia-tesla-t4", "t4 tesla-t4", 16, *(_host(f"n1-standard-{8 * n}", n, 8 * n, 30 * n) for n in (1, 2, 4))),
    _gpu(
        "nvidia-l4",
        "l4",
        24,
        *(_host(f"g2-standard-{cpus}", 1, cpus, 4 * cpus) for cpus in (12, 4, 8, 16, 32)),
        *(_host(f"g2-standard-{12 * n}", n, 12 * n, 48 * n) for n in (2, 4, 8)),
    ),
    _gpu(
        "nvidia-rtx-pro-6000",
        "rtx-pro-6000",
        96,
        *(_host(f"g4-standard-{48 * n}", n, 48 * n, 180 * n) for n in (1, 2, 4, 8)),
        mig_units=4,
    ),
    _gpu(
        "nvidia-tesla-a100",
        "a100-40gb a100 tesla-a100",
        40,
        *(_host(f"a2-highgpu-{n}g", n, 12 * n, 85 * n) for n in (1, 2, 4, 8)),
        _host("a2-megagpu-16g", 16, 96, 1360),
    ),
    _gpu("nvidia-a100-80gb", "a100-80gb", 80, *(_host(f"a2-ultragpu-{n}g", n, 12 * n, 170 * n) for n in (1, 2, 4, 8))),
    _gpu(
        "nvidia-h100-80gb",
        "h100-80gb h100",
        80,
        *(_host(f"a3-highgpu-{n}g", n, 26 * n, 234 * n) for n in (1, 2, 4)),
        _host("a3-highgpu-8g", 8, 208, 1872, Fabric.TCPX),
        _host("a3-edgegpu-8g", 8, 208, 1872, Fabric.TCPX),
    ),
    _gpu("nvidia-h100-mega-80gb", "h100-mega-80gb h100-mega", 80, _host("a3-megagpu-8g", 8, 208, 1872, Fabric.TCPXO)),
    _gpu("nvidia-h200-141gb", "h200-141gb h200", 141, _host("a3-ultragpu-8g", 8, 224, 2952, Fabric.RDMA)),
    _gpu("nvidia-b200", "b200", 180, _host("a4-highgpu-8g", 8, 224, 3968, Fabric.RDMA)),
    _gpu(
        "nvidia-gb200",
        "gb200",
        186,
        _host("a4x-highgpu-4g", 4, 140, 884, Fabric.NVLINK),
        _host("a4x-highgpu-4g-nolssd", 4, 140, 884, Fabric.NVLINK),
    ),
    _gpu("nvidia-gb300", "gb300", 279, _host("a4x-maxgpu-4g-metal", 4, 144, 960, Fabric.NVLINK)),
)
GPUS = {gpu.label: gpu for gpu in _ALL}

# Reached only by naming the machine type: G4's small sizes hold a fraction of a GPU, and A5X has no published label.
BY_MACHINE_TYPE_ONLY = (
    *(
        replace(_host(f"g4-standard-{cpus}", 1, cpus, memory), accelerator="nvidia-rtx-pro-6000")
        for cpus, memory in ((6, 22), (12, 45), (24, 90))
    ),
    _host("a5x-highgpu-4g-metal", 4, 176, 1440, Fabric.NVLINK),
)


def mig_slices(accelerator: str, partition_size: str) -> int:
    """Returns how many partitions such as `1g.5gb` one GPU yields, or 1 if the text is not a MIG profile."""
    profile = re.match(r"([1-7])g\.([0-9]{1,4})gb", partition_size)
    if profile is None:
        return 1
    units, gigabytes = map(int, profile.groups())
    gpu = GPUS.get(accelerator)
    if gpu is None:
        return 7 // units
    # Memory is handed out in eighths, and may run out before the compute units do.
    eighths = max(1, round(8 * gigabytes / gpu.memory_gb))
    return max(1, min(gpu.mig_units // units, 8 // eighths))
