"""For each reason, a situation in which `advance` gives it."""

import pytest

from slicewright.api.reasons import Reason, Refusal
from slicewright.core.job.errors import PassError, with_error
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.support.snapshots import NOW, autoscaled, gke_of
from tests.support.training import disk, shared_claim
from tests.unit.scene import Scene, condition, merged, node, their_queue

SILENT = node(status=condition("Ready", False))
CLAIMED = [{"name": "data", "mountPath": "/data", "claimName": "data"}]
VOLUME, CLAIM = shared_claim("data", "ReadWriteOnce")
OVER_QUOTA = "insufficient quota for google.com/tpu in flavor theirs, request (16) > maximum capacity (8)"


def changed(scene, change):
    change(scene)
    return scene


def zoned(**answers):
    return changed(Scene(gke=gke_of(), zones=["far-a"]), lambda scene: scene.cache.zones.update(answers))


def without_an_answer_from_gke():
    scene = Scene(gke=gke_of())
    scene.cache.gke = None
    scene.cache.touch(hardware=True)
    return scene


def with_create_refused():
    scene = Scene()
    scene.refused = Refusal(reason=Reason.CREATE_REFUSED, problem="The API server refuses the job's objects.")
    return scene


def behind_another_job():
    return Scene(cache=Scene(name="first").running().cache)


def in_their_queue(**patch):
    return Scene(objects=their_queue(**patch)).settle()


def preempted():
    return Scene().running().evict("Preempted").patch_jobset(spec={"suspend": True}).stop_pods()


PENDING = {
    "KueueNotInstalled": lambda: Scene().uninstall("ClusterQueue"),
    "JobSetNotInstalled": lambda: Scene().uninstall("JobSet"),
    "NoMatchingHardware": lambda: Scene(accelerator="l4-1"),
    "AmbiguousTopology": lambda: Scene(V6E_2X2, V6E_4X4, accelerator="v6e"),
    "InventoryUnknown": without_an_answer_from_gke,
    "CheckingZones": zoned,
    "ExceedsCapacity": lambda: Scene(slices=2),
    "PodTooLarge": lambda: Scene(resources={"requests": {"memory": "9Ti"}}),
    "QueueNotFound": lambda: Scene(queue="absent"),
    "QueueNotReady": lambda: Scene(accelerator="v6e-4").put(node(pool=V6E_2X2)),
    "NamespaceNotAllowed": lambda: in_their_queue(spec={"namespaceSelector": {"matchLabels": {"team": "other"}}}),
    "FlavorCapsJob": lambda: in_their_queue(node_labels={"kubernetes.io/hostname": "v6e-4x4-n0"}),
    "PriorityClassNotFound": lambda: Scene(priority="high"),
    "ClaimNotFound": lambda: Scene(volumes=CLAIMED),
    "ClaimNotShareable": lambda: Scene(volumes=CLAIMED).put(VOLUME, merged(CLAIM, {"metadata": {"namespace": "team"}})),
    "StorageDriverMissing": lambda: Scene(volumes=[disk()]),
    "CreateRefused": with_create_refused,
    "BackingOff": lambda: Scene(retry={"maxFailures": 1}).running().crash(),
    "WaitingForOldPods": lambda: Scene(updatePolicy="Restart").running().edit(image="train:v2"),
    "PodStuckOnNode": lambda: Scene().running().put(SILENT).delete_pod(0),
}
QUEUED = {
    "WaitingForKueue": Scene,
    "HardwareBusy": behind_another_job,
    "HardwareUnhealthy": lambda: Scene().put(SILENT),
    "UntoleratedTaint": lambda: Scene().put(node(spec={"taints": [{"key": "team", "effect": "NoSchedule"}]})),
    "QueueStopped": lambda: in_their_queue(spec={"stopPolicy": "Hold"}),
    "QueueInactive": lambda: in_their_queue(status=condition("Active", False, message="A flavor is missing.")),
    "ResourceNotCovered": lambda: in_their_queue().turn_down("resource memory unavailable in ClusterQueue"),
    "ExceedsQuota": lambda: in_their_queue(chips=8).turn_down(OVER_QUOTA),
    "NoMatchingFlavor": lambda: in_their_queue().turn_down("couldn't assign flavors to pod set worker"),
    "AdmissionCheckPending": lambda: Scene().settle().reserve(admissionChecks=[{"name": "gate", "state": "Pending"}]),
    "Preempted": preempted,
}
STARTING = {
    "PodsStarting": lambda: Scene().admitted(),
    "WaitingForNodes": lambda: Scene(gke=gke_of(autoscaled())).admitted().create_unschedulable_pods(),
    "Unschedulable": lambda: Scene().admitted().create_unschedulable_pods(),
    "PodsNotCreated": lambda: Scene().admitted().warn("FailedCreate", "pods is forbidden: exceeded quota"),
    "ImagePullFailed": lambda: Scene().admitted().create_waiting_pods("ErrImagePull"),
    "ConfigMissing": lambda: Scene().admitted().create_waiting_pods("CreateContainerConfigError"),
    "ContainerNotStarting": lambda: Scene().admitted().create_waiting_pods("RunContainerError"),
    "NodeNotReady": lambda: Scene().admitted().create_pods("Pending").put(SILENT),
    "VolumeNotReady": lambda: changed(
        Scene().admitted().create_pods("Pending"),
        lambda scene: scene.warn("FailedMount", "timed out", scene.pods[0]["metadata"]["name"]),
    ),
}
FAILED = {
    "InvalidSpec": lambda: Scene(nodes=2),
    "UnknownAccelerator": lambda: Scene(accelerator="abacus"),
    "InvalidTopology": lambda: Scene(topology="2x2"),
    "InvalidVolume": lambda: Scene(volumes=[disk(size="1Gi")]),
    "MachineTypeNotInZones": lambda: zoned(**{"ct6e-standard-4t": frozenset({"near-a"})}),
    "ContainerFailed": lambda: Scene().running().crash(),
    "OutOfMemory": lambda: Scene().running().exit(0, 137, "OOMKilled").fail_jobset(),
    "StartDeadlineExceeded": lambda: Scene(startDeadlineSeconds=60).admitted().wait(61),
    "ActiveDeadlineExceeded": lambda: Scene(activeDeadlineSeconds=60).running().wait(61),
    "TooManyDisruptions": lambda: Scene(retry={"maxDisruptions": 0}).running().evict("Preempted"),
    "OutcomeUnknown": lambda: Scene().settle().restart_operator(without_jobset=True),
    "JobSetDeleted": lambda: Scene().running().collect(),
    "WorkloadRejected": lambda: (
        Scene().settle().patch_workload(status=condition("Finished", reason="FailedToStart", message="A conflict."))
    ),
}
BY_PHASE = {
    "Pending": PENDING,
    "Queued": QUEUED,
    "Starting": STARTING,
    "Running": {"Running": lambda: Scene().running(), "Stopping": lambda: Scene().running().exit(0, 1)},
    "Suspended": {"Suspended": lambda: Scene(suspend=True)},
    "Succeeded": {"Completed": lambda: Scene().running().finish()},
    "Failed": FAILED,
}
OF_JOBS = {reason: (phase, situation) for phase, table in BY_PHASE.items() for reason, situation in table.items()}

SPOT = V6E_4X4 | {"capacity": "Spot"}
REJECTED = {"phase": "Failed", "reason": "UnexpectedAdmissionError"}
OF_ATTEMPTS = {
    "SpotReclaimed": ("Disrupted", lambda: Scene(SPOT).running().remove(node(pool=SPOT)).fail_jobset()),
    "NodeLost": ("Disrupted", lambda: Scene().running().put(SILENT).fail_jobset()),
    "Evicted": ("Disrupted", lambda: Scene().running().evict_pod(0).fail_jobset()),
    "PodDeleted": ("Disrupted", lambda: Scene().running().delete_pod(0).fail_jobset()),
    "PodRejected": ("Disrupted", lambda: Scene().running().patch_pod(0, status=REJECTED).fail_jobset()),
    "Edited": ("Released", lambda: Scene().settle().edit(image="train:v2")),
    "Moved": ("Released", lambda: Scene().settle().edit(capacity="Spot")),
}


@pytest.mark.parametrize("reason", OF_JOBS)
def test_a_job_is_given_the_reason(reason):
    phase, situation = OF_JOBS[reason]
    status = situation().settle().status
    assert (status.phase, status.reason) == (phase, reason), status.message
    assert len(status.message) > 15


@pytest.mark.parametrize("reason", OF_ATTEMPTS)
def test_an_attempt_ends_with_the_reason(reason):
    outcome, situation = OF_ATTEMPTS[reason]
    attempt = situation().settle().status.attempts[0]
    assert (attempt.outcome, attempt.reason) == (outcome, reason), attempt.message
    assert len(attempt.message) > 15


def test_every_reason_is_given_somewhere():
    of_a_failed_pass = with_error({}, Scene().job, PassError("uid", "It broke.", NOW))["reason"]
    assert sorted([*OF_JOBS, *OF_ATTEMPTS, of_a_failed_pass]) == sorted(Reason)
