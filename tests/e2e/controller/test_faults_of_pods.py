"""Disruptions restart the gang for free, and failures spend the user's budget."""

from contextlib import suppress
from datetime import datetime

from slicewright.lab.api import ApiError
from tests.support.checks import counts, outcomes, pools_of, priority_class, running_pools, wait_status
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4


def start(cluster, *pools, **spec):
    cluster.add_pools(*pools)
    cluster.submit("train", **{"accelerator": "v6e-16"} | spec)
    wanted = cluster.wait_job("train", "Running")["status"]["wantedPods"]
    return cluster.wait_pods("train", wanted)


def name(pod):
    return pod["metadata"]["name"]


def uids(objects):
    return {each["metadata"]["uid"] for each in objects}


def fail_peers(cluster, pods):
    for pod in pods:
        with suppress(ApiError):  # its Job may have deleted it
            cluster.faults.end_pod(name(pod), 1)


def test_a_failure_ends_the_job_with_its_facts_and_keeps_the_logs(cluster):
    pods = start(cluster, V6E_4X4)
    cluster.faults.end_pod(name(pods[2]), 1, message="NameError: \x1b[31mx\x1b[0m is not defined")
    job = cluster.wait_job("train", "Failed", "ContainerFailed")
    node = pods[2]["spec"]["nodeName"]
    assert f"Pod {name(pods[2])} on node {node} exited with code 1: NameError" in job["status"]["message"]
    assert "\x1b" not in job["status"]["message"]
    (attempt,) = job["status"]["attempts"]
    assert (attempt["pod"], attempt["node"], attempt["exitCode"], counts(job)) == (name(pods[2]), node, 1, (1, 0))
    assert cluster.kubectl("logs", name(pods[2])).stdout


def test_running_out_of_memory_is_named(cluster):
    start(cluster, V6E_2X2, accelerator="v6e-4")
    cluster.finish_pods("train", oom=True)
    cluster.wait_job("train", "Failed", "OutOfMemory", message="exit code 137")


def test_an_eviction_and_the_peers_that_follow_it_are_one_disruption_that_keeps_the_admission(cluster):
    first, *peers = pods = start(cluster, V6E_4X4)
    before = uids(cluster.list("Workload") + cluster.jobsets("train"))
    cluster.faults.evict_pod(name(first))
    cluster.wait_for(lambda: not cluster.find("Pod", name(first)))
    fail_peers(cluster, peers)
    job = wait_status(cluster, "train", disruptions=1)
    assert (counts(job), outcomes(job)) == ((0, 1), [("Disrupted", "Evicted"), (None, None)])
    assert uids(cluster.wait_pods("train", 4)).isdisjoint(uids(pods))
    assert uids(cluster.list("Workload") + cluster.jobsets("train")) == before


def test_peers_that_fail_before_the_evicted_pod_has_stopped_spend_no_budget(cluster):
    first, *peers = start(cluster, V6E_4X4)
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    cluster.patch_status("Pod", name(first), {"conditions": [*first["status"]["conditions"], mark]})
    fail_peers(cluster, peers)
    assert counts(wait_status(cluster, "train", disruptions=1)) == (0, 1)


def test_a_deleted_pod_restarts_the_whole_gang_once(cluster):
    first, *peers = pods = start(cluster, V6E_4X4 | {"count": 2})
    cluster.delete("Pod", name(first))
    fail_peers(cluster, peers)
    job = wait_status(cluster, "train", disruptions=1)
    assert [each["number"] for each in job["status"]["attempts"]] == [1, 2]
    assert (counts(job), outcomes(job)[0]) == ((0, 1), ("Disrupted", "PodDeleted"))
    again = cluster.wait_pods("train", 4)
    assert len(pools_of(again)) == 1
    assert uids(again).isdisjoint(uids(pods))


def test_a_pod_that_saves_and_exits_0_when_evicted_has_not_finished(cluster):
    (pod,) = start(cluster, V6E_2X2, accelerator="v6e-4")
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    cluster.patch_status("Pod", name(pod), {"conditions": [*pod["status"]["conditions"], mark]})
    cluster.wait_job("train", "Running", "Stopping")
    cluster.faults.end_pod(name(pod), 0)
    wait_status(cluster, "train", disruptions=1)
    cluster.finish_pods("train")
    assert outcomes(cluster.wait_job("train", "Succeeded")) == [("Disrupted", "Evicted"), ("Succeeded", "Completed")]


def test_three_preemptions_spend_no_budget(cluster):
    priority_class(cluster, "urgent", 1000)
    start(cluster, V6E_4X4)
    for n in range(1, 4):
        cluster.submit(f"urgent-{n}", accelerator="v6e-16", priority="urgent")
        wait_status(cluster, "train", "Queued", reason="Preempted", disruptions=n)
        cluster.finish_pods(f"urgent-{n}")
        wait_status(cluster, "train", disruptions=n)
    cluster.finish_pods("train")
    job = cluster.wait_job("train", "Succeeded")
    assert outcomes(job) == [("Disrupted", "Preempted")] * 3 + [("Succeeded", "Completed")]
    assert counts(job) == (0, 3)


def test_a_spot_reclaim_is_one_disruption_and_the_job_returns_with_the_pool(cluster):
    start(cluster, V6E_4X4 | {"capacity": "Spot"})
    cluster.faults.reclaim_pool("v6e-4x4")
    cluster.wait_job("train", "Pending", "NoMatchingHardware")
    cluster.faults.restore_pool("v6e-4x4")
    job = wait_status(cluster, "train")
    assert (counts(job), outcomes(job)[0]) == ((0, 1), ("Disrupted", "SpotReclaimed"))


def test_a_deleted_node_moves_the_job_to_the_spare_slice(cluster):
    pods = start(cluster, V6E_4X4 | {"count": 2})
    cluster.delete("Node", pods[0]["spec"]["nodeName"])
    job = wait_status(cluster, "train", disruptions=1)
    assert running_pools(cluster, "train") != pools_of(pods)
    assert (counts(job), outcomes(job)[0]) == ((0, 1), ("Disrupted", "NodeLost"))


def test_a_drain_moves_the_job_to_the_spare_slice(cluster):
    pods = start(cluster, V6E_4X4 | {"count": 2})
    cluster.kubectl("drain", "--ignore-daemonsets", "--delete-emptydir-data", pods[0]["spec"]["nodeName"])
    assert counts(wait_status(cluster, "train", disruptions=1)) == (0, 1)
    assert running_pools(cluster, "train") != pools_of(pods)


def test_a_pod_on_an_unreachable_node_is_named_and_forced_out_only_when_asked(cluster):
    pods = start(cluster, V6E_4X4 | {"count": 2})
    node = pods[0]["spec"]["nodeName"]
    cluster.faults.break_node(node, unreachable=True)
    cluster.wait_job("train", "Pending", "PodStuckOnNode", message=f"node {node} does not answer")
    cluster.wait_for(lambda: [name(pod) for pod in cluster.pods("train")] == [name(pods[0])])
    cluster.wait_for(lambda: not cluster.list("Workload"))
    cluster.edit("train", retry={"forceDeleteAfterSeconds": 1})
    assert counts(wait_status(cluster, "train")) == (0, 1)
    assert running_pools(cluster, "train") != pools_of(pods)


def test_a_node_that_rejects_every_pod_is_avoided_after_a_back_off(cluster):
    cluster.add_pools(A3_HIGH | {"nodes": 3})
    cluster.faults.reject_pods("a3-high-n0")
    cluster.submit("train", accelerator="h100-80gb-8", nodes=2, retry={"backoffSeconds": 2})
    cluster.wait_job("train", "Pending", "BackingOff", message="a3-high-n0 rejected")
    job = wait_status(cluster, "train")
    assert (counts(job), outcomes(job)[0]) == ((0, 1), ("Disrupted", "PodRejected"))
    assert {pod["spec"]["nodeName"] for pod in cluster.wait_pods("train", 2)} == {"a3-high-n1", "a3-high-n2"}


def test_too_many_disruptions_end_the_job(cluster):
    (pod,) = start(cluster, V6E_2X2, accelerator="v6e-4", retry={"maxDisruptions": 0})
    cluster.faults.evict_pod(name(pod))
    cluster.wait_job("train", "Failed", "TooManyDisruptions")
    cluster.wait_for(lambda: not cluster.pods("train"))


def test_failures_are_retried_after_a_growing_back_off_that_holds_no_hardware(cluster):
    start(cluster, V6E_2X2, accelerator="v6e-4", retry={"maxFailures": 2, "backoffSeconds": 2, "onExitCodes": [42]})
    waits = []
    for n in (1, 2):
        cluster.finish_pods("train", 42)
        status = wait_status(cluster, "train", "Pending", reason="BackingOff", failures=n)["status"]
        ended, again = status["attempts"][-1]["endedAt"], status["record"]["retryAt"]
        assert again in status["message"]
        waits.append((datetime.fromisoformat(again) - datetime.fromisoformat(ended)).seconds)
        if n == 1:
            cluster.submit("meanwhile", accelerator="v6e-4")
            cluster.finish_pods("meanwhile")
        else:
            cluster.operator.restart()
        assert wait_status(cluster, "train", failures=n)["status"]["attempts"][-1]["queuedAt"] >= again
    assert waits[0] in (2, 3)
    assert waits[1] in (4, 5)
    cluster.finish_pods("train", 42)
    assert counts(cluster.wait_job("train", "Failed", "ContainerFailed")) == (3, 0)


def test_other_exit_codes_are_not_retried(cluster):
    start(cluster, V6E_2X2, accelerator="v6e-4", retry={"maxFailures": 5, "onExitCodes": [42]})
    cluster.finish_pods("train", 1)
    assert counts(cluster.wait_job("train", "Failed")) == (1, 0)


def test_a_failure_while_the_operator_was_down_is_still_a_failure(cluster):
    pods = start(cluster, V6E_4X4)
    cluster.operator.stop()
    cluster.faults.end_pod(name(pods[1]), 7)
    cluster.wait_for(lambda: cluster.jobsets("train")[0]["status"]["terminalState"])
    cluster.operator.start()
    cluster.wait_job("train", "Failed", "ContainerFailed", message="code 7")


def test_a_deleted_jobset_is_made_again_only_if_it_had_not_begun(cluster):
    start(cluster, V6E_2X2, accelerator="v6e-4")
    cluster.submit("waiting", accelerator="v6e-4")
    jobset = cluster.wait_job("waiting", "Queued")["status"]["jobSet"]
    cluster.delete("JobSet", jobset)
    cluster.wait_for(lambda: cluster.job("waiting")["status"]["jobSet"] != jobset)
    cluster.delete("JobSet", name(cluster.jobsets("train")[0]))
    cluster.wait_job("train", "Failed", "JobSetDeleted")
    cluster.wait_job("waiting", "Running")
