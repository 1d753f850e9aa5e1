"""When a waiting job keeps its JobSet, and when it moves."""

import pytest

from slicewright.core.planner.pending import QueueEntry
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.support.snapshots import NOW, autoscaled, gke_of
from tests.unit.scene import Scene, condition, described, node, priority_class

SPOT = V6E_4X4 | {"name": "spot", "capacity": "Spot"}
SMALLER = {"fallbacks": [{"accelerator": "v6e-4"}]}
ENFORCE = "pod-security.kubernetes.io/enforce"
HIGH = {"objects": [priority_class("high")], "priority": "high"}


def behind_another_job(*pools, **spec):
    return Scene(cache=Scene(V6E_4X4, *pools, name="first").running().cache, **spec).settle()


def with_a_rival_for_spot():
    scene = behind_another_job().add(SPOT | {"count": 2})
    Scene(cache=scene.cache, name="rival", capacity="Spot").settle()
    return scene


def without_nodes():
    scene = Scene(gke=gke_of(autoscaled()), fallbacks=[{"capacity": "Spot"}])
    return scene.settle().wait(500).admitted().create_unschedulable_pods().settle()


def given_up():
    return Scene().settle().reserve().evict("DeactivatedDueToAdmissionCheck").patch_workload(spec={"active": False})


def test_a_job_that_fits_nowhere_waits_on_the_most_stable_hardware():
    first = Scene(V6E_4X4, SPOT, name="first").running()
    second = Scene(cache=first.cache, name="second").running()
    third = Scene(cache=first.cache).settle()
    assert [each.status.hardware for each in (first, second, third)] == ["v6e 4x4", "v6e 4x4 Spot", "v6e 4x4"]
    assert third.decide().entry == QueueEntry(first.status.resolved.offering, 16, (second.status.resolved.offering,))


STAYS = {
    "nothing else exists, however long it waits": lambda: behind_another_job().wait(86_400),
    "its own hardware has room": lambda: Scene(V6E_4X4, SPOT).settle().wait(600),
    "someone else waits for the idle hardware": with_a_rival_for_spot,
    "its fallback is not due yet": lambda: behind_another_job(V6E_2X2, **SMALLER).wait(600),
    "the autoscaler gets the whole wait after the admission": lambda: without_nodes().wait(600),
    "its slice is being repaired": lambda: Scene().settle().remove(node()),
    "an edit changes only its policy": lambda: Scene().settle().edit(retry={"maxFailures": 3}),
    "it has quota, whatever the cluster now lacks": lambda: Scene(**HIGH).settle().reserve().remove(*HIGH["objects"]),
}


@pytest.mark.parametrize("situation", STAYS.values(), ids=list(STAYS))
def test_a_job_keeps_its_jobset_when(situation):
    step = situation().decide()
    assert ([each.outcome for each in step.status.attempts], step.delete) == ([None], None)


# The situation, then why the attempt ends and the hardware of the next JobSet, if there is one at once.
MOVES = {
    "idle hardware appears": (
        lambda: behind_another_job().add(SPOT),
        "v6e 4x4 was busy, and v6e 4x4 Spot has room.",
        "v6e 4x4 Spot",
    ),
    "Kueue does not admit it in time": (
        lambda: Scene(V6E_4X4, SPOT).settle().wait(601),
        "The job waited 600 s for v6e 4x4 (WaitingForKueue), and v6e 4x4 Spot has room.",
        "v6e 4x4 Spot",
    ),
    "its fallback is due": (
        lambda: behind_another_job(V6E_2X2, **SMALLER).wait(601),
        "The job waited 600 s for v6e 4x4 (HardwareBusy), so it tries v6e-4.",
        "v6e 2x2",
    ),
    "its nodes do not come": (
        lambda: without_nodes().wait(601),
        "The job waited 600 s for v6e 4x4 (WaitingForNodes), so it tries Spot v6e-16.",
        "",
    ),
    "Kueue gives up on its admission check": (given_up, "The admission check for v6e 4x4 kept failing.", ""),
    "an edit names other hardware": (
        lambda: Scene(V6E_4X4, SPOT).settle().edit(capacity="Spot"),
        "The job was edited.",
        "v6e 4x4 Spot",
    ),
    "its hardware is gone": (
        lambda: Scene().settle().remove(*map(node, range(4))),
        "The hardware or its queue changed.",
        "",
    ),
    "its pods would now be built differently": (
        lambda: (
            Scene().settle().put({"kind": "Namespace", "metadata": {"name": "team", "labels": {ENFORCE: "restricted"}}})
        ),
        "The hardware or its queue changed.",
        "v6e 4x4",
    ),
    "its priority class is gone": (
        lambda: Scene(**HIGH).settle().remove(*HIGH["objects"]),
        "There is no WorkloadPriorityClass high.",
        "",
    ),
    "its priority is removed": (
        lambda: Scene(**HIGH).settle().edit(priority=None),
        "The job's priority was removed, which Kueue does not allow in place.",
        "v6e 4x4",
    ),
}


@pytest.mark.parametrize(("situation", "message", "hardware"), MOVES.values(), ids=list(MOVES))
def test_a_job_leaves_its_jobset_when(situation, message, hardware):
    scene = situation()
    step = scene.decide()
    (attempt,) = step.status.attempts
    assert (attempt.outcome, attempt.reason, attempt.message) == ("Released", "Moved", message)
    assert (step.delete, step.launch) == (scene.children.jobset, ())
    status = scene.settle().collect().settle().status
    assert (status.hardware if scene.jobset else "", status.failures, status.disruptions) == (hardware, 0, 0)


def test_a_job_that_moves_takes_its_new_place_at_once_so_that_no_other_follows():
    first = behind_another_job()
    second = Scene(cache=first.cache, name="second").settle().add(SPOT)
    assert first.decide().entry.offering.startswith("v6e-4x4-spot-")
    first.reconcile()
    assert second.decide().delete is None


@pytest.mark.parametrize(
    ("other", "spec", "hardware"),
    [(SPOT, {}, "v6e 4x4 Spot"), (V6E_2X2, SMALLER, "v6e 2x2")],
    ids=["offerings", "choices"],
)
def test_a_job_that_has_tried_everything_starts_over(other, spec, hardware):
    scene = Scene(V6E_4X4, other, **spec).settle()
    for _ in range(3):
        scene.wait(601).settle().collect().settle()
    assert [each.hardware for each in scene.status.attempts] == ["v6e 4x4", hardware] * 2


def test_a_job_with_a_fallback_says_so_and_sets_a_timer():
    step = behind_another_job(V6E_2X2, **SMALLER).wait(60).decide()
    assert step.status.message.endswith(" After 600 s it tries v6e-4.")
    assert step.wake_at == NOW + 601


def test_a_job_that_is_admitted_before_its_move_takes_effect_stays():
    scene = behind_another_job().add(SPOT)
    scene.write_status(scene.decide())
    step = scene.admit().decide()
    assert (step.status.phase, step.delete, len(step.status.attempts)) == ("Starting", None, 1)


def test_quota_alone_is_no_admission():
    step = Scene().settle().reserve().decide()
    assert (step.states, step.entry) == (("Queued",), None)


def test_a_job_that_has_its_quota_is_not_told_that_the_hardware_is_busy():
    assert Scene().settle().reserve().decide().status.reason == "WaitingForKueue"


def test_a_deleted_local_queue_is_made_again():
    scene = Scene().settle()
    scene.remove({"kind": "LocalQueue", "metadata": {"namespace": "team", "name": "slicewright-tpu-v6e-slice"}})
    assert described(scene.decide().upkeep) == ["create LocalQueue"]


def test_hosts_are_inspected_only_once_kueue_has_had_time_to_answer():
    scene = Scene().settle()
    assert (scene.decide().ask_hosts, len(scene.wait(10).decide().ask_hosts)) == ((), 4)


def frees_a_slice(first, scene):
    first.collect()


# How many jobs wait, what then happens, and what the message says.
MESSAGES = {
    "a short queue gets new figures": (20, frees_a_slice, "1 of 2 are free"),
    "a long queue keeps the old ones": (21, frees_a_slice, "0 of 2 are free"),
    "but not after an edit": (21, lambda first, scene: (first.collect(), scene.edit(suspend=False)), "1 of 2 are free"),
    "nor when the reason changes": (
        21,
        lambda _, scene: scene.put(node(pool=V6E_4X4 | {"count": 2}, status=condition("Ready", False))),
        "1 of 2 can be used",
    ),
}


@pytest.mark.parametrize(("waiting", "change", "words"), MESSAGES.values(), ids=list(MESSAGES))
def test_the_message_of_a_job_in_a_queue(waiting, change, words):
    first = Scene(V6E_4X4 | {"count": 2}, name="first").running()
    Scene(cache=first.cache, name="second").running()
    scene = Scene(cache=first.cache, slices=2).settle()
    for number in range(waiting - 1):
        scene.cache.usage.pending.update(f"team/{number}", QueueEntry(scene.status.resolved.offering, 16))
    change(first, scene)
    status = scene.decide().status
    assert words in status.message
    assert [each.message for each in status.conditions if each.type == "Reconciling"] == [status.message]
