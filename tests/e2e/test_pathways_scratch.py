"""Pathways needs a scratch folder of the user's own, and jobs that were stored without one still open."""

import json

import pytest

from slicewright import Client, InvalidJob
from slicewright.lab.api import ApiError
from slicewright.model.crd import crds
from tests.support.checks import outcomes
from tests.support.commands import cli
from tests.support.objects import CPU, V6E_2X2
from tests.support.schedules import schedule, wait_schedule

SCRATCH = {"scratchLocation": "gs://acme/tmp"}
REMEDY = "that the job's ServiceAccount can write to"
# What release 0.1.0 stored for a v6e-4 job of the tests' image with `pathways: {}`.
STORED_WORK = "68e670ee6e2e"


def test_a_new_job_without_a_scratch_folder_is_refused_everywhere(bare_cluster):
    cluster = bare_cluster
    for settings in ({}, {"headless": True}):
        with pytest.raises(ApiError, match=REMEDY):
            cluster.submit("train", accelerator="v6e-4", pathways=settings)
    with pytest.raises(ApiError, match=REMEDY):
        schedule(cluster, job={"pathways": {}})
    with Client(kubeconfig=cluster.kubeconfig) as client, pytest.raises(InvalidJob, match=REMEDY):
        client.submit("train", accelerator="v6e-4", image="x", pathways={})
    flags = ("train", "-a", "v6e-4", "--image", "x", "--pathways")
    assert "--pathways-scratch" in cli(cluster.kubeconfig, "submit", *flags, code=1).stderr
    assert "--pathways-scratch" in cli(cluster.kubeconfig, "plan", *flags, code=3).stdout

    cluster.submit("plain", accelerator="v6e-4")
    cluster.submit("train", accelerator="v6e-4", pathways=SCRATCH)
    for name in ("plain", "train"):
        with pytest.raises(ApiError, match=REMEDY):
            cluster.edit(name, pathways={"scratchLocation": None})


def install_crds(cluster, *, with_rule):
    for crd in crds():
        spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        spec = spec["jobTemplate"]["properties"]["spec"]["properties"] if "jobTemplate" in spec else spec
        if not with_rule:
            spec["pathways"].pop("x-kubernetes-validations", None)
        cluster.patch("CustomResourceDefinition", crd["metadata"]["name"], {"spec": crd["spec"]})

    def accepted(kind, spec):
        try:
            return bool(cluster.create({"kind": kind, "metadata": {"name": "probe"}, "spec": spec}, dry_run=True))
        except ApiError:
            return False

    job = {"accelerator": "v6e-4", "image": "x", "pathways": {}}
    probes = {"AcceleratorJob": job, "CronAcceleratorJob": {"schedule": "@daily", "jobTemplate": {"spec": job}}}
    cluster.wait_for(lambda: all(accepted(*each) != with_rule for each in probes.items()), what="the CRDs to apply")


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
    phases = {"running": "Running", "retrying": "Running", "queued": "Queued"}
    for name, phase in phases.items():
        cluster.submit(name, accelerator="v6e-4", pathways=SCRATCH, retry={"maxFailures": 1, "backoffSeconds": 0})
        cluster.wait_job(name, phase)
    cluster.operator.stop()
    try:
        install_crds(cluster, with_rule=False)
        for name in phases:
            store_as_the_first_release_did(cluster, name)
        schedule(cluster, job={"pathways": {}})
    finally:
        install_crds(cluster, with_rule=True)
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
        cluster.faults.end_pod(min(pod["metadata"]["name"] for pod in cluster.pods(name)), code)
    assert outcomes(cluster.wait_job("running", "Succeeded")) == [("Succeeded", "Completed")]
    cluster.wait_job("retrying", "Failed", "InvalidSpec", message=REMEDY)
    assert not cluster.proxy.writes("/jobsets$")

    cluster.edit("queued", pathways=SCRATCH)
    cluster.wait_job("queued", "Running")
    cli(cluster.kubeconfig, "delete", "running")
    cluster.wait_gone("AcceleratorJob", "running")
