"""Derives CPU machine types from their names, which give the series, the class and the vCPU count."""

import re

from slicewright.api.hardware import Kind, Machine

# GiB for each vCPU. A class that a series does not list here still parses, with its memory unknown.
_USUAL = {"standard": 4.0, "highmem": 8.0}
_SERIES: dict[str, dict[str, float]] = {
    "n1": {"standard": 3.75, "highmem": 6.5, "highcpu": 0.9},
    **dict.fromkeys(("e2", "n2", "n2d"), _USUAL | {"highcpu": 1.0}),
    **dict.fromkeys(("n4", "n4a", "n4d", "c2d", "c3", "c3d", "c4a"), _USUAL | {"highcpu": 2.0}),
    **dict.fromkeys(("c2", "t2a", "t2d", "h3", "z3"), _USUAL),
    "c4": {"standard": 3.75, "highmem": 7.75, "highcpu": 2.0},
    "m1": {"megamem": 1433.6 / 96, "ultramem": 961 / 40},
    "m3": {"megamem": 15.25, "ultramem": 30.5},
    **{series: {} for series in ("c4d", "h4d", "m2", "m4", "x4")},
}
_ARM = {"t2a", "c4a", "n4a"}
_PERSISTENT_DISK_ONLY = {"n1", "n2", "n2d", "e2", "c2", "c2d", "t2a", "t2d"}
_SHARED_CORE = {"e2-micro": 1, "e2-small": 2, "e2-medium": 4}

CLASSES = "standard|highmem|highcpu|megamem|ultramem|hypermem"
_PREDEFINED = re.compile(rf"([a-z0-9]+)-({CLASSES})-([1-9][0-9]{{0,3}})(?:-(?:[a-z]*lssd|metal))*")
_CUSTOM = re.compile(r"(?:([a-z0-9]+)-)?custom-([1-9][0-9]{0,2})-([1-9][0-9]{2,6})(?:-ext)?")


def is_cpu_series(series: str) -> bool:
    return series in _SERIES


def cpu_machine(name: str) -> Machine | None:
    memory: float
    if name in _SHARED_CORE:
        series, cpus, memory = "e2", 2, _SHARED_CORE[name]
    elif match := _PREDEFINED.fullmatch(name):
        series, cpus = match[1], int(match[3])
        memory = round(cpus * _SERIES.get(series, {}).get(match[2], 0), 2)
    elif match := _CUSTOM.fullmatch(name):
        series, cpus, memory = match[1] or "n1", int(match[2]), int(match[3]) / 1024
    else:
        return None
    if series not in _SERIES or (cpus > 1 and cpus % 2):
        return None
    return Machine(
        name=name,
        kind=Kind.CPU,
        cpus=cpus,
        memory_gib=memory,
        arm=series in _ARM,
        hyperdisk_balanced=series not in _PERSISTENT_DISK_ONLY,
    )
