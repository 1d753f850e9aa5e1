"""How many of a job's slices, or GPU and CPU pods, an offering can hold."""

from collections import Counter
from collections.abc import Callable, Iterable

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Kind
from slicewright.core.inventory.inventory import is_partition_healthy
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.util.text import count
from slicewright.views.nodes import Node

CUBE_HOSTS = 16


def needed(candidate: Candidate) -> int:
    return candidate.request.count


def noun(candidate: Candidate) -> str:
    return "GPU" if candidate.offering.kind == Kind.GPU else "CPU" if candidate.offering.kind == Kind.CPU else "chip"


def name(candidate: Candidate) -> str:
    return (
        catalog.short_name(candidate.offering.accelerator) if candidate.offering.accelerator else candidate.machine_type
    )


def wanted(candidate: Candidate) -> str:
    """What the job needs, in words."""
    if candidate.topology:
        return count(candidate.slices, f"{name(candidate)} {candidate.topology} slice")
    return (
        f"{count(candidate.pods, 'pod')} with {count(candidate.chips_per_host, f'{name(candidate)} {noun(candidate)}')}"
    )


def units(candidate: Candidate, hosts: Iterable[Node], spare: Callable[[Node], int]) -> int:
    """The slices or pods that fit on these hosts, given each one's spare chips."""
    if not candidate.level:
        return sum(max(spare(node), 0) // candidate.chips_per_host for node in hosts)
    # Kueue keeps all of a job's cubes within one block.
    by_block = labels.BLOCK in candidate.offering.levels
    groups = Counter(
        (
            node.labels.get(labels.BLOCK) if by_block else "",
            node.labels.get(labels.POOL),
            node.labels.get(candidate.level),
        )
        for node in hosts
        if spare(node) >= candidate.chips_per_host
    )
    size = CUBE_HOSTS if candidate.level == labels.CUBE else candidate.hosts_per_slice
    blocks: Counter[str | None] = Counter()
    for (block, _, _), members in groups.items():
        blocks[block] += members // size * size
    return max(blocks.values(), default=0) // candidate.hosts_per_slice


def _unit_chips(candidate: Candidate) -> int:
    return candidate.chips // needed(candidate)


def _scalable(candidate: Candidate) -> int:
    supply = candidate.supply
    if supply.pools and not candidate.level:
        return supply.quota // supply.chips_per_host * (supply.chips_per_host // candidate.chips_per_host)
    return supply.quota // _unit_chips(candidate)


def total(candidate: Candidate, snapshot: Snapshot) -> int:
    """With every host up and idle."""
    if candidate.offering.scalable:
        return _scalable(candidate)
    chips = candidate.supply.chips_per_host
    return snapshot.memo.get(("total", candidate), lambda: units(candidate, candidate.hosts, lambda _: chips))


def fits(candidate: Candidate, snapshot: Snapshot) -> bool:
    return total(candidate, snapshot) >= needed(candidate)


def healthy_hosts(candidate: Candidate) -> list[Node]:
    return [node for node in candidate.hosts if node.usable and is_partition_healthy(node, candidate.level)]


def healthy(candidate: Candidate, snapshot: Snapshot) -> int:
    """With every working host idle."""
    if candidate.offering.scalable:
        return _scalable(candidate)
    resource = candidate.offering.resource
    return snapshot.memo.get(
        ("healthy", candidate), lambda: units(candidate, healthy_hosts(candidate), lambda node: node.chips(resource))
    )


def spare(node: Node, candidate: Candidate, snapshot: Snapshot) -> int:
    return node.chips(candidate.offering.resource) - snapshot.usage.busy[node.name]


def free(candidate: Candidate, snapshot: Snapshot) -> int:
    """Right now. Quota is reserved before pods are bound, so both are looked at."""

    def compute() -> int:
        managed_quota = snapshot.quota.managed.get(candidate.offering.id)
        reserved = (
            snapshot.usage.reserved[managed_quota.flavor]
            if managed_quota
            else sum(snapshot.usage.busy[n.name] for n in candidate.hosts)
        )
        by_quota = min(
            max(candidate.supply.quota - reserved, 0) // _unit_chips(candidate), healthy(candidate, snapshot)
        )
        if candidate.offering.scalable:
            return by_quota
        return min(by_quota, units(candidate, healthy_hosts(candidate), lambda node: spare(node, candidate, snapshot)))

    return snapshot.usage.memo.get(("free", candidate), compute)


def has_room(candidate: Candidate, snapshot: Snapshot, job: str, *, alone: bool = False) -> bool:
    """Whether the job would fit after those who wait for the offering already. `alone` allows nobody before it."""
    line = snapshot.usage.lines.get(candidate.offering.id, {})
    left = free(candidate, snapshot) * _unit_chips(candidate)
    for other, chips in line.items():
        if left < candidate.chips or other == job:
            break
        # Kueue passes over a job that does not fit.
        left = 0 if alone else left - chips if chips <= left else left
    return left >= candidate.chips
