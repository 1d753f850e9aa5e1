"""From `kubectl apply` to a finished job."""

import pytest
import yaml

from slicewright.lab.api import ApiError, condition
from tests.support.checks import (
    EXCLUSIVE,
    GKE,
    TOPOLOGY,
    assert_consistent,
    pinning_keys,
    pools_of,
    running_pools,
    template,
)
from tests.support.objects import A3_HIGH, A3_MEGA, CUBES, V6E_2X2, V6E_4X4
from tests.support.versions import fails_with

TRAIN = """\
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata: {name: train}
spec:
  accelerator: v6e-16
  image: example.com/train:v3
  command: [python, train.py]
"""


def test_the_three_line_job_is_queued_runs_and_succeeds(cluster):
    cluster.add_pools(V6E_4X4)
    cluster.submit("first", accelerator="v6e-16")
    cluster.wait_job("first", "Running")
    cluster.kubectl("apply", "-f", "-", input=TRAIN)
    assert_consistent(cluster.wait_job("train", "Queued", "HardwareBusy", message="0 of 1 are free"))
    cluster.finish_pods("first")

    job = cluster.wait_job("train", "Running")
    assert_consistent(job)
    resolved = job["status"]["resolved"]
    assert resolved.pop("flavor") == resolved.pop("offering")
    assert resolved == {
        "accelerator": "tpu-v6e-slice",
        "machineType": "ct6e-standard-4t",
        "topology": "4x4",
        "slices": 1,
        "hostsPerSlice": 4,
        "chipsPerHost": 4,
        "capacity": "OnDemand",
        "queue": "slicewright-tpu-v6e-slice",
    }
    assert job["status"]["jobSet"] == cluster.jobsets("train")[0]["metadata"]["name"]
    header, row = cluster.kubectl("get", "ajob", "train").stdout.splitlines()
    assert header.split() == ["NAME", "PHASE", "HARDWARE", "PODS", "REASON", "AGE"]
    assert row.split()[:6] == ["train", "Running", "v6e", "4x4", "4/4", "Running"]

    cluster.finish_pods("train")
    cluster.kubectl("wait", "--for=condition=Complete", "ajob/train", "--timeout=60s")
    assert_consistent(cluster.wait_job("train", "Succeeded"))
    cluster.wait_for(lambda: {"HardwareBusy", "Running", "Completed"} <= {e["reason"] for e in cluster.events("train")})


def test_a_failing_container_fails_the_job(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4")
    cluster.finish_pods("train", 3)
    cluster.kubectl("wait", "--for=condition=Failed", "ajob/train", "--timeout=60s")
    assert_consistent(cluster.wait_job("train", "Failed", "ContainerFailed", message="exited with code 3"))


def test_deleting_the_job_removes_all_that_it_made(cluster):
    cluster.add_pools(V6E_4X4)
    cluster.submit("train", accelerator="v6e-16")
    cluster.wait_job("train", "Running")
    cluster.delete("AcceleratorJob", "train")
    cluster.wait_for(lambda: not any(cluster.list(kind) for kind in ("JobSet", "Job", "Pod", "Workload", "Service")))


@pytest.mark.parametrize(("name", "nodes", "cubes"), [("tpu7x-4x4x8", 32, 2), ("tpu7x-4x8x8", 64, 4)])
def test_cubes_are_joined_into_larger_slices(cluster, name, nodes, cubes):
    cluster.add_pools(CUBES | {"count": 4})
    cluster.submit("train", accelerator=name)
    cluster.wait_job("train", "Running")
    pods = cluster.wait_pods("train", nodes)
    assert len({pod["spec"]["nodeName"] for pod in pods}) == nodes
    assert len(pools_of(pods)) == cubes
    assert pods[0]["metadata"]["annotations"][GKE + "gke-tpu-slice-topology"] == name.partition("-")[2]
    assert TOPOLOGY not in pods[0]["spec"]["nodeSelector"]
    assert EXCLUSIVE not in pods[0]["metadata"]["annotations"]
    assert not pinning_keys(cluster)


def test_cubes_are_joined_once_a_slice_controller_appears(cluster):
    cluster.set_fleet(pools=[CUBES | {"count": 2}], sliceController=False)
    cluster.submit("train", accelerator="tpu7x-4x4x8")
    cluster.wait_job("train", "Pending", "NoMatchingHardware")
    spec = {"controllerName": "accelerator.gke.io/slice"}
    cluster.create({"kind": "AdmissionCheck", "metadata": {"name": "any-name"}, "spec": spec})
    assert len(running_pools(cluster, "train")) == 2


def test_a_job_that_cannot_start_does_not_idle_smaller_slices(cluster):
    cluster.add_pools(V6E_4X4, V6E_2X2 | {"nodes": 4})
    cluster.submit("big-1", accelerator="v6e-16")
    cluster.wait_job("big-1", "Running")
    cluster.submit("big-2", accelerator="v6e-16")
    cluster.wait_job("big-2", "Queued", "HardwareBusy")
    for n in range(4):
        cluster.submit(f"small-{n}", accelerator="v6e-4")
    for n in range(4):
        assert running_pools(cluster, f"small-{n}") == {"v6e-2x2"}
    assert cluster.job("big-2")["status"]["phase"] == "Queued"
    assert not cluster.pods("big-2")


def test_each_slice_gets_a_pool_of_its_own(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 3})
    cluster.submit("train", accelerator="v6e-16", slices=2)
    cluster.wait_job("train", "Running")
    pods = cluster.wait_pods("train", 8)
    index = "jobset.sigs.k8s.io/job-index"
    first, second = (pools_of(pod for pod in pods if pod["metadata"]["labels"][index] == n) for n in "01")
    assert len(first) == len(second) == 1
    assert first != second


def test_gpu_and_tpu_jobs_run_side_by_side(cluster):
    # A GPU pool with a placement policy may carry a TPU's topology label.
    high = A3_HIGH | {"nodes": 2, "labels": {TOPOLOGY: "4x4x4", GKE + "placement-policy-name": "compact"}}
    cluster.add_pools(high, A3_MEGA | {"nodes": 2}, V6E_4X4)
    cluster.submit("high", accelerator="h100-80gb-8", nodes=2)
    cluster.submit("mega", accelerator="a3-megagpu-8g", nodes=2)
    cluster.submit("tpu", accelerator="v6e")
    pools = [running_pools(cluster, job) for job in ("high", "mega", "tpu")]
    assert pools == [{"a3-high"}, {"a3-mega"}, {"v6e-4x4"}]
    for pod in cluster.pods("high"):
        assert not [key for key in pod["spec"]["nodeSelector"] if "tpu" in key]
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "8"}
    assert not pinning_keys(cluster)


def test_gpu_jobs_share_a_host(cluster):
    cluster.add_pools(A3_HIGH)
    cluster.submit("two", accelerator="h100-80gb-2")
    cluster.submit("six", accelerator="nvidia-h100-80gb", gpusPerNode=6)
    assert running_pools(cluster, "two") == running_pools(cluster, "six") == {"a3-high"}


def test_any_valid_name_works(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 4})
    names = ["x" * 63, "x" * 62 + "y", "7.dots.and-digits", "a"]
    for name in names:
        cluster.submit(name, accelerator="v6e-4")
    for name in names:
        cluster.wait_job(name, "Running")
    with pytest.raises(ApiError, match="at most 63 characters"):
        cluster.submit("x" * 64, accelerator="v6e-4")


def test_the_container_fields_and_pod_template_reach_the_pod(cluster):
    cluster.add_pools(V6E_2X2)
    text = "a'b\"c $(HOME) `x`\n; {{y}}: é"
    overlay = {
        "metadata": {"annotations": {"note": "kept"}},
        "spec": {
            "containers": [{"name": "main", "workingDir": "/srv", "env": [{"name": "A", "value": "later"}]}],
            "nodeSelector": {"kubernetes.io/os": "linux"},
        },
    }
    cluster.submit(
        "train",
        metadata={"labels": {"team": "red", "app.kubernetes.io/instance": "app", "argocd.argoproj.io/instance": "app"}},
        accelerator="v6e-4",
        command=["echo", text],
        args=["--lr=1"],
        env=[{"name": "A", "value": "first"}, {"name": "B", "value": text}],
        resources={"requests": {"cpu": 0.5, "memory": "1Gi"}},
        imagePullSecrets=[{"name": "pull"}],
        podTemplate=overlay,
    )
    (pod,) = cluster.wait_pods("train", 1)
    (main,) = pod["spec"]["containers"]
    assert (main["name"], main["command"], main["args"]) == ("main", ["echo", text], ["--lr=1"])
    assert {"A": "later", "B": text}.items() <= {each["name"]: each.get("value") for each in main["env"]}.items()
    assert main["resources"]["requests"] == {"cpu": "500m", "memory": "1Gi", "google.com/tpu": "4"}
    assert (main["workingDir"], pod["metadata"]["annotations"]["note"]) == ("/srv", "kept")
    assert pod["spec"]["imagePullSecrets"] == [{"name": "pull"}]
    for child in (pod, *cluster.jobsets("train")):
        marks = child["metadata"]["labels"]
        assert (marks["team"], marks["app.kubernetes.io/managed-by"]) == ("red", "slicewright")
        assert not [key for key in marks if key.endswith("/instance")]


def test_a_misspelt_field_in_the_pod_template_is_quoted_and_an_edit_cures_it(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", podTemplate={"spec": {"hostNetwrok": True}})
    cluster.wait_job("train", "Pending", "CreateRefused", message="hostNetwrok")
    cluster.edit("train", podTemplate=None)
    cluster.wait_job("train", "Running")


@fails_with("jobset", "v0.8.0", "v0.10.1", reason="It posts no Event when the API server refuses a Job.")
def test_a_pod_that_the_api_server_will_never_take_fails_the_job(cluster):
    cluster.add_pools(V6E_2X2)
    overlay = {"spec": {"containers": [{"name": "main", "volumeMounts": [{"name": "none", "mountPath": "/x"}]}]}}
    cluster.submit("train", accelerator="v6e-4", podTemplate=overlay)
    cluster.wait_job("train", "Failed", "InvalidSpec", message='Not found: "none"')
    cluster.wait_for(lambda: not cluster.jobsets("train"))


def test_input_as_people_type_it_gives_the_same_job(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 3})
    clean = yaml.safe_load(TRAIN)
    typed = [{"accelerator": " V6E-16 "}, {"accelerator": "V6e", "topology": "4 X 4", "capacity": "on-demand"}]
    items = [clean | {"metadata": {"name": f"t{n}"}, "spec": clean["spec"] | spec} for n, spec in enumerate(typed)]
    text = "\ufeff" + TRAIN + "---\n" + yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items})
    cluster.kubectl("apply", "-f", "-", input=text.replace("\n", "\r\n"))
    found = [cluster.wait_job(name, "Running")["status"]["resolved"] for name in ("train", "t0", "t1")]
    assert found[0] == found[1] == found[2]
    assert template(cluster, "t1")["spec"]["template"]["spec"]["nodeSelector"][TOPOLOGY] == "4x4"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"slices": 0}, "spec.slices"),
        ({"capacity": "Cheap"}, "must be OnDemand, Spot, Reservation or FlexStart"),
        ({"topology": "4x4", "nodes": 2}, "topology is for TPUs"),
        ({"queue": "Not A Name"}, "spec.queue"),
        ({"image": ""}, "spec.image"),
        ({"fallbacks": [{}] * 33}, "at most 32 items"),
    ],
)
def test_what_the_schema_can_know_is_refused_at_apply(cluster, spec, words):
    with pytest.raises(ApiError, match=words):
        cluster.submit("train", accelerator="v6e", **spec)


def test_the_crd_explains_itself_and_starts_out_unfinished(bare_cluster):
    assert "such as 4x4" in bare_cluster.kubectl("explain", "ajob.spec.topology").stdout
    bare_cluster.submit("train", accelerator="v6e-4")
    assert bare_cluster.job("train")["status"] == {"observedGeneration": -1}


def test_without_kueue_or_jobset_jobs_say_so_and_go_on_when_they_come(private_lab):
    cluster = private_lab(kueue=False, jobset=False)
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4")
    job = cluster.wait_job("train", "Pending", "KueueNotInstalled")
    assert condition(job, "Resolved")["status"] == "False"
    process = cluster.operator.process
    cluster.plane.install("jobset", "kueue")
    cluster.wait_job("train", "Running")
    assert cluster.operator.process is process
