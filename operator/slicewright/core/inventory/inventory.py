"""Live nodes and GKE's pools, merged into one inventory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import parse_shape
from slicewright.core.inventory.offerings import chips_of, classify, kind_of, template_node
from slicewright.core.model.offering import NAME_KEYS, Offering, SupplyKind
from slicewright.core.model.supply import Inventory, Supply
from slicewright.util.objects import Json
from slicewright.util.selectors import term
from slicewright.views.gke import GkeCluster, Pool
from slicewright.views.kueue import Check
from slicewright.views.nodes import Node

UNLIMITED = 1_000_000


def slice_check(checks: Mapping[str, Check]) -> Check | None:
    """The check of GKE's slice controller, whatever it is called. An active one is preferred."""
    found = (check for check in checks.values() if check.controller == labels.SLICE_CONTROLLER and not check.deleting)
    return min(found, key=lambda check: (not check.active, check.name), default=None)


def take_inventory(nodes: Iterable[Node], gke: GkeCluster | None, *, joinable: bool) -> Inventory:
    pools = {pool.name: pool for pool in gke.pools} if gke else {}
    provisioned = _provisioned(gke) if gke else {}
    hosts: dict[Offering, list[Node]] = defaultdict(list)
    scaled = [pool for pool in pools.values() if pool.autoscaled and not (pool.provisioned or pool.provision_only)]
    # A pool's own description comes first, so that its offering stays the same when its nodes come and go.
    planned = {pool.name: _classify(template_node(pool), pool, joinable=False) for pool in scaled}
    homes = {name: found for name, found in planned.items() if isinstance(found, Offering)}
    set_aside = {}
    for node in sorted(nodes, key=lambda node: node.name):
        pool = pools.get(node.labels.get(labels.POOL, ""))
        auto = provisioned.get(node.labels.get(NAME_KEYS.get(kind_of(node), ""), "")) if provisioned else None
        # GKE names the pools that it makes, and they may be newer than our last look.
        if auto and gke and (gke.autopilot or (pool.provisioned if pool else _looks_provisioned(node))):
            hosts[auto].append(node)
        elif isinstance(found := _classify(node, pool, joinable), str):
            set_aside[node.name] = found
        elif found and pool and found.scalable:
            hosts[homes.setdefault(pool.name, found)].append(node)
        elif found:
            hosts[found].append(node)
            homes.pop(pool.name if pool else "", None)
    grown: dict[Offering, list[Pool]] = defaultdict(list)
    for name, offering in homes.items() if gke and not gke.autopilot else ():
        grown[offering].append(pools[name])
    supplies = [_fixed(offering, found) for offering, found in hosts.items() if not offering.scalable]
    supplies += [_autoscaled(offering, found, hosts.get(offering, [])) for offering, found in grown.items()]
    if gke:
        supplies += [_auto(offering, gke, hosts.get(offering, []), supplies) for offering in provisioned.values()]
    fenced = (replace(supply, exclusions=supply.exclusions + _exclusions(supply, supplies)) for supply in supplies)
    by_id = {supply.offering.id: supply for supply in fenced}
    return Inventory(supplies=dict(sorted(by_id.items())), set_aside=set_aside, gke=gke)


def with_known_shapes(new: GkeCluster, old: GkeCluster | None) -> tuple[GkeCluster, str]:
    """A shape that could not be read from a workload policy is kept from the last answer, or else reported."""
    known = {(pool.name, pool.policy): pool.topology for pool in old.pools} if old else {}
    pools = [replace(pool, topology=pool.topology or known.get((pool.name, pool.policy), "")) for pool in new.pools]
    for pool in pools:
        tpu = labels.TPU_ACCELERATOR in template_node(pool).labels
        if tpu and pool.autoscaled and pool.policy and not (pool.topology or pool.provision_only):
            problem = f"The shape of pool {pool.name} is in the workload policy {pool.policy}, which could not be read."
            return replace(new, pools=tuple(pools)), f"{problem} The operator needs compute.resourcePolicies.get."
    return replace(new, pools=tuple(pools)), ""


def _classify(node: Node, pool: Pool | None, joinable: bool) -> Offering | str | None:
    if not pool or not pool.autoscaled or pool.provisioned:
        return classify(node, joinable=joinable)
    found = classify(node, joinable=joinable, zones=tuple(sorted(pool.zones)))
    return replace(found, queued=True) if pool.queued and isinstance(found, Offering) else found


def _looks_provisioned(node: Node) -> bool:
    return node.labels.get(labels.POOL, "").startswith("nap-")


def _provisioned(gke: GkeCluster) -> dict[str, Offering]:
    """One offering for each accelerator that GKE may build pools for: there, chips are interchangeable."""
    offerings = {}
    for name in sorted({*gke.limits, *(catalog.accelerators() if gke.autopilot else ())}):
        if machines := catalog.machines(name):
            offerings[name] = Offering(kind=machines[0].kind, accelerator=name, supply_kind=SupplyKind.PROVISIONED)
    return offerings


def is_partition_healthy(node: Node, level: str) -> bool:
    """Whether the partition at this level that the node is in can be used."""
    return node.labels.get(labels.state_key(level)) not in labels.BAD_PARTITION_STATES


def _fixed(offering: Offering, hosts: list[Node]) -> Supply:
    """Quota is the whole slices whose hosts are all up. A cordoned host counts, since its job may run on."""
    chips = max(chips_of(node, offering.kind) for node in hosts)
    up = [node for node in hosts if node.ready]
    parts = [level for level in offering.levels if level == labels.POOL or labels.level_shape(level)]
    if not parts:
        quota = sum(node.chips(offering.resource) for node in up)
    else:
        whole: set[str] = set()
        for level in parts:
            size = math.prod(parse_shape(labels.level_shape(level) or offering.topology)) // chips or 1
            groups = defaultdict(list)
            for node in up:
                if is_partition_healthy(node, level) and node.chips(offering.resource) == chips:
                    groups[node.labels.get(labels.POOL), node.labels[level]].append(node.name)
            whole.update(name for group in groups.values() for name in group[: len(group) // size * size])
        quota = len(whole) * chips
    return Supply(offering=offering, chips_per_host=chips, quota=quota, hosts=tuple(hosts))


def _autoscaled(offering: Offering, pools: list[Pool], hosts: list[Node]) -> Supply:
    examples = [template_node(pool) for pool in pools]
    chips = max(chips_of(node, offering.kind) for node in hosts or examples)
    size = max(math.prod(parse_shape(offering.topology)) // chips, 1)
    live = Counter(node.labels.get(labels.POOL) for node in hosts)
    sick = {node.labels.get(labels.POOL) for node in hosts if size > 1 and not node.usable}
    good = [pool for pool in pools if not pool.broken and pool.name not in sick]
    counted = (max(pool.max_nodes, live[pool.name]) for pool in pools if not pool.broken)
    return Supply(
        offering=offering,
        chips_per_host=chips,
        quota=sum(nodes // size * size for nodes in counted) * chips,
        hosts=tuple(hosts),
        pools=tuple(pools),
        examples=tuple(examples),
        # A pool's nodes are not ready while it scales up, so with no better pool it is still worth waiting for.
        exclusions=(term(labels.POOL, "In", (pool.name for pool in good or pools)),),
    )


def _auto(offering: Offering, gke: GkeCluster, hosts: list[Node], others: list[Supply]) -> Supply:
    # GKE's limit covers the whole cluster, so what other pools may hold is not ours to hand out again.
    held = sum(supply.quota for supply in others if supply.offering.accelerator == offering.accelerator)
    limit = min(gke.limits.get(offering.accelerator, UNLIMITED), UNLIMITED)
    chips = max(machine.chips for machine in catalog.machines(offering.accelerator))
    return Supply(offering=offering, chips_per_host=chips, quota=max(limit - held, 0), hosts=tuple(hosts))


def _exclusions(supply: Supply, supplies: list[Supply]) -> tuple[Json, ...]:
    """Terms against the offerings whose nodes the selector of this one would match too."""
    mine = supply.offering
    if mine.supply_kind == SupplyKind.AUTOSCALED:
        return ()
    pools, keys = set(), set()
    for other in supplies:
        theirs = other.offering
        if theirs == mine or (theirs.kind, theirs.accelerator) != (mine.kind, mine.accelerator):
            continue
        alike = (theirs.machine_type, theirs.node_labels) == (mine.machine_type, mine.node_labels)
        alike &= theirs.topology in ("", mine.topology)
        if SupplyKind.PROVISIONED in (mine.supply_kind, theirs.supply_kind) or (alike and theirs.scalable):
            pools |= {node.labels.get(labels.POOL, "") for node in (*other.hosts, *other.examples)}
        elif alike and theirs.supply_kind == SupplyKind.CUBES != mine.supply_kind:
            keys.add(labels.CUBE)
        elif alike:
            keys |= set(theirs.levels) - set(mine.levels)
    terms = [term(key, "DoesNotExist") for key in sorted(keys)]
    return (*terms, term(labels.POOL, "NotIn", pools - {""})) if pools - {""} else tuple(terms)
