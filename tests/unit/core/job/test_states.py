"""The state that each situation is in, and what that state's handler does."""

import pytest

from slicewright.api import labels
from tests.support.snapshots import NOW, autoscaled, gke_of
from tests.unit.scene import Scene, condition, described, node, priority_class

SILENT = node(status=condition("Ready", False))
RETRY = {"maxFailures": 2, "backoffSeconds": 30}
LAUNCH = ["create LocalQueue", "create JobSet"]


def provisioning(**spec):
    return Scene(gke=gke_of(autoscaled()), **spec).admitted().create_unschedulable_pods()


def bad_image(**spec):
    return Scene(**spec).admitted().create_waiting_pods("ErrImagePull").settle()


def backing_off():
    return Scene(retry=RETRY).running().crash().settle()


def stuck(**retry):
    return Scene(retry=retry).running().put(SILENT).delete_pod(0)


def succeeded(**spec):
    return Scene(**spec).running().finish().settle()


def sent_to_a_silent_node():
    scene = Scene().admitted().create_unschedulable_pods().put(SILENT)
    return scene.patch_pod(0, spec={"nodeSelector": {labels.HOSTNAME: "v6e-4x4-n0"}})


def orphaned_pods():
    scene = Scene(updatePolicy="Restart").running().edit(image="train:v2").settle()
    return scene.remove(scene.jobset)


def effects(step):
    """Describes the step's writes, and its timer in seconds from the start of the scene."""
    found = described([*step.launch, *step.upkeep]) + ["delete JobSet"] * bool(step.delete)
    found += ["force out a pod"] * len(step.force_delete)
    return found + ([f"wake at {step.wake_at - NOW:.0f}"] if step.wake_at else [])


# The situation, then the states that the pass crosses, the phase and the reason that it leaves, and its effects.
CASES = {
    "a new job gets a JobSet": (Scene, "Waiting", "Pending WaitingForKueue", LAUNCH),
    "unless its hardware is absent": (lambda: Scene(accelerator="l4-1"), "Waiting", "Pending NoMatchingHardware", []),
    "or its spec is wrong": (lambda: Scene(nodes=2), "Waiting Failed", "Failed InvalidSpec", []),
    "a JobSet that is deleted while it waits is recorded before it is replaced": (
        lambda: Scene().settle().collect(),
        "Waiting",
        "Pending WaitingForKueue",
        ["wake at 0"],
    ),
    "a JobSet waits for Kueue": (lambda: Scene().settle(), "Queued", "Queued WaitingForKueue", ["wake at 10"]),
    "a new priority is patched in": (
        lambda: Scene(objects=[priority_class("high")]).settle().edit(priority="high"),
        "Queued",
        "Queued WaitingForKueue",
        ["patch JobSet", "wake at 10"],
    ),
    "nodes may take any time to come": (
        lambda: provisioning().wait(86_400),
        "Provisioning",
        "Starting WaitingForNodes",
        [],
    ),
    "unless the job has a start deadline": (
        lambda: provisioning(startDeadlineSeconds=60).wait(61),
        "Provisioning Failed",
        "Failed StartDeadlineExceeded",
        ["delete JobSet"],
    ),
    "an admitted job starts": (lambda: Scene().admitted(), "Starting", "Starting PodsStarting", ["wake at 60"]),
    "a slow start has no limit": (lambda: Scene().admitted().wait(86_400), "Starting", "Starting PodsStarting", []),
    "three pods of four do not make it run": (
        lambda: Scene().admitted().create_pods().patch_pod(0, status={"phase": "Pending"}),
        "Starting",
        "Starting PodsStarting",
        ["wake at 60"],
    ),
    "its own fault may last 600 s": (
        lambda: bad_image().wait(600),
        "Starting",
        "Starting ImagePullFailed",
        ["wake at 601"],
    ),
    "and then counts as a failure": (
        lambda: bad_image(retry=RETRY).wait(601),
        "Starting BackingOff",
        "Pending BackingOff",
        ["delete JobSet", "wake at 631"],
    ),
    "a host that has become unusable is given up": (
        sent_to_a_silent_node,
        "Starting Draining",
        "Pending WaitingForOldPods",
        ["delete JobSet"],
    ),
    "a job runs": (lambda: Scene().running(), "Running", "Running Running", []),
    "an edit waits for its pods": (lambda: Scene().running().edit(image="train:v2"), "Running", "Running Running", []),
    "its active deadline sets a timer": (
        lambda: Scene(activeDeadlineSeconds=60).running().wait(60),
        "Running",
        "Running Running",
        ["wake at 61"],
    ),
    "and then ends it": (
        lambda: Scene(activeDeadlineSeconds=60).running().wait(61),
        "Running Failed",
        "Failed ActiveDeadlineExceeded",
        ["delete JobSet"],
    ),
    "the deadline counts earlier attempts": (
        lambda: (
            Scene(activeDeadlineSeconds=60).running().wait(40).evict_pod(0).fail_jobset().settle().collect().running()
        ),
        "Running",
        "Running Running",
        ["wake at 61"],
    ),
    "a failed pod stops a running job": (lambda: Scene().running().exit(0, 1), "Stopping", "Running Stopping", []),
    "or one that starts": (
        lambda: Scene().admitted().create_pods("Pending").exit(0, 1),
        "Stopping",
        "Starting Stopping",
        [],
    ),
    "the deadline holds while it stops": (
        lambda: Scene(activeDeadlineSeconds=60).running().exit(0, 1).wait(61),
        "Stopping Failed",
        "Failed ActiveDeadlineExceeded",
        ["patch Pod", "delete JobSet"],
    ),
    "a back-off keeps the failed JobSet for its logs": (
        lambda: backing_off().wait(29),
        "BackingOff",
        "Pending BackingOff",
        ["wake at 30"],
    ),
    "the next one is twice as long": (
        lambda: backing_off().wait(30).settle().collect().running().crash(),
        "BackingOff",
        "Pending BackingOff",
        ["wake at 90"],
    ),
    "after it the JobSet goes": (
        lambda: backing_off().wait(30),
        "Draining",
        "Pending WaitingForOldPods",
        ["delete JobSet"],
    ),
    "a JobSet is deleted once": (lambda: backing_off().wait(30).settle(), "Draining", "Pending WaitingForOldPods", []),
    "pods that outlive it hold up the next": (orphaned_pods, "Draining", "Pending WaitingForOldPods", []),
    "a stuck pod is reported": (stuck, "Draining", "Pending PodStuckOnNode", ["delete JobSet"]),
    "even during a back-off": (
        lambda: (
            Scene(retry=RETRY).running().exit(1, 1).end_jobset("Failed").wait(10).settle().put(SILENT).delete_pod(0)
        ),
        "Draining",
        "Pending PodStuckOnNode",
        ["delete JobSet"],
    ),
    "and forced out if the job allows it": (
        lambda: stuck(forceDeleteAfterSeconds=60).settle().wait(60),
        "Draining",
        "Pending PodStuckOnNode",
        ["force out a pod"],
    ),
    "but not early": (
        lambda: stuck(forceDeleteAfterSeconds=60).settle().wait(59),
        "Draining",
        "Pending PodStuckOnNode",
        ["wake at 60"],
    ),
    "a suspended job gets no JobSet": (lambda: Scene(suspend=True), "Suspended", "Suspended Suspended", []),
    "and gives up the one it has": (
        lambda: Scene().running().edit(suspend=True),
        "Suspended",
        "Suspended Suspended",
        ["delete JobSet"],
    ),
    "its spec is still checked": (lambda: Scene(suspend=True, nodes=2), "Suspended Failed", "Failed InvalidSpec", []),
    "a job that has succeeded keeps its logs": (succeeded, "Succeeded", "Succeeded Completed", []),
    "a short job may succeed unseen": (
        lambda: Scene().settle().admit().create_pods().finish(),
        "Succeeded",
        "Succeeded Completed",
        [],
    ),
    "a suspension comes too late for it": (
        lambda: succeeded().edit(suspend=True),
        "Succeeded",
        "Succeeded Completed",
        [],
    ),
    "its logs last for their time to live": (
        lambda: succeeded(ttlSecondsAfterFinished=60).wait(60),
        "Succeeded",
        "Succeeded Completed",
        ["wake at 61"],
    ),
    "and no longer": (
        lambda: succeeded(ttlSecondsAfterFinished=60).wait(61),
        "Succeeded",
        "Succeeded Completed",
        ["delete JobSet"],
    ),
    "new work starts another run": (
        lambda: succeeded().edit(image="train:v2"),
        "Draining",
        "Pending WaitingForOldPods",
        ["delete JobSet"],
    ),
    "a new place does not": (lambda: succeeded().edit(capacity="Spot"), "Succeeded", "Succeeded Completed", []),
    "a job that has failed keeps its logs": (lambda: Scene().running().crash(), "Failed", "Failed ContainerFailed", []),
    "and runs again in a new place": (
        lambda: Scene().running().crash().settle().edit(capacity="Spot"),
        "Draining",
        "Pending WaitingForOldPods",
        ["delete JobSet"],
    ),
}


@pytest.mark.parametrize(("situation", "states", "shown", "expected"), CASES.values(), ids=list(CASES))
def test_one_pass(situation, states, shown, expected):
    step = situation().decide()
    assert (" ".join(step.states), f"{step.status.phase} {step.status.reason}") == (states, shown)
    assert effects(step) == expected


LATE_EDITS = {
    "a new place after the start deadline": (
        lambda: bad_image(startDeadlineSeconds=6),
        {"capacity": "OnDemand"},
        (2, "Pending"),
    ),
    "a new place after the active deadline": (
        lambda: Scene(activeDeadlineSeconds=6).running(),
        {"capacity": "OnDemand"},
        (2, "Pending"),
    ),
    "suspending after the active deadline": (
        lambda: Scene(activeDeadlineSeconds=6).running(),
        {"suspend": True},
        (1, "Failed"),
    ),
}


@pytest.mark.parametrize(("situation", "edit", "expected"), LATE_EDITS.values(), ids=list(LATE_EDITS))
def test_a_deadline_that_passed_while_the_operator_was_down_comes_before_an_edit(situation, edit, expected):
    status = situation().settle().wait(60).edit(**edit).decide().status
    assert (status.run, status.phase) == expected
