"""Why the pods of an admitted job do not all run."""

import pytest

from slicewright.core.job.why_starting import StartDelay, diagnose_start, slow_start
from slicewright.views.events import WarningEvent
from slicewright.views.pods import Pod
from tests.support.objects import V6E_4X4
from tests.unit.scene import Scene

ONE_SLICE, TWO_SLICES = (Scene(V6E_4X4 | {"count": 2}, slices=n).settle().children.jobset.spec for n in (1, 2))
NORMAL, NODES, OWN_FAULT = StartDelay.NORMAL, StartDelay.NODES, StartDelay.OWN_FAULT
UNPLACED = {"node": "", "unschedulable": "0/4 nodes are available. preemption: not helpful."}
STARTING = (NORMAL, "PodsStarting", "The job is admitted, and its 4 pods on v6e 4x4 are starting.")
BAD_IMAGE = (OWN_FAULT, "ImagePullFailed", "The image train:v1 cannot be pulled.")


def gang(count=4, **last):
    """Returns pending pods that have nodes. The fields are those of the last one."""
    pods = [{"name": f"pod-{n}", "group": f"slice-{n // 4}", "node": "n", "phase": "Pending"} for n in range(count)]
    return [Pod(**each) for each in (*pods[:-1], pods[-1] | last)]


def event(reason, message, about="pod-3", at=0):
    return WarningEvent(jobset="team/train", about=about, reason=reason, message=message, at=at)


FORBIDDEN = event("FailedCreate", 'pods "pod-x7" is forbidden: exceeded quota.')
CASES = {
    "no pods yet": ([], [], STARTING),
    "pods that are on their way": (gang(), [], STARTING),
    "a first failed pull": (gang(waiting=("ErrImagePull", "train:v1", "not found")), [], BAD_IMAGE),
    "the back-off after it reads the same": (gang(waiting=("ImagePullBackOff", "train:v1", "Back-off")), [], BAD_IMAGE),
    "a deleted pod says nothing": (gang(waiting=("ErrImagePull", "train:v1", ""), deleted=1), [], STARTING),
    "a missing Secret": (
        gang(waiting=("CreateContainerConfigError", "", 'secret "key" not found')),
        [],
        (OWN_FAULT, "ConfigMissing", 'The containers cannot be set up: secret "key" not found.'),
    ),
    "pods that are refused": (
        gang(3),
        [FORBIDDEN],
        (OWN_FAULT, "PodsNotCreated", "The pods cannot be created: exceeded quota."),
    ),
    "a refusal that has passed": (gang(), [FORBIDDEN], STARTING),
    "a missing ConfigMap in a volume": (
        gang(),
        [event("FailedMount", 'configmap "code" not found')],
        (OWN_FAULT, "ConfigMissing", 'A volume is not ready: configmap "code" not found.'),
    ),
    "the latest word on a pod's claim": (
        gang(),
        [
            event("ProvisioningFailed", "timeout", "pod-3-data", 1),
            event("ProvisioningFailed", "quota", "pod-3-data", 2),
        ],
        (OWN_FAULT, "VolumeNotReady", "A volume is not ready: quota."),
    ),
    "a mount that has since worked": (gang(phase="Running"), [event("FailedMount", "timeout")], STARTING),
    "a pod that fits on no node": (
        gang(**UNPLACED),
        [],
        (
            OWN_FAULT,
            "Unschedulable",
            "The job is admitted, with 3 of 4 pods placed; the scheduler says: 0/4 nodes are available.",
        ),
    ),
}


@pytest.mark.parametrize(("pods", "events", "expected"), CASES.values(), ids=list(CASES))
def test_diagnose_start(pods, events, expected):
    for order in (1, -1):
        cause, why = diagnose_start(ONE_SLICE, pods[::order], events[::order], nodes_may_come=False)
        assert (cause, why.reason, why.problem) == expected


NODES_MAY_COME = {
    "they take time": (ONE_SLICE, gang(**UNPLACED), [], "New nodes can take minutes"),
    "a stock-out": (ONE_SLICE, gang(**UNPLACED), [event("FailedScaleUp", "")], "could not get them and keeps trying"),
    "slices count only when whole": (TWO_SLICES, gang(8, **UNPLACED), [], "with 1 of 2 slices placed"),
    "pods that wait for their slice's first": (ONE_SLICE, gang(1, **UNPLACED), [FORBIDDEN], "0 of 4 pods placed"),
}


@pytest.mark.parametrize(("spec", "pods", "events", "words"), NODES_MAY_COME.values(), ids=list(NODES_MAY_COME))
def test_waiting_for_nodes_is_not_the_jobs_fault(spec, pods, events, words):
    cause, why = diagnose_start(spec, pods, events, nodes_may_come=True)
    assert (cause, why.reason) == (NODES, "WaitingForNodes")
    assert words in why.message


@pytest.mark.parametrize(
    ("pods", "words"), [(gang(3), "Job controllers"), (gang(node=""), "the scheduler"), (gang(), "pulling the image")]
)
def test_a_slow_start_says_where_to_look(pods, words):
    assert words in slow_start(ONE_SLICE, pods)
