"""An object that cannot be read is never taken for absent, and harms nothing else.

Such an object keeps its last view if it had one. After a restart it has none, which `never_read` brings about.
"""

from contextlib import suppress

import pytest

from slicewright.api import labels
from slicewright.api.disks import CLASS_PREFIX, DISK_DRIVER, IDENTITY_LABELS, VOLUME_LABEL
from slicewright.core.storage.retained import plan_retained
from slicewright.views.watched import UnreadableObject
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.support.training import disk, shared_claim
from tests.unit.scene import Scene, described, merged, node, their_queue

BAD_TICKET = {"metadata": {"annotations": {labels.ATTEMPT_SPEC: "{"}}}
BAD_NODE = {"status": {"allocatable": {"cpu": "many"}}}
BAD_QUEUE = {"spec": {"resourceGroups": [{}]}}
BAD_CLAIM = {"spec": {"resources": None}}
BAD_DISK = {"spec": {"capacity": None}}
OUR_QUEUE = {"kind": "ClusterQueue", "metadata": {"name": "slicewright-tpu-v6e-slice", "labels": labels.OURS}}


def never_read(scene, obj, damage):
    scene.remove(obj).put(merged(obj, damage))
    assert scene.cache.store_for(obj["kind"]).unreadable
    return scene


def is_left_alone(scene):
    """Returns whether the next pass keeps the job's attempt open, or refuses to decide."""
    try:
        step = scene.decide()
    except UnreadableObject:
        return True
    return not (step.delete or step.launch or step.status.attempts[-1].outcome)


CHILDREN = {
    "a JobSet with a damaged annotation": (
        lambda scene: scene.patch_jobset(**BAD_TICKET),
        "The JobSet team/train-.* its annotation slicewright.dev/ticket is damaged",
    ),
    "one that was never read": (lambda scene: never_read(scene, scene.jobset, BAD_TICKET), "ticket is damaged"),
    "one without the annotation": (
        lambda scene: scene.patch_jobset(metadata={"annotations": None}),
        "ticket is missing",
    ),
    "a Workload": (lambda scene: never_read(scene, scene.workload, {"spec": None}), "The Workload team/"),
    "a pod": (lambda scene: never_read(scene, scene.pods[0], {"spec": None}), "The Pod team/"),
}


@pytest.mark.parametrize(("damage", "words"), CHILDREN.values(), ids=list(CHILDREN))
def test_an_unreadable_child_stops_the_decisions_of_its_own_job_only(damage, words):
    scene = Scene(V6E_4X4, V6E_2X2).running()
    with pytest.raises(UnreadableObject, match=words):
        damage(scene).decide()
    neighbour = Scene(cache=scene.cache, name="neighbour", accelerator="v6e-4")
    assert neighbour.running().finish().settle().status.phase == "Succeeded"


def test_a_job_goes_on_as_before_once_its_jobset_is_repaired():
    scene = Scene().running()
    before = scene.decide()
    assert never_read(scene, scene.jobset, BAD_TICKET).put(scene.jobset).decide() == before


def test_a_job_with_an_unreadable_jobset_keeps_its_hardware():
    scene = Scene().running()
    never_read(scene, scene.jobset, BAD_TICKET)
    assert Scene(cache=scene.cache, name="neighbour").settle().status.reason == "HardwareBusy"


def test_a_damaged_copy_of_a_jobset_in_another_namespace_changes_nothing():
    scene = Scene().running()
    before = scene.decide()
    copy = merged(scene.jobset, {"metadata": {"namespace": "other", "uid": "copy"}})
    assert never_read(scene, copy, BAD_TICKET).decide() == before
    assert Scene(cache=scene.cache, namespace="other").settle().status.phase == "Queued"


def test_an_administrators_unreadable_queue_is_not_reported_as_missing():
    scene = never_read(Scene(objects=their_queue(), queue="theirs"), their_queue()[1], BAD_QUEUE)
    with pytest.raises(UnreadableObject, match="The ClusterQueue theirs"):
        scene.decide()


def test_hardware_that_an_unreadable_queue_may_hand_out_is_not_handed_out_again():
    scene = never_read(Scene(objects=their_queue()).settle(), their_queue()[1], BAD_QUEUE).add()
    assert not scene.cache.store_for("ClusterQueue").views
    assert is_left_alone(scene)
    status = Scene(cache=scene.cache, name="new").settle().status
    assert status.reason == "QueueNotReady"
    assert "the repair of ClusterQueue theirs, which cannot be read" in status.message


def test_our_own_unreadable_queue_is_not_made_again_and_keeps_its_flavors_and_jobs():
    scene = never_read(Scene().settle(), OUR_QUEUE, BAD_QUEUE)
    assert scene.snapshot.quota.writes == ()
    assert is_left_alone(scene)


def test_beside_an_unreadable_queue_ours_keep_working_and_nothing_is_deleted():
    scene = never_read(Scene(V6E_4X4, V6E_2X2), their_queue()[1], BAD_QUEUE)
    assert scene.running().status.phase == "Running"
    assert described(scene.remove(node(pool=V6E_2X2)).snapshot.quota.writes) == ["patch ClusterQueue"]
    scene.collect().remove(*map(node, range(4)))
    assert "delete" not in " ".join(described(scene.snapshot.quota.writes))


def test_a_node_that_becomes_unreadable_counts_as_it_was():
    scene = Scene().running()
    before = scene.decide()
    assert scene.put(node(**BAD_NODE)).decide() == before
    assert scene.snapshot.quota.writes == ()


def test_a_node_that_was_never_read_is_not_lost_and_concerns_only_the_job_on_it():
    scene = Scene(V6E_4X4, V6E_2X2).running()
    neighbour = Scene(cache=scene.cache, name="neighbour", accelerator="v6e-4").running()
    with pytest.raises(UnreadableObject, match="The Node v6e-4x4-n0"):
        never_read(scene, node(), BAD_NODE).exit(1, 1).decide()
    assert neighbour.finish().settle().status.phase == "Succeeded"


def test_a_node_that_was_never_read_does_not_cost_a_queued_job_its_place():
    assert is_left_alone(never_read(Scene(V6E_2X2, accelerator="v6e-4").settle(), node(pool=V6E_2X2), BAD_NODE))


def test_a_node_that_was_never_read_keeps_its_queue():
    scene = never_read(Scene(V6E_2X2), node(pool=V6E_2X2), BAD_NODE)
    assert "delete ClusterQueue" not in described(scene.snapshot.quota.writes)


VOLUME, CLAIM = shared_claim("data", "ReadWriteMany")
CLAIM = merged(CLAIM, {"metadata": {"namespace": "team"}})


@pytest.mark.parametrize(("obj", "damage"), [(CLAIM, BAD_CLAIM), (VOLUME, BAD_DISK)], ids=["claim", "its volume"])
def test_an_unreadable_claim_holds_up_only_the_jobs_that_mount_it(obj, damage):
    scene = Scene(objects=[VOLUME, CLAIM], volumes=[{"name": "data", "mountPath": "/data", "claimName": "data"}])
    assert scene.decide().launch
    with pytest.raises(UnreadableObject, match=f"The {obj['kind']} .*data cannot be read"):
        never_read(scene, obj, damage).decide()
    assert Scene(cache=scene.cache, name="neighbour").decide().launch


def rank_claim(name, rank):
    """Returns the claim of a pod that waits for its rank's retained disk."""
    metadata = {
        "name": name,
        "namespace": "team",
        "labels": labels.OURS | {labels.JOB: "train", VOLUME_LABEL: "data"},
        "annotations": {"volume.kubernetes.io/selected-node": "n"},
        "ownerReferences": [{"kind": "Pod", "name": f"train-worker-{rank}-abcde", "uid": "pod"}],
    }
    spec = {"storageClassName": CLASS_PREFIX, "volumeName": None, "dataSourceRef": {"apiGroup": labels.GROUP}}
    return merged(CLAIM, {"metadata": metadata, "spec": spec, "status": None})


RETAINED = merged(
    shared_claim("kept", "ReadWriteOnce", driver=DISK_DRIVER, zone="far-a")[0],
    {
        "metadata": {"labels": dict(zip(IDENTITY_LABELS, ("team", "train", "data", "0-0"), strict=True))},
        "spec": {"storageClassName": CLASS_PREFIX, "claimRef": {"uid": "old"}},
    },
)
DISK_WRITES = {
    "with everything readable a rank gets its disk": (lambda scene: scene, ["kept", "second.new"]),
    "an unreadable disk is not replaced by an empty one": (
        lambda scene: never_read(scene, RETAINED, BAD_DISK),
        ["second.new"],
    ),
    "a disk is not taken from an unreadable claim": (
        lambda scene: never_read(scene, rank_claim("old", "0-0"), BAD_CLAIM),
        ["second.new"],
    ),
}


@pytest.mark.parametrize(("damage", "expected"), DISK_WRITES.values(), ids=list(DISK_WRITES))
def test_retained_disks(damage, expected):
    scene = damage(Scene(objects=[RETAINED, rank_claim("first", "0-0"), rank_claim("second", "0-1")]))
    assert [write.name for write in plan_retained(scene.snapshot)] == expected


def with_a_retained_disk_in_another_zone():
    driver = {"kind": "CSIDriver", "metadata": {"name": DISK_DRIVER}}
    return Scene(objects=[driver, RETAINED], volumes=[disk(retain=True)])


def test_a_job_waits_for_hardware_in_the_zone_of_its_retained_disk():
    assert "the retained disks of data (far-a)" in with_a_retained_disk_in_another_zone().decide().status.message


def test_a_job_is_not_placed_without_a_look_at_its_unreadable_retained_disk():
    scene = never_read(with_a_retained_disk_in_another_zone(), RETAINED, BAD_DISK)
    with suppress(UnreadableObject):
        assert not scene.decide().launch
