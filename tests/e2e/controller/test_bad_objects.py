"""An object that cannot be read, or a job whose pass fails, is reported and harms nothing else."""

from slicewright.lab.api import condition
from tests.support.checks import assert_consistent, outcomes, wait_quota
from tests.support.objects import V6E_2X2, V6E_4X4, tpu_queue
from tests.support.ports import Port
from tests.support.training import disk

ANNOTATION = "slicewright.dev/ticket"


def test_a_damaged_jobset_holds_up_only_its_own_job_until_it_is_repaired(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start(*port.flags)
    cluster.submit("train", accelerator="v6e-4", volumes=[disk()])
    cluster.wait_job("train", "Running")
    (jobset,), (pod,) = cluster.jobsets("train"), cluster.pods("train")
    name, good = jobset["metadata"]["name"], jobset["metadata"]["annotations"][ANNOTATION]

    def annotate(value):
        cluster.patch("JobSet", name, {"metadata": {"annotations": {ANNOTATION: value}}})

    copy = {"name": name, "namespace": cluster.new_namespace(), "labels": jobset["metadata"]["labels"]}
    spec = jobset["spec"] | {"suspend": True}
    cluster.create({"kind": "JobSet", "metadata": copy | {"annotations": {ANNOTATION: good[:-2]}}, "spec": spec})
    cluster.wait_for(lambda: port.metric("unreadable_objects", kind="JobSet") == 1)
    cluster.holds(lambda: cluster.job("train")["status"]["reason"] == "Running", 0.5)

    annotate(good[:-2])
    assert_consistent(cluster.wait_job("train", "Running", "ReconcileFailed", message=f"{ANNOTATION} is damaged"))
    cluster.add_pools(V6E_4X4)
    cluster.submit("other", accelerator="v6e-16")
    cluster.wait_job("other", "Running")
    assert port.metric("reconcile_errors_total", controller="jobs") > 0
    assert port.metric("reconcile_errors_total", controller="fleet") == 0
    assert f"{cluster.namespace}/{name} cannot be read" in cluster.cli("doctor", "-o", "json", check=False).stdout
    assert len(cluster.wait_for(lambda: [each for each in cluster.events(name) if each["reason"] == "Unreadable"])) == 1

    # An operator that has never read this JobSet must not take it for deleted either.
    cluster.operator.kill()
    annotate(None)
    cluster.operator.restart()
    cluster.wait_job("train", "Running", "ReconcileFailed", message=f"{ANNOTATION} is missing")
    annotate(good)
    cluster.wait_for(lambda: not condition(cluster.job("train"), "ReconcileFailed"))
    assert [each["metadata"]["uid"] for each in cluster.pods("train")] == [pod["metadata"]["uid"]]
    cluster.finish_pods("train")
    assert outcomes(cluster.wait_job("train", "Succeeded")) == [("Succeeded", "Completed")]


def test_an_exception_in_a_pass_shows_on_that_job_and_in_a_metric(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start(*port.flags)
    cluster.submit("odd", accelerator="v6e-16")
    cluster.wait_job("odd", "Pending", "NoMatchingHardware")
    # Kubernetes accepts the year 0, and Python has no such date.
    cluster.patch_status("AcceleratorJob", "odd", {"record": {"retryAt": "0000-01-01T00:00:00Z"}})
    assert_consistent(cluster.wait_job("odd", "Pending", "ReconcileFailed", message="internal error (ValueError)"))
    cluster.submit("good", accelerator="v6e-4")
    cluster.wait_job("good", "Running")
    cluster.wait_for(lambda: port.metric("reconcile_errors_total", controller="jobs") >= 4)
    assert port.metric("jobs", reason="ReconcileFailed") == 1
    assert cluster.operator.log().count("Traceback") == 1
    assert len([each for each in cluster.proxy.writes("odd/status") if each.status == 200]) == 2

    cluster.patch_status("AcceleratorJob", "odd", {"record": {"retryAt": None}})
    assert not condition(cluster.wait_job("odd", "Pending", "NoMatchingHardware"), "ReconcileFailed")


def test_a_request_that_stays_refused_shows_on_the_job(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Running")
    with cluster.proxy.refuse(403, "a policy forbids it", method="DELETE", path="jobsets"):
        cluster.edit("train", suspend=True)
        cluster.wait_job("train", "Suspended", "ReconcileFailed", message="a policy forbids it")
        cluster.proxy.forget()
        for number in range(3):
            cluster.patch("AcceleratorJob", "train", {"metadata": {"labels": {"poke": str(number)}}})
            cluster.holds(lambda: len(cluster.proxy.writes("/status$")) <= 1, 1.1)
    cluster.edit("train", ttlSecondsAfterFinished=1)
    cluster.wait_job("train", "Suspended", "Suspended")
    cluster.wait_for(lambda: not cluster.jobsets("train"))


def test_a_quantity_of_any_size_in_someones_queue_changes_no_quota_of_ours(cluster):
    for obj in tpu_queue("huge", "1e300", node_labels={"example.com/other": "hardware"}):
        cluster.create(obj)
    cluster.add_pools(V6E_2X2)
    wait_quota(cluster, 4)
    assert "cannot be read" not in cluster.operator.log()
