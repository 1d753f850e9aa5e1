"""Computes the nodes that pending pods need. It does no I/O, and leaves pod affinity to the real scheduler."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from slicewright import catalog
from slicewright.lab.api import Object, condition
from slicewright.lab.fleet import Fleet, Pool
from slicewright.lab.nodes import GKE, POOL_LABEL, RESOURCES, booted, build_node, node_name
from slicewright.lab.simulated.status import is_finished
from slicewright.util.quantities import quantity
from slicewright.util.selectors import Taint, satisfies, tolerates

type Amounts = dict[str, float]
_ACCELERATOR_LABELS = (f"{GKE}gke-tpu-accelerator", f"{GKE}gke-accelerator")


def requests(spec: Object) -> Amounts:
    sidecars = [each for each in spec.get("initContainers", []) if each.get("restartPolicy") == "Always"]
    total: Amounts = {"pods": 1}
    for container in spec["containers"] + sidecars:
        resources = container.get("resources", {})
        for name, value in (resources.get("limits", {}) | resources.get("requests", {})).items():
            total[name] = total.get(name, 0) + quantity(value)
    return total


def _terms(spec: Object) -> list[list[Object]]:
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    return [term.get("matchExpressions", []) for term in required["nodeSelectorTerms"]] if required else [[]]


def _selected(spec: Object, key: str) -> str | None:
    named = (each["values"][0] for each in _terms(spec)[0] if each["key"] == key and each["operator"] == "In")
    return spec.get("nodeSelector", {}).get(key) or next(named, None)


def _pool_of(node: Object) -> str:
    return str(node["metadata"].get("labels", {}).get(POOL_LABEL, ""))


class _NodeCapacity:
    def __init__(self, node: Object) -> None:
        self.node = node
        self.free = {name: quantity(value) for name, value in node["status"].get("allocatable", {}).items()}

    def fits(self, spec: Object, wanted: Amounts) -> bool:
        labels = self.node["metadata"].get("labels", {})
        taints = [
            Taint(key=each["key"], value=each.get("value", ""), effect=each["effect"])
            for each in self.node["spec"].get("taints", [])
            if each["effect"] != "PreferNoSchedule"
        ]
        # The API server adds these to a pod, but not to a template.
        tolerations = spec.get("tolerations", []) + [{"key": name, "operator": "Exists"} for name in wanted]
        return (
            all(amount <= self.free.get(name, 0) for name, amount in wanted.items())
            and spec.get("nodeSelector", {}).items() <= labels.items()
            and any(satisfies(labels, terms) for terms in _terms(spec))
            and all(tolerates(tolerations, taint) for taint in taints)
        )

    def take(self, wanted: Amounts) -> None:
        self.free = {name: free - wanted.get(name, 0) for name, free in self.free.items()}


@dataclass(frozen=True)
class Outcome:
    """The result of placing one pod. An empty `pool` means that no pool can take the pod at present."""

    pool: str = ""
    out_of_stock: bool = False
    new_node: bool = False


class ScaleUp:
    """Plans a scale-up. Call `place` for each pod, and then read `new_nodes` and `new_pools`."""

    def __init__(self, fleet: Fleet, nodes: Iterable[Object], pods: Iterable[Object], *, queued: bool = False) -> None:
        self.new_nodes: list[Object] = []
        self.new_pools: list[Pool] = []
        self._fleet = fleet
        self._queued = queued
        self._pools = [pool for pool in fleet.node_pools() if pool.autoscaling and pool.queued == queued]
        self._nodes = {node["metadata"]["name"]: booted(node) for node in nodes}
        self._sizes = Counter(map(_pool_of, self._nodes.values()))
        # A queued request always gets nodes of its own.
        self._capacities = {
            name: _NodeCapacity(node)
            for name, node in self._nodes.items()
            if not queued and condition(node, "Ready").get("status") == "True" and not node["spec"].get("unschedulable")
        }
        for pod in pods:
            if (host := self._capacities.get(pod["spec"].get("nodeName"))) and not is_finished(pod):
                host.take(requests(pod["spec"]))

    def place(self, spec: Object) -> Outcome:
        wanted = requests(spec)
        if host := next((host for host in self._capacities.values() if host.fits(spec, wanted)), None):
            host.take(wanted)
            return Outcome(_pool_of(host.node) or "none")
        outcome = Outcome()
        for pool in itertools.chain(self._pools, self._provisionable(spec, wanted)):
            nodes = self._growth(pool, spec, wanted)
            if not nodes:
                continue
            stock = 0 if pool.out_of_stock else pool.max_nodes if pool.stock is None else pool.stock
            nodes = nodes[: max(stock - self._sizes[pool.name], 0)]
            if not nodes:
                outcome = Outcome(pool.name, out_of_stock=True)
                continue
            self._add(pool, nodes)
            self._capacities[nodes[0]["metadata"]["name"]].take(wanted)
            return Outcome(pool.name, new_node=True)
        return outcome

    def _add(self, pool: Pool, nodes: list[Object]) -> None:
        if pool not in self._pools:
            self._pools.append(pool)
            self.new_pools.append(pool)
        self.new_nodes += nodes
        self._sizes[pool.name] += len(nodes)
        for node in nodes:
            self._nodes[node["metadata"]["name"]] = node
            self._capacities[node["metadata"]["name"]] = _NodeCapacity(node)

    def _growth(self, pool: Pool, spec: Object, wanted: Amounts) -> list[Object]:
        """Returns the nodes to add for this pod: one node, or all those that a multi-host slice lacks."""
        unused = (index for index in range(pool.max_nodes) if node_name(pool, index) not in self._nodes)
        # A node's index decides its zone, so try one of each.
        by_zone = {index % len(pool.zones): index for index in reversed(list(unused))}
        candidates = (build_node(pool, index) for index in sorted(by_zone.values()))
        node = next((node for node in candidates if _NodeCapacity(node).fits(spec, wanted)), None)
        if node is None or self._sizes[pool.name] >= pool.max_nodes:
            return []
        nodes = [node]
        if pool.multi_host:
            nodes = [build_node(pool, i) for i in range(pool.max_nodes) if node_name(pool, i) not in self._nodes]
        return nodes if not pool.autoprovisioned or self._within_limits(pool, nodes) else []

    def _within_limits(self, pool: Pool, new: list[Object]) -> bool:
        if self._fleet.auto_provisioning is None:
            return self._fleet.autopilot
        used: Amounts = {}
        for node in (*self._nodes.values(), *new):
            capacity, labels = node["status"].get("capacity", {}), node["metadata"].get("labels", {})
            family = next((labels[key] for key in _ACCELERATOR_LABELS if key in labels), "")
            amounts = {
                "cpu": quantity(capacity.get("cpu", 0)),
                "memory": quantity(capacity.get("memory", 0)) / 2**30,
                family: sum(quantity(capacity.get(name, 0)) for name in RESOURCES.values()),
            }
            used |= {name: used.get(name, 0) + amount for name, amount in amounts.items()}
        limits, accelerator = self._fleet.auto_provisioning.limits, pool.hardware.accelerator
        # An accelerator that has no limit is not provisioned at all.
        return used[accelerator] <= limits.get(accelerator, 0) and all(
            used[name] <= limits.get(name, used[name]) for name in ("cpu", "memory")
        )

    def _provisionable(self, spec: Object, wanted: Amounts) -> Iterator[Pool]:
        """Yields the pools that auto-provisioning might create from the pod's selectors, smallest machine first."""
        settings = self._fleet.auto_provisioning
        if settings is None and not self._fleet.autopilot:
            return
        accelerator = next(filter(None, (_selected(spec, key) for key in _ACCELERATOR_LABELS)), "")
        machines = sorted(catalog.machines(accelerator) if accelerator else (), key=lambda each: each.chips)
        named = _selected(spec, "node.kubernetes.io/instance-type")
        zones = (settings and settings.zones) or self._fleet.zones
        taken = {pool.name for pool in self._fleet.node_pools() + self._pools}
        name = next(name for index in itertools.count() if (name := f"nap-{index}") not in taken)
        for machine, zone in itertools.product([named] if named else [each.name for each in machines], zones):
            if self._fleet.machine_types and machine not in self._fleet.machine_types.get(zone, ()):
                continue
            data = {
                "name": name,
                "machineType": machine,
                "topology": _selected(spec, f"{GKE}gke-tpu-topology"),
                "workloadPolicy": _selected(spec, f"{GKE}placement-policy-name"),
                "zones": [zone],
                "autoscaling": {"totalMax": 1000},
                "autoprovisioned": True,
                "outOfStock": bool(settings and settings.out_of_stock),
            }
            try:
                pool = Pool.model_validate(data | self._capacity(spec))
            except ValidationError:
                continue
            if not pool.multi_host or wanted.get(RESOURCES[pool.hardware.kind]) == pool.hardware.chips:
                yield pool

    def _capacity(self, spec: Object) -> Object:
        provisioning = _selected(spec, f"{GKE}gke-provisioning")
        if self._queued:
            return {"queued": True}
        if reservation := _selected(spec, f"{GKE}reservation-name"):
            project = _selected(spec, f"{GKE}reservation-project")
            parts = [f"projects/{project}/reservations/{reservation}" if project else reservation]
            for label, segment in (("blocks", "reservationBlocks"), ("subblocks", "reservationSubBlocks")):
                if value := _selected(spec, f"{GKE}reservation-{label}"):
                    parts += [segment, value]
            return {"reservation": "/".join(parts)}
        if _selected(spec, f"{GKE}gke-spot") or provisioning == "spot":
            return {"capacity": "Spot"}
        if _selected(spec, f"{GKE}gke-flex-start") or provisioning == "flex-start":
            return {"capacity": "FlexStart"}
        return {}
