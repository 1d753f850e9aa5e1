"""How an attempt ends, from what its pods, Jobs and Events show. `tests/unit/model` mixes these at random."""

import pytest

from slicewright.core.job.lifecycle import advance
from slicewright.util.times import stamp
from tests.support.objects import CPU, V6E_4X4
from tests.support.snapshots import NOW
from tests.unit.scene import Scene, condition, described, merged, node

SILENT = node(status=condition("Ready", False))
RETRY = {"maxFailures": 1}
SIDECAR = {"spec": {"containers": [{"name": "proxy", "image": "proxy"}]}}
NO_IMAGE = {"waiting": {"reason": "ImagePullBackOff"}}
SHUT_DOWN = condition("DisruptionTarget", reason="TerminationByKubelet")
FULL_DISK = {
    "phase": "Failed",
    "reason": "Evicted",
    "message": "Pod was rejected: The node had condition: [DiskPressure]. ",
}


def running(**spec):
    return Scene(**spec).running().wait(60)


def ended(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": stamp(NOW + 60)}}


def containers(phase, main, proxy=None):
    states = {"main": main} | ({"proxy": proxy} if proxy else {})
    return {"phase": phase, "containerStatuses": [{"name": name, "state": state} for name, state in states.items()]}


def on_all(scene, status):
    for rank in range(len(scene.pods)):
        scene.patch_pod(rank, status=status)
    return scene


def others_finish(scene):
    return scene.exit(1, 0).exit(2, 0).exit(3, 0)


def vanishes(scene, rank=0, *, exited_0=False):
    """The pod goes while the operator is away."""
    scene.completed = str(rank) if exited_0 else ""
    return scene.remove_pod(rank).restart_operator()


def peers_crash(scene):
    return scene.wait(2).exit(1, 1).exit(2, 1).exit(3, 1).wait(2).end_jobset("Failed")


def crash_unseen(scene, *, events=True):
    scene.exit(0, 7).wait(2)
    for rank in (3, 2, 1):
        (scene.signal(rank) if events else scene).remove_pod(rank)
    return scene.wait(2).end_jobset("Failed").restart_operator()


def all_vanish(scene):
    while scene.pods:
        vanishes(scene)
    return scene


def killed_by_a_probe(*, warned=True):
    scene = others_finish(running())
    if warned:
        scene.warn("Unhealthy", "Liveness probe failed", scene.pods[0]["metadata"]["name"])
    else:
        scene.patch_pod(0, spec={"containers": [{"name": "main", "livenessProbe": {"tcpSocket": {}}}]})
    return scene.signal(0).exit(0, 0)


def readmitted_unseen():
    return running().exit(0, 0).evict("Preempted").requeue().wait(5).admit().restart_operator()


RESTARTS, UNKNOWN = "Pending", "Failed OutcomeUnknown"
# The situation, the first attempt's reason, and the job's phase with its reason if it has ended.
CASES = {
    "every rank exits 0": (lambda: others_finish(running()).exit(0, 0), "Completed", "Succeeded Completed"),
    "a JobSet that says Completed is no evidence": (
        lambda: running().end_jobset("Completed").wait(10),
        "OutcomeUnknown",
        UNKNOWN,
    ),
    "a node shuts down and its pods save": (
        lambda: on_all(running(), containers("Succeeded", ended(0)) | SHUT_DOWN).restart_operator(),
        "Evicted",
        RESTARTS,
    ),
    "the exit shows before the kubelet says why": (
        lambda: on_all(running(), containers("Running", ended(0))),
        "",
        "Running",
    ),
    "an eviction comes between the exit and the final phase": (
        lambda: others_finish(running()).patch_pod(0, status=containers("Running", ended(0))).evict_pod(0),
        "Completed",
        "Succeeded Completed",
    ),
    "the last rank is deleted and saves": (
        lambda: others_finish(running()).delete_pod(0).exit(0, 0),
        "PodDeleted",
        RESTARTS,
    ),
    "it is still saving when the operator returns": (
        lambda: others_finish(running()).delete_pod(0).restart_operator().settle().exit(0, 0),
        "PodDeleted",
        RESTARTS,
    ),
    "it was seen to be deleted, and goes unseen": (
        lambda: vanishes(others_finish(running()).delete_pod(0).settle(), exited_0=True),
        "PodDeleted",
        RESTARTS,
    ),
    "only an Event remembers its SIGTERM": (
        lambda: vanishes(others_finish(running()).signal(0), exited_0=True).end_jobset("Completed"),
        "PodDeleted",
        RESTARTS,
    ),
    "nothing remembers, so not even a retry runs it again": (
        lambda: vanishes(others_finish(running(retry=RETRY)), exited_0=True).end_jobset("Completed"),
        "OutcomeUnknown",
        UNKNOWN,
    ),
    "one rank of a working gang is gone": (lambda: vanishes(running(), exited_0=True), "PodDeleted", RESTARTS),
    "a rank that was seen to finish may go": (
        lambda: on_all(
            vanishes(running().exit(0, 0).settle(), exited_0=True).settle(), containers("Succeeded", ended(0))
        ),
        "Completed",
        "Succeeded Completed",
    ),
    "a Job has replaced one pod alone": (
        lambda: running().patch_pod(0, metadata={"creationTimestamp": stamp(NOW + 60)}),
        "PodDeleted",
        RESTARTS,
    ),
    "a probe kills a program that exits 0": (killed_by_a_probe, "ContainerFailed", "Failed ContainerFailed"),
    "and its warning is lost": (lambda: killed_by_a_probe(warned=False), "ContainerFailed", "Failed ContainerFailed"),
    "a preempted gang has finished ranks": (
        lambda: running().exit(0, 0).settle().evict("Preempted"),
        "Preempted",
        RESTARTS,
    ),
    "and came back without them unseen": (readmitted_unseen, "Preempted", RESTARTS),
    "a preempted gang without any keeps its place": (
        lambda: running().evict("Preempted").requeue(),
        "Preempted",
        "Queued",
    ),
    "a crash": (lambda: running().crash(), "ContainerFailed", "Failed ContainerFailed"),
    "a stopped peer's idle node is removed": (
        lambda: running().exit(1, 7).settle().fail_jobset().remove(node()),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "a crash that nobody watched": (lambda: crash_unseen(running()), "ContainerFailed", "Failed ContainerFailed"),
    "whose Events have expired": (lambda: crash_unseen(running(), events=False), "OutcomeUnknown", UNKNOWN),
    "which a retry covers either way": (
        lambda: crash_unseen(running(retry=RETRY), events=False),
        "OutcomeUnknown",
        RESTARTS,
    ),
    "whose idle node is removed": (
        lambda: crash_unseen(running()).remove(node()),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "and its pod too": (lambda: vanishes(crash_unseen(running())), "OutcomeUnknown", UNKNOWN),
    "a crash outlasts a suspension": (
        lambda: running().exit(0, 7).edit(suspend=True),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "and a preemption": (
        lambda: running().exit(0, 7).settle().evict("Preempted"),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "success outlasts a suspension": (
        lambda: others_finish(running()).exit(0, 0).edit(suspend=True),
        "Completed",
        "Succeeded Completed",
    ),
    "even one that was decided first": (
        lambda: others_finish(running().edit(suspend=True).settle()).exit(0, 0),
        "Completed",
        "Succeeded Completed",
    ),
    "peers crash after a deletion": (lambda: peers_crash(running().delete_pod(0)), "PodDeleted", RESTARTS),
    "that a listing shows": (lambda: peers_crash(running().delete_pod(0)).restart_operator(), "PodDeleted", RESTARTS),
    "or only an Event": (lambda: vanishes(peers_crash(running().signal(0))), "PodDeleted", RESTARTS),
    "or a SIGTERM to a pod that is still stopping": (
        lambda: peers_crash(running().signal(0)).delete_pod(0),
        "PodDeleted",
        RESTARTS,
    ),
    "an eviction outweighs exit codes": (lambda: peers_crash(running()).evict_pod(0), "Evicted", RESTARTS),
    "so does a silent node": (lambda: peers_crash(running().put(SILENT)).delete_pod(0), "NodeLost", RESTARTS),
    "but not after its pod had finished": (
        lambda: peers_crash(running().exit(0, 0).put(SILENT)),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "a reboot": (lambda: running().exit(0, 255, "Unknown").fail_jobset(), "NodeLost", RESTARTS),
    "a program that exits 255 itself": (
        lambda: running().exit(0, 255).fail_jobset(),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "a node's full disk": (lambda: running().patch_pod(0, status=FULL_DISK).fail_jobset(), "PodRejected", RESTARTS),
    "the pod's own full disk": (
        lambda: running().patch_pod(0, status=FULL_DISK | {"message": "Usage of EmptyDir exceeds"}).fail_jobset(),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "a pod that every node would reject": (
        lambda: running().patch_pod(0, status=FULL_DISK | {"reason": "SysctlForbidden"}).fail_jobset(),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    **{
        f"a pod fails with {kind}": (
            lambda kind=kind: running().patch_pod(0, status={"phase": "Failed"} | condition(kind)).fail_jobset(),
            "Evicted",
            RESTARTS,
        )
        for kind in ("TerminatedByKueue", "TerminationTarget")
    },
    "an eviction is called off": (
        lambda: (
            running()
            .patch_pod(0, status=condition("DisruptionTarget"))
            .settle()
            .patch_pod(0, status=condition("DisruptionTarget", False))
            .finish()
        ),
        "Completed",
        "Succeeded Completed",
    ),
    "the scheduler's preemption gives up the admission": (
        lambda: (
            running()
            .patch_pod(0, status=condition("DisruptionTarget", reason="PreemptionByScheduler"))
            .stop_pods()
            .patch_jobset(status={"restarts": 1})
        ),
        "Preempted",
        RESTARTS,
    ),
    "main finishes beside a sidecar": (
        lambda: on_all(running(podTemplate=SIDECAR), containers("Running", ended(0), {"running": {}})),
        "Completed",
        "Succeeded Completed",
    ),
    "or beside one that cannot start": (
        lambda: on_all(running(podTemplate=SIDECAR), containers("Pending", ended(0), NO_IMAGE)),
        "Completed",
        "Succeeded Completed",
    ),
    "which does not keep main from running": (
        lambda: on_all(
            Scene(podTemplate=SIDECAR).admitted().create_pods("Pending"),
            containers("Pending", {"running": {}}, NO_IMAGE),
        ),
        "",
        "Running",
    ),
    "a sidecar may have failed the pods that went unseen, so no retry is used": (
        lambda: all_vanish(running(podTemplate=SIDECAR, retry=RETRY)).end_jobset("Failed"),
        "OutcomeUnknown",
        UNKNOWN,
    ),
    "an edit of the place, and then a crash that was not seen": (
        lambda: running().edit(capacity="OnDemand").crash(),
        "ContainerFailed",
        "Failed ContainerFailed",
    ),
    "a sidecar's failure is not the job's": (
        lambda: on_all(running(podTemplate=SIDECAR), containers("Running", {"running": {}}, ended(1))),
        "",
        "Running",
    ),
    "even if it fails the pod": (
        lambda: on_all(running(podTemplate=SIDECAR), containers("Failed", ended(0), ended(1))).end_jobset("Failed"),
        "Completed",
        "Succeeded Completed",
    ),
    "a queued JobSet is deleted": (lambda: Scene().settle().collect(), "JobSetDeleted", "Queued"),
    "while the operator is away": (
        lambda: Scene().settle().restart_operator(without_jobset=True),
        "OutcomeUnknown",
        UNKNOWN,
    ),
    "Kueue loses track of a JobSet": (
        lambda: Scene().settle().patch_workload(status=condition("Finished", reason="OwnerNotFound")),
        "WorkloadRejected",
        RESTARTS,
    ),
}


@pytest.mark.parametrize(("situation", "reason", "result"), CASES.values(), ids=list(CASES))
def test_verdict(situation, reason, result):
    status = situation().settle().status
    shown = f"{status.phase} {status.reason}" if status.completion_time else status.phase
    assert (status.attempts[0].reason, shown) == (reason, result), status.message
    assert status.failures == (reason in ("ContainerFailed", "OutcomeUnknown"))


def test_the_pod_whose_main_failed_is_stopped_and_not_deleted():
    scene = running(podTemplate=SIDECAR).patch_pod(2, status=containers("Running", ended(7), {"running": {}}))
    (write,) = scene.decide().upkeep
    assert (write.name, write.patch["spec"]) == (scene.pods[2]["metadata"]["name"], {"activeDeadlineSeconds": 1})
    stopped = containers("Failed", ended(7), ended(143)) | {"reason": "DeadlineExceeded"}
    scene.settle().patch_pod(2, **write.patch, status=stopped).fail_jobset().restart_operator()
    assert "exited with code 7" in scene.settle().status.message


def test_success_waits_for_a_native_sidecar_to_write_its_output():
    sidecar = {"initContainers": [{"name": "fuse", "restartPolicy": "Always"}]}
    flushing = containers("Running", ended(0)) | {"initContainerStatuses": [{"name": "fuse", "state": {"running": {}}}]}
    scene = running(activeDeadlineSeconds=100)
    for rank in range(4):
        scene.patch_pod(rank, spec=sidecar, status=flushing)
    assert scene.wait(100).settle().status.phase == "Running"
    assert on_all(scene, {"phase": "Succeeded"}).settle().status.phase == "Succeeded"


def test_a_pathways_slice_whose_worker_saved_is_made_again():
    scene = Scene(V6E_4X4, CPU, pathways={"scratchLocation": "gs://acme/tmp"}).admitted().create_pods().settle()
    assert not scene.delete_pod(1).exit(1, 0).decide().upkeep
    scene.completed = "1"
    step = scene.remove_pod(1).decide()
    assert (described(step.upkeep), step.status.phase, step.delete) == (["delete Job"], "Running", None)


def test_so_is_one_whose_worker_exits_0_by_itself_while_the_head_works_on():
    scene = Scene(V6E_4X4, CPU, pathways={"scratchLocation": "gs://acme/tmp"}).admitted().create_pods().settle()
    scene.completed = "1"
    assert not scene.exit(1, 0).decide().upkeep
    assert described(scene.wait(10).decide().upkeep) == ["delete Job"]


def test_time_in_the_queue_that_nobody_watched_is_not_running_time():
    scene = running(activeDeadlineSeconds=100).evict("Preempted").requeue().wait(500)
    scene.patch_workload(status={"accumulatedPastExecutionTimeSeconds": 60}).admit().create_pods().restart_operator()
    assert scene.settle().wait(40).settle().status.phase == "Running"
    assert scene.wait(1).settle().status.reason == "ActiveDeadlineExceeded"


def test_only_a_nodes_own_faults_count_against_it():
    crashed = running(retry=RETRY).crash().settle()
    drained = running().evict_pod(0).fail_jobset().settle()
    rebooted = running().exit(0, 255, "Unknown").fail_jobset().settle()
    assert [each.status.record.node_failures for each in (crashed, drained, rebooted)] == [{}, {}, {"v6e-4x4-n0": 1}]


@pytest.mark.parametrize(("other_is_busy", "avoids"), [(False, True), (True, False)])
def test_a_suspect_node_is_avoided_only_while_another_is_free(other_is_busy, avoids):
    scene = Scene(V6E_4X4 | {"count": 2}).running()
    if other_is_busy:
        Scene(cache=scene.cache, name="other").running()
    scene.patch_pod(0, status=FULL_DISK).fail_jobset().settle().collect().wait(60).settle()
    assert ("-n0" in str(scene.jobset)) == avoids


EVENTS = {
    "from another namespace": lambda event: merged(event, {"metadata": {"namespace": "other"}}),
    "about an earlier JobSet of the name": lambda event: merged(event, {"involvedObject": {"uid": "earlier"}}),
    "about a pod": lambda event: merged(
        event, {"involvedObject": {"name": event["involvedObject"]["name"] + "-worker-0-0-x"}}
    ),
}


@pytest.mark.parametrize("change", EVENTS.values(), ids=list(EVENTS))
def test_only_the_jobsets_own_event_says_that_its_pods_are_invalid(change):
    scene = Scene().admitted()
    event = scene.warning("JobCreationFailed", "Job is invalid: a field.")
    assert scene.put(change(event)).settle().status.phase == "Starting"
    assert scene.put(event).settle().status.reason == "InvalidSpec"


def test_pods_that_run_outrank_an_event():
    assert running().warn("JobCreationFailed", "Job is invalid: a field.").settle().status.phase == "Running"


def test_a_live_read_that_finds_the_jobset_ahead_of_its_pods_decides_nothing():
    scene = running().end_jobset("Failed")
    children = scene.cache.owners.of(scene.job, read_live=True)
    assert advance(scene.job, children, scene.snapshot, scene.now).status.phase == "Running"
