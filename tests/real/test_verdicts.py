"""Verdicts that depend on what a real kubelet reports, and on when it does."""

import pytest

from slicewright.lab.real.image import PYTHON
from tests.support.checks import counts, outcomes
from tests.support.real import output, shared_volume

pytestmark = pytest.mark.xdist_group("real nodes")

# It saves at SIGTERM, and says so when it is started again.
SAVES = """trap 'touch /data/$NODE_RANK; exit 0' TERM
[ -e /data/$NODE_RANK ] && exec echo resumed
echo up; sleep infinity & wait"""
PROXY = {
    "name": "proxy",
    "image": PYTHON,
    "command": ["sh", "-c", "trap 'exit 143' TERM; echo serving; sleep infinity & wait"],
}


def submit(cluster, name, script, **spec):
    cluster.submit(name, accelerator="v6e-8", image=PYTHON, command=["sh", "-c", script], **spec)


def start_saver(cluster):
    submit(cluster, "train", SAVES, volumes=[shared_volume(cluster, "data")], retry={"backoffSeconds": 1})
    cluster.wait_for(lambda: len(output(cluster, "train")) == 2, what="both ranks to be up")
    cluster.wait_job("train", "Running")


def assert_resumed(cluster):
    job = cluster.wait_job("train", "Succeeded", timeout=120)
    assert (counts(job)[0], outcomes(job)[0][0]) == (0, "Disrupted")
    assert output(cluster, "train") == ["[rank 0] resumed", "[rank 1] resumed"]


def test_a_program_that_saves_when_its_pool_is_reclaimed_has_not_finished(cluster):
    start_saver(cluster)
    cluster.faults.reclaim_pool("real")
    assert cluster.nodes("real") == []
    cluster.faults.restore_pool("real")
    assert_resumed(cluster)


def test_nor_has_one_that_saves_and_goes_while_the_operator_is_away(cluster):
    start_saver(cluster)
    cluster.operator.stop()
    for pod in cluster.pods("train"):
        cluster.faults.evict_pod(pod["metadata"]["name"])
    cluster.wait_for(lambda: cluster.jobsets("train")[0]["status"]["terminalState"] and not cluster.pods("train"))
    cluster.operator.start()
    assert_resumed(cluster)


def test_the_job_ends_with_main_and_its_sidecars_log_stays(cluster):
    with_proxy, absent = (
        {"spec": {"containers": [PROXY]}},
        {"name": "absent", "image": "lab.invalid/absent", "imagePullPolicy": "Never"},
    )
    submit(cluster, "finishes", "echo done", podTemplate={"spec": {"containers": [PROXY, absent]}})
    submit(
        cluster,
        "crashes",
        "[ $NODE_RANK = 1 ] && exit 7; trap exit TERM; sleep infinity & wait",
        podTemplate=with_proxy,
    )

    cluster.wait_job("finishes", "Succeeded")
    cluster.wait_job("crashes", "Failed", "ContainerFailed", message="exited with code 7")
    cluster.wait_for(lambda: not cluster.list("Pod", fields="status.phase=Running"), what="the sidecars to stop")
    assert output(cluster, "finishes") == ["[rank 0] done", "[rank 1] done"]
    for job in ("finishes", "crashes"):
        assert cluster.cli("logs", job, "--container=proxy").stdout == "serving\n"


def test_a_native_sidecar_that_keeps_crashing_is_named(cluster):
    sidecar = {"name": "fuse", "image": PYTHON, "restartPolicy": "Always", "command": ["sh", "-c", "exit 3"]}
    sidecar["startupProbe"] = {"tcpSocket": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 60}
    submit(cluster, "train", "true", podTemplate={"spec": {"initContainers": [sidecar]}})
    job = cluster.wait_job("train", "Starting", "ContainerNotStarting", message="fuse keeps crashing")
    assert "exited with code 3" in job["status"]["message"]
    assert job["status"]["record"]["blockedSince"]


def test_a_program_that_the_kubelet_stops_for_a_probe_or_a_hook_has_not_finished(cluster):
    hook = {"name": "main", "lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", "sleep 1; exit 1"]}}}}
    submit(cluster, "hook", "trap 'exit 0' TERM; sleep infinity & wait", podTemplate={"spec": {"containers": [hook]}})
    probe = {"name": "main", "livenessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 2}}
    submit(cluster, "train", "trap 'exit 0' TERM; sleep infinity & wait", podTemplate={"spec": {"containers": [probe]}})
    cluster.wait_job("train", "Failed", "ContainerFailed", message="iveness probe")
    cluster.wait_job("hook", "Failed", "ContainerFailed", message="stopped by the kubelet")
