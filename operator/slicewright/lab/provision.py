"""Makes a running lab match a fleet: its nodes, and the objects that GKE would have put there."""

import json

from slicewright.lab.api import Api, Object, in_parallel
from slicewright.lab.fleet import Fleet, Pool, load_fleet
from slicewright.lab.layout import LabDir, write_atomically
from slicewright.lab.nodes import GKE, POOL_LABEL, SYSTEM_IMAGE, booting, build_node

SLICE_CONTROLLER = "accelerator.gke.io/slice"
SLICE_CHECK = "slice-controller"
AGENT_REQUESTS = {"cpu": "300m", "memory": "500Mi"}
"""One pod on each node stands for GKE's agents for logs, metrics and the network."""
_STOCK = {"out_of_stock", "stock"}


def current_fleet(lab: LabDir) -> Fleet:
    return load_fleet(lab.fleet) if lab.fleet.exists() else Fleet(csi_drivers=[], daemon_sets=[], system_pods=False)


def set_fleet(api: Api, lab: LabDir, fleet: Fleet) -> None:
    """Applies a fleet to the lab. It changes only what differs from the last fleet, so other faults stay in place."""
    before = current_fleet(lab)
    write_atomically(lab.fleet, json.dumps(fleet.to_data()))
    old, new = cluster_objects(before), cluster_objects(fleet)
    for obj in old:
        if obj not in new:
            api.delete(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
    for obj in new:
        if obj not in old and api.serves(obj["kind"]):
            api.ensure(obj)

    # Real nodes register themselves.
    old_pools = {pool.name: pool for pool in before.node_pools() if not pool.real}
    pools = {pool.name: pool for pool in fleet.node_pools() if not pool.real}
    for name, was in old_pools.items():
        if name not in pools or _template(was) != _template(pools[name]):
            remove_nodes(api, name)
        elif was.initial_nodes > pools[name].initial_nodes:
            for index in range(pools[name].initial_nodes, was.initial_nodes):
                api.delete("Node", build_node(was, index)["metadata"]["name"])
    changed = [
        pool
        for name, pool in pools.items()
        if name not in old_pools or pool.model_dump(exclude=_STOCK) != old_pools[name].model_dump(exclude=_STOCK)
    ]
    add_nodes(api, *changed)


def add_nodes(api: Api, *pools: Pool, boot: bool = False) -> None:
    """Creates the pools' initial nodes that are missing. They are Ready at once, unless `boot` is set."""
    nodes = [build_node(pool, index) for pool in pools for index in range(pool.initial_nodes)]
    in_parallel(api.ensure, map(booting, nodes) if boot else nodes)


def remove_nodes(api: Api, pool: str) -> None:
    api.request("DELETE", api.path("Node"), labelSelector=f"{POOL_LABEL}={pool}")


def _template(pool: Pool) -> Object:
    return pool.model_dump(exclude=_STOCK | {"nodes", "autoscaling"})


def cluster_objects(fleet: Fleet) -> list[Object]:
    objects: list[Object] = [
        {"kind": "CSIDriver", "metadata": {"name": name}, "spec": {"attachRequired": False}}
        for name in fleet.csi_drivers
    ]
    objects += [
        {"kind": "Network", "metadata": {"name": name}, "spec": {"type": "L3" if name == "default" else "Device"}}
        for name in fleet.networks
    ]
    objects += _daemon_sets(fleet)
    for name in fleet.device_classes:
        selector = {"cel": {"expression": f'device.driver == "{name}"'}}
        objects.append({"kind": "DeviceClass", "metadata": {"name": name}, "spec": {"selectors": [selector]}})
    if fleet.slice_controller and any(pool.cubes for pool in fleet.pools):
        spec = {"controllerName": SLICE_CONTROLLER}
        objects.append({"kind": "AdmissionCheck", "metadata": {"name": SLICE_CHECK}, "spec": spec})
    return objects


def _daemon_sets(fleet: Fleet) -> list[Object]:
    # Without system pods, the fabrics' DaemonSets exist all the same, but select no node.
    selector = SYSTEM_IMAGE if fleet.system_pods else dict.fromkeys(SYSTEM_IMAGE, "none")
    on_gpus = {"matchExpressions": [{"key": f"{GKE}gke-accelerator", "operator": "Exists"}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_gpus]}}}
    fabrics = [_daemon_set(name, {}, nodeSelector=selector, affinity=affinity) for name in fleet.daemon_sets]
    return fabrics + ([_daemon_set("node-agent", AGENT_REQUESTS, nodeSelector=selector)] if fleet.system_pods else [])


def _daemon_set(name: str, requests: Object, **placement: Object) -> Object:
    spec = {
        "containers": [{"name": name, "image": name, "resources": {"requests": requests}}],
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
    }
    template = {"metadata": {"labels": {"name": name}}, "spec": spec | placement}
    daemons = {"selector": {"matchLabels": {"name": name}}, "template": template}
    return {"kind": "DaemonSet", "metadata": {"name": name, "namespace": "kube-system"}, "spec": daemons}
