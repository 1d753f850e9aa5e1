"""The order of the writes to Kueue, which must keep every queue active."""

import random
from collections import Counter

import pytest

from slicewright.api.hardware import Capacity
from slicewright.core.quota.plan import plan_quota
from slicewright.util.objects import key_of
from tests.support.objects import A3_HIGH, CPU, V6E_2X2, V6E_4X4
from tests.support.snapshots import autoscaled, cache_of, gke_of, nodes_of, put, remove
from tests.unit.scene import Scene, condition, described, merged, their_queue

QUEUE = "slicewright-tpu-v6e-slice"


class Kueue:
    """Stores what a plan writes. It checks after each write that no object names one that is missing."""

    def __init__(self, *pools):
        self.cache, self.objects = cache_of(gke=gke_of()), {}
        self.add(*pools).settle()

    def add(self, *pools):
        for each in nodes_of(*pools):
            put(self.cache, {"kind": "Node"} | each)
        return self

    def drop(self, *pools):
        for each in nodes_of(*pools):
            remove(self.cache, {"kind": "Node"} | each)
        return self

    def scale(self, *pools):
        self.cache.gke = gke_of(*pools)
        self.cache.touch(hardware=True)
        return self

    def plan(self):
        return plan_quota(self.cache.snapshot(exact=True))

    def patch(self, kind, key, patch):
        self.objects[kind, key] = merged(self.objects.get((kind, key), {}), patch)
        put(self.cache, self.objects[kind, key])
        return self

    def apply(self, write, **extra):
        kind, key = write.resource.kind, key_of({"metadata": {"namespace": write.namespace, "name": write.name}})
        if change := write.body or write.patch:
            self.patch(kind, key, merged(change, extra))
        else:
            remove(self.cache, self.objects.pop((kind, key)))
        assert set(self.references()) <= self.objects.keys(), f"after {described([write])}"

    def references(self):
        for obj in self.objects.values():
            spec = obj["spec"]
            yield from [("Topology", spec["topologyName"])] if "topologyName" in spec else []
            yield from [(spec["parameters"]["kind"], spec["parameters"]["name"])] if "parameters" in spec else []
            for group in spec.get("resourceGroups", ()):
                yield from (("ResourceFlavor", each["name"]) for each in group["flavors"])
            for check in spec.get("admissionChecksStrategy", {}).get("admissionChecks", ()):
                yield "AdmissionCheck", check["name"]

    def settle(self):
        """Returns the writes of each pass until there are none."""
        passes = []
        while writes := self.plan().writes:
            assert len(passes) < 6, "the plan never settles"
            for write in writes:
                self.apply(write)
            passes.append(described(writes))
        return passes


QUEUED_POOL = autoscaled(queued=True, capacity=Capacity.FLEX_START)
CASES = {
    "a flavor comes a pass before its queue": (
        lambda: Kueue().add(V6E_4X4),
        [["create Topology", "create ResourceFlavor"], ["create ClusterQueue"]],
    ),
    "and before its place in a queue that exists": (
        lambda: Kueue(V6E_4X4).add(V6E_4X4 | {"name": "spot", "capacity": "Spot"}),
        [["create ResourceFlavor"], ["patch ClusterQueue"]],
    ),
    "more of the same only raises the quota": (
        lambda: Kueue(V6E_4X4).add(V6E_4X4 | {"name": "more"}),
        [["patch ClusterQueue"]],
    ),
    "a flavor leaves its queue before it goes, and its Topology goes last": (
        lambda: Kueue(V6E_4X4, V6E_2X2).drop(V6E_2X2),
        [["patch ClusterQueue"], ["delete ResourceFlavor"], ["delete Topology"]],
    ),
    "the last flavor takes its queue along": (
        lambda: Kueue(V6E_4X4).drop(V6E_4X4),
        [["delete ClusterQueue"], ["delete ResourceFlavor"], ["delete Topology"]],
    ),
    "a stopped queue stays, empty": (
        lambda: Kueue(V6E_4X4).patch("ClusterQueue", QUEUE, {"spec": {"stopPolicy": "Hold"}}).drop(V6E_4X4),
        [["patch ClusterQueue"], ["delete ResourceFlavor"], ["delete Topology"]],
    ),
    "a queue that is being deleted is left alone": (
        lambda: Kueue(V6E_4X4).patch("ClusterQueue", QUEUE, {"metadata": {"deletionTimestamp": "now"}}).drop(V6E_4X4),
        [],
    ),
    "a queue waits for its admission check": (
        lambda: Kueue().scale(QUEUED_POOL),
        [["create ResourceFlavor", "create ProvisioningRequestConfig", "create AdmissionCheck"]],
    ),
}


@pytest.mark.parametrize(("situation", "passes"), CASES.values(), ids=list(CASES))
def test_the_writes_of_each_pass(situation, passes):
    assert situation().settle() == passes


@pytest.mark.parametrize("unseen", ["Topology", "ResourceFlavor"])
def test_a_queue_names_only_what_kueue_has_seen(unseen):
    kueue = Kueue().add(V6E_4X4)
    for write in kueue.plan().writes:
        kueue.apply(write, metadata={"finalizers": [] if write.resource.kind == unseen else ["kueue"]})
    (quota,) = kueue.plan().managed.values()
    assert (kueue.plan().writes, quota.waiting_for) == ((), f"Kueue to take up the ResourceFlavor {quota.flavor}")


def test_a_queue_follows_its_check_once_that_is_active():
    kueue = Kueue().scale(QUEUED_POOL)
    kueue.settle()
    (check,) = (name for kind, name in kueue.objects if kind == "AdmissionCheck")
    assert kueue.patch("AdmissionCheck", check, {"status": condition("Active")}).settle() == [["create ClusterQueue"]]
    assert ("AdmissionCheck", check) in kueue.references()
    assert described(kueue.scale().plan().writes) == ["delete ClusterQueue"]


def test_a_flavor_whose_nodes_are_gone_stays_without_quota_until_its_job_ends():
    scene = Scene().running()
    plan = plan_quota(scene.remove(*({"kind": "Node"} | each for each in nodes_of(V6E_4X4))).snapshot)
    (write,) = plan.writes
    (flavor,) = write.patch["spec"]["resourceGroups"][0]["flavors"]
    assert plan.retired == (flavor["name"],) == (scene.status.resolved.flavor,)
    assert flavor["resources"][0] == {"name": "google.com/tpu", "nominalQuota": "0"}
    assert described(plan_quota(scene.collect().snapshot).writes)[0] == "delete LocalQueue"


def test_hardware_that_an_administrator_hands_out_gets_no_quota_of_ours():
    plan = plan_quota(cache_of(V6E_4X4, objects=their_queue()).snapshot(exact=True))
    assert (plan.writes, plan.managed, list(plan.administered.values())) == ((), {}, [("theirs",)])


def test_an_administrators_zero_is_a_closed_door_unless_the_queue_is_ignored():
    scene = Scene(objects=their_queue(chips=0)).settle()
    assert (scene.status.phase, scene.status.reason, scene.snapshot.quota.managed) == ("Pending", "ExceedsQuota", {})
    scene.put(their_queue(chips=0, metadata={"labels": {"slicewright.dev/ignore": "true"}})[1]).add().settle()
    assert scene.status.resolved.queue == QUEUE


def test_a_job_keeps_its_place_while_the_door_is_closed():
    scene = Scene(objects=their_queue()).settle().put(their_queue(chips=0)[1]).settle()
    assert (scene.status.phase, scene.status.reason, len(scene.status.attempts)) == ("Queued", "ExceedsQuota", 1)


SHARING = [
    {"cohortName": "theirs"},
    {"preemption": {"reclaimWithinCohort": "Any"}},
    {"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}},
]


@pytest.mark.parametrize("edit", SHARING, ids=str)
def test_an_edit_that_shares_our_quota_is_undone(edit):
    assert Kueue(V6E_4X4).patch("ClusterQueue", QUEUE, {"spec": edit}).settle() == [["patch ClusterQueue"]]


def test_a_flavor_that_waits_for_its_last_job_takes_a_place_in_its_queue():
    pools = [V6E_4X4 | {"name": f"pool-{n}", "reservation": f"r{n}"} for n in range(16)]
    scene = Scene(*pools[:15], reservation="r0").running()
    scene.remove(*({"kind": "Node"} | each for each in nodes_of(pools[0]))).add(pools[15])
    queues = Counter(each.cluster_queue for each in scene.snapshot.quota.managed.values())
    assert queues == {QUEUE: 14, f"{QUEUE}-2": 1}


@pytest.mark.parametrize("seed", range(8))
def test_nothing_names_a_missing_object_wherever_a_pass_is_cut_short(seed):
    chance, kueue, written = random.Random(seed), Kueue(), 0
    pools = [V6E_4X4, V6E_2X2, V6E_2X2 | {"name": "spot", "capacity": "Spot"}, A3_HIGH, CPU]
    for _ in range(30):
        chance.choice([kueue.add, kueue.drop])(chance.choice(pools))
        for write in kueue.plan().writes[: chance.randint(0, 4)]:
            kueue.apply(write)
            written += 1
    kueue.drop(*pools).settle()
    assert written > 10
    assert kueue.objects == {}
