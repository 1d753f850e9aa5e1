"""`plan`, `capacity` and `doctor` agree with what the operator does."""

import json

import yaml

from slicewright.lab.plane import gke_arguments
from tests.support.checks import TOPOLOGY, wait_quota
from tests.support.commands import cli
from tests.support.objects import A3_HIGH, CUBES, V6E_2X2, V6E_4X4, tpu_queue


def planned(cluster, accelerator, *flags, code=0):
    args = ("plan", "train", "-a", accelerator, "--image", "example.com/train:v1", "-o", "json", *flags)
    found = json.loads(cli(cluster.kubeconfig, *args, code=code).stdout)
    return found["plans"][0] | {"items": found["items"]}


def findings(cluster, *flags, code=0):
    found = json.loads(cli(cluster.kubeconfig, "doctor", "-o", "json", *flags, code=code).stdout)
    return [f"{each['level']} {each['topic']}: {each['message']} {each['fix']}" for each in found]


def test_plan_says_now_later_and_never_as_the_operator_does(cluster, tmp_path):
    cluster.add_pools(V6E_4X4, V6E_2X2, CUBES | {"count": 2})
    (nodes := tmp_path / "nodes.yaml").write_text(cluster.kubectl("get", "nodes", "-o", "yaml").stdout)
    before, offline = planned(cluster, "v6e-16"), planned(cluster, "v6e-16", "--nodes", nodes)
    assert (before["fits"], cluster.list("AcceleratorJob")) == ("now", [])

    cluster.submit("train", accelerator="v6e-16")
    assert cluster.wait_job("train", "Running")["status"]["resolved"] == before["resolved"] == offline["resolved"]
    made = {"Topology", "ResourceFlavor", "ClusterQueue", "LocalQueue", "JobSet"}
    assert {each["kind"] for each in offline["items"]} == made
    assert all(cluster.find(each["kind"], each["metadata"]["name"]) for each in offline["items"][:-1])
    real, foreseen = (
        each["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
        for each in (cluster.jobsets("train")[0], offline["items"][-1])
    )
    assert (real["nodeSelector"], real["affinity"]) == (foreseen["nodeSelector"], foreseen["affinity"])

    assert planned(cluster, "v6e-16")["fits"] == planned(cluster, "v6e-16", "--now", code=3)["fits"] == "later"
    assert planned(cluster, "v6e-16", "--slices", "2", code=3)["reason"] == "ExceedsCapacity"
    assert planned(cluster, "v5p-8", code=3)["reason"] == "NoMatchingHardware"
    assert "tries v6e-4" in planned(cluster, "v5p-8", "--fallback", "v6e-4")["message"]
    flags = ("-a", "tpu7x-4x4x8", "--image", "x", "--queue", "team", "--nodes", nodes, "-o", "yaml")
    *_, jobset = yaml.safe_load_all(cli("/nonexistent", "plan", "big", *flags).stdout)
    assert jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["parallelism"] == 32


def test_plan_holds_a_job_against_an_administrators_quota(cluster):
    for obj in tpu_queue("team", 8):
        cluster.create(obj)
    cluster.add_pools(V6E_4X4)
    assert planned(cluster, "v6e-16", code=3)["reason"] == "ExceedsQuota"


def test_capacity_counts_busy_free_broken_and_scalable(cluster):
    scaling = V6E_2X2 | {"nodes": 0, "autoscaling": {"min": 0, "max": 3}}
    cluster.add_pools(V6E_4X4 | {"count": 3}, scaling, A3_HIGH | {"nodes": 2})
    cluster.use_gke()
    cluster.faults.break_node("v6e-4x4-2-n0")
    wait_quota(cluster, 32, 12)
    cluster.submit("one", accelerator="v6e-16")
    cluster.submit("gpu", accelerator="h100-80gb-8", gpusPerNode=2)
    cluster.wait_job("one", "Running")
    cluster.wait_job("gpu", "Running")
    cluster.submit("two", accelerator="v6e-16", slices=2)
    cluster.wait_job("two", "Queued")
    found = json.loads(cli(cluster.kubeconfig, "capacity", "-o", "json").stdout)
    assert [tuple(each[key] for key in ("busy", "free", "broken", "scalable", "waiting")) for each in found] == [
        (0, 0, 0, 3, []),
        (1, 1, 1, 0, [f"{cluster.namespace}/two"]),
        (2, 14, 0, 0, []),
    ]
    assert planned(cluster, "v6e-4")["fits"] == "now"

    flags = gke_arguments(cluster.lab)
    assert any("Your credentials read 5 node pools" in each for each in findings(cluster, *flags))
    cluster.google_error("container", "permission")
    assert any(each.startswith("error GKE") for each in findings(cluster, *flags, code=3))


def test_doctor_finds_each_fault_with_its_fix(bare_cluster):
    cluster = bare_cluster
    cluster.add_pools(V6E_4X4, V6E_2X2 | {"labels": {TOPOLOGY: None}})
    cluster.create({"kind": "ResourceFlavor", "metadata": {"name": "old"}, "spec": {"nodeLabels": {TOPOLOGY: "4x4x4"}}})
    config = {"kind": "Configuration", "integrations": {"frameworks": ["batch/job"]}}
    cluster.create({"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"c.yaml": yaml.safe_dump(config)}})
    for name, tag in (("kueue", "v0.17.1"), ("jobset", "v0.10.1")):
        pod = {
            "containers": [{"name": "manager", "image": f"example.com/{name}:{tag}"}],
            "volumes": [{"name": "config", "configMap": {"name": "settings"}}],
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
        cluster.create({"kind": "Deployment", "metadata": {"name": f"{name}-controller-manager"}, "spec": spec})
    try:
        found = findings(cluster, code=3)
    finally:
        for name in ("kueue", "jobset"):
            cluster.delete("Deployment", f"{name}-controller-manager")

    def has(*words):
        return any(all(word in each for word in words) for each in found)

    assert has("error Kueue", "None of its pods is ready")
    assert has("error Kueue", "JobSet integration is off", "integrations.frameworks")
    assert has("error JobSet", "0.10.1 is too old")
    assert has("error Operator", "has not made")
    assert has("warning Nodes", f"kubectl label node v6e-2x2-n0 {TOPOLOGY}=")
    assert has("warning Flavors", "kubectl label resourceflavor old slicewright.dev/adopt=true")
