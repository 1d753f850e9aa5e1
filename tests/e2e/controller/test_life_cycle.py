"""Fallbacks, limits, suspension and edits."""

import json
import time

from slicewright.lab.api import condition
from slicewright.util.times import stamp
from tests.support.checks import counts, outcomes, priority_class, running_pools, wait_quota, wait_status
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4


def manifest(**spec):
    head = {"apiVersion": "slicewright.dev/v1alpha1", "kind": "AcceleratorJob", "metadata": {"name": "train"}}
    return json.dumps(head | {"spec": {"accelerator": "v6e-4", "image": "example.com/train:v1"} | spec})


def images(cluster):
    return [pod["spec"]["containers"][0]["image"][-2:] for pod in cluster.pods("train")]


def test_a_stock_out_frees_the_partial_slice_and_falls_back(cluster):
    spot = V6E_4X4 | {"name": "spot", "capacity": "Spot", "autoscaling": {"max": 4}, "stock": 2}
    cluster.add_pools(spot, V6E_4X4)
    cluster.use_gke()
    wait_quota(cluster, 16, 16)
    fallbacks = [{"capacity": "OnDemand"}]
    cluster.submit("train", accelerator="v6e-16", capacity="Spot", fallbacks=fallbacks)
    cluster.wait_job("train", "Starting", "WaitingForNodes", message="2 of 4 pods placed")
    cluster.patch_status("AcceleratorJob", "train", {"record": {"choiceSince": "2020-01-01T00:00:00Z"}})
    cluster.wait_for(
        lambda: len(cluster.jobsets("train")) <= 1 and cluster.job("train")["status"]["phase"] == "Running"
    )
    assert running_pools(cluster, "train") == {"v6e-4x4"}
    job = cluster.job("train")
    moved, _ = job["status"]["attempts"]
    assert (moved["hardware"], moved["reason"], counts(job)) == ("v6e 4x4 Spot", "Moved", (0, 0))
    assert "WaitingForNodes" in moved["message"]


def test_fallbacks_go_round_over_absent_and_busy_choices_and_never_move_a_running_job(cluster):
    cluster.add_pools(A3_HIGH)
    cluster.submit("other", accelerator="h100-80gb-8")
    cluster.wait_job("other", "Running")
    fallbacks = [{"topology": "2x2"}, {"accelerator": "h100-80gb-8"}]
    cluster.submit("train", accelerator="v6e-16", fallbacks=fallbacks, fallbackAfterSeconds=1)
    cluster.wait_job("train", "Queued", "HardwareBusy", message="it tries v6e-16")
    cluster.wait_job("train", "Pending", "NoMatchingHardware", message="has no v6e-16")
    cluster.add_pools(V6E_2X2)
    assert running_pools(cluster, "train") == {"v6e-2x2"}
    before = cluster.job("train")["status"]
    cluster.add_pools(V6E_4X4)
    cluster.holds(lambda: cluster.job("train")["status"] == before, 3)


def test_a_mistake_in_a_fallback_is_found_before_it_is_needed(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", fallbacks=[{"capacity": "Spot"}, {"accelerator": "v6e-5"}])
    cluster.wait_job("train", "Failed", "InvalidTopology", message="fallbacks[1]")


def test_the_active_deadline_survives_a_restart_and_frees_the_hardware(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 3})
    for name, limit in (("late", 3000), ("in-time", 4000)):
        cluster.submit(name, accelerator="v6e-4", activeDeadlineSeconds=limit, retry={"maxFailures": 3})
        cluster.wait_job(name, "Running")
    cluster.submit("brief", accelerator="v6e-4", activeDeadlineSeconds=4)
    cluster.wait_for(lambda: cluster.job("brief")["status"]["startTime"])
    cluster.operator.kill()
    # As if the operator had been down for an hour. A clock that began again would give the job 50 more minutes.
    for name in ("late", "in-time"):
        cluster.patch_status("AcceleratorJob", name, {"record": {"phaseSince": stamp(time.time() - 3600)}})
    cluster.operator.start()
    assert 3600 <= cluster.wait_job("late", "Failed", "ActiveDeadlineExceeded")["status"]["runningSeconds"] < 3900
    assert cluster.wait_job("brief", "Failed", "ActiveDeadlineExceeded")["status"]["runningSeconds"] >= 4
    cluster.wait_for(lambda: not cluster.pods("late") + cluster.pods("brief"))
    assert cluster.job("in-time")["status"]["phase"] == "Running"


def test_suspension_frees_the_hardware_and_starts_no_new_run(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", suspend=True)
    cluster.wait_job("train", "Suspended")
    assert not cluster.list("JobSet")
    cluster.edit("train", suspend=False)
    cluster.wait_job("train", "Running")
    cluster.submit("next", accelerator="v6e-4")
    cluster.edit("train", suspend=True)
    cluster.finish_pods("next")
    cluster.edit("train", suspend=False)
    cluster.finish_pods("train")
    job = cluster.wait_job("train", "Succeeded")
    assert outcomes(job) == [("Released", "Suspended"), ("Succeeded", "Completed")]
    assert (job["status"]["run"], counts(job)) == (1, (0, 0))
    cluster.edit("train", suspend=True)
    cluster.wait_job("train", "Succeeded")


def test_the_ttl_removes_the_children_and_applying_again_runs_nothing(cluster):
    cluster.add_pools(V6E_2X2)
    text = manifest(ttlSecondsAfterFinished=1)
    cluster.kubectl("apply", "-f", "-", input=text)
    cluster.finish_pods("train")
    status = cluster.wait_job("train", "Succeeded")["status"]
    cluster.wait_for(lambda: not cluster.list("JobSet") and not cluster.list("Pod"))
    cluster.kubectl("apply", "-f", "-", input=text)
    cluster.operator.restart()
    cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
    cluster.holds(lambda: cluster.job("train")["status"] == status and not cluster.list("JobSet"))


def test_edits_that_are_not_of_the_work_start_nothing(cluster):
    cluster.add_pools(V6E_2X2)
    priority_class(cluster, "low", 1)
    priority_class(cluster, "high", 2)
    cluster.submit("train", accelerator="v6e-4", priority="low")
    cluster.wait_job("train", "Running")
    cluster.kubectl("label", "ajob", "train", "team=red")
    cluster.edit("train", accelerator="V6E-4", slices=1, priority="high", retry={"maxFailures": 1}, capacity="Spot")
    cluster.wait_job("train", "Running")
    cluster.wait_for(lambda: cluster.list("Workload")[0]["spec"]["priority"] == 2)
    cluster.finish_pods("train")
    cluster.wait_job("train", "Succeeded")
    cluster.edit("train", capacity="OnDemand", activeDeadlineSeconds=5)
    assert outcomes(cluster.wait_job("train", "Succeeded")) == [("Succeeded", "Completed")]


def test_an_edit_of_the_work_waits_for_running_pods_and_runs_never_overlap(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 2})
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Running")
    cluster.edit("train", image="example.com/train:v2")
    job = cluster.wait_job("train", "Running", message="An edit waits for these pods")
    assert (condition(job, "UpdatePending")["status"], images(cluster)) == ("True", ["v1"])
    cluster.finish_pods("train")
    job = wait_status(cluster, "train", run=2)
    assert (images(cluster), condition(job, "UpdatePending")) == (["v2"], {})

    cluster.edit("train", accelerator="v6e-5", updatePolicy="Restart")
    cluster.wait_job("train", "Running", message="An edit cannot work")
    cluster.edit("train", accelerator="v6e-4", image="example.com/train:v3")
    cluster.wait_for(lambda: len(now := images(cluster)) > 1 or now == ["v3"])
    assert images(cluster) == ["v3"]
    cluster.finish_pods("train")
    cluster.wait_job("train", "Succeeded")
    cluster.edit("train", image="example.com/train:v4")
    job = wait_status(cluster, "train", run=4)
    ends = [("Succeeded", "Completed"), ("Released", "Edited"), ("Succeeded", "Completed"), (None, None)]
    assert (outcomes(job), images(cluster)) == (ends, ["v4"])


def test_an_edit_of_a_waiting_job_takes_effect_at_once(cluster):
    cluster.add_pools(V6E_2X2, V6E_2X2 | {"name": "spot", "capacity": "Spot"})
    cluster.submit("other", accelerator="v6e-4", capacity="OnDemand")
    cluster.wait_job("other", "Running")
    cluster.submit("train", accelerator="v6e-4", capacity="OnDemand")
    cluster.wait_job("train", "Queued")
    cluster.edit("train", image="example.com/train:v2")
    wait_status(cluster, "train", "Queued", run=2)
    cluster.edit("train", capacity="Spot")
    assert (running_pools(cluster, "train"), images(cluster)) == ({"spot"}, ["v2"])
    cluster.finish_pods("train", 1)
    cluster.wait_job("train", "Failed")
    cluster.edit("train", zones=["us-central1-a"])
    assert counts(cluster.wait_job("train", "Running")) == (0, 0)
