"""The limits of Hyperdisk Balanced. Source: Compute Engine's "Hyperdisk Balanced" page."""

import math

from slicewright.api.training import Hyperdisk
from slicewright.util.quantities import quantity

GIB = 2**30
SIZES = range(4, 64 * 1024 + 1)  # GiB
_MOST_IOPS = 160_000


def iops_range(gib: int) -> range:
    most = min(500 * gib, _MOST_IOPS)
    return range(min(3000, most), most + 1)


def default_iops(gib: int) -> int:
    return min(3000 + 6 * gib, iops_range(gib)[-1])


def throughput_range(iops: int) -> range:
    """Returns the throughputs, in MiB/s, that a disk with these IOPS may have."""
    return range(max(140, math.ceil(iops / 256)), min(2400, iops // 4) + 1)


def gibibytes(disk: Hyperdisk) -> int:
    """Returns the size in GiB, rounded up as the disk driver does. Raises ValueError if the size is malformed."""
    return math.ceil(quantity(disk.size) / GIB)
