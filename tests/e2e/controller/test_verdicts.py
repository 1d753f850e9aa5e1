"""Succeeded means finished and a job runs once, on the real Kueue, JobSet and Job controller.

Several jobs share each test, since emptying the lab takes longer than most of them do.
"""

import json

from slicewright.lab.api import condition
from tests.support.checks import counts, lab_pod, outcomes, priority_class, wait_status
from tests.support.objects import A3_HIGH, CPU, V6E_2X2, V6E_4X4

SAVES = lab_pod(stop_exit_code=0)
PAIRS = V6E_4X4 | {"name": "pairs", "topology": "2x4"}
PROXY = {"spec": {"containers": [{"name": "proxy", "image": "example.com/proxy:v1"}]}}


def start(cluster, *names, **spec):
    """Returns the names of each job's pods, once they run."""
    for name in names:
        cluster.submit(name, **{"accelerator": "v6e-8"} | spec)
    found = {}
    for name in names:
        pods = cluster.wait_pods(name, cluster.wait_job(name, "Running")["status"]["wantedPods"])
        found[name] = [pod["metadata"]["name"] for pod in pods]
    return found


def node_of(cluster, pod):
    return cluster.get("Pod", pod)["spec"]["nodeName"]


def wait_phase(cluster, pod, phase):
    cluster.wait_for(lambda: cluster.get("Pod", pod)["status"]["phase"] == phase, what=f"{pod} to be {phase}")


def wait_jobset(cluster, job, result):
    cluster.wait_for(lambda: cluster.jobsets(job)[0]["status"]["terminalState"] == result, what=f"{job} {result}")


def assert_restarts_whole(cluster, job, old, reason=None):
    found = wait_status(cluster, job, reason="Running", disruptions=1)
    new = {pod["metadata"]["name"] for pod in cluster.wait_pods(job, len(old))}
    assert new.isdisjoint(old)
    assert counts(found) == (0, 1)
    assert reason in (None, outcomes(found)[0][1])


def test_a_program_that_saves_has_not_finished(cluster):
    cluster.add_pools(PAIRS | {"count": 4})
    pods = start(cluster, "shutdown", "last-rank", "preempted", podTemplate=SAVES)
    for job in ("last-rank", "preempted"):
        cluster.faults.end_pod(pods[job][1], 0)
        wait_phase(cluster, pods[job][1], "Succeeded")
    cluster.faults.reboot_node(node_of(cluster, pods["shutdown"][0]), graceful=True)
    cluster.delete("Pod", pods["last-rank"][0])
    workload = next(each for each in cluster.list("Workload") if "preempted" in each["metadata"]["name"])
    cluster.patch("Workload", workload["metadata"]["name"], {"spec": {"active": False}})  # Kueue then evicts it
    for job, old in pods.items():
        assert_restarts_whole(cluster, job, old)


def test_what_happens_while_the_operator_is_away_is_judged_the_same_or_is_unknown(cluster):
    cluster.add_pools(PAIRS | {"count": 7})
    names = ("all-save", "one-saves", "finishes", "crashes", "cleaned-up")
    pods = start(cluster, *names, podTemplate=SAVES) | start(cluster, "peer-fails", podTemplate=lab_pod(stop_seconds=2))
    cluster.operator.stop()
    for pod in (*pods["all-save"], pods["one-saves"][0]):
        cluster.faults.evict_pod(pod)
    cluster.delete("Pod", pods["peer-fails"][0])
    cluster.faults.end_pod(pods["peer-fails"][1], 1)
    cluster.faults.end_pod(pods["crashes"][0], 7)
    for job in ("finishes", "cleaned-up"):
        cluster.finish_pods(job)
    for job, result in (
        ("all-save", "Completed"),
        ("cleaned-up", "Completed"),
        ("crashes", "Failed"),
        ("peer-fails", "Failed"),
    ):
        wait_jobset(cluster, job, result)
    cluster.delete("Pod", pods["cleaned-up"][0])
    cluster.edit("finishes", suspend=True)
    for job in ("all-save", "one-saves", "cleaned-up", "peer-fails"):
        cluster.wait_gone("Pod", pods[job][0])
    cluster.operator.start()

    for job in ("all-save", "one-saves", "peer-fails"):
        assert_restarts_whole(cluster, job, pods[job], "PodDeleted")
    cluster.wait_job("finishes", "Succeeded")
    cluster.wait_job("crashes", "Failed", "ContainerFailed", message="code 7")
    cluster.wait_job("cleaned-up", "Failed", "OutcomeUnknown", message="rank 0 exited 0")


def test_the_infrastructure_is_blamed_for_its_own_faults(cluster):
    cluster.add_pools(A3_HIGH | {"nodes": 7})
    gpus = {"accelerator": "h100-80gb-8", "retry": {"backoffSeconds": 1}}
    pods = start(cluster, "reboot", "by-kueue", "called-off", **gpus)
    cluster.faults.reboot_node(node_of(cluster, pods["reboot"][0]))

    def mark(job, kind, status, **more):
        found = cluster.get("Pod", pods[job][0])["status"]["conditions"]
        others = [each for each in found if each["type"] != kind]
        cluster.patch_status("Pod", pods[job][0], {"conditions": [*others, {"type": kind, "status": status}]} | more)

    mark("by-kueue", "TerminatedByKueue", "True", phase="Failed")
    mark("called-off", "DisruptionTarget", "True")
    cluster.wait_job("called-off", "Running", "Stopping")
    mark("called-off", "DisruptionTarget", "False")
    cluster.wait_job("called-off", "Running", "Running")
    cluster.finish_pods("called-off")
    assert outcomes(cluster.wait_job("called-off", "Succeeded")) == [("Succeeded", "Completed")]
    for job in ("reboot", "by-kueue"):
        assert_restarts_whole(cluster, job, pods[job])


def test_the_job_follows_main_and_every_log_stays(cluster):
    cluster.add_pools(PAIRS | {"count": 2})
    pods = start(cluster, "finishes", "crashes", podTemplate=PROXY)
    cluster.finish_pods("finishes")
    cluster.faults.end_pod(pods["crashes"][1], 7)

    cluster.wait_job("finishes", "Succeeded")
    assert counts(cluster.wait_job("crashes", "Failed", "ContainerFailed", message="exited with code 7")) == (1, 0)
    start(cluster, "next", slices=2)
    for pod in (*pods["finishes"], pods["crashes"][1]):
        assert cluster.kubectl("logs", pod, "--container=proxy").stdout
    assert cluster.cli("logs", "finishes").stdout
    cluster.edit("finishes", ttlSecondsAfterFinished=0)
    cluster.wait_for(lambda: not cluster.pods("finishes"))


def test_sidecars_are_deleted_where_a_policy_forbids_stopping_them(cluster):
    cluster.add_pools(V6E_2X2)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "!has(object.spec.activeDeadlineSeconds)"}],
    }
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        cluster.create({"kind": kind, "metadata": {"name": "frozen"}, "spec": spec})
    (pod,) = start(cluster, "train", accelerator="v6e-4", podTemplate=PROXY)["train"]
    trial = ("patch", "pod", pod, "--dry-run=server", "-p", '{"spec":{"activeDeadlineSeconds":1}}')
    cluster.wait_for(lambda: cluster.kubectl(*trial, check=False).returncode)
    cluster.finish_pods("train")
    cluster.wait_job("train", "Succeeded")
    cluster.wait_gone("Pod", pod)


def as_backed_up(obj):
    metadata = {key: obj["metadata"][key] for key in ("name", "labels", "annotations") if key in obj["metadata"]}
    return {"kind": obj["kind"], "metadata": metadata, "spec": obj["spec"]}


def test_a_replaced_or_restored_job_never_runs_twice(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 5})
    start(cluster, "done", "restored", accelerator="v6e-4")
    (old,) = start(cluster, "replaced", accelerator="v6e-4", podTemplate=lab_pod(stop_seconds=4))["replaced"]
    cluster.finish_pods("done")
    backup = [
        cluster.wait_job("done", "Succeeded"),
        {"kind": "JobSet"} | cluster.jobsets("restored")[0],
        cluster.job("restored"),
    ]
    replacement = {"apiVersion": "slicewright.dev/v1alpha1"} | as_backed_up(cluster.job("replaced"))

    cluster.kubectl("replace", "--force", "-f", "-", input=json.dumps(replacement))
    cluster.wait_job("replaced", "Pending", "WaitingForOldPods", message="earlier job of this name")
    cluster.wait_for(lambda: cluster.job("replaced")["status"].get("jobSet"))
    assert not cluster.find("Pod", old) or cluster.get("Pod", old)["status"]["phase"] == "Failed"

    cluster.kubectl("delete", "ajob", "done", "restored", "--cascade=foreground")
    for obj in backup:
        cluster.create(as_backed_up(obj))
    status = cluster.wait_job("restored", "Running")["status"]
    assert [each["metadata"]["name"] for each in cluster.jobsets("restored")] == [status["jobSet"]]
    assert len(cluster.pods("restored")) == 1
    assert cluster.wait_job("done", "Succeeded")["status"]["completionTime"] == backup[0]["status"]["completionTime"]
    assert not cluster.jobsets("done")
    assert {key for each in cluster.proxy.seen(method="PATCH", path="acceleratorjobs") for key in each.json} == {
        "metadata"
    }
    assert all(each.query.get("dryRun") for each in cluster.proxy.seen(method="POST", path="pods"))


def test_a_job_whose_host_the_scheduler_takes_queues_again(cluster):
    cluster.add_pools(PAIRS | {"count": 2})
    pods = start(cluster, "train")["train"]
    cluster.create({"kind": "PriorityClass", "metadata": {"name": "vip"}, "value": 1000})
    chips = {"name": "vip", "image": "vip", "resources": {"limits": {"google.com/tpu": 4}}}
    spec = {"nodeSelector": {"kubernetes.io/hostname": node_of(cluster, pods[0])}, "priorityClassName": "vip"}
    cluster.create({"kind": "Pod", "metadata": {"name": "vip"}, "spec": spec | {"containers": [chips]}})
    assert_restarts_whole(cluster, "train", pods, "Preempted")


def test_a_slow_shutdown_does_not_fail_the_next_job(cluster):
    cluster.add_pools(V6E_2X2)
    priority_class(cluster, "urgent", 1000)
    start(cluster, "slow", accelerator="v6e-4", podTemplate=lab_pod(stop_seconds=12))
    cluster.submit("next", accelerator="v6e-4", priority="urgent", startDeadlineSeconds=9)
    cluster.wait_job("next", "Starting", "WaitingForOldPods")
    assert outcomes(cluster.wait_job("next", "Running")) == [(None, None)]


def test_a_job_whose_pods_would_be_refused_waits_without_hardware(cluster):
    cluster.add_pools(V6E_2X2)
    level = "pod-security.kubernetes.io/enforce"
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {level: "baseline"}}})
    cluster.submit("host", accelerator="v6e-4", podTemplate={"spec": {"hostNetwork": True}})
    cluster.submit("nobody", accelerator="v6e-4", serviceAccountName="nobody")
    cluster.wait_job("host", "Pending", "PodsNotCreated", message="violates PodSecurity")
    cluster.wait_job("nobody", "Pending", "PodsNotCreated", message='serviceaccount "nobody" not found')
    assert not cluster.list("JobSet")
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {level: None}}})
    cluster.wait_job("host", "Running")


def test_a_pathways_worker_that_saves_is_replaced_while_the_head_runs_on(cluster):
    cluster.add_pools(V6E_2X2, CPU)
    spec = {"accelerator": "v6e-4", "pathways": {"scratchLocation": "gs://acme/tmp"}, "podTemplate": SAVES}
    head, worker = start(cluster, "train", **spec)["train"]
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    cluster.patch_status("Pod", worker, {"phase": "Succeeded", "conditions": [mark]})
    cluster.wait_gone("Pod", worker)
    assert head in [pod["metadata"]["name"] for pod in cluster.wait_pods("train", 2)]


def test_kueues_own_timeout_is_no_disruption_and_the_start_deadline_still_comes(private_lab):
    retry_soon = {"requeuingStrategy": {"backoffBaseSeconds": 1, "backoffMaxSeconds": 1}}
    cluster = private_lab(kueue_config={"waitForPodsReady": {"timeout": "3s"} | retry_soon})
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", podTemplate=lab_pod(start_seconds=3600), startDeadlineSeconds=7)
    cluster.wait_for(lambda: condition(cluster.list("Workload")[0], "Evicted").get("reason") == "PodsReadyTimeout")
    cluster.wait_for(lambda: cluster.job("train")["status"]["record"]["pastSeconds"], what="Kueue's count of seconds")
    assert counts(cluster.wait_job("train", "Failed", "StartDeadlineExceeded")) == (1, 0)
