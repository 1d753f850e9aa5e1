"""Merges the live nodes and GKE's node pools into one inventory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from slicewright import catalog
from slicewright.api import labels
from slicewright.core.inventory.offerings import classify, kind_of, template_node
from slicewright.core.inventory.supplies.autoscaled import AutoscaledSupply
from slicewright.core.inventory.supplies.cubes import CubeSupply
from slicewright.core.inventory.supplies.fixed import FixedSupply
from slicewright.core.inventory.supplies.provisioned import ProvisionedSupply
from slicewright.core.model.offering import NAME_KEYS, Offering, SupplyKind
from slicewright.core.model.supply import Inventory, Supply
from slicewright.util.objects import Json
from slicewright.util.selectors import term
from slicewright.views.gke import GkeCluster, Pool
from slicewright.views.nodes import Node

_EXISTING = {SupplyKind.FIXED: FixedSupply, SupplyKind.CUBES: CubeSupply}


def take_inventory(nodes: Iterable[Node], gke: GkeCluster | None, *, joinable: bool) -> Inventory:
    """Groups nodes and pools into supplies. `joinable` says that GKE's slice controller is there to join cubes."""
    pools = {pool.name: pool for pool in gke.pools} if gke else {}
    provisioned = _provisioned(gke) if gke else {}
    hosts: dict[Offering, list[Node]] = defaultdict(list)
    scaled = [pool for pool in pools.values() if pool.autoscaled and not (pool.provisioned or pool.provision_only)]
    # A pool's own description comes first, so that its offering stays the same when its nodes come and go.
    planned = {pool.name: _classify(template_node(pool), pool, joinable=False) for pool in scaled}
    offering_of_pool = {name: found for name, found in planned.items() if isinstance(found, Offering)}
    unusable_nodes = {}
    for node in sorted(nodes, key=lambda node: node.name):
        pool = pools.get(node.labels.get(labels.POOL, ""))
        auto = provisioned.get(node.labels.get(NAME_KEYS.get(kind_of(node), ""), "")) if provisioned else None
        # An auto-provisioned pool may be newer than GKE's last answer. It is then recognised by its name.
        if auto and gke and (gke.autopilot or (pool.provisioned if pool else _looks_provisioned(node))):
            hosts[auto].append(node)
        elif isinstance(found := _classify(node, pool, joinable), str):
            unusable_nodes[node.name] = found
        elif found and pool and found.supply_kind not in _EXISTING:
            hosts[offering_of_pool.setdefault(pool.name, found)].append(node)
        elif found:
            hosts[found].append(node)
            offering_of_pool.pop(pool.name if pool else "", None)
    autoscaled: dict[Offering, list[Pool]] = defaultdict(list)
    for name, offering in offering_of_pool.items() if gke and not gke.autopilot else ():
        autoscaled[offering].append(pools[name])
    supplies: list[Supply] = [
        _EXISTING[each.supply_kind].of(each, found) for each, found in hosts.items() if each.supply_kind in _EXISTING
    ]
    supplies += [AutoscaledSupply.of(each, found, hosts[each]) for each, found in autoscaled.items()]
    if gke:
        supplies += [ProvisionedSupply.of(each, gke, hosts[each], supplies) for each in provisioned.values()]
    by_id = {
        each.offering.id: replace(each, exclusions=each.exclusions or _exclusions(each, supplies)) for each in supplies
    }
    return Inventory(supplies=dict(sorted(by_id.items())), unusable_nodes=unusable_nodes, gke=gke)


def with_known_shapes(new: GkeCluster, old: GkeCluster | None) -> tuple[GkeCluster, str]:
    """Fills in shapes from the last answer where a workload policy was unreadable, and reports one still unknown."""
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
    """Returns one offering for each accelerator that GKE may create pools for, whose chips are interchangeable."""
    offerings = {}
    for name in sorted({*gke.limits, *(catalog.accelerators() if gke.autopilot else ())}):
        if machines := catalog.machines(name):
            offerings[name] = Offering(kind=machines[0].kind, accelerator=name, supply_kind=SupplyKind.PROVISIONED)
    return offerings


def _exclusions(supply: Supply, supplies: list[Supply]) -> tuple[Json, ...]:
    """Returns affinity terms against the other offerings whose nodes this supply's selector would match too."""
    mine, pools, keys = supply.offering, set[str](), set[str]()
    for other in supplies:
        theirs = other.offering
        if theirs == mine or (theirs.kind, theirs.accelerator) != (mine.kind, mine.accelerator):
            continue
        alike = (theirs.machine_type, theirs.node_labels) == (mine.machine_type, mine.node_labels)
        alike &= theirs.topology in ("", mine.topology)
        if supply.creates_pools or other.creates_pools or (alike and other.creates_nodes):
            pools |= {node.labels.get(labels.POOL, "") for node in (*other.hosts, *other.templates)} - {""}
        elif alike:
            keys |= other.labels_missing_from(supply)
    terms = [term(key, "DoesNotExist") for key in sorted(keys)]
    return (*terms, term(labels.POOL, "NotIn", pools)) if pools else tuple(terms)
