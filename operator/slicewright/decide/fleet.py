"""Keeps Kueue's queues and quota true to the inventory.

One missing flavor or inactive check stops a whole ClusterQueue. So a queue names only what Kueue has already
seen, and an object is deleted only when nothing names it. Each pass takes the steps that are safe now, and the
events that they cause bring the next pass.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from slicewright.decide.flavors import PREFIX, FlavorPlan, adoptions, first_name, serving
from slicewright.decide.inventory import slice_check
from slicewright.manifests import kueue
from slicewright.manifests.merge import replacing
from slicewright.model import kinds, labels
from slicewright.model.cluster import Cluster, Fleet, Lane, Write
from slicewright.model.hardware import Kind
from slicewright.model.inventory import Stock, Supply
from slicewright.model.kueue import (
    CHECKS,
    CLUSTER_QUEUES,
    FLAVORS,
    LOCAL_QUEUES,
    PROVISIONING_CONFIGS,
    TOPOLOGIES,
    ClusterQueue,
)
from slicewright.model.values import digest, slug

# Before 0.17.5, Kueue cannot write the status of a LocalQueue with more than 16 flavors, and one is for helpers.
OFFERINGS_PER_QUEUE = 15
_ALWAYS_COVERED = ("cpu", "memory", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi")
_MOST_RESOURCES = 24  # a queue holds 512 pairs of flavor and resource


@dataclass
class _Queue:
    """A ClusterQueue in the making."""

    resource: str
    lanes: int = 0
    chips: dict[str, int] = field(default_factory=dict)  # by flavor
    extras: set[str] = field(default_factory=set)
    checks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def plan_fleet(cluster: Cluster) -> Fleet:
    if not cluster.has(CLUSTER_QUEUES):
        return Fleet()
    existing, flavors = cluster[CLUSTER_QUEUES], FlavorPlan(cluster)
    foreign = sorted((queue for queue in existing.values() if not queue.ours), key=lambda queue: queue.name)
    taken = {
        name: found
        for name, stock in cluster.inventory.stocks.items()
        if (found := tuple(queue.name for queue in foreign if serving(queue, stock, cluster[FLAVORS])))
    }
    stocks = [stock for name, stock in cluster.inventory.stocks.items() if name not in taken]
    named = {stock.offering.id: flavors.for_stock(stock) for stock in stocks}
    homes = {flavor: queue.name for queue in existing.values() if queue.ours for flavor in queue.quotas}
    queues: dict[str, _Queue] = {}
    lanes = {}
    # Those with a place keep it, since a waiting JobSet names its queue.
    for stock in sorted(stocks, key=lambda stock: named[stock.offering.id][0] not in homes):
        flavor, ready = named[stock.offering.id]
        name = _queue_name(stock, homes.get(flavor, ""), queues, cluster)
        queue = queues.setdefault(name, _Queue(stock.offering.resource))
        queue.lanes += 1
        check, waiting_for = _check(stock, cluster)
        waiting_for = waiting_for or ("" if ready else f"Kueue to take up the ResourceFlavor {flavor}")
        if not waiting_for:
            queue.chips[flavor] = stock.quota
            queue.extras |= {each for node in stock.hosts for each, amount in node.allocatable.items() if amount}
            if check:
                queue.checks[check].append(flavor)
        lanes[stock.offering.id] = Lane(cluster_queue=name, flavor=flavor, waiting_for=waiting_for)
    has_cpus = any(stock.offering.kind == Kind.CPU or stock.offering.supply == Supply.PROVISIONED for stock in stocks)
    has_cpus |= any(cluster.inventory.stocks[name].offering.kind == Kind.CPU for name in taken)
    tpu_queues = [queue for queue in queues.values() if queue.resource == labels.TPU_RESOURCE]
    if has_cpus and tpu_queues and (helpers := flavors.for_helpers())[1]:
        for queue in tpu_queues:
            queue.chips |= {helpers[0]: 0} if queue.chips else {}
    retired = _keep_busy_flavors(cluster, queues, homes)
    writes = [*adoptions(cluster[FLAVORS]), *flavors.writes, *_provisioning(cluster, stocks)]
    for name, queue in queues.items():
        writes += _update(name, queue, existing.get(name), cluster)
    writes += _remove_stale(cluster, queues, flavors)
    return Fleet(lanes=lanes, taken=taken, retired=retired, writes=tuple(writes))


def _queue_name(stock: Stock, home: str, queues: dict[str, _Queue], cluster: Cluster) -> str:
    name, existing = stock.offering.accelerator or "cpu", cluster[CLUSTER_QUEUES]
    base = PREFIX + (name if name == slug(name, 44) else f"{slug(name, 37)}-{digest(name, 6)}")
    if home == base or (home.startswith(base + "-") and home[len(base) + 1 :].isdecimal()):
        return home

    def has_room(name: str) -> bool:
        mine = name not in existing or existing[name].ours
        return mine and (name not in queues or queues[name].lanes < OFFERINGS_PER_QUEUE)

    return first_name(base, has_room)


def _check(stock: Stock, cluster: Cluster) -> tuple[str, str]:
    """The AdmissionCheck that the offering needs, and what it waits for if that is not active."""
    if stock.offering.supply == Supply.CUBES:
        check, hint = slice_check(cluster[CHECKS]), "GKE's slice controller"
    elif stock.offering.queued:
        check = cluster[CHECKS].get(kueue.QUEUED_CHECK)
        hint = "Kueue, which needs the ProvisioningRequest CRD when it starts,"
    else:
        return "", ""
    if check and check.active:
        return check.name, ""
    return "", f"{hint} to activate the AdmissionCheck {check.name if check else kueue.QUEUED_CHECK}"


def _keep_busy_flavors(cluster: Cluster, queues: dict[str, _Queue], homes: dict[str, str]) -> tuple[str, ...]:
    """A flavor that is no longer wanted stays, with no quota, until its last job has ended."""
    wanted = {flavor for queue in queues.values() for flavor in queue.chips}
    busy = sorted(
        name for name in homes if name not in wanted and cluster.usage.reserved[name] and name in cluster[FLAVORS]
    )
    for flavor in busy:
        old = cluster[CLUSTER_QUEUES][homes[flavor]]
        queue = queues.setdefault(old.name, _Queue(next(iter(old.quotas[flavor]))))
        queue.chips[flavor] = 0
        for check, on in old.checks.items():
            if flavor in on and check in cluster[CHECKS] and cluster[CHECKS][check].active:
                queue.checks[check].append(flavor)
    return tuple(busy)


def _provisioning(cluster: Cluster, stocks: list[Stock]) -> Iterator[Write]:
    name, wanted = kueue.QUEUED_CHECK, any(stock.offering.queued for stock in stocks)
    named = any(name in queue.checks for queue in cluster[CLUSTER_QUEUES].values())
    config, check = cluster[PROVISIONING_CONFIGS].get(name), cluster[CHECKS].get(name)
    for found, resource, body in (
        (config, kinds.PROVISIONING_CONFIG, kueue.provisioning_config()),
        (check, kinds.CHECK, kueue.provisioning_check()),
    ):
        if wanted and not found:
            yield Write(resource=resource, name=name, body=body)
        elif not wanted and not named and found and found.ours and not found.deleting:
            yield Write(resource=resource, name=name)


def _plenty(resource: str) -> float:
    return 1e18 if resource in _ALWAYS_COVERED[1:] else 1e9


def _update(name: str, queue: _Queue, found: ClusterQueue | None, cluster: Cluster) -> Iterator[Write]:
    extras = sorted(queue.extras - {"pods", labels.TPU_RESOURCE, labels.GPU_RESOURCE})
    covered = list(dict.fromkeys([queue.resource, *_ALWAYS_COVERED, *extras]))[:_MOST_RESOURCES]
    quotas = {
        flavor: {each: chips if each == queue.resource else _plenty(each) for each in covered}
        for flavor, chips in sorted(queue.chips.items())
    }
    checks = {check: tuple(sorted(on)) for check, on in sorted(queue.checks.items())}
    namespaces = cluster.settings.namespaces
    spec = kueue.cluster_queue_spec(quotas, checks, namespaces)
    if not found:
        if quotas:
            yield Write(resource=kinds.CLUSTER_QUEUE, name=name, body=kueue.cluster_queue(name, spec))
    elif found.deleting:
        # Kueue frees only the flavors that a queue names as it goes. One taken out before would never be deleted.
        return
    elif (found.quotas, found.checks, found.namespaces, found.policy) != (quotas, checks, namespaces, kueue.POLICY):
        patch = {"spec": spec | {"namespaceSelector": replacing(found.namespaces, namespaces)}}
        yield Write(resource=kinds.CLUSTER_QUEUE, name=name, patch=patch)


def _remove_stale(cluster: Cluster, queues: dict[str, _Queue], wanted: FlavorPlan) -> Iterator[Write]:
    existing = cluster[CLUSTER_QUEUES]
    pointed_at = set()
    for local in cluster[LOCAL_QUEUES].values():
        if local.ours and local.cluster_queue not in queues and not local.stopped:
            yield Write(resource=kinds.LOCAL_QUEUE, name=local.name, namespace=local.namespace)
        pointed_at.add(local.cluster_queue)
    for queue in existing.values():
        if queue.ours and queue.name not in queues:
            # It stays, empty, for an administrator's LocalQueue that needs it or a hold that must not be lost.
            if queue.name in pointed_at or queue.stopped or queue.deleting:
                yield from _update(queue.name, _Queue("cpu"), queue, cluster)
            else:
                yield Write(resource=kinds.CLUSTER_QUEUE, name=queue.name)
    in_use = wanted.flavors | {flavor for queue in existing.values() for flavor in queue.quotas}
    for flavor in cluster[FLAVORS].values():
        if flavor.ours and flavor.seen and not flavor.deleting and flavor.name not in in_use:
            yield Write(resource=kinds.FLAVOR, name=flavor.name)
    in_use = wanted.topologies | {flavor.topology for flavor in cluster[FLAVORS].values()}
    for topology in cluster[TOPOLOGIES].values():
        if topology.ours and not topology.deleting and topology.name not in in_use:
            yield Write(resource=kinds.TOPOLOGY, name=topology.name)
