"""A snapshot made from plain objects, for tests of pure decisions."""

import itertools

from slicewright.decide.lifecycle import advance
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.nodes import build_node
from slicewright.model.children import Children
from slicewright.model.cluster import Settings
from slicewright.model.job import read_job
from slicewright.state.world import World

NOW = 1_800_000_000.0
_versions = itertools.count(1)


def nodes_of(*pools):
    found = parse_fleet({"pools": list(pools)}).node_pools()
    return [build_node(pool, index) for pool in found for index in range(pool.initial_nodes)]


def put(world, obj):
    (store,) = (store for source, store in world.stores.items() if source.resource.kind == obj["kind"])
    metadata = {"uid": obj["metadata"]["name"], "finalizers": ["kueue"]} | obj["metadata"]
    store.put(obj | {"metadata": metadata | {"resourceVersion": next(_versions)}}, watched=True)


def world_of(*pools, objects=(), gke=None):
    """With the flavors and queues that the fleet's plan creates."""
    world = World(Settings(), gke_wanted=gke is not None)
    world.gke = gke
    for store in world.stores.values():
        store.listed = True
    for obj in (*nodes_of(*pools), *objects):
        put(world, {"kind": "Node"} | obj)
    for _ in range(3):
        for write in world.snapshot(exact=True).fleet.writes:
            if write.body:
                put(world, write.body)
    return world


def job_of(name="train", status=None, generation=1, **spec):
    metadata = {"name": name, "namespace": "team", "uid": f"uid-of-{name}", "generation": generation}
    return read_job({"metadata": metadata, "spec": {"image": "example.com/train:v1"} | spec, "status": status})


def first_step(world, **spec):
    return advance(job_of(**spec), Children(), world.snapshot(exact=True), NOW)
