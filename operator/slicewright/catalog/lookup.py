"""Exact look-ups across the TPU, GPU and CPU tables."""

from slicewright.api.hardware import Machine
from slicewright.catalog.cpu import cpu_machine
from slicewright.catalog.gpu import BY_MACHINE_TYPE_ONLY, GPUS, Gpu
from slicewright.catalog.tpu import TPUS, Tpu

FAMILIES: dict[str, Tpu | Gpu] = {**TPUS, **GPUS}

# An N1's name says nothing about attached GPUs, so it stays a CPU machine type.
ACCELERATOR_MACHINES = {
    host.name: host
    for hosts in (*(family.machines for family in FAMILIES.values()), BY_MACHINE_TYPE_ONLY)
    for host in hosts
    if not host.name.startswith("n1-")
}


def machine(name: str) -> Machine | None:
    return ACCELERATOR_MACHINES.get(name) or cpu_machine(name)


def machines(accelerator: str) -> tuple[Machine, ...]:
    """Returns the machine types that have this GKE accelerator label, those with the fewest chips first."""
    return FAMILIES[accelerator].machines if accelerator in FAMILIES else ()


def accelerators() -> tuple[str, ...]:
    return tuple(FAMILIES)


def short_name(accelerator: str) -> str:
    return FAMILIES[accelerator].name if accelerator in FAMILIES else accelerator
