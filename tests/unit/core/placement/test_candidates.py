"""From nodes to offerings, and from a spec to its place on one."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from slicewright.api.hardware import Capacity
from slicewright.core.placement.candidates import candidates_for
from slicewright.core.request.hardware import hardware_requests
from slicewright.util.selectors import satisfies
from tests.support.objects import A3_HIGH, CUBES, SLICE_CHECK, V6E_2X2, V6E_4X4
from tests.support.snapshots import autoscaled, cache_of, first_step, gke_of, job_of

GKE = "cloud.google.com/"
V5P = {"machineType": "ct5p-hightpu-4t"}
L4 = [{"name": "one", "machineType": "g2-standard-4"}, {"name": "four", "machineType": "g2-standard-48"}]

PLACED = {
    "a count of chips takes the shape that exists": (
        [V5P | {"name": "a", "topology": "4x4x16"}],
        {"accelerator": "v5p-512"},
        "v5p 4x4x16",
    ),
    "of equal counts the usual shape wins": (
        [V5P | {"name": "a", "topology": "4x4x16"}, V5P | {"name": "b", "topology": "4x8x8"}],
        {"accelerator": "v5p-512"},
        "v5p 4x8x8",
    ),
    "a machine type": ([V6E_4X4], {"accelerator": "ct6e-standard-4t"}, "v6e 4x4"),
    "nodes without a machine type": (
        [V6E_4X4 | {"labels": {"node.kubernetes.io/instance-type": None}}],
        {"accelerator": "ct6e-standard-4t"},
        "v6e 4x4",
    ),
    "a shape that only the nodes know": (
        [V6E_4X4 | {"topology": "2x8"}],
        {"accelerator": "v6e", "topology": "2x8"},
        "v6e 2x8",
    ),
    "spot if there is nothing else": ([V6E_2X2 | {"capacity": "Spot"}], {"accelerator": "v6e-4"}, "v6e 2x2 Spot"),
    "an offering that is too small is passed over": (
        [V6E_2X2, V6E_2X2 | {"name": "spot", "capacity": "Spot", "nodes": 2}],
        {"accelerator": "v6e-4", "slices": 2},
        "2 x v6e 2x2 Spot",
    ),
    "part of a host": ([A3_HIGH], {"accelerator": "h100-80gb-2"}, "h100-80gb-2"),
    "a family takes the whole host": ([A3_HIGH], {"accelerator": "h100-80gb"}, "h100-80gb-8"),
}


@pytest.mark.parametrize(("pools", "spec", "hardware"), PLACED.values(), ids=list(PLACED))
def test_placed(pools, spec, hardware):
    step = first_step(cache_of(*pools), **spec)
    assert f'"hardware":"{hardware}"' in step.launch[-1].body["metadata"]["annotations"]["slicewright.dev/ticket"]


def test_the_smallest_host_that_fits_comes_first():
    snapshot = cache_of(*L4).snapshot()
    (request,) = hardware_requests(job_of(accelerator="l4-1"), snapshot)
    assert [candidate.machine_type for candidate in candidates_for(request, snapshot)] == [
        "g2-standard-4",
        "g2-standard-48",
    ]


def template(**pod):
    return {"accelerator": "v6e-16", "podTemplate": {"spec": pod}}


REFUSED = {
    "hosts of two sizes": ({"accelerator": "l4"}, "Pending", "AmbiguousTopology", "gpusPerNode to one of: 1, 4"),
    "a shape against the name": ({"accelerator": "v6e-16", "topology": "2x2"}, "Failed", "InvalidTopology", "16 chips"),
    "a host that cannot form it": (
        {"accelerator": "ct6e-standard-8t", "topology": "4x4"},
        "Failed",
        "InvalidTopology",
        "ct6e-standard-4t",
    ),
    "nodes on a TPU": ({"accelerator": "v6e-16", "nodes": 2}, "Failed", "InvalidSpec", "Use topology and slices"),
    "slices on a GPU": ({"accelerator": "l4-1", "slices": 2}, "Failed", "InvalidSpec", "Set nodes"),
    "a spot reservation": (
        {"accelerator": "l4-1", "capacity": "Spot", "reservation": "r"},
        "Failed",
        "InvalidSpec",
        "cannot be Spot",
    ),
    "zones in one string": (
        {"accelerator": "l4-1", "zones": ["a-b,c-d"]},
        "Failed",
        "InvalidSpec",
        "each zone by itself",
    ),
    "every mistake at once": (
        {"accelerator": "v6e-3", "resources": {"limits": {"memory": "8GB"}}},
        "Failed",
        "InvalidTopology",
        "'8GB' is no amount",
    ),
    "chips in resources": (
        {"accelerator": "l4-1", "resources": {"limits": {"nvidia.com/gpu": 4}}},
        "Failed",
        "InvalidSpec",
        "added for you",
    ),
    "a toleration of everything": (template(tolerations=[{"operator": "Exists"}]), "Failed", "InvalidSpec", "no key"),
    "a node by name": (template(nodeName="n"), "Failed", "InvalidSpec", "bypass the queue"),
    "containers as a map": (
        template(containers={"name": "main"}),
        "Failed",
        "InvalidSpec",
        "containers must be a list",
    ),
    "more chips in a sidecar": (
        template(containers=[{"name": "b", "resources": {"limits": {"google.com/tpu": 4}}}]),
        "Failed",
        "InvalidSpec",
        "asks for 8 google.com/tpu",
    ),
    "a selector against the hardware": (
        template(nodeSelector={GKE + "gke-tpu-topology": "2x2"}),
        "Pending",
        "NoMatchingHardware",
        "Remove that selector",
    ),
    "a pod's fields at the top": (
        {"accelerator": "l4-1", "podTemplate": {"containers": []}},
        "Failed",
        "InvalidSpec",
        "under podTemplate.spec",
    ),
    "too many pods": (
        {"accelerator": "v6e-256", "slices": 1024, "fallbacks": [{"accelerator": "v5p-8192"}]},
        "Failed",
        "InvalidSpec",
        "limit is 65536",
    ),
    "too large": ({"accelerator": "l4-1", "args": ["x" * 600_000]}, "Failed", "InvalidSpec", "limit is 512 KiB"),
}


@pytest.mark.parametrize(("spec", "phase", "reason", "words"), REFUSED.values(), ids=list(REFUSED))
def test_refused(spec, phase, reason, words):
    step = first_step(cache_of(V6E_4X4, *L4), **spec)
    assert (step.status.phase, step.status.reason, step.launch) == (phase, reason, ())
    assert words in step.status.message


FALLBACKS = {
    "a capacity drops the reservation": ({"capacity": "Spot"}, {"capacity": "Spot", "reservation": (), "count": 2}),
    "a shape replaces the size in the name": ({"topology": "2x4"}, {"shape": (2, 4), "count": 2}),
    "a GPU drops the slices": ({"accelerator": "l4-2", "nodes": 3}, {"per_host": 2, "count": 3, "zones": ("a",)}),
    "zones replace zones": ({"zones": ["b"]}, {"zones": ("b",), "capacity": "Reservation"}),
}


@pytest.mark.parametrize(("fallback", "expected"), FALLBACKS.values(), ids=list(FALLBACKS))
def test_a_fallback_overrides_some_fields(fallback, expected):
    job = job_of(accelerator="v6e-16", slices=2, reservation="r", zones=["a"], fallbacks=[fallback])
    _, request = hardware_requests(job, cache_of().snapshot())
    assert {name: getattr(request, name) for name in expected} == expected


def test_cubes_of_different_blocks_are_not_joined():
    cache = cache_of(CUBES | {"name": "a"}, CUBES | {"name": "b"}, objects=[SLICE_CHECK])
    assert first_step(cache, accelerator="tpu7x-4x4x8").status.reason == "ExceedsCapacity"
    assert first_step(cache, accelerator="tpu7x-4x4x4").launch


HARDWARE = [
    V6E_2X2,
    V6E_4X4,
    V6E_4X4 | {"subSlices": ["2x4"]},
    {"machineType": "ct6e-standard-8t", "topology": "2x4"},
    {"machineType": "ct6e-standard-4t", "topology": "2x4"},
    {"machineType": "tpu7x-standard-4t", "topology": "4x4x4"},
    CUBES,
    A3_HIGH,
    A3_HIGH | {"gpuPlacement": {}},
    A3_HIGH | {"mig": "1g.10gb"},
    A3_HIGH | {"timeSharing": 2},
]
CAPACITIES = [
    {},
    {"capacity": "Spot"},
    {"capacity": "Spot", "labels": {GKE + "gke-spot": None}},
    {"capacity": "FlexStart"},
    {"reservation": "r"},
    {"reservation": "projects/p/reservations/r"},
    {"labels": {"node.kubernetes.io/instance-type": None}},
]
# Each job, with the pools that can run it.
NAMES = {
    "v6e-4": HARDWARE[:1],
    "v6e-8": HARDWARE[2:5],
    "v6e-16": HARDWARE[1:3],
    "tpu7x-4x4x4": HARDWARE[5:7],
    "h100-80gb-1": HARDWARE[7:9],
}
# Each pool as GKE describes it and as its nodes look, with the job that it can run.
SCALED = [
    (autoscaled("s0"), V6E_4X4, "v6e-16"),
    (autoscaled("s1", capacity=Capacity.SPOT), V6E_4X4 | {"capacity": "Spot"}, "v6e-16"),
    (autoscaled("s2", topology="2x2"), V6E_2X2, "v6e-4"),
    (autoscaled("s3", machine_type="a3-highgpu-8g", topology=""), A3_HIGH, "h100-80gb-1"),
]
PROVISIONED = [V6E_2X2 | {"name": "nap-0"}, V6E_4X4 | {"name": "nap-1"}, A3_HIGH | {"name": "nap-2"}]
LIMITS = {"tpu-v6e-slice": 1024, "nvidia-h100-80gb": 1024}


def supplies_reached(candidate, supplies):
    """Returns the offerings with a node, present or planned, on which the scheduler could place the pod."""
    return {
        supply.offering.id
        for supply in supplies
        for node in (*supply.hosts, *supply.templates)
        if candidate.constraints.selector.items() <= node.labels.items()
        and satisfies(node.labels, candidate.constraints.terms)
        # Where nodes have no machine type, Kueue tells hosts apart by their chips.
        if supply.chips_per_host == candidate.supply.chips_per_host
        or candidate.offering.machine_type
        or candidate.supply.creates_pools
        or supply.creates_pools
    }


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(HARDWARE), st.sampled_from(CAPACITIES)), min_size=2, max_size=8),
    st.dictionaries(st.sampled_from(range(len(SCALED))), st.booleans()),
    st.booleans(),
)
@example([(V6E_4X4, {}), (V6E_2X2, {}), (A3_HIGH, {})], {0: True, 1: True, 2: False, 3: True}, True)
def test_a_pod_can_land_only_on_the_nodes_whose_quota_it_takes(pools, has_nodes, provisioning):
    fleet = [hardware | capacity | {"name": f"p{n}"} for n, (hardware, capacity) in enumerate(pools)]
    scaled = [SCALED[n] for n in has_nodes]
    fleet += [SCALED[n][1] | {"name": SCALED[n][0].name} for n in has_nodes if has_nodes[n]]
    gke = gke_of(*(pool for pool, _, _ in scaled), limits=LIMITS if provisioning else {})
    snapshot = cache_of(*fleet, *PROVISIONED * provisioning, objects=[SLICE_CHECK], gke=gke).snapshot(exact=True)
    assert not snapshot.quota.writes
    for name, suitable in NAMES.items():
        (request,) = hardware_requests(job_of(accelerator=name), snapshot)
        found = candidates_for(request, snapshot)
        candidates = found if isinstance(found, tuple) else ()
        kinds = {each.offering.supply_kind for each in candidates}
        assert bool(kinds & {"fixed", "cubes"}) == any(hardware in suitable for hardware, _ in pools)
        assert ("autoscaled" in kinds) == any(name == runs for _, _, runs in scaled)
        assert ("auto" in kinds) == (provisioning and name != "tpu7x-4x4x4")
        for candidate in candidates:
            # GKE has made no pool of this shape yet.
            expected = set() if candidate.supply.creates_pools and name == "v6e-8" else {candidate.offering.id}
            assert supplies_reached(candidate, snapshot.inventory.supplies.values()) == expected
