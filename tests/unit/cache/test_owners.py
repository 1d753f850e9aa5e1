"""Which objects are a job's children, and what the index learns from the order of their changes."""

import pytest

from slicewright.api import labels
from slicewright.util.times import stamp
from slicewright.views.pod_ends import End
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


# What happens to a running pod, and how it then counts as having ended.
ENDS = {
    "it runs": (lambda scene: scene, None),
    "it fails and is deleted": (lambda scene: scene.exit(0, 1).delete_pod(0), End.CRASHED),
    "it is deleted and fails": (lambda scene: scene.delete_pod(0).exit(0, 143), End.STOPPED),
    "it exits cleanly when it is evicted": (lambda scene: scene.evict_pod(0).exit(0, 0), End.STOPPED),
    "it finishes and is evicted": (lambda scene: scene.exit(0, 0).evict_pod(0), End.FINISHED),
    "which a listing cannot show": (lambda scene: scene.exit(0, 0).evict_pod(0).restart_operator(), End.UNCLEAR),
    "it is deleted after another pod has finished": (lambda scene: scene.exit(1, 0).delete_pod(0), End.STOPPED),
    "another pod takes over its name": (
        lambda scene: scene.delete_pod(0).patch_pod(0, metadata={"uid": "new", "deletionTimestamp": None}),
        None,
    ),
}


@pytest.mark.parametrize(("events", "end"), ENDS.values(), ids=list(ENDS))
def test_a_pods_first_end_counts(events, end):
    assert first_pod(events(Scene().running())).end == end


def test_only_a_watch_tells_the_order_of_ends():
    scene = Scene().running().delete_pod(0)
    assert first_pod(scene).end_version
    assert not first_pod(scene.restart_operator()).end_version


def test_a_pod_that_goes_is_remembered_only_if_it_was_seen_to_end():
    scene = Scene().running().exit(1, 1)
    assert [pod.end for pod in scene.remove(*scene.pods[:2]).children.gone] == [End.CRASHED]


def test_many_restarts_leave_one_pod_for_each_rank():
    scene = Scene().running()
    for _ in range(3):
        scene.stop_pods().create_pods()
    assert len(scene.children.gone) == 4


def test_pods_that_outlive_their_jobset_leave_no_trace():
    scene = Scene().running()
    children = scene.remove(scene.jobset, *scene.pods).children
    assert (children.jobset, children.workload, children.pods, children.gone) == (None, None, (), ())
    assert scene.cache.owners.job_of == {}


def test_a_deleted_job_leaves_only_its_name():
    scene = Scene().running().crash().settle().collect()
    owners = scene.remove(scene.raw_job).cache.owners
    held = {name: getattr(each, "_groups", each) for name, each in vars(owners).items()}
    assert [name for name, each in held.items() if isinstance(each, dict) and each] == ["_freed_names"]
