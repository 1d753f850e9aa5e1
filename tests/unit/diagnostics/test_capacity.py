"""How much of each kind of supply is busy, free, broken or yet to be made."""

import pytest

from slicewright.diagnostics.capacity import summarize_capacity
from tests.support.objects import A3_HIGH, CPU, CUBES, SLICE_CHECK, V6E_2X2, V6E_4X4
from tests.support.snapshots import autoscaled, gke_of
from tests.unit.scene import Scene, condition, node, their_queue

THREE_SLICES, THREE_CUBES = V6E_4X4 | {"count": 3}, CUBES | {"count": 3, "block": "one"}
TWO_BLOCKS = CUBES | {"name": "a"}, CUBES | {"name": "b"}
ON_CUBES = {"objects": [SLICE_CHECK], "accelerator": "tpu7x-4x4x4"}
TWO_POOLS, GROWN = gke_of(autoscaled("a"), autoscaled("b")), V6E_4X4 | {"name": "a"}
LIMITED = gke_of(limits={"tpu-v6e-slice": 64})
SCALED = "v6e 4x4 us-east5-b"


def webhook_errors(pool):
    return node(pool=pool, status=condition("Ready", False))


# The hardware, its capacity and its unit, then how many units are busy, free, broken and scalable.
CASES = {
    "fixed: idle slices": (lambda: Scene(THREE_SLICES), ("v6e 4x4", "OnDemand", "slice", 0, 3, 0, 0)),
    "fixed: quota makes a slice busy before its pods exist": (
        lambda: Scene(THREE_SLICES).admitted(),
        ("v6e 4x4", "OnDemand", "slice", 1, 2, 0, 0),
    ),
    "fixed: one silent host breaks its slice": (
        lambda: Scene(THREE_SLICES).put(webhook_errors(THREE_SLICES)).running(),
        ("v6e 4x4", "OnDemand", "slice", 1, 1, 1, 0),
    ),
    "fixed: so does a missing one": (
        lambda: Scene(THREE_SLICES).remove(node(pool=THREE_SLICES)),
        ("v6e 4x4", "OnDemand", "slice", 0, 2, 1, 0),
    ),
    "fixed: pods count under an administrator's queue": (
        lambda: Scene(THREE_SLICES, objects=their_queue(48)).running(),
        ("v6e 4x4", "OnDemand", "slice", 1, 2, 0, 0),
    ),
    "fixed: GPUs are counted singly": (
        lambda: Scene(A3_HIGH | {"reservation": "mine"}, accelerator="h100-80gb-2").running(),
        ("h100-80gb x8", "mine", "GPU", 2, 6, 0, 0),
    ),
    "cubes: all blocks count": (
        lambda: Scene(*TWO_BLOCKS, **ON_CUBES),
        ("tpu7x cubes", "OnDemand", "cube", 0, 2, 0, 0),
    ),
    "cubes: one busy and one broken": (
        lambda: Scene(THREE_CUBES, **ON_CUBES).running().put(node(47, THREE_CUBES, spec={"unschedulable": True})),
        ("tpu7x cubes", "OnDemand", "cube", 1, 1, 1, 0),
    ),
    "cubes: a busy cube leaves other blocks free": (
        lambda: Scene(*TWO_BLOCKS, **ON_CUBES).running(),
        ("tpu7x cubes", "OnDemand", "cube", 1, 1, 0, 0),
    ),
    "autoscaled: pools at zero": (lambda: Scene(gke=TWO_POOLS), (SCALED, "OnDemand", "slice", 0, 0, 0, 2)),
    "autoscaled: idle nodes": (lambda: Scene(GROWN, gke=TWO_POOLS), (SCALED, "OnDemand", "slice", 0, 1, 0, 1)),
    "autoscaled: busy nodes": (
        lambda: Scene(GROWN, gke=TWO_POOLS).running(),
        (SCALED, "OnDemand", "slice", 1, 0, 0, 1),
    ),
    "autoscaled: a broken pool": (
        lambda: Scene(gke=gke_of(autoscaled("a"), autoscaled("b", broken=True))),
        (SCALED, "OnDemand", "slice", 0, 0, 1, 1),
    ),
    "auto-provisioned: the limit": (lambda: Scene(gke=LIMITED), ("v6e any", "any", "chip", 0, 0, 0, 64)),
    "auto-provisioned: what a job leaves": (
        lambda: Scene(gke=LIMITED).admitted(),
        ("v6e any", "any", "chip", 16, 0, 0, 48),
    ),
    "auto-provisioned: no limit": (
        lambda: Scene(gke=gke_of(limits={"nvidia-l4": 10**9})),
        ("l4 any", "any", "GPU", 0, 0, 0, None),
    ),
}


@pytest.mark.parametrize(("situation", "expected"), CASES.values(), ids=list(CASES))
def test_summarize_capacity(situation, expected):
    (row,) = summarize_capacity(situation().snapshot)
    assert (row.hardware, row.capacity, row.unit, row.busy, row.free, row.broken, row.scalable) == expected


def test_quota_makes_a_cube_busy_before_its_pods_exist_when_there_are_several_blocks():
    (row,) = summarize_capacity(Scene(*TWO_BLOCKS, **ON_CUBES).admitted().snapshot)
    assert (row.busy, row.free) == (1, 1)


def test_rows_go_by_kind_and_size_and_list_the_jobs_that_wait():
    scene = Scene(CPU, A3_HIGH, V6E_4X4 | {"topology": "16x16"}, V6E_2X2, accelerator="v6e-4").settle()
    Scene(cache=scene.cache, name="later", accelerator="v6e-4").settle()
    assert [(row.hardware, row.waiting) for row in summarize_capacity(scene.snapshot)] == [
        ("v6e 2x2", ("team/train", "team/later")),
        ("v6e 16x16", ()),
        ("h100-80gb x8", ()),
        ("n2-standard-32", ()),
    ]
