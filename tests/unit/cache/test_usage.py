"""The counts of who holds the hardware."""

import random
from collections import Counter

import pytest

from slicewright.util.times import stamp
from tests.support.snapshots import NOW, cache_of, put, remove
from tests.unit.scene import Scene, condition

BUSY = {f"v6e-4x4-n{index}": 4 for index in range(4)}
# What happens to a job, then the chips that it reserves and the chips that its pods hold on each node.
CASES = {
    "a queued job holds nothing": (lambda scene: scene.settle(), [], {}),
    "quota comes before pods": (lambda scene: scene.admitted(), [16], {}),
    "a pod without a node holds nothing": (lambda scene: scene.admitted().create_unschedulable_pods(), [16], {}),
    "a pod holds its chips once it has a node": (lambda scene: scene.admitted().create_pods("Pending"), [16], BUSY),
    "and while it is being deleted": (lambda scene: scene.running().delete_pod(0), [16], BUSY),
    "but not once it has ended": (lambda scene: scene.running().finish(), [16], {}),
    "a finished Workload reserves nothing": (
        lambda scene: scene.running().patch_workload(status=condition("Finished")),
        [],
        BUSY,
    ),
    "an unreadable Workload keeps its quota": (lambda scene: scene.admitted().patch_workload(spec=None), [16], {}),
    "a job that is gone leaves nothing": (lambda scene: scene.running().collect(), [], {}),
}


@pytest.mark.parametrize(("events", "reserved", "busy"), CASES.values(), ids=list(CASES))
def test_what_a_job_holds(events, reserved, busy):
    usage = events(Scene()).cache.usage.view
    assert (list(usage.reserved.values()), dict(usage.busy)) == (reserved, busy)


def workload(name, flavor, chips):
    assignment = {"flavors": {"google.com/tpu": flavor}, "resourceUsage": {"google.com/tpu": chips}}
    return {
        "kind": "Workload",
        "metadata": {"namespace": "team", "name": name, "creationTimestamp": stamp(NOW)},
        "spec": {},
        "status": {"admission": {"podSetAssignments": [assignment]}},
    }


def test_the_counts_match_a_recount_after_any_changes():
    chance, cache, held = random.Random(1), cache_of(), {}
    usage = cache.usage.view
    for _ in range(300):
        name, flavor, chips = chance.choice("abcde"), chance.choice("xy"), chance.choice([4, 16])
        held[name] = flavor, chips
        put(cache, workload(name, flavor, chips))
        if chance.random() < 0.4:
            remove(cache, workload(name, *held.pop(name)))
        assert dict(usage.reserved) == sum((Counter({flavor: chips}) for flavor, chips in held.values()), Counter())
        holders = {key: (flavor, created) for flavor, keys in usage.holders.items() for key, created in keys.items()}
        assert holders == {f"team/{name}": (flavor, NOW) for name, (flavor, _) in held.items()}


def test_other_peoples_chips_are_replaced_and_not_added_up():
    usage = cache_of().usage
    for node, chips in (("a", 4), ("a", 2), ("b", 4), ("b", 0)):
        usage.set_unmanaged(node, chips)
    assert usage.view.unmanaged == {"a": 2}


MEMOS = {
    "quota is reserved": (lambda scene: scene.put(workload("other", "x", 4)), "new"),
    "a pod ends": (lambda scene: scene.exit(0, 0), "new"),
    "other people's pods are counted": (lambda scene: scene.cache.usage.set_unmanaged("a", 4), "new"),
    "no chip changes hands": (lambda scene: scene.delete_pod(0), "old"),
}


@pytest.mark.parametrize(("event", "expected"), MEMOS.values(), ids=list(MEMOS))
def test_remembered_answers_last_until_chips_change_hands(event, expected):
    scene = Scene().running()
    memo = scene.cache.usage.view.memo
    memo.get("answer", lambda: "old")
    event(scene)
    assert memo.get("answer", lambda: "new") == expected
