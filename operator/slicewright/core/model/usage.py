"""Describes which jobs hold the hardware and which jobs wait for it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from slicewright.util.memo import Memo


@dataclass(frozen=True, kw_only=True)
class Usage:
    """A read-only view of counts that the cache keeps current. They change too often to copy for each decision."""

    reserved: Mapping[str, int] = field(default_factory=Counter)  # chips by flavor; 0 for any other flavor
    busy: Mapping[str, int] = field(default_factory=Counter)  # chips of our pods by node; 0 for any other node
    holders: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by flavor: each Workload's creation time
    pending: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by offering: each waiting job's chips
    unmanaged: Mapping[str, int] = field(default_factory=dict)  # chips of unmanaged pods, on the nodes just read
    stopping: Mapping[str, int] = field(default_factory=Counter)  # pods that are being stopped, by node
    memo: Memo = field(default_factory=Memo)  # cleared whenever chips are taken or freed
