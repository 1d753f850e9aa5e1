"""What a release left in the cluster goes on under today's operator."""

import pytest

from slicewright import Client
from tests.support import schedules
from tests.support.checks import outcomes, wait_status
from tests.support.ports import Port
from tests.upgrade import stored

KEPT_KINDS = ("JobSet", "Pod", "ResourceFlavor", "Topology", "ClusterQueue", "LocalQueue", "PersistentVolume")


def identities(objects):
    return {
        (obj["kind"], obj["metadata"]["name"]): (obj["metadata"]["uid"], obj["metadata"].get("deletionTimestamp"))
        for obj in objects
    }


def disk_of(cluster, job):
    (pod,) = cluster.wait_pods(job, 1)
    return cluster.get("PersistentVolumeClaim", f"{pod['metadata']['name']}-data")["spec"]["volumeName"]


def without_message(status):
    """Messages are for people, so a release may reword them."""
    conditions = [each | {"message": ""} for each in status["conditions"]]
    return status | {"message": "", "conditions": conditions}


@pytest.mark.parametrize("release", sorted(stored.RELEASES.iterdir()), ids=lambda path: path.stem)
def test_jobs_schedules_and_disks_of_a_release_go_on(private_lab, release):
    cluster, port = private_lab(operator=False), Port()
    stored.prepare(cluster)
    objects = stored.restore(cluster, release)
    jobs = {obj["metadata"]["name"]: obj["status"] for obj in objects if obj["kind"] == "AcceleratorJob"}
    disks = {
        obj["metadata"]["labels"]["slicewright.dev/job"]: obj["metadata"]["name"]
        for obj in objects
        if obj["kind"] == "PersistentVolume"
    }
    phases = {"Pending", "Queued", "Starting", "Running", "Suspended", "Succeeded", "Failed"}
    assert {status["phase"] for status in jobs.values()} == phases
    (scheduled,) = schedules.jobs_of(cluster)

    cluster.use_gke(*port.flags)
    cluster.wait_for(
        lambda: (
            port.metric("reconcile_seconds_count", controller="jobs") >= len(jobs)
            and port.metric("reconcile_seconds_count", controller="schedules")
            and not port.metric("reconcile_backlog")
        ),
        what="a pass over everything",
    )
    # Jobs that have ended get the annotation that says so.
    harmless = ("/status", "/events", *(f"/{name}" for name, status in jobs.items() if "completionTime" in status))
    cluster.holds(lambda: all(each.path.endswith(harmless) for each in cluster.proxy.writes()), 3)
    assert not port.metric("reconcile_errors_total")
    present = [obj | {"kind": kind} for kind in KEPT_KINDS for obj in cluster.list(kind)]
    assert identities(present) == identities(obj for obj in objects if obj["kind"] in KEPT_KINDS)
    with Client(stored.NAMESPACE, kubeconfig=cluster.kubeconfig) as client:
        opened = {job.name: without_message(job.status.dump()) for job in client.list() if job.spec.image}
    assert opened == {name: without_message(status) for name, status in jobs.items()}

    # Each job now takes its next step, in the run that the release began.
    for name in ("running", scheduled):
        cluster.finish_pods(name)
        assert outcomes(cluster.wait_job(name, "Succeeded")) == [("Succeeded", "Completed")]
    assert wait_status(cluster, "queued", run=1)["status"]["jobSet"] == jobs["queued"]["jobSet"]
    schedules.wait_result(cluster, scheduled, "Succeeded")
    assert schedules.jobs_of(cluster) == [scheduled]

    (worker,) = (pod for pod in cluster.pods("pathways") if "-worker-" in pod["metadata"]["name"])
    cluster.faults.evict_pod(worker["metadata"]["name"])
    cluster.faults.evict_pod(cluster.pods("disk")[0]["metadata"]["name"])
    cluster.edit("suspended", suspend=False)
    wait_status(cluster, "disk", run=1, reason="Running", disruptions=1)
    wait_status(cluster, "suspended", run=1)
    assert {job: disk_of(cluster, job) for job in ("disk", "suspended")} == disks
    cluster.wait_gone("Pod", worker["metadata"]["name"])
    assert outcomes(wait_status(cluster, "pathways", run=1, reason="Running", readyPods=2)) == [(None, None)]
