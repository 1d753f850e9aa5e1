"""Plans the ResourceFlavors and Topologies that the inventory needs, and matches existing flavors to supplies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from slicewright.api import kinds, labels
from slicewright.api.hardware import Kind
from slicewright.core.model.offering import NAME_KEYS
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Supply
from slicewright.core.model.write import Write
from slicewright.core.quota import manifests
from slicewright.util.merge import replacing
from slicewright.util.objects import digest
from slicewright.util.selectors import Taint
from slicewright.views.gke import GkeCluster, decode_gke_answer, encode_gke_answer
from slicewright.views.kueue import FLAVORS, TOPOLOGIES, ClusterQueue, Flavor

PREFIX = "slicewright-"


def first_usable_name(base: str, usable: Callable[[str], bool]) -> str:
    """Returns the first usable name among `base`, `base-2`, `base-3` and so on."""
    return next(name for n in count(1) if usable(name := base if n == 1 else f"{base}-{n}"))


def matches(flavor: Flavor, supply: Supply) -> bool:
    """Returns whether Kueue could charge this supply's hardware to the flavor."""
    if flavor.ours and flavor.offering:
        return flavor.offering == supply.offering.id
    return supply.matches(flavor.node_labels)


def flavors_for(queue: ClusterQueue, supply: Supply, flavors: Mapping[str, Flavor]) -> list[Flavor]:
    """Returns the queue's flavors for this supply, in the order in which Kueue tries them. Their quota may be zero."""
    resource = supply.offering.resource
    # A flavor for accelerators covers their hosts' CPUs too, which does not make it one for CPU machines.
    others = (labels.TPU_RESOURCE, labels.GPU_RESOURCE) if supply.offering.kind == Kind.CPU else ()
    return [
        flavors[name]
        for name, quota in queue.quotas.items()
        if resource in quota and not any(map(quota.get, others))
        if name in flavors and matches(flavors[name], supply)
    ]


def stored_gke_answer(flavors: Mapping[str, Flavor]) -> GkeCluster | None:
    """Rebuilds GKE's last good answer from the parts of it that our flavors store with their quota."""
    parts = [part for flavor in flavors.values() if flavor.ours and (part := decode_gke_answer(flavor.gke_answer))]
    if not parts:
        return None
    pools = {pool.name: pool for part in parts for pool in part.pools}
    return GkeCluster(
        pools=tuple(pools[name] for name in sorted(pools)),
        autopilot=any(part.autopilot for part in parts),
        limits={name: limit for part in parts for name, limit in part.limits.items()},
        zones=max((part.zones for part in parts), key=len),
    )


def _answer(supply: Supply) -> str:
    return encode_gke_answer(answer) if (answer := supply.gke_answer()) else ""


@dataclass
class FlavorPlan:
    """Collects the writes that create or repair each flavor that it is asked for."""

    snapshot: Snapshot
    writes: list[Write] = field(default_factory=list)
    flavors: set[str] = field(default_factory=set)
    topologies: set[str] = field(default_factory=set)

    def for_supply(self, supply: Supply) -> tuple[str, bool]:
        """Returns the name of the supply's flavor, and whether a ClusterQueue can list it and stay active."""
        offering = supply.offering
        key = NAME_KEYS.get(offering.kind, labels.MACHINE_TYPE)
        topology, known = self._topology(offering.levels) if offering.levels else ("", True)
        node_labels = {key: offering.accelerator or offering.machine_type}
        name, ready = self._flavor(offering.id, node_labels, topology, _answer(supply))
        return name, ready and (known or self.snapshot.usage.reserved[name] > 0)

    def for_helpers(self) -> tuple[str, bool]:
        return self._flavor(manifests.HELPERS, {}, "", "")

    def _topology(self, levels: tuple[str, ...]) -> tuple[str, bool]:
        existing = self.snapshot[TOPOLOGIES]
        mine = [each.name for each in existing.values() if each.ours and each.levels == levels]
        name = min(mine) if mine else first_usable_name(PREFIX + digest(levels, 6), lambda name: name not in existing)
        if not mine and name not in self.topologies:
            self.writes.append(Write.create(kinds.TOPOLOGY, manifests.topology(name, levels)))
        self.topologies.add(name)
        return name, bool(mine) and existing[name].seen

    def _flavor(self, offering: str, node_labels: dict[str, str], topology: str, answer: str) -> tuple[str, bool]:
        existing, spec = self.snapshot[FLAVORS], manifests.flavor_spec(offering, node_labels, topology)

        def repairable(flavor: Flavor) -> bool:
            # Kueue makes these fields immutable once a flavor names a Topology, so a change needs a new flavor.
            same = (flavor.topology, flavor.node_labels, flavor.tolerations) == (topology, node_labels, ())
            return flavor.ours and (same or not flavor.topology)

        mine = [each.name for each in existing.values() if each.offering == offering and repairable(each)]
        name = (
            min(mine)
            if mine
            else first_usable_name(offering, lambda name: name not in existing or repairable(existing[name]))
        )
        self.flavors.add(name)
        if not (found := existing.get(name)):
            self.writes.append(Write.create(kinds.FLAVOR, manifests.flavor(name, offering, spec, answer)))
            return name, False
        taints = (Taint(key=labels.OFFERING, value=offering),)
        actual = (found.node_labels, found.taints, found.tolerations, found.topology, found.gke_answer, found.offering)
        if actual != (node_labels, taints, (), topology, answer, offering):
            patch = spec | {"nodeLabels": replacing(dict(found.node_labels), spec.get("nodeLabels", {})) or None}
            metadata = {"labels": {labels.OFFERING: offering}, "annotations": {labels.GKE_ANSWER: answer or None}}
            change = {"metadata": metadata, "spec": patch | {"tolerations": None}}
            self.writes.append(Write(kinds.FLAVOR, name, patch=change))
        # A deleted flavor disappears only once no queue lists it, and is then created again.
        return name, found.seen and (not found.deleting or self.snapshot.usage.reserved[name] > 0)


def adoptions(flavors: Mapping[str, Flavor]) -> list[Write]:
    """Returns patches that remove topology labels from flavors whose owners ask for it, where Kueue allows that."""
    return [
        Write(kinds.FLAVOR, flavor.name, patch={"spec": {"nodeLabels": replacing(dict(flavor.node_labels), kept)}})
        for flavor in flavors.values()
        if flavor.adopt and not flavor.ours and not flavor.topology
        if (kept := labels.without_topology_labels(flavor.node_labels)) != flavor.node_labels
    ]
