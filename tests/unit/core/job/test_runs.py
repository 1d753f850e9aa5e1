"""A job runs once for each version of its work, however it is edited, restored or upgraded."""

import pytest

from slicewright.api import labels
from slicewright.api.spec import JobSpec
from slicewright.core.workload.jobset import jobset_name
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.support.snapshots import job_of, nodes_of
from tests.unit.scene import Scene, described, merged, node

ACME = V6E_2X2 | {"name": "acme", "labels": {labels.TPU_ACCELERATOR: "acme-x2"}}


def succeeded(**spec):
    return Scene(**spec).running().finish().settle()


def with_status(scene, **patch):
    scene.raw_job = merged(scene.raw_job, {"status": patch})
    return scene.put(scene.raw_job)


def restored(scene, *, name="train", status=False, **spec):
    """Returns the job as it is created from a backup, in the cluster where the original's children still are."""
    copy, saved = Scene(cache=scene.remove(scene.raw_job).cache, name=name), scene.raw_job
    copy.raw_job = merged(saved, {"metadata": {"uid": "restored", "name": name}, "spec": spec})
    copy.raw_job["status"] = saved["status"] if status else {}
    return copy.put(copy.raw_job)


def upgraded(scene):
    work, place = scene.job.parsed.versions_as_spelled()
    return with_status(scene, record={"work": work, "place": place})


CPUS = {"resources": {"requests": {"cpu": 8}}}
FINISHED_WORK = {
    "a restore": (lambda: restored(succeeded()), False),
    "a copy under another name": (lambda: restored(succeeded(), name="copy"), True),
    "a restore with other work": (lambda: restored(succeeded(), image="train:v2"), True),
    "a typo that is taken back": (
        lambda: succeeded().edit(accelerator="v7e").settle().edit(accelerator="v6e-16"),
        False,
    ),
    "two edits that never ran": (
        lambda: (
            succeeded()
            .edit(image="a")
            .settle()
            .collect()
            .settle()
            .edit(image="b")
            .settle()
            .edit(image="example.com/train:v1")
        ),
        False,
    ),
    "going back after other work has run": (
        lambda: succeeded(image="a").edit(image="b").settle().collect().running().finish().settle().edit(image="a"),
        True,
    ),
    "another spelling": (lambda: succeeded(**CPUS).edit(resources={"requests": {"cpu": "8"}}), False),
    "hashes by another recipe": (lambda: with_status(succeeded(), record={"work": "x", "place": "y"}), False),
    "the first release's hashes, and an edit of policy": (
        lambda: upgraded(succeeded(**CPUS)).edit(priority="a"),
        False,
    ),
    "the first release's hashes, and an edit of the work": (lambda: upgraded(succeeded(**CPUS)).edit(image="a"), True),
    "an edit whose first pass failed": (lambda: with_status(succeeded().edit(image="a"), observedGeneration=2), True),
}


@pytest.mark.parametrize(("situation", "runs"), FINISHED_WORK.values(), ids=list(FINISHED_WORK))
def test_whether_finished_work_runs_again(situation, runs):
    scene = situation().settle()
    assert (scene.status.phase != "Succeeded", not scene.job.ended) == (runs, runs)


def test_a_typo_keeps_the_logs_of_the_run_before_it():
    scene = succeeded().edit(accelerator="v7e").settle()
    assert (scene.status.phase, scene.children.jobset.deleting) == ("Failed", False)


def test_an_edit_that_waits_is_not_taken_for_another_recipe():
    scene = Scene().running().edit(image="train:v2").settle().settle().finish().settle()
    assert scene.status.run == 2


SPELLINGS = [
    ({"resources": {"requests": {"cpu": 8}}}, {"resources": {"requests": {"cpu": "8000m"}, "limits": {}}}, True),
    ({"resources": {"limits": {"memory": "1Gi"}}}, {"resources": {"limits": {"memory": "1024Mi"}}}, True),
    ({"resources": {"limits": {"memory": "1Gi"}}}, {"resources": {"limits": {"memory": "1G"}}}, False),
    ({"resources": {"requests": {"cpu": 0.5}}}, {"resources": {"requests": {"cpu": "500m"}}}, True),
    ({}, {"podTemplate": {"metadata": {"labels": {}}, "spec": {"containers": [{"name": "main", "env": []}]}}}, True),
    ({"env": [{"name": "A"}]}, {"env": [{"name": "A", "value": ""}]}, True),
    ({"zones": ["a", "b"]}, {"zones": ["B", "a", "a"]}, True),
    ({"args": ["8"]}, {"args": ["8000m"]}, False),
    (
        {"podTemplate": {"metadata": {"labels": {"size": "8"}}}},
        {"podTemplate": {"metadata": {"labels": {"size": "8.0"}}}},
        False,
    ),
    (
        {"podTemplate": {"spec": {"volumes": [{"name": "a"}]}}},
        {"podTemplate": {"spec": {"volumes": [{"name": "a", "emptyDir": {}}]}}},
        False,
    ),
    ({}, {"podTemplate": {"spec": {"volumes": None}}}, False),
]


@pytest.mark.parametrize(("one", "other", "same"), SPELLINGS)
def test_spelling_is_not_work(one, other, same):
    first, second = (JobSpec.model_validate({"accelerator": "l4", "image": "a"} | each) for each in (one, other))
    assert (first.versions() == second.versions()) == same


def test_a_replaced_job_waits_for_the_pods_of_the_one_before():
    old = Scene(V6E_4X4 | {"count": 2}).running()
    new = restored(old)
    assert not new.decide().upkeep, "the garbage collector deletes a JobSet whose owner is gone"
    old.remove(old.jobset)
    assert new.settle().status.reason == "WaitingForOldPods"
    old.remove(*old.pods)
    assert new.settle().status.phase == "Queued"


@pytest.mark.parametrize("status", [False, True])
def test_a_jobset_that_is_restored_with_its_job_gives_way_to_one_new_one(status):
    old = Scene().running()
    old.remove(*old.pods).patch_jobset(metadata={"ownerReferences": None})
    new = restored(old, status=status).settle()
    assert (described(new.decide().upkeep), new.jobset) == (["delete JobSet"], None)
    old.remove(old.jobset, old.workload)
    assert new.settle().status.phase == "Queued"


def test_the_jobsets_of_a_sweep_with_long_names_differ():
    names = {jobset_name(job_of(f"llama-70b-learning-rate-sweep-{n}", accelerator="l4"), 1) for n in range(5000)}
    assert len(names) == 5000
    assert max(map(len, names)) <= 34


def test_hardware_that_only_its_nodes_made_known_is_waited_for():
    scene = Scene(ACME, fallbacks=[{"accelerator": "acme-x2"}], fallbackAfterSeconds=1).settle().wait(2).settle()
    assert "acme" in scene.status.resolved.accelerator
    scene.remove(*(node(index, ACME) for index in range(len(nodes_of(ACME))))).settle().collect().settle()
    assert (scene.status.phase, scene.status.reason) == ("Pending", "NoMatchingHardware")
    assert scene.add(V6E_4X4).settle().status.phase == "Queued"
    assert scene.edit(fallbacks=[{"accelerator": "acme-x3"}]).settle().status.reason == "UnknownAccelerator"


def test_a_copy_of_a_jobset_and_its_pods_are_left_alone():
    scene = Scene().running()
    before, name = scene.decide(), f"{scene.status.job_set}-debug"
    copy = merged(scene.jobset, {"metadata": {"name": name, "ownerReferences": None}})
    pod = merged(scene.pods[0], {"metadata": {"name": f"{name}-worker-0-0-x", "labels": {labels.JOBSET_NAME: name}}})
    assert scene.put(copy, pod).decide() == before
    assert scene.crash().settle().collect().edit(image="train:v2").settle().status.phase == "Queued"


def test_a_failed_job_stays_failed_when_a_mistyped_queue_is_taken_back():
    scene = Scene().running().crash().settle().edit(queue="typo").settle().collect().settle()
    assert scene.status.reason == "QueueNotFound"
    assert scene.edit(queue=None).settle().status.reason == "ContainerFailed"
