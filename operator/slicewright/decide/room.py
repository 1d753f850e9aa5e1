"""How many of a job's slices, or GPU and CPU pods, an offering can hold."""

from collections import Counter
from collections.abc import Callable, Iterable

from slicewright import catalog
from slicewright.decide.inventory import sound
from slicewright.model import labels
from slicewright.model.cluster import Cluster
from slicewright.model.hardware import Kind
from slicewright.model.inventory import Option
from slicewright.model.nodes import Node
from slicewright.model.values import count

CUBE_HOSTS = 16


def needed(option: Option) -> int:
    return option.wish.count


def noun(option: Option) -> str:
    return "GPU" if option.offering.kind == Kind.GPU else "CPU" if option.offering.kind == Kind.CPU else "chip"


def name(option: Option) -> str:
    return catalog.short_name(option.offering.accelerator) if option.offering.accelerator else option.machine_type


def wanted(option: Option) -> str:
    """What the job needs, in words."""
    if option.topology:
        return count(option.slices, f"{name(option)} {option.topology} slice")
    return f"{count(option.pods, 'pod')} with {count(option.chips_per_host, f'{name(option)} {noun(option)}')}"


def units(option: Option, hosts: Iterable[Node], spare: Callable[[Node], int]) -> int:
    """The slices or pods that fit on these hosts, given each one's spare chips."""
    if not option.level:
        return sum(max(spare(node), 0) // option.chips_per_host for node in hosts)
    # Kueue keeps all of a job's cubes within one block.
    by_block = labels.BLOCK in option.offering.levels
    groups = Counter(
        (node.labels.get(labels.BLOCK) if by_block else "", node.labels.get(labels.POOL), node.labels.get(option.level))
        for node in hosts
        if spare(node) >= option.chips_per_host
    )
    size = CUBE_HOSTS if option.level == labels.CUBE else option.hosts_per_slice
    blocks: Counter[str | None] = Counter()
    for (block, _, _), members in groups.items():
        blocks[block] += members // size * size
    return max(blocks.values(), default=0) // option.hosts_per_slice


def _unit_chips(option: Option) -> int:
    return option.chips // needed(option)


def _scalable(option: Option) -> int:
    stock = option.stock
    if stock.pools and not option.level:
        return stock.quota // stock.chips_per_host * (stock.chips_per_host // option.chips_per_host)
    return stock.quota // _unit_chips(option)


def total(option: Option, cluster: Cluster) -> int:
    """With every host up and idle."""
    if option.offering.scalable:
        return _scalable(option)
    chips = option.stock.chips_per_host
    return cluster.memo.get(("total", option), lambda: units(option, option.hosts, lambda _: chips))


def fits(option: Option, cluster: Cluster) -> bool:
    return total(option, cluster) >= needed(option)


def healthy_hosts(option: Option) -> list[Node]:
    return [node for node in option.hosts if node.usable and sound(node, option.level)]


def healthy(option: Option, cluster: Cluster) -> int:
    """With every working host idle."""
    if option.offering.scalable:
        return _scalable(option)
    resource = option.offering.resource
    return cluster.memo.get(
        ("healthy", option), lambda: units(option, healthy_hosts(option), lambda node: node.chips(resource))
    )


def spare(node: Node, option: Option, cluster: Cluster) -> int:
    return node.chips(option.offering.resource) - cluster.usage.busy[node.name]


def free(option: Option, cluster: Cluster) -> int:
    """Right now. Quota is reserved before pods are bound, so both are looked at."""

    def compute() -> int:
        lane = cluster.fleet.lanes.get(option.offering.id)
        reserved = (
            cluster.usage.reserved[lane.flavor] if lane else sum(cluster.usage.busy[n.name] for n in option.hosts)
        )
        by_quota = min(max(option.stock.quota - reserved, 0) // _unit_chips(option), healthy(option, cluster))
        if option.offering.scalable:
            return by_quota
        return min(by_quota, units(option, healthy_hosts(option), lambda node: spare(node, option, cluster)))

    return cluster.usage.memo.get(("free", option), compute)


def has_room(option: Option, cluster: Cluster, job: str, *, alone: bool = False) -> bool:
    """Whether the job would fit after those who wait for the offering already. `alone` allows nobody before it."""
    line = cluster.usage.lines.get(option.offering.id, {})
    left = free(option, cluster) * _unit_chips(option)
    for other, chips in line.items():
        if left < option.chips or other == job:
            break
        # Kueue passes over a job that does not fit.
        left = 0 if alone else left - chips if chips <= left else left
    return left >= option.chips
