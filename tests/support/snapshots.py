"""A snapshot made from plain objects, for tests of pure decisions."""

import itertools

from slicewright.cache.cluster import ClusterCache
from slicewright.core.job.lifecycle import advance
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Settings
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.nodes import build_node
from slicewright.views.gke import GkeCluster, Pool
from slicewright.views.job import read_job

NOW = 1_800_000_000.0
_versions = itertools.count(1)


def nodes_of(*pools):
    found = parse_fleet({"pools": list(pools)}).node_pools()
    return [build_node(pool, index) for pool in found for index in range(pool.initial_nodes)]


def autoscaled(name="scaled", **fields):
    """GKE's description of a pool that grows to one v6e 4x4 slice."""
    slice_pool = {"machine_type": "ct6e-standard-4t", "topology": "4x4", "max_nodes": 4, "zones": ("us-east5-b",)}
    return Pool(name=name, autoscaled=True, **slice_pool | fields)


def gke_of(*pools, **fields):
    return GkeCluster(pools=pools, **fields)


def next_version():
    return next(_versions)


def _next_version(obj):
    finalizers = [] if obj.get("kind") == "Pod" else ["kueue"]
    metadata = {"uid": obj["metadata"]["name"], "finalizers": finalizers} | obj["metadata"]
    return obj | {"metadata": metadata | {"resourceVersion": next_version()}}


def put(cache, obj):
    cache.store_for(obj["kind"]).put(_next_version(obj), watched=True)


def remove(cache, obj):
    cache.store_for(obj["kind"]).delete(_next_version(obj))


def cache_of(*pools, objects=(), gke=None):
    """With the flavors and queues that the fleet's plan creates."""
    cache = ClusterCache(Settings(), gke_wanted=gke is not None)
    cache.gke = gke
    for store in cache.stores.values():
        store.listed = True
    for obj in (*nodes_of(*pools), *objects):
        put(cache, {"kind": "Node"} | obj)
    for _ in range(3):
        for write in cache.snapshot(exact=True).quota.writes:
            if write.body:
                put(cache, write.body)
    return cache


def job_of(name="train", status=None, generation=1, **spec):
    metadata = {"name": name, "namespace": "team", "uid": f"uid-of-{name}", "generation": generation}
    return read_job({"metadata": metadata, "spec": {"image": "example.com/train:v1"} | spec, "status": status})


def first_step(cache, **spec):
    return advance(job_of(**spec), Children(), cache.snapshot(exact=True), NOW)


def chips_of(pod_spec, resource):
    """Adds up the limits of a pod's containers, which is what the device plugin hands out."""
    return sum(int(each.get("resources", {}).get("limits", {}).get(resource, 0)) for each in pod_spec["containers"])
