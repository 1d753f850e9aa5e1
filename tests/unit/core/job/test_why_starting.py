"""Why the pods of an admitted job do not all run, who is charged for it, and when."""

import pytest

from slicewright.api import labels
from slicewright.core.job.dry_run import pod_refusal, sample_pods, shape_of
from tests.support.objects import V6E_4X4
from tests.support.snapshots import autoscaled, gke_of
from tests.unit.scene import Scene, condition, node, priority_class

NO_CHIPS = "0/4 nodes are available: 1 Insufficient google.com/tpu. preemption: not helpful."
QUOTA = 'pods "train-x7" is forbidden: exceeded quota.'
CRASHED = {"lastState": {"terminated": {"exitCode": 3, "message": "no bucket"}}, "restartCount": 5}


def pending(**spec):
    return Scene(**spec).admitted().create_pods("Pending")


def warned(reason, message, suffix="", scene=None):
    scene = scene or pending()
    return scene.warn(reason, message, scene.pods[0]["metadata"]["name"] + suffix)


def with_init(scene, state, *, sidecar=False, **report):
    container = {"name": "fuse"} | ({"restartPolicy": "Always"} if sidecar else {})
    reports = [{"name": "fuse", "state": state} | report]
    return scene.patch_pod(0, spec={"initContainers": [container]}, status={"initContainerStatuses": reports})


def unplaced(words, scene=None):
    scene = (scene or Scene()).admitted().create_unschedulable_pods(words)
    return scene.patch_pod(0, spec={"nodeSelector": {labels.HOSTNAME: "v6e-4x4-n0"}})


def behind_old_pods(**spec):
    old = Scene(name="old").running().delete_pod(0)
    return old, unplaced(NO_CHIPS, Scene(cache=old.cache, **spec))


def autoscaling(**spec):
    pools = gke_of(autoscaled("a"), autoscaled("b"))
    return Scene(gke=pools, **spec).admitted().create_unschedulable_pods()


OWN, NODE, NOBODY = "Failed StartDeadlineExceeded", "Disrupted PodRejected", None
# The situation, its reason, words of its message, and how the attempt has ended after 601 s.
CASES = {
    "no pods yet": (lambda: Scene().admitted(), "PodsStarting", "4 pods on v6e 4x4 are starting", NOBODY),
    "a failed pull": (
        lambda: Scene().admitted().create_waiting_pods("ErrImagePull"),
        "ImagePullFailed",
        "train:v1",
        OWN,
    ),
    "a missing Secret": (
        lambda: Scene().admitted().create_waiting_pods("CreateContainerConfigError", 'secret "key" not found'),
        "ConfigMissing",
        'cannot be set up: secret "key" not found.',
        OWN,
    ),
    "any other word of the kubelet": (
        lambda: Scene().admitted().create_waiting_pods("RunContainerError", "no such hook"),
        "ContainerNotStarting",
        "main cannot start (RunContainerError): no such hook.",
        OWN,
    ),
    **{
        f"a native sidecar that {name}": (
            lambda state=state: with_init(pending(), state, sidecar=True, **CRASHED),
            "ContainerNotStarting",
            "fuse keeps crashing (CrashLoopBackOff): it exited with code 3: no bucket.",
            OWN,
        )
        for name, state in {
            "backs off": {"waiting": {"reason": "CrashLoopBackOff"}},
            "has just exited": CRASHED["lastState"],
            "is being tried again": {"running": {}},
        }.items()
    },
    "or has recovered": (
        lambda: with_init(pending(), {"running": {}}, sidecar=True, started=True, **CRASHED),
        "PodsStarting",
        "starting",
        NOBODY,
    ),
    "a scheduling gate": (
        lambda: pending().patch_pod(0, spec={"schedulingGates": [{"name": "acme.com/approval"}]}),
        "Unschedulable",
        "gate acme.com/approval",
        OWN,
    ),
    "pods that are refused": (
        lambda: Scene().admitted().warn("FailedCreate", QUOTA),
        "PodsNotCreated",
        "cannot be created: exceeded quota.",
        "Released PodsNotCreated",
    ),
    "a refusal that has passed": (lambda: pending().warn("FailedCreate", QUOTA), "PodsStarting", "starting", NOBODY),
    "a disk that cannot be attached": (
        lambda: warned("FailedAttachVolume", "in use"),
        "VolumeNotReady",
        "in use.",
        OWN,
    ),
    "a claim that cannot be provisioned": (
        lambda: warned("ProvisioningFailed", "quota", "-data", unplaced("unbound claims")),
        "VolumeNotReady",
        "not ready: quota.",
        OWN,
    ),
    "a mount that failed once": (
        lambda: warned("FailedMount", 'configmap "a" not found'),
        "ConfigMissing",
        '"a"',
        NOBODY,
    ),
    "and has since worked": (
        lambda: with_init(warned("FailedMount", "timeout"), {"running": {}}).wait(60),
        "PodsStarting",
        "waits for its init container fuse",
        NOBODY,
    ),
    "a sandbox that failed once": (lambda: warned("FailedCreatePodSandBox", "no IP"), "NodeNotReady", "no IP.", NOBODY),
    "a node that does not answer": (
        lambda: pending().put(node(status=condition("Ready", False))),
        "NodeNotReady",
        "v6e-4x4-n0 does not answer",
        NODE,
    ),
    "a selector that fits no node": (lambda: unplaced("4 didn't match."), "Unschedulable", "0 of 4 pods placed", OWN),
    "another pod has taken a host": (
        lambda: unplaced(NO_CHIPS),
        "Unschedulable",
        "queues again",
        "Released Unschedulable",
    ),
    "or its CPUs": (
        lambda: unplaced("1 Insufficient cpu."),
        "Unschedulable",
        "Insufficient cpu",
        "Released Unschedulable",
    ),
    "old pods are stopping": (
        lambda: behind_old_pods(startDeadlineSeconds=25)[1],
        "WaitingForOldPods",
        "stopping",
        NOBODY,
    ),
    "nodes take time": (autoscaling, "WaitingForNodes", "New nodes can take minutes", NOBODY),
    "a stock-out": (
        lambda: warned("FailedScaleUp", "", scene=autoscaling()),
        "WaitingForNodes",
        "keeps trying",
        NOBODY,
    ),
    "slices count only when whole": (lambda: autoscaling(slices=2), "WaitingForNodes", "0 of 2 slices placed", NOBODY),
}


def first_end(scene):
    attempt = scene.settle().status.attempts[0]
    return attempt.outcome and f"{attempt.outcome} {attempt.reason}"


@pytest.mark.parametrize(("situation", "reason", "words", "end"), CASES.values(), ids=list(CASES))
def test_a_delay_is_named_and_charged(situation, reason, words, end):
    scene = situation().settle()
    assert (scene.status.phase, scene.status.reason) == ("Starting", reason)
    assert words in scene.status.message
    assert first_end(scene.wait(601)) == end


def test_a_sandbox_that_keeps_failing_is_the_nodes_fault():
    scene = pending(startDeadlineSeconds=30)
    for _ in range(3):
        warned("FailedCreatePodSandBox", "no IP", scene=scene).settle().wait(60)
    assert (first_end(scene), scene.status.record.node_failures) == (NODE, {"v6e-4x4-n0": 2})


def test_what_queueing_again_does_not_cure_is_the_jobs_fault():
    scene = unplaced("1 Insufficient cpu.").settle().wait(20).settle().collect()
    unplaced("1 Insufficient cpu.", scene).settle()
    assert scene.wait(600).settle().status.phase == "Starting"
    assert scene.wait(1).settle().status.reason == "StartDeadlineExceeded"


def test_the_deadline_goes_on_when_the_old_pods_have_gone():
    old, scene = behind_old_pods(startDeadlineSeconds=25)
    scene.settle().wait(35)
    old.stop_pods()
    for rank in range(4):
        scene.patch_pod(rank, spec={"nodeName": f"v6e-4x4-n{rank}"})
    assert first_end(scene.settle().wait(20)) is None
    assert first_end(scene.wait(6)) == OWN


def test_kueues_own_timeout_costs_nothing_and_resets_no_clock():
    scene = autoscaling(startDeadlineSeconds=2000, fallbackAfterSeconds=2500, fallbacks=[{"capacity": "Spot"}]).settle()
    waiting_since = scene.status.record.choice_since
    scene.wait(1800).evict("PodsReadyTimeout").settle().requeue().settle().wait(60).admit().create_unschedulable_pods()
    status = scene.settle().wait(200).settle().status
    assert (status.reason, status.disruptions, len(status.attempts)) == ("WaitingForNodes", 0, 1)
    assert status.record.choice_since == waiting_since
    assert first_end(scene.wait(1)) == OWN


def test_a_priority_that_a_webhook_added_is_not_taken_for_one_that_was_removed():
    injected = Scene().settle().patch_jobset(metadata={"labels": {labels.PRIORITY_CLASS: "default"}})
    removed = Scene(objects=[priority_class("high")], priority="high").settle().edit(priority=None)
    assert (first_end(injected), first_end(removed)) == (None, "Released Moved")


@pytest.mark.parametrize(
    ("situation", "words"),
    [
        (lambda: Scene().admitted(), "Job controllers"),
        (lambda: Scene().admitted().create_pods("Pending", bound=False), "the scheduler"),
        (pending, "pulling the image"),
    ],
)
def test_a_slow_start_says_where_to_look(situation, words):
    assert words in situation().wait(60).settle().status.message


ANSWERS = {
    "Pod Security": (403, 'pods "a" is forbidden: violates PodSecurity "baseline"', ("PodsNotCreated", False)),
    "a policy": (
        422,
        "pods \"a\" is forbidden: ValidatingAdmissionPolicy 'x' denied request",
        ("PodsNotCreated", False),
    ),
    "a webhook that is down": (500, "failed calling webhook", ("PodsNotCreated", False)),
    "an invalid pod": (422, 'Pod "a" is invalid: spec.volumes[0].name: Required', ("InvalidSpec", True)),
    "a webhook with side effects": (400, 'admission webhook "x" does not support dry run', None),
    "no right to try": (403, 'User "u" cannot create resource "pods" in API group ""', None),
}


@pytest.mark.parametrize(("status", "answer", "expected"), ANSWERS.values(), ids=list(ANSWERS))
def test_what_a_dry_runs_answer_means(status, answer, expected):
    refusal = pod_refusal(status, answer)
    assert (refusal and (refusal.reason, refusal.final)) == expected


def test_the_jobs_of_a_sweep_share_a_dry_run_and_other_pods_do_not():
    def shape(**spec):
        (pod,) = sample_pods(Scene(V6E_4X4, **spec).settle().jobset)
        return shape_of(pod)

    assert shape() == shape(name="other", args=["--lr=1"], env=[{"name": "LR", "value": "1"}])
    assert (
        len({shape(), shape(namespace="other"), shape(image="a"), shape(podTemplate={"spec": {"hostPID": True}})}) == 4
    )


def test_the_sidecars_of_a_finished_job_count_as_old_pods():
    old = Scene(name="old").running()
    old.patch_pod(0, metadata={"ownerReferences": [{"kind": "AcceleratorJob", "uid": old.job.uid}]})
    assert unplaced(NO_CHIPS, Scene(cache=old.cache)).settle().status.reason == "WaitingForOldPods"


def test_a_finalizer_that_keeps_an_old_pod_is_named_and_costs_no_hardware():
    scene = Scene().running().patch_pod(0, metadata={"finalizers": ["acme.com/audit"]}).evict_pod(0).exit(0, 143)
    scene.remove(*scene.pods[1:]).patch_jobset(status={"restarts": 1})
    for phase in ("Starting", "Pending"):
        status = scene.settle().status
        assert (status.phase, status.reason, "acme.com/audit" in status.message) == (phase, "WaitingForOldPods", True)
        scene.wait(20)
