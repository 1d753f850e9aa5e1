"""Slow watches and a dying operator make no job run twice, and a settled cluster makes no writes."""

import pytest

from tests.support.checks import outcomes, wait_quota
from tests.support.cluster import SOAK
from tests.support.objects import V6E_2X2


def test_a_death_between_the_jobset_and_the_status_gives_one_jobset_and_one_attempt(cluster):
    cluster.add_pools(V6E_2X2)
    wait_quota(cluster, 4)
    cluster.proxy.after(cluster.operator.kill, method="POST", path="jobsets", times=1)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_for(lambda: not cluster.operator.running)
    (jobset,) = cluster.jobsets("train")
    assert "jobSet" not in cluster.job("train")["status"]
    cluster.proxy.delay(3, watch=True, path="jobs")
    cluster.operator.start()
    cluster.finish_pods("train")
    assert outcomes(cluster.wait_job("train", "Succeeded")) == [("Succeeded", "Completed")]
    assert [each["metadata"]["uid"] for each in cluster.jobsets("train")] == [jobset["metadata"]["uid"]]


def test_a_late_jobset_watch_makes_no_job_fail_or_start_again(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 2})
    wait_quota(cluster, 8)
    cluster.proxy.delay(5, watch=True, path="jobsets")
    for n in range(50):
        cluster.submit(f"job-{n}", accelerator="v6e-4")

    def phases():
        return sorted(job["status"].get("phase", "") for job in cluster.list("AcceleratorJob"))

    cluster.wait_for(lambda: phases() == ["Queued"] * 48 + ["Running"] * 2)
    assert {len(job["status"]["attempts"]) for job in cluster.list("AcceleratorJob")} == {1}
    assert len(cluster.list("JobSet")) == len(cluster.proxy.seen(method="POST", path="jobsets")) == 50


def test_a_new_job_takes_one_write_and_no_read_to_its_jobset(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("first", accelerator="v6e-4")
    cluster.wait_job("first", "Running")
    cluster.proxy.forget()
    cluster.submit("second", accelerator="v6e-4")
    cluster.wait_job("second", "Queued")
    first, second, *_ = (each for each in cluster.proxy.seen(watch=False) if not each.path.endswith("events"))
    assert (first.method, first.path.rpartition("/")[2]) == ("POST", "jobsets")
    assert (second.method, second.path.endswith("second/status")) == ("PUT", True)


@pytest.mark.soak
def test_settled_jobs_cause_no_request_and_a_restart_rewrites_nothing(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 4})
    cluster.submit("done", accelerator="v6e-4")
    cluster.finish_pods("done")
    cluster.submit("wrong", accelerator="v6e-3")
    cluster.submit("absent", accelerator="l4")
    for n in range(97):
        cluster.submit(f"job-{n}", accelerator="v6e-4")

    def quiet():
        reasons = [job["status"].get("reason") for job in cluster.list("AcceleratorJob")]
        busy = bool(cluster.proxy.seen(watch=False))
        cluster.proxy.forget()
        return (reasons.count("Running"), reasons.count("HardwareBusy"), busy) == (4, 93, False)

    cluster.wait_for(quiet)
    cluster.wait_for(quiet)
    beat = {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]}
    cluster.patch_status("Node", "v6e-2x2-n0", beat)
    cluster.holds(lambda: not cluster.proxy.seen(watch=False), 300 if SOAK else 3)
    cluster.operator.restart()
    cluster.holds(lambda: not cluster.proxy.writes(), 3)
    for kind in ("Node", "Pod", "Workload", "JobSet", "AcceleratorJob"):
        for obj in cluster.list(kind):
            assert "kopf" not in repr([obj["metadata"].get("annotations"), obj["metadata"].get("finalizers")])
