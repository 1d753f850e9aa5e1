"""Every waiting job says why, with numbers, and says it once."""

import json

from tests.support.checks import counts, priority_class, wait_quota
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4, pod, tpu_queue


def test_busy_too_large_and_tainted_are_told_apart_and_then_nothing_is_written(cluster):
    cluster.add_pools(V6E_2X2, A3_HIGH | {"taints": [{"key": "team", "value": "red"}]})
    other = cluster.new_namespace()
    cluster.submit("secret-name", metadata={"namespace": other}, accelerator="v6e-4")
    cluster.wait_job("secret-name", "Running", namespace=other)
    cluster.submit("busy", accelerator="v6e-4")
    cluster.submit("large", accelerator="v6e-4", slices=3)
    cluster.submit("tainted", accelerator="h100-80gb-8")
    busy = cluster.wait_job("busy", "Queued", "HardwareBusy", message="1 v6e 2x2 slice (4 chips), and 0 of 1 are free")
    assert "secret-name" not in repr(busy)
    cluster.wait_job("large", "Pending", "ExceedsCapacity", message="needs 3")
    cluster.wait_job("tainted", "Queued", "UntoleratedTaint", message="team=red:NoSchedule keeps it off 1 of 1 node")
    cluster.wait_for(lambda: all(cluster.events(name) for name in ("busy", "large", "tainted")))
    cluster.wait_for(lambda: all("status" in each for each in cluster.list("Workload")))
    cluster.proxy.forget()
    cluster.holds(lambda: not cluster.proxy.writes(), 2)
    cluster.edit("tainted", podTemplate={"spec": {"tolerations": [{"key": "team", "value": "red"}]}})
    cluster.wait_job("tainted", "Running")


def test_one_admission_rewrites_few_of_the_jobs_that_wait(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("first", accelerator="v6e-4")
    cluster.wait_job("first", "Running")
    for n in range(60):
        cluster.submit(f"job-{n}", accelerator="v6e-4")
    cluster.wait_for(
        lambda: sum(job["status"].get("reason") == "HardwareBusy" for job in cluster.list("AcceleratorJob")) == 60
    )
    cluster.proxy.forget()
    cluster.finish_pods("first")
    cluster.wait_for(
        lambda: sum(
            job["status"]["phase"] == "Running"
            for job in cluster.list("AcceleratorJob")
            if job["metadata"]["name"] != "first"
        )
    )
    cluster.add_pools(V6E_2X2 | {"name": "more"})
    cluster.wait_for(lambda: sum(job["status"]["phase"] == "Running" for job in cluster.list("AcceleratorJob")) == 2)
    cluster.holds(lambda: len({each.path for each in cluster.proxy.writes("/status")}) <= 3)


def test_a_stopped_or_inactive_queue_and_a_pending_check_are_named(cluster):
    cluster.add_pools(V6E_2X2)
    for obj in tpu_queue("team", 4, check="approval"):
        cluster.create(obj)
    cluster.submit("train", accelerator="v6e-4", queue="team")
    cluster.wait_job("train", "Queued", "QueueInactive", message="approval")
    cluster.patch("ClusterQueue", "team", {"spec": {"stopPolicy": "Hold"}})
    cluster.wait_job("train", "Queued", "QueueStopped", message="ClusterQueue team is stopped")
    cluster.create({"kind": "AdmissionCheck", "metadata": {"name": "approval"}, "spec": {"controllerName": "a.b/c"}})
    active = {
        "type": "Active",
        "status": "True",
        "reason": "Up",
        "message": "",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    }
    cluster.patch_status("AdmissionCheck", "approval", {"conditions": [active]})
    cluster.patch("ClusterQueue", "team", {"spec": {"stopPolicy": "None"}})
    cluster.wait_job("train", "Queued", "AdmissionCheckPending", message="approval")


def test_a_hold_on_our_own_queue_is_respected(cluster):
    cluster.add_pools(V6E_2X2)
    wait_quota(cluster, 4)
    cluster.patch("ClusterQueue", "slicewright-tpu-v6e-slice", {"spec": {"stopPolicy": "Hold"}})
    cluster.add_pools(V6E_2X2 | {"name": "more"})
    wait_quota(cluster, 8)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Queued", "QueueStopped")


def test_a_missing_priority_class_is_named_until_it_exists(cluster):
    cluster.add_pools(V6E_2X2)
    priority_class(cluster, "low", 1)
    cluster.submit("train", accelerator="v6e-4", priority="high")
    cluster.wait_job("train", "Pending", "PriorityClassNotFound", message="one of: low")
    priority_class(cluster, "high", 2)
    cluster.wait_job("train", "Running")


def test_pods_outside_the_queues_are_given_as_the_cause_and_the_job_starts_when_they_go(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.create(pod("squatter", tpus=4))
    cluster.wait_for(lambda: cluster.get("Pod", "squatter")["status"]["phase"] == "Running")
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Queued", "HardwareBusy", message="pods outside it hold 4 chips")
    cluster.holds(lambda: not cluster.pods("train"), 3)  # until Kueue has stopped retrying by itself
    cluster.delete("Pod", "squatter")
    cluster.wait_job("train", "Running")
    cluster.wait_for(lambda: len(cluster.list("ResourceFlavor")) == 1)


def test_a_bad_image_is_named_and_frees_the_hardware_at_the_deadline(cluster):
    cluster.add_pools(V6E_4X4)
    cluster.faults.refuse_image("example.com/typo:v1")
    cluster.submit("typo", accelerator="v6e-16", image="example.com/typo:v1")
    job = cluster.wait_job("typo", "Starting", "ImagePullFailed", message="example.com/typo:v1")
    assert job["status"]["record"]["blockedSince"]
    cluster.submit("next", accelerator="v6e-16")
    cluster.wait_job("next", "Queued")
    # The default deadline is ten minutes, and the time that it counts from is in status.
    cluster.patch_status("AcceleratorJob", "typo", {"record": {"blockedSince": "2020-01-01T00:00:00Z"}})
    job = cluster.wait_job("typo", "Failed", "StartDeadlineExceeded", message="example.com/typo:v1")
    assert counts(job) == (1, 0)
    cluster.wait_job("next", "Running")


def test_a_missing_secret_is_named_until_it_exists(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", envFrom=[{"secretRef": {"name": "token"}}])
    cluster.wait_job("train", "Starting", "ConfigMissing", message='secret "token" not found')
    cluster.create({"kind": "Secret", "metadata": {"name": "token"}})
    cluster.wait_job("train", "Running")


def test_pods_that_cannot_all_be_created_are_explained_and_meet_the_deadline(cluster):
    cluster.add_pools(V6E_4X4)
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": "1"}}})
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "few")["status"]["used"])
    cluster.submit("train", accelerator="v6e-16")
    cluster.wait_job("train", "Starting", "PodsNotCreated", message="exceeded quota: few")
    cluster.edit("train", startDeadlineSeconds=1)
    cluster.wait_job("train", "Failed", "StartDeadlineExceeded", message="within 1 s")
    cluster.wait_for(lambda: not cluster.list("Workload"))


def test_pods_that_cannot_be_scheduled_get_the_schedulers_words(cluster):
    cluster.add_pools(V6E_2X2)
    near = {"labelSelector": {"matchLabels": {"app": "none"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}}
    cluster.submit("train", accelerator="v6e-4", podTemplate={"spec": {"affinity": affinity}})
    cluster.wait_job("train", "Starting", "Unschedulable", message="didn't match pod affinity rules")


def test_a_slice_without_nodes_is_reported_and_not_its_followers_refusal(cluster):
    scaled = V6E_4X4 | {"autoscaling": {"max": 4}}
    cluster.add_pools(scaled | {"name": "here"}, scaled | {"name": "sold-out", "outOfStock": True})
    cluster.use_gke()
    cluster.submit("train", accelerator="v6e-16", slices=2)
    job = cluster.wait_job("train", "Starting", "WaitingForNodes", message="1 of 2 slices placed")
    assert "nodes are available" in job["status"]["message"]
    assert "webhook" not in job["status"]["message"]
    assert "blockedSince" not in job["status"]["record"]


def test_a_refused_create_quotes_the_server_and_is_tried_again(cluster):
    cluster.add_pools(V6E_2X2)
    hard = {"count/jobsets.jobset.x-k8s.io": "0"}
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": hard}})
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Pending", "CreateRefused", message="quota")
    cluster.delete("ResourceQuota", "none")
    cluster.wait_job("train", "Running")


def test_a_slow_start_with_no_fault_says_where_it_is_stuck(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", podTemplate={"spec": {"schedulerName": "absent"}})
    cluster.wait_pods("train", 1, "Pending")
    cluster.wait_job("train", "Starting", "PodsStarting")
    long_ago = {"op": "replace", "path": "/status/attempts/0/admittedAt", "value": "2020-01-01T00:00:00Z"}
    cluster.kubectl("patch", "ajob", "train", "--subresource=status", "--type=json", "-p", json.dumps([long_ago]))
    cluster.wait_job("train", "Starting", "PodsStarting", message="have not been sent to a node")
