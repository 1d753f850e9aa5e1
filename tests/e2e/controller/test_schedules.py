"""CronAcceleratorJobs."""

import pytest
import yaml

from slicewright.lab.api import ApiError, condition
from slicewright.util.times import seconds
from tests.support.checks import counts, running_pools, wait_status
from tests.support.objects import A3_HIGH, A3_MEGA, V6E_2X2, V6E_4X4
from tests.support.schedules import (
    KIND,
    daily,
    jobs_of,
    miss_ticks,
    schedule,
    tick,
    wait_new_job,
    wait_result,
    wait_schedule,
)
from tools.generate import ROOT

SUITE = ROOT / "docs/examples/daily-tests.yaml"


def first_job(cluster, **spec):
    cluster.add_pools(V6E_2X2 | {"nodes": 2})
    schedule(cluster, **spec)
    wait_schedule(cluster)
    miss_ticks(cluster)
    return wait_new_job(cluster)


def test_downtime_brings_one_job_and_status_shows_its_result_and_the_next_run(cluster):
    name = first_job(cluster, metadata={"labels": {"team": "a"}}, job={"args": ["007", "$(HOME)", "ü"]})
    job = cluster.wait_job(name, "Running")
    assert job["metadata"]["labels"] == {"team": "a", "slicewright.dev/cron": "nightly"}
    assert job["spec"]["args"] == ["007", "$(HOME)", "ü"]
    assert cluster.get(KIND, "nightly")["status"]["active"] == [name]
    cluster.finish_pods(name)
    status = wait_result(cluster, name, "Succeeded")
    assert status["lastScheduleTime"] == job["metadata"]["annotations"]["slicewright.dev/scheduled-at"]
    assert seconds(status["nextScheduleTime"]) - seconds(status["lastScheduleTime"]) == 86400
    assert status["lastSuccessfulTime"] == cluster.job(name)["status"]["completionTime"]
    assert "active" not in status
    row = cluster.kubectl("get", "cajob").stdout.splitlines()[1].split()
    assert row[-3:-1] == ["Succeeded", status["nextScheduleTime"]]
    cluster.wait_for(lambda: {"JobCreated", "JobSucceeded"} <= {each["reason"] for each in cluster.events("nightly")})
    cluster.operator.restart()
    cluster.proxy.forget()
    cluster.holds(lambda: not cluster.proxy.writes() and jobs_of(cluster) == [name])


@pytest.mark.soak
def test_the_clock_alone_brings_a_tick(cluster):
    schedule(cluster, schedule="* * * * *", concurrencyPolicy="Allow")
    due = wait_schedule(cluster)["status"]["nextScheduleTime"]
    name = f"nightly-{int(seconds(due)) // 60}"
    job = cluster.wait_for(lambda: cluster.job(name), timeout=120)
    assert job["metadata"]["creationTimestamp"] >= due


def test_by_default_a_tick_waits_for_the_last_job_until_its_deadline(cluster):
    first = first_job(cluster)
    tick(cluster, 60)
    wait_schedule(cluster, reason="PreviousJobActive", message=first)
    assert jobs_of(cluster) == [first]
    cluster.finish_pods(first)
    second = wait_new_job(cluster, first)
    cluster.patch(KIND, "nightly", {"spec": {"schedule": daily(30), "startingDeadlineSeconds": 600}})
    cluster.finish_pods(second)
    wait_result(cluster, second, "Succeeded")
    wait_schedule(cluster, reason="MissedSchedule", message="within 600 s")
    assert jobs_of(cluster) == [first, second]


def test_allow_runs_beside_and_replace_runs_instead(cluster):
    first = first_job(cluster, concurrencyPolicy="Allow")
    tick(cluster, 60)
    second = wait_new_job(cluster, first)
    for name in (first, second):
        cluster.wait_job(name, "Running")
    cluster.patch(KIND, "nightly", {"spec": {"schedule": daily(30), "concurrencyPolicy": "Replace"}})
    third = wait_new_job(cluster, first, second)
    cluster.wait_job(third, "Running")
    cluster.wait_for(lambda: cluster.get(KIND, "nightly")["status"]["active"] == jobs_of(cluster) == [third])
    assert wait_result(cluster, second, "Cancelled")["lastResult"]["reason"] == "Replaced"


def test_a_suspended_schedule_creates_nothing_and_then_makes_up_one_run(cluster):
    schedule(cluster, suspend=True)
    miss_ticks(cluster)
    assert "nextScheduleTime" not in wait_schedule(cluster, reason="Suspended")["status"]
    cluster.holds(lambda: not jobs_of(cluster), 0.5)
    cluster.patch(KIND, "nightly", {"spec": {"suspend": False}})
    assert wait_schedule(cluster)["status"]["active"] == [wait_new_job(cluster)]


def test_history_is_pruned_but_never_a_job_that_a_user_made(cluster):
    first = first_job(cluster, successfulJobsHistoryLimit=0)
    cluster.submit("nightly-100", accelerator="v6e-3", metadata={"labels": {"slicewright.dev/cron": "nightly"}})
    cluster.finish_pods(first, 1)
    assert "code 1" in wait_result(cluster, first, "Failed")["lastResult"]["message"]
    tick(cluster, 60)
    cluster.finish_pods(second := wait_new_job(cluster, first, "nightly-100"), 1)
    cluster.wait_gone("AcceleratorJob", first)
    tick(cluster, 30)
    cluster.finish_pods(third := wait_new_job(cluster, second, "nightly-100"))
    cluster.wait_gone("AcceleratorJob", third)
    wait_result(cluster, third, "Succeeded")
    cluster.holds(lambda: jobs_of(cluster) == ["nightly-100", second], 0.5)


def test_a_death_between_the_job_and_the_status_repeats_no_tick(cluster):
    cluster.proxy.after(cluster.operator.kill, method="WRITE", path="/acceleratorjobs$", times=1)
    name = first_job(cluster, successfulJobsHistoryLimit=0)
    cluster.wait_for(lambda: not cluster.operator.running)
    assert "active" not in cluster.get(KIND, "nightly")["status"]
    cluster.operator.start()
    cluster.finish_pods(name)
    cluster.wait_gone("AcceleratorJob", name)
    wait_result(cluster, name, "Succeeded")
    assert len(cluster.proxy.writes("/acceleratorjobs$")) == 1


def test_a_refused_job_is_reported_and_tried_again(cluster):
    with cluster.proxy.refuse(403, "exceeded quota", method="POST", path="/acceleratorjobs$"):
        schedule(cluster)
        miss_ticks(cluster)
        wait_schedule(cluster, reason="CreateRefused", message="exceeded quota")
    assert wait_schedule(cluster)["status"]["active"] == jobs_of(cluster) != []


BROKEN = {
    "minute": ({"schedule": "61 3 * * *"}, "InvalidSchedule", "bad minute"),
    "zone": ({"timeZone": "Europe/Berln"}, "InvalidSchedule", "Europe/Berlin"),
    "accelerator": ({"job": {"accelerator": "v6x-4"}}, "InvalidTemplate", "UnknownAccelerator"),
    "fallback": ({"job": {"fallbacks": [{"topology": "3x3"}]}}, "InvalidTemplate", "fallbacks[0]"),
    "label": ({"metadata": {"labels": {"team": "a b"}}}, "InvalidTemplate", "metadata.labels"),
    "pod-field": ({"job": {"podTemplate": {"spec": {"hostNetwrk": True}}}}, "InvalidTemplate", "hostNetwrk"),
}


def test_mistakes_are_reported_before_any_tick(cluster):
    cluster.add_pools(V6E_2X2)
    for name, (spec, _, _) in BROKEN.items():
        schedule(cluster, name, **spec)
    for name, (_, reason, words) in BROKEN.items():
        found = wait_schedule(cluster, name, reason, words)
        assert (condition(found, "Stalled")["status"], condition(found, "Ready")["status"]) == ("True", "False")
        miss_ticks(cluster, name)
    cluster.holds(lambda: not cluster.list("AcceleratorJob"), 0.5)
    cluster.patch(KIND, "zone", {"spec": {"timeZone": "Europe/Berlin"}})
    assert condition(wait_schedule(cluster, "zone"), "Ready")["status"] == "True"


def test_what_the_schema_can_know_is_refused_at_apply(cluster):
    for spec, words in (
        ({"schedule": "0 3 * *"}, "five fields"),
        ({"schedule": "CRON_TZ=UTC 0 3 * *"}, "timeZone"),
        ({"concurrencyPolicy": "Queue"}, "Forbid"),
        ({"job": {"topology": "2x2", "nodes": 2}}, "one or the other"),
        ({"name": "n" * 53}, "52 characters"),
    ):
        with pytest.raises(ApiError, match=words):
            schedule(cluster, **spec)


def test_hardware_that_is_missing_today_is_a_warning(cluster):
    schedule(cluster)
    found = wait_schedule(cluster, message="would wait")
    assert condition(found, "JobWouldWait")["reason"] == "NoMatchingHardware"
    cluster.add_pools(V6E_2X2)
    cluster.wait_for(lambda: not condition(cluster.get(KIND, "nightly"), "JobWouldWait"))


def test_the_daily_suite_survives_a_stock_out_a_retry_and_a_cancellation_and_leaves_nothing(cluster):
    def spot(pool, zone, **more):
        scaling = {"nodes": 0, "autoscaling": {"min": 0, "max": 4 if "topology" in pool else 2}}
        where = {"name": f"{pool['name']}-{zone}", "zones": [f"us-central1-{zone}"], "capacity": "Spot"}
        return pool | scaling | where | more

    cluster.set_fleet(zones=["us-central1-a", "us-central1-b", "us-central1-c"], scaleUpSeconds=0.1)
    cluster.add_pools(
        *(spot(A3_HIGH, "a", outOfStock=True), spot(A3_HIGH, "b")),
        *(spot(A3_MEGA, zone, outOfStock=True) for zone in "ab"),
        A3_MEGA | {"nodes": 2, "zones": ["us-central1-c"]},
        spot(V6E_4X4, "a"),
    )
    cluster.use_gke()
    names = []
    for each in yaml.safe_load_all(SUITE.read_text()):
        job = each["spec"]["jobTemplate"]["spec"]
        job["fallbackAfterSeconds"], job["retry"]["backoffSeconds"], job["ttlSecondsAfterFinished"] = 8, 1, 1
        # Twelve hours from a tick, so that none comes during the test.
        each["spec"] |= {"schedule": daily(12 * 60), "timeZone": "UTC"}
        names.append(cluster.create(each)["metadata"]["name"])
        wait_schedule(cluster, names[-1])
        miss_ticks(cluster, names[-1])
    high, mega, tpu = (wait_new_job(cluster, name=name) for name in names)

    assert running_pools(cluster, tpu) == {"v6e-4x4-a"}
    cluster.delete("AcceleratorJob", tpu)
    assert wait_result(cluster, tpu, "Cancelled", "daily-v6e")["lastResult"]["reason"] == "JobDeleted"
    assert running_pools(cluster, high) == {"a3-high-b"}
    cluster.finish_pods(high, 1)
    wait_status(cluster, high, failures=1, reason="Running")
    cluster.finish_pods(high)
    wait_result(cluster, high, "Succeeded", "daily-a3-high")
    assert counts(cluster.job(high)) == (1, 0)
    assert running_pools(cluster, mega) == {"a3-mega"}
    cluster.finish_pods(mega)
    wait_result(cluster, mega, "Succeeded", "daily-a3-mega")

    children = ("JobSet", "Job", "Pod", "Workload", "Service", "ProvisioningRequest", "PersistentVolumeClaim")
    cluster.wait_for(lambda: not any(map(cluster.list, children)), what="the jobs' children to go")
    cluster.wait_for(lambda: not any(each["status"]["reservingWorkloads"] for each in cluster.list("ClusterQueue")))
    assert [job["metadata"]["name"] for job in cluster.list("AcceleratorJob")] == [high, mega]
    cluster.kubectl("delete", "-f", SUITE)
    cluster.wait_for(lambda: not cluster.list("AcceleratorJob"))
