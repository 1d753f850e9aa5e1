"""Which objects are a job's children, and what the index learns from the order of their changes."""

import pytest

from slicewright.api import labels
from slicewright.util.times import stamp
from tests.support.objects import V6E_4X4
from tests.support.snapshots import NOW
from tests.unit.scene import Scene, merged

ELSEWHERE = {"metadata": {"namespace": "other", "uid": "foreign"}}


def test_each_job_has_its_own_children():
    first = Scene(V6E_4X4 | {"count": 2}).running().warn("FailedCreate", "It is forbidden.")
    second = Scene(cache=first.cache, name="second").settle()
    mine, theirs = first.children, second.children
    assert (mine.jobset.owner, theirs.jobset.owner) == ("uid-of-team-train", "uid-of-team-second")
    assert (list(mine.workload.usage.values()), theirs.workload.usage) == ([16], {})
    assert (len(mine.pods), len(theirs.pods)) == (4, 0)
    assert ([each.message for each in mine.warning_events], theirs.warning_events) == (["It is forbidden."], ())


def test_the_tenth_jobset_is_newer_than_the_ninth():
    scene = Scene().settle()
    stem = scene.status.job_set.removesuffix("1")
    scene.put(*(merged(scene.jobset, {"metadata": {"name": f"{stem}{serial}"}}) for serial in (10, 9)))
    assert scene.children.jobset.name == f"{stem}10"


def test_the_newest_workload_counts():
    scene = Scene().settle()
    for name, age in (("newer", 20), ("older", 10)):
        scene.put(merged(scene.workload, {"metadata": {"name": name, "creationTimestamp": stamp(NOW + age)}}))
    assert scene.children.workload.created == NOW + 20


def test_objects_in_another_namespace_are_not_children_whatever_their_labels():
    scene = Scene().running()
    before = scene.children
    scene.put(
        merged(merged(scene.jobset, ELSEWHERE), {"metadata": {"name": "z" * 30}}), merged(scene.pods[0], ELSEWHERE)
    )
    assert (scene.children.jobset, set(scene.children.pods)) == (before.jobset, set(before.pods))


def test_a_pod_deleted_in_another_namespace_is_not_a_child():
    scene = Scene().running()
    foreign = merged(scene.pods[0], ELSEWHERE)
    assert scene.put(foreign).remove(foreign).children.gone == ()


def test_a_successor_that_cannot_be_read_does_not_inherit_the_view():
    scene = Scene().settle()
    children = scene.patch_jobset(metadata={"uid": "successor", "annotations": {labels.ATTEMPT_SPEC: "{"}}).children
    assert (children.jobset, [each.uid for each in children.unreadable]) == (None, ["successor"])


def test_pods_are_found_by_their_node():
    scene = Scene().running()
    pods_on = scene.cache.owners.pods_on
    assert pods_on["v6e-4x4-n0"] == (f"team/{scene.pods[0]['metadata']['name']}",)
    scene.remove(scene.pods[0])
    assert (pods_on.size("v6e-4x4-n0"), pods_on.size("v6e-4x4-n1")) == (0, 1)


def first_pod(scene):
    (pod,) = (each for each in scene.children.pods if each.name == scene.pods[0]["metadata"]["name"])
    return pod


# What happens to a running pod, then the order in which it ended and whether its work was cut short.
ENDS = {
    "it runs": (lambda scene: scene, [], False),
    "it fails and is deleted": (lambda scene: scene.exit(0, 1).delete_pod(0), ["failed", "deleted"], False),
    "it is deleted and fails": (lambda scene: scene.delete_pod(0).exit(0, 143), ["deleted", "failed"], True),
    "a later change keeps the order": (
        lambda scene: scene.exit(0, 1).delete_pod(0).exit(0, 2),
        ["failed", "deleted"],
        False,
    ),
    "it exits cleanly when it is evicted": (lambda scene: scene.evict_pod(0).exit(0, 0), ["deleted"], True),
    "it finishes and is deleted": (lambda scene: scene.exit(0, 0).delete_pod(0), ["deleted"], False),
    "it is deleted after another pod has finished": (lambda scene: scene.exit(1, 0).delete_pod(0), ["deleted"], False),
    "another pod takes over its name": (
        lambda scene: scene.delete_pod(0).patch_pod(0, metadata={"uid": "new", "deletionTimestamp": None}),
        [],
        False,
    ),
}


@pytest.mark.parametrize(("events", "order", "interrupted"), ENDS.values(), ids=list(ENDS))
def test_the_order_of_a_pods_ends(events, order, interrupted):
    pod = first_pod(events(Scene().running()))
    ends = sorted([(pod.failed_version, "failed"), (pod.deleted_version, "deleted")])
    assert ([name for version, name in ends if version], pod.interrupted) == (order, interrupted)


def test_a_listing_does_not_tell_when_a_pod_was_deleted():
    scene = Scene().running()
    metadata = {"uid": first_pod(scene).uid, "deletionTimestamp": stamp(NOW), "resourceVersion": 2**40}
    scene.cache.store_for("Pod").put(merged(scene.pods[0], {"metadata": metadata}))
    assert (first_pod(scene).deleted, first_pod(scene).deleted_version) == (NOW, 0)


def test_a_pod_that_vanishes_counts_as_deleted_unless_it_had_failed():
    scene = Scene().running().exit(1, 1)
    gone = scene.remove(*scene.pods[:2]).children.gone
    assert [(pod.phase, bool(pod.deleted)) for pod in gone] == [("Running", True), ("Failed", False)]


KEPT = {"this restart": ("-1", 0, 1), "a later restart": ("-1", 1, 0), "another JobSet": ("-2", 0, 0)}


@pytest.mark.parametrize(("suffix", "restart", "left"), KEPT.values(), ids=list(KEPT))
def test_deleted_pods_are_kept_only_for_the_open_attempt(suffix, restart, left):
    scene = Scene().running()
    scene.remove(scene.pods[0]).cache.owners.forget(scene.job.uid, keep=(scene.status.job_set[:-2] + suffix, restart))
    assert len(scene.children.gone) == left


def test_pods_that_were_accounted_for_stay_so_and_leave_no_trace():
    scene = Scene().running().delete_pod(0)
    scene.remove(scene.pods[1]).cache.owners.mark_accounted(scene.job.uid)
    assert sorted(pod.accounted for pod in scene.children.pods) == [False, False, True]
    assert first_pod(scene.exit(0, 143)).accounted
    assert scene.remove(scene.pods[0]).children.gone == ()


def test_pods_that_outlive_their_jobset_leave_no_trace():
    scene = Scene().running()
    children = scene.remove(scene.jobset, *scene.pods).children
    assert (children.jobset, children.workload, children.pods, children.gone) == (None, None, (), ())
    assert scene.cache.owners.owner_of == {}
