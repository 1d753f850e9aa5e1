"""A simulated pod's life on a clock of the test's own. tests/real compares its statuses with a real kubelet's."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicewright.lab.simulated.behaviour import PREFIX, Timing
from slicewright.lab.simulated.run import PodRun
from slicewright.lab.simulated.status import is_finished
from slicewright.lab.standins.logs import log_lines
from slicewright.util.times import seconds
from tests.support.scenarios import Program, Scenario, summary

NODE = {"metadata": {}, "status": {}}
TIMING = Timing(start_seconds=1, run_seconds=10, stop_seconds=2)
INSTANT = Timing(start_seconds=0, run_seconds=10, stop_seconds=0)


def new_pod(annotations=None, *, grace=30, **scenario):
    """With annotations, it has only those."""
    pod = Scenario(ends="", **scenario).pod("train", "node")
    pod["metadata"] |= {"uid": "uid", "namespace": "default"}
    if annotations is not None:
        pod["metadata"]["annotations"] = {PREFIX + key: value for key, value in annotations.items()}
    pod["spec"]["terminationGracePeriodSeconds"] = grace
    return pod | {"status": {"phase": "Pending"}}


def live(pod, timing=TIMING, *, deleted_at=math.inf, until=200):
    """Each status that is written, with its time."""
    run, clock, written = PodRun(NODE, timing), 0, []
    while not is_finished(pod) and clock < until:
        if clock >= deleted_at:
            grace = pod["spec"]["terminationGracePeriodSeconds"]
            pod["metadata"] |= {"deletionTimestamp": "now", "deletionGracePeriodSeconds": grace}
        if status := run.step(pod, NODE, {}, clock):
            pod["status"] |= status
            written.append((clock, summary(pod).removesuffix(" Ready").removesuffix(" | Initialized")))
            assert len(written) < 200
        else:
            clock = min(clock + run.timers.next_due, deleted_at if clock < deleted_at else math.inf)
    return written


def test_a_pod_takes_a_moment_to_start_and_to_end():
    assert live(new_pod({})) == [
        (0, "Pending | main ContainerCreating"),
        (1, "Running | main running"),
        (11, "Running | main Completed 0"),
        (12, "Succeeded | main Completed 0"),
    ]


def test_without_those_moments_a_pod_costs_two_writes():
    assert live(new_pod({}), INSTANT) == [(0, "Running | main running"), (10, "Succeeded | main Completed 0")]


DELETIONS = {
    "by default it stops after a moment": (new_pod({}), 7, "Failed | main Error 143"),
    "it saves in time": (new_pod({"stop-seconds": "4", "stop-exit-code": "0"}), 9, "Succeeded | main Completed 0"),
    "it is killed when the grace ends": (new_pod({"stop-seconds": "99"}, grace=3), 8, "Failed | main Error 137"),
    "a kubelet gives at least two seconds": (new_pod({"stop-seconds": "99"}, grace=1), 7, "Failed | main Error 137"),
    "its work ends first": (new_pod({"stop-seconds": "99", "exit-code": "4"}), 11, "Failed | main Error 4"),
    "sidecars stop afterwards, the last one first": (
        new_pod(main=Program(stop_seconds=3), init=(Program(sidecar=True, stop_seconds=2),) * 2, grace=6),
        11,
        "Failed | init0 Error 137, init1 Error 143, main Error 143",
    ),
}


@pytest.mark.parametrize(("pod", "at", "last"), DELETIONS.values(), ids=list(DELETIONS))
def test_a_pod_that_is_deleted_after_five_seconds(pod, at, last):
    assert live(pod, deleted_at=5)[-1] == (at, last)


def test_the_back_off_of_a_crash_loop_doubles():
    written = live(new_pod({"seconds": "1", "exit-code": "1"}, spec={"restartPolicy": "OnFailure"}), INSTANT, until=80)
    assert [at for at, line in written if "running" in line] == [0, 1, 12, 33, 74]
    assert (2, "Running | main CrashLoopBackOff restarts=1") in written


@pytest.mark.parametrize(
    ("key", "value"), [("seconds", "soon"), ("stop-seconds.main", "-1"), ("exit-code", "256"), ("exitcode", "3")]
)
def test_a_bad_annotation_shows_on_the_pod_and_does_not_keep_it(key, value):
    pod = new_pod({key: value})
    live(pod)
    waiting = pod["status"]["containerStatuses"][0]["state"]["waiting"]
    assert waiting["message"].startswith(f"The annotation {PREFIX}{key.removesuffix('.main')} is not valid")
    assert live(pod, deleted_at=0)[-1] == (0, "Failed | main ContainerStatusUnknown 137")


@pytest.mark.parametrize("phase", ["Pending", "Running"])
@pytest.mark.parametrize("reason", ["ErrImagePull", "CrashLoopBackOff"])
def test_a_waiting_reason_that_somebody_else_wrote_stands(phase, reason):
    pod = new_pod({})
    main = {"name": "main", "restartCount": 0, "state": {"waiting": {"reason": reason}}}
    pod["status"] = {"phase": phase, "containerStatuses": [main]}
    live(pod)
    assert summary(pod).startswith(f"{phase} | main {reason}")


@pytest.mark.parametrize(
    ("state", "steps"),
    [
        ({"running": {"startedAt": None}}, 9),
        ({"running": {"startedAt": "2001-01-01T00:00:00Z"}}, 99_999),
        ({"terminated": {"exitCode": 0, "startedAt": None, "finishedAt": "2999-01-01T00:00:00Z"}}, 9),
    ],
)
def test_the_log_stays_short_whatever_times_a_status_claims(state, steps):
    pod = new_pod({})
    pod["metadata"]["creationTimestamp"] = "2027-01-01T00:00:00Z"
    lines = log_lines(pod, "main", state, seconds("2027-01-01T00:00:10Z"))
    assert sum(line.startswith("step ") for _, line in lines) == steps


def programs(**fixed):
    times, codes = st.integers(0, 20), st.sampled_from([0, 1])
    return st.builds(Program, seconds=times, exit_code=codes, stop_seconds=times, stop_exit_code=codes, **fixed)


@given(
    main=programs(),
    beside=st.none() | programs(),
    init=st.lists(programs(sidecar=st.booleans()), max_size=3),
    policy=st.sampled_from(["Never", "OnFailure", "Always"]),
    deleted_at=st.integers(0, 60),
    grace=st.integers(2, 30),
)
def test_any_deleted_pod_ends_within_its_grace_and_with_nothing_running(main, beside, init, policy, deleted_at, grace):
    pod = new_pod(main=main, beside=beside, init=tuple(init), spec={"restartPolicy": policy}, grace=grace)
    written = live(pod, deleted_at=deleted_at)
    assert is_finished(pod)
    assert written[-1][0] <= deleted_at + grace
    assert "running" not in written[-1][1]
    phases = [line.split()[0] for _, line in written[:-1]]
    assert phases == sorted(phases), "a pod never goes from Running back to Pending"
