"""How a job shows that its pass has failed."""

import pytest

from slicewright.core.job.errors import PassError, with_error
from tests.support.snapshots import NOW, job_of
from tests.unit.scene import Scene

JOB = job_of(generation=7, accelerator="v6e-16")
ERROR = PassError(JOB.uid, "It broke.", NOW + 60)
SHOWN = {"reason": "ReconcileFailed", "message": "It broke.", "observedGeneration": 7}
BEFORE, SINCE = "2027-01-15T08:00:00Z", "2027-01-15T08:01:00Z"


def true_since(kind, time):
    return {"type": kind, "status": "True", "lastTransitionTime": time} | SHOWN


def test_a_job_without_a_status_becomes_pending():
    conditions = [true_since("Reconciling", SINCE), true_since("ReconcileFailed", SINCE)]
    assert with_error({}, JOB, ERROR) == {"phase": "Pending", "conditions": conditions} | SHOWN


def test_a_running_job_keeps_its_phase_and_its_records():
    status = Scene().running().status.dump()
    shown = with_error(status, JOB, ERROR)
    assert {key: value for key, value in shown.items() if status[key] != value and key != "conditions"} == SHOWN
    assert [each for each in shown["conditions"] if each not in status["conditions"]] == [
        true_since("Reconciling", BEFORE),
        true_since("ReconcileFailed", SINCE),
    ]


@pytest.mark.parametrize("end", [Scene.finish, Scene.crash], ids=["succeeded", "failed"])
def test_a_job_that_has_ended_only_gains_a_condition(end):
    status = end(Scene().running()).settle().status.dump()
    conditions = [*status["conditions"], true_since("ReconcileFailed", SINCE)]
    assert with_error(status, JOB, ERROR) == status | {"conditions": conditions}


def test_the_same_error_again_changes_nothing():
    shown = with_error({}, JOB, ERROR)
    assert with_error(shown, JOB, ERROR._replace(since=NOW + 999)) == shown


def test_a_status_that_cannot_be_read_is_kept():
    shown = with_error({"phase": "Hibernating", "attempts": "damaged"}, JOB, ERROR)
    assert (shown["phase"], shown["attempts"], shown["message"]) == ("Hibernating", "damaged", "It broke.")


def test_the_next_pass_that_succeeds_removes_the_error():
    scene = Scene().running()
    before = scene.status
    assert scene.put(scene.raw_job | {"status": with_error(before.dump(), scene.job, ERROR)}).decide().status == before
