"""Pathways needs a scratch folder of the user's own, and jobs that were stored without one still open."""

import json

import pytest

from slicewright import Client, InvalidJob
from tests.support.checks import outcomes
from tests.support.commands import cli
from tests.support.objects import CPU, V6E_2X2
from tests.support.schedules import schedule, wait_schedule

SCRATCH = {"scratchLocation": "gs://acme/tmp"}
REMEDY = "that the job's ServiceAccount can write to"
# What release 0.1.0 stored for a v6e-4 job of the tests' image with `pathways: {}`.
STORED_WORK = "68e670ee6e2e"


def test_a_new_job_without_a_scratch_folder_is_refused_everywhere(cluster):
    cluster.add_pools(CPU, V6E_2X2)
    for name, settings in {"plain": {}, "headless": {"headless": True}, "empty": {"scratchLocation": ""}}.items():
        cluster.submit(name, accelerator="v6e-4", pathways=settings)
        cluster.wait_job(name, "Failed", "InvalidSpec", message="pathways.scratchLocation")
    with Client(kubeconfig=cluster.kubeconfig) as client, pytest.raises(InvalidJob, match=REMEDY):
        client.submit("train", accelerator="v6e-4", image="x", pathways={})
    flags = ("train", "-a", "v6e-4", "--image", "x", "--pathways")
    assert "--pathways-scratch" in cli(cluster.kubeconfig, "submit", *flags, code=1).stderr
    assert "--pathways-scratch" in cli(cluster.kubeconfig, "plan", *flags, code=3).stdout
    assert not cluster.proxy.writes("/jobsets$")


def end_head(cluster, name, code):
    (head,) = (pod["metadata"]["name"] for pod in cluster.wait_pods(name, 2) if "-head-" in pod["metadata"]["name"])
    cluster.faults.end_pod(head, code)


def store_as_the_first_release_did(cluster, name):
    """Rewrites a job that has a JobSet, as if it had never had a scratch folder."""
    job, (jobset,) = cluster.edit(name, pathways={"scratchLocation": None}), cluster.jobsets(name)
    status = {"observedGeneration": job["metadata"]["generation"], "record": {"work": STORED_WORK}}
    cluster.patch_status("AcceleratorJob", name, status)
    ticket = json.loads(jobset["metadata"]["annotations"]["slicewright.dev/ticket"]) | {"work": STORED_WORK}
    annotations = {"slicewright.dev/ticket": json.dumps(ticket)}
    cluster.patch("JobSet", jobset["metadata"]["name"], {"metadata": {"annotations": annotations}})


def test_stored_jobs_without_one_run_to_their_end_and_get_no_new_jobset(cluster):
    cluster.add_pools(CPU | {"nodes": 2}, V6E_2X2 | {"nodes": 2})
    cluster.submit("finished", accelerator="v6e-4", pathways=SCRATCH)
    cluster.wait_job("finished", "Running")
    end_head(cluster, "finished", 0)
    cluster.wait_job("finished", "Succeeded")
    phases = {"running": "Running", "retrying": "Running", "queued": "Queued"}
    for name, phase in phases.items():
        cluster.submit(name, accelerator="v6e-4", pathways=SCRATCH, retry={"maxFailures": 1, "backoffSeconds": 0})
        cluster.wait_job(name, phase)
    cluster.operator.stop()
    for name in ("finished", *phases):
        store_as_the_first_release_did(cluster, name)
    schedule(cluster, job={"pathways": {}})
    pods = {pod["metadata"]["name"] for pod in cluster.pods("running")}
    cluster.proxy.forget()
    cluster.operator.start()

    cluster.wait_job("queued", "Failed", "InvalidSpec", message=REMEDY)
    wait_schedule(cluster, reason="InvalidTemplate", message=REMEDY)
    cluster.patch("CronAcceleratorJob", "nightly", {"spec": {"suspend": True}})
    cluster.edit("running", activeDeadlineSeconds=3600)
    cluster.edit("queued", pathways={"maxSliceRestarts": 1})
    cluster.wait_job("running", "Running", "Running")
    assert {pod["metadata"]["name"] for pod in cluster.wait_pods("running", 2)} == pods
    with Client(kubeconfig=cluster.kubeconfig) as client:
        assert client.get("running").spec.pathways.scratch_location is None
    assert "Running" in cli(cluster.kubeconfig, "describe", "running").stdout

    for name, code in (("running", 0), ("retrying", 1)):
        end_head(cluster, name, code)
    for name in ("running", "finished"):
        assert outcomes(cluster.wait_job(name, "Succeeded")) == [("Succeeded", "Completed")]
    cluster.wait_job("retrying", "Failed", "InvalidSpec", message=REMEDY)
    assert not cluster.proxy.writes("/jobsets$")

    cluster.edit("queued", pathways=SCRATCH)
    cluster.wait_job("queued", "Running")
    cli(cluster.kubeconfig, "delete", "running")
    cluster.wait_gone("AcceleratorJob", "running")
