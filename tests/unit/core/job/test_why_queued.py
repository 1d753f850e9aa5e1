"""Why a job that is in a queue has not been admitted."""

import pytest

from slicewright.core.job.why_queued import why_queued
from slicewright.core.placement.placements import placements
from slicewright.core.request.hardware import hardware_requests
from tests.support.objects import A3_HIGH
from tests.support.snapshots import autoscaled, gke_of
from tests.unit.scene import Scene, condition, merged, node, their_queue

TAINTED = node(spec={"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]})
NO_FIT = "topology doesn't allow to fit any of 4 pod(s)"
SHORT = "insufficient unused quota for google.com/tpu in flavor theirs, 8 more needed"
OVER = "insufficient quota for google.com/tpu in flavor {}, request (16) > maximum capacity (8)"
ROOM = "There is room for 1 v6e 4x4 slice, and the job is in queue slicewright-tpu-v6e-slice."
NEEDS = "The job needs 1 v6e 4x4 slice"


def ours(**spec):
    return Scene(**spec).settle()


def theirs(**patch):
    return Scene(objects=their_queue(**patch)).settle()


def behind(first, **spec):
    return Scene(cache=first.cache, name="second", **spec).settle()


def overtaken():
    scene = ours()
    behind(scene).wait(5).collect().running()
    return scene


def beside_unmanaged_pods():
    scene = ours().turn_down(NO_FIT)
    scene.cache.usage.set_unmanaged("v6e-4x4-n0", 4)
    return scene


CASES = {
    "Kueue has not answered": (ours, "WaitingForKueue", ROOM),
    "nodes that are yet to be made count as room": (lambda: ours(gke=gke_of(autoscaled())), "WaitingForKueue", ROOM),
    "another job runs": (
        lambda: behind(Scene().running()),
        "HardwareBusy",
        f"{NEEDS} (16 chips), and 0 of 1 are free.",
    ),
    "another job is ahead": (lambda: behind(ours()), "HardwareBusy", "1 of 1 are free, with other jobs ahead of it."),
    "a later job went first": (overtaken, "HardwareBusy", "It has been overtaken by 1 later job;"),
    "Kueue finds no place": (lambda: ours().turn_down(NO_FIT), "HardwareBusy", "but Kueue has found no place"),
    "other people's pods are there": (beside_unmanaged_pods, "HardwareBusy", "but pods outside it hold 4 chips."),
    "a host is partly free": (
        lambda: behind(Scene(A3_HIGH, accelerator="h100-80gb-2").running(), accelerator="h100-80gb-8"),
        "HardwareBusy",
        "0 of 1 are free; the largest gap on one host is 6 GPUs.",
    ),
    "a host is cordoned": (
        lambda: ours().put(node(2, spec={"unschedulable": True})),
        "HardwareUnhealthy",
        f"{NEEDS}, and 0 of 1 can be used: v6e-4x4-n2 not ready",
    ),
    "a host is tainted": (
        lambda: ours().put(TAINTED),
        "UntoleratedTaint",
        "team=a:NoSchedule keeps it off 1 of 4 nodes.",
    ),
    "the job tolerates the taint": (
        lambda: ours(podTemplate={"spec": {"tolerations": [{"key": "team", "value": "a"}]}}).put(TAINTED),
        "WaitingForKueue",
        ROOM,
    ),
    "the job's selector leaves too few hosts": (
        lambda: ours(podTemplate={"spec": {"nodeSelector": {"kubernetes.io/hostname": "v6e-4x4-n0"}}}),
        "NoMatchingHardware",
        "nodeSelector leaves 1 node.",
    ),
    "a check has not passed": (
        lambda: ours().reserve(admissionChecks=[{"name": "gate", "state": "Pending", "message": "no stock"}]),
        "AdmissionCheckPending",
        "the admission check gate has not passed (no stock).",
    ),
    "the Workload is deactivated": (
        lambda: ours().patch_workload(spec={"active": False}),
        "QueueStopped",
        "deactivated",
    ),
    "a stopped queue outweighs a taint": (
        lambda: theirs(spec={"stopPolicy": "Hold"}).put(TAINTED),
        "QueueStopped",
        "The ClusterQueue theirs is stopped (stopPolicy: Hold).",
    ),
    "the LocalQueue is stopped": (
        lambda: theirs().put(merged(their_queue()[2], {"spec": {"stopPolicy": "Hold"}})),
        "QueueStopped",
        "The LocalQueue theirs is stopped",
    ),
    "the queue is inactive": (
        lambda: theirs(status=condition("Active", False, message="A flavor is missing.")),
        "QueueInactive",
        "is inactive (A flavor is missing).",
    ),
    "even our queue may lack a resource": (
        lambda: ours().turn_down("resource example.com/nic unavailable in ClusterQueue"),
        "ResourceNotCovered",
        "has no quota at all for example.com/nic.",
    ),
    "their quota is in use": (
        lambda: theirs().turn_down(f"couldn't assign flavors to pod set worker: {SHORT}"),
        "HardwareBusy",
        "but ClusterQueue theirs is 8 google.com/tpu short of quota.",
    ),
    "their quota is too small": (
        lambda: theirs().turn_down(OVER.format("theirs")),
        "ExceedsQuota",
        "The job needs 16 google.com/tpu, and ClusterQueue theirs allows 8 at most in flavor theirs.",
    ),
    "another flavor's quota does not matter": (lambda: theirs().turn_down(OVER.format("other")), "WaitingForKueue", ""),
    "our quota only lags behind the nodes": (
        lambda: (scene := ours()).turn_down(OVER.format(scene.status.resolved.flavor)),
        "WaitingForKueue",
        ROOM,
    ),
    "their flavor has a taint": (
        lambda: theirs().turn_down("couldn't assign flavors to pod set worker: untolerated taint {team a NoSchedule}"),
        "NoMatchingFlavor",
        "(its flavor needs a toleration of team).",
    ),
}


@pytest.mark.parametrize(("situation", "reason", "words"), CASES.values(), ids=list(CASES))
def test_why_queued(situation, reason, words):
    scene = situation()
    job, snapshot = scene.job, scene.snapshot
    (placement,) = placements(job, hardware_requests(job, snapshot)[0], scene.status.record, snapshot)
    why = why_queued(job, placement, scene.children.workload, snapshot)
    assert (why.reason, why.final, bool(why.remedy)) == (reason, False, True)
    assert words in why.message
