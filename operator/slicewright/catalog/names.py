"""Parses `spec.accelerator`, and suggests a correction for a name that is not known."""

import math
import re
from difflib import get_close_matches

from slicewright.api.hardware import Kind, Named, parse_shape
from slicewright.api.reasons import Reason, Refusal
from slicewright.catalog.cpu import CLASSES, cpu_machine, is_cpu_series
from slicewright.catalog.gpu import Gpu
from slicewright.catalog.lookup import ACCELERATOR_MACHINES, FAMILIES, machine
from slicewright.catalog.shapes import either, invalid_topology, shape_problem, valid_shapes
from slicewright.catalog.tpu import TPUS, Tpu, sizes

_BY_NAME = {name: family for family in FAMILIES.values() for name in (*family.names, family.label)}
_SHORT = {name: family for family in FAMILIES.values() for name in family.names}
_V3_DEVICE = TPUS["tpu-v3-device"]

_LABEL_VALUE = re.compile(r"[a-z0-9]([-a-z0-9_.]{0,61}[a-z0-9])?")
_NEW_TPU = re.compile(r"tpu(-.+|[0-9]+[a-z]*)")
_NEW_MACHINE = re.compile(rf"[a-z]+[0-9][a-z0-9]*-({CLASSES}|[a-z]+[gt]pu)-[1-9][0-9]*([gt]?)(-[a-z]+)*")
_SIZED = re.compile(r"(.+)-([0-9]{1,9}(?:x[0-9]{0,9})*)")


def identify(text: str) -> Named | Refusal:
    name = text.strip().lower()
    if family := _BY_NAME.get(name):
        return Named(kind=family.machines[0].kind, accelerator=family.label)
    if host := machine(name):
        return Named(kind=host.kind, accelerator=host.accelerator, machine_type=host.name)
    if name == "gb200-4-nolssd":
        return Named(kind=Kind.GPU, accelerator="nvidia-gb200", machine_type="a4x-highgpu-4g-nolssd", chips=4)
    if sized := _SIZED.fullmatch(name):
        stem, size = sized.groups()
        if family := _SHORT.get(stem):
            return _tpu_slice(family, stem, size) if isinstance(family, Tpu) else _gpu_host(family, stem, size)
        if cpu_machine(stem) and size.isdigit():
            return _unknown(name, f"Use accelerator {stem} and set nodes to {size}.")
        # This comes before the check for new labels: tpu-v6e-16 looks like one, but its job would wait for ever.
        if family := _BY_NAME.get(stem) or _SHORT.get(re.sub(r"^(tpu|nvidia)-", "", stem)):
            meant = identify(f"{family.name}-{size}")
            if isinstance(meant, Refusal):
                return _unknown(name, meant.remedy)
            return _unknown(name, f"Did you mean {family.name}-{size}?")
    return _new_hardware(name) or _unknown(name, _suggestion(name))


def _tpu_slice(tpu: Tpu, stem: str, size: str) -> Named | Refusal:
    # One name covers both of v3's labels: a single host is a device, anything larger a slice.
    either_v3 = stem == "v3"
    if either_v3 and size in {"8", "2x2"}:
        tpu = _V3_DEVICE
    if "x" in size:
        if not (shape := parse_shape(size)):
            return invalid_topology(f"{size[:63]} is not a slice shape.", f"{stem} comes in {valid_shapes(tpu)}.")
        named = Named(kind=Kind.TPU, accelerator=tpu.label, shape=shape, chips=math.prod(shape))
        return shape_problem(tpu.label, shape) or named
    number = int(size)
    chips, rest = divmod(number, tpu.cores_per_chip)
    if not rest and chips in sizes(tpu.label):
        return Named(kind=Kind.TPU, accelerator=tpu.label, chips=chips)
    valid = sorted({count * tpu.cores_per_chip for count in sizes(tpu.label)} | ({8} if either_v3 else set()))
    nearest = [*[n for n in valid if n < number][-1:], *[n for n in valid if n > number][:1]]
    choices = either(valid)
    if len(valid) > 10:
        choices = f"{', '.join(map(str, valid[:7]))} and further whole cubes (steps of 128) up to {valid[-1]}"
    counts = "chips" if tpu.cores_per_chip == 1 else "cores, two to a chip"
    return invalid_topology(
        f"There is no {stem}-{size} slice (the number counts {counts}).",
        f"Use {either(f'{stem}-{n}' for n in nearest)}; the sizes are {choices}.",
    )


def _gpu_host(gpu: Gpu, stem: str, size: str) -> Named | Refusal:
    counts = sorted({host.chips for host in gpu.machines})
    if size.isdigit() and int(size) in counts:
        return Named(kind=Kind.GPU, accelerator=gpu.label, chips=int(size))
    choices = either(f"{stem}-{count}" for count in counts)
    return _unknown(f"{stem}-{size}", f"Use {choices}; set nodes for more hosts, or gpusPerNode for part of one.")


def _new_hardware(name: str) -> Named | None:
    """Returns the hardware for a name that Google may have introduced since the catalog was written, or None."""
    if not _LABEL_VALUE.fullmatch(name):
        return None
    if match := _NEW_MACHINE.fullmatch(name):
        series = name.partition("-")[0]
        if is_cpu_series(series) or _siblings(name):
            return None
        if match[2] == "t" or match[1].endswith("tpu"):
            kind = Kind.TPU
        elif match[2] == "g" or match[1].endswith("gpu") or re.match(r"[ag][0-9]", series):
            kind = Kind.GPU
        else:
            kind = Kind.CPU
        return Named(kind=kind, machine_type=name, known=False)
    if _NEW_TPU.fullmatch(name):
        return Named(kind=Kind.TPU, accelerator=name, known=False)
    if name.startswith("nvidia-"):
        return Named(kind=Kind.GPU, accelerator=name, known=False)
    return None


def _siblings(name: str) -> list[str]:
    """Returns the accelerator machine types that have the same series and class as this name."""
    return sorted(
        (other for other in ACCELERATOR_MACHINES if other.split("-")[:2] == name.split("-")[:2]),
        key=lambda other: (ACCELERATOR_MACHINES[other].chips, ACCELERATOR_MACHINES[other].cpus),
    )


def _suggestion(name: str) -> str:
    if siblings := _siblings(name):
        return f"Use {either(siblings)}."
    if is_cpu_series(series := name.partition("-")[0]):
        return f"A CPU machine type has a class and an even number of vCPUs, as in {series}-standard-32."
    candidates = [*_BY_NAME, *ACCELERATOR_MACHINES]
    if sized := re.fullmatch(r".*?([0-9]{1,9}(?:x[0-9]{1,9}){0,2})", name[:63]):
        resized = (f"{stem}-{sized[1]}" for stem in _SHORT)
        candidates += [other for other in resized if isinstance(identify(other), Named)]
    close = get_close_matches(name[:63], candidates, n=1, cutoff=0.65)
    families = either(family.name for family in FAMILIES.values() if family is not _V3_DEVICE)
    start = f"The nearest name is {close[0]}; use" if close else "Use"
    return f"{start} a machine type, a GKE label value, or one of these with or without a size: {families}."


def _unknown(name: str, remedy: str) -> Refusal:
    problem = f"There is no accelerator called {name[:63]!r}."
    return Refusal(Reason.UNKNOWN_ACCELERATOR, problem, remedy, final=True)
