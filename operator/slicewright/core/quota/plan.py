"""Plans the writes that keep Kueue's queues and quota in step with the inventory.

One missing flavor or inactive check stops a whole ClusterQueue. So a queue names only what Kueue has already
seen, and an object is deleted only when nothing names it. Each pass takes the steps that are safe now, and the
events that they cause trigger the next pass.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from slicewright.api import kinds, labels
from slicewright.api.hardware import Kind
from slicewright.api.names import QUEUED_CHECK
from slicewright.core.model.snapshot import ManagedQuota, QuotaPlan, Snapshot
from slicewright.core.model.supply import Supply
from slicewright.core.model.write import Write
from slicewright.core.quota import manifests
from slicewright.core.quota.flavors import PREFIX, FlavorPlan, adoptions, first_usable_name, flavors_for
from slicewright.util.merge import replacing
from slicewright.util.objects import digest
from slicewright.util.text import slug
from slicewright.views.kueue import (
    CHECKS,
    CLUSTER_QUEUES,
    FLAVORS,
    LOCAL_QUEUES,
    PROVISIONING_CONFIGS,
    TOPOLOGIES,
    ClusterQueue,
)
from slicewright.views.nodes import NODES
from slicewright.views.watched import Unreadable

# Before 0.17.5, Kueue cannot write the status of a LocalQueue with more than 16 flavors, and one is for helpers.
OFFERINGS_PER_QUEUE = 15
_ALWAYS_COVERED = ("cpu", "memory", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi")
_MOST_RESOURCES = 24  # a queue holds 512 pairs of flavor and resource


@dataclass
class _Queue:
    """The planned contents of one ClusterQueue."""

    resource: str
    offerings: int = 0
    chips: dict[str, int] = field(default_factory=dict)  # by flavor
    extras: set[str] = field(default_factory=set)
    checks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def plan_quota(snapshot: Snapshot) -> QuotaPlan:
    if not snapshot.has(CLUSTER_QUEUES):
        return QuotaPlan()
    existing, flavors = snapshot[CLUSTER_QUEUES], FlavorPlan(snapshot)
    foreign = sorted(
        (queue for queue in existing.values() if not (queue.ours or queue.ignored)), key=lambda queue: queue.name
    )
    administered = {
        name: found
        for name, supply in snapshot.inventory.supplies.items()
        if (found := tuple(queue.name for queue in foreign if flavors_for(queue, supply, snapshot[FLAVORS])))
    }
    supplies = [supply for name, supply in snapshot.inventory.supplies.items() if name not in administered]
    named = {supply.offering.id: flavors.for_supply(supply) for supply in supplies}
    queue_of = {flavor: queue.name for queue in existing.values() if queue.ours for flavor in queue.quotas}
    queues = _with_busy_leftovers(snapshot, queue_of, {flavor for flavor, _ in named.values()})
    managed = {}
    unknown = snapshot.unknown(CLUSTER_QUEUES, FLAVORS, TOPOLOGIES, CHECKS, PROVISIONING_CONFIGS)
    # Flavors that are already in a queue go first and stay there, since a waiting JobSet names its queue.
    for supply in sorted(supplies, key=lambda supply: named[supply.offering.id][0] not in queue_of):
        flavor, ready = named[supply.offering.id]
        name = _queue_name(supply, queue_of.get(flavor, ""), queues, snapshot)
        queue = queues.setdefault(name, _Queue(supply.offering.resource))
        queue.offerings += 1
        check = supply.admission_check(snapshot[CHECKS])
        waiting_for = "" if ready else f"Kueue to take up the ResourceFlavor {flavor}"
        if check and not check.active:
            waiting_for = f"{check.controller} to activate the AdmissionCheck {check.name}"
        if unknown and flavor not in queue_of:
            # An administrator's queue that cannot be read may be handing out this hardware already.
            waiting_for = f"the repair of {unknown[0].resource.kind} {unknown[0].key}, which cannot be read"
        if not waiting_for:
            queue.chips[flavor] = supply.quota
            queue.extras |= {each for node in supply.hosts for each, amount in node.allocatable.items() if amount}
            if check:
                queue.checks[check.name].append(flavor)
        managed[supply.offering.id] = ManagedQuota(cluster_queue=name, flavor=flavor, waiting_for=waiting_for)
    has_cpus = any(supply.offering.kind == Kind.CPU or supply.creates_pools for supply in supplies)
    has_cpus |= any(snapshot.inventory.supplies[name].offering.kind == Kind.CPU for name in administered)
    tpu_queues = [queue for queue in queues.values() if queue.resource == labels.TPU_RESOURCE]
    if has_cpus and tpu_queues and (helpers := flavors.for_helpers())[1]:
        for queue in tpu_queues:
            queue.chips |= {helpers[0]: 0} if queue.chips else {}
    retired = _keep_busy_flavors(snapshot, queues, queue_of)
    writes = [*adoptions(snapshot[FLAVORS]), *flavors.writes, *_provisioning(snapshot, supplies)]
    for name, queue in queues.items():
        writes += _update(name, queue, existing.get(name), snapshot)
    writes += () if snapshot.unknown(NODES) else _remove_stale(snapshot, queues, flavors)
    if unknown:
        writes = _safe_writes(unknown, writes, snapshot)
    return QuotaPlan(managed=managed, administered=administered, retired=retired, writes=tuple(writes))


def _safe_writes(unknown: list[Unreadable], writes: list[Write], snapshot: Snapshot) -> list[Write]:
    """Leaves out deletions, and writes to an unreadable object or to a flavor or queue that depends on one."""
    held = {each.key for each in unknown}
    held |= {name for name, flavor in snapshot[FLAVORS].items() if flavor.topology in held}
    held |= {name for name, queue in snapshot[CLUSTER_QUEUES].items() if held & {*queue.quotas, *queue.checks}}
    return [write for write in writes if (write.body or write.patch) and write.name not in held]


def _queue_name(supply: Supply, current: str, queues: dict[str, _Queue], snapshot: Snapshot) -> str:
    name, existing = supply.offering.accelerator or "cpu", snapshot[CLUSTER_QUEUES]
    base = PREFIX + (name if name == slug(name, 44) else f"{slug(name, 37)}-{digest(name, 6)}")
    if current == base or (current.startswith(base + "-") and current[len(base) + 1 :].isdecimal()):
        return current

    def has_room(name: str) -> bool:
        mine = name not in existing or existing[name].ours
        return mine and (name not in queues or queues[name].offerings < OFFERINGS_PER_QUEUE)

    return first_usable_name(base, has_room)


def _with_busy_leftovers(snapshot: Snapshot, queue_of: dict[str, str], wanted: set[str]) -> dict[str, _Queue]:
    """Returns the queues that must keep a flavor which is no longer wanted, with its place counted as taken."""
    queues: dict[str, _Queue] = {}
    for flavor, name in queue_of.items():
        found = snapshot[FLAVORS].get(flavor)
        if found and found.offering != manifests.HELPERS and flavor not in wanted and snapshot.usage.reserved[flavor]:
            resource = next(iter(snapshot[CLUSTER_QUEUES][name].quotas[flavor]))
            queues.setdefault(name, _Queue(resource)).offerings += 1
    return queues


def _keep_busy_flavors(snapshot: Snapshot, queues: dict[str, _Queue], queue_of: dict[str, str]) -> tuple[str, ...]:
    """Keeps each flavor that is no longer wanted, with no quota, until its last job ends. Returns their names."""
    wanted = {flavor for queue in queues.values() for flavor in queue.chips}
    busy = sorted(
        name for name in queue_of if name not in wanted and snapshot.usage.reserved[name] and name in snapshot[FLAVORS]
    )
    for flavor in busy:
        old = snapshot[CLUSTER_QUEUES][queue_of[flavor]]
        queue = queues.setdefault(old.name, _Queue(next(iter(old.quotas[flavor]))))
        queue.chips[flavor] = 0
        for check, on in old.checks.items():
            if flavor in on and check in snapshot[CHECKS] and snapshot[CHECKS][check].active:
                queue.checks[check].append(flavor)
    return tuple(busy)


def _provisioning(snapshot: Snapshot, supplies: list[Supply]) -> Iterator[Write]:
    name, wanted = QUEUED_CHECK, any(supply.offering.queued for supply in supplies)
    named = any(name in queue.checks for queue in snapshot[CLUSTER_QUEUES].values())
    config, check = snapshot[PROVISIONING_CONFIGS].get(name), snapshot[CHECKS].get(name)
    for found, resource, body in (
        (config, kinds.PROVISIONING_CONFIG, manifests.provisioning_config()),
        (check, kinds.CHECK, manifests.provisioning_check()),
    ):
        if wanted and not found:
            yield Write.create(resource, body)
        elif not wanted and not named and found and found.ours and not found.deleting:
            yield Write(resource, name)


def _unlimited(resource: str) -> float:
    return 1e18 if resource in _ALWAYS_COVERED[1:] else 1e9


def _update(name: str, queue: _Queue, found: ClusterQueue | None, snapshot: Snapshot) -> Iterator[Write]:
    extras = sorted(queue.extras - {"pods", labels.TPU_RESOURCE, labels.GPU_RESOURCE})
    covered = list(dict.fromkeys([queue.resource, *_ALWAYS_COVERED, *extras]))[:_MOST_RESOURCES]
    quotas = {
        flavor: {each: chips if each == queue.resource else _unlimited(each) for each in covered}
        for flavor, chips in sorted(queue.chips.items())
    }
    checks = {check: tuple(sorted(on)) for check, on in sorted(queue.checks.items())}
    namespaces = snapshot.settings.namespaces
    spec = manifests.cluster_queue_spec(quotas, checks, namespaces)
    wanted = (quotas, checks, namespaces, manifests.POLICY)
    if not found:
        if quotas:
            yield Write.create(kinds.CLUSTER_QUEUE, manifests.cluster_queue(name, spec))
    elif found.deleting:
        # Kueue releases only the flavors that a queue lists when it is deleted. One removed earlier would stay forever.
        return
    elif found.shares or (found.quotas, found.checks, found.namespaces, found.policy) != wanted:
        preemption = spec["preemption"] | {"reclaimWithinCohort": "Never", "borrowWithinCohort": None}
        patch = spec | {"namespaceSelector": replacing(found.namespaces, namespaces), "preemption": preemption}
        yield Write(kinds.CLUSTER_QUEUE, name, patch={"spec": patch})


def _remove_stale(snapshot: Snapshot, queues: dict[str, _Queue], wanted: FlavorPlan) -> Iterator[Write]:
    existing = snapshot[CLUSTER_QUEUES]
    pointed_at = set()
    for local in snapshot[LOCAL_QUEUES].values():
        if local.ours and local.cluster_queue not in queues and not local.stopped:
            yield Write(kinds.LOCAL_QUEUE, local.name, local.namespace)
        pointed_at.add(local.cluster_queue)
    for queue in existing.values():
        if queue.ours and queue.name not in queues:
            # Keep the queue, empty, if an administrator's LocalQueue may need it or its stopPolicy would be lost.
            if queue.name in pointed_at or snapshot.unknown(LOCAL_QUEUES) or queue.stopped or queue.deleting:
                yield from _update(queue.name, _Queue("cpu"), queue, snapshot)
            else:
                yield Write(kinds.CLUSTER_QUEUE, queue.name)
    in_use = wanted.flavors | {flavor for queue in existing.values() for flavor in queue.quotas}
    for flavor in snapshot[FLAVORS].values():
        if flavor.ours and flavor.seen and not flavor.deleting and flavor.name not in in_use:
            yield Write(kinds.FLAVOR, flavor.name)
    in_use = wanted.topologies | {flavor.topology for flavor in snapshot[FLAVORS].values()}
    for topology in snapshot[TOPOLOGIES].values():
        if topology.ours and not topology.deleting and topology.name not in in_use:
            yield Write(kinds.TOPOLOGY, topology.name)
