"""The faults, through the commands that a person would type."""

import pytest

from slicewright.lab.api import Object, condition
from slicewright.lab.nodes import DISK_PRESSURE, NOT_READY, condition_taints
from tests.support.cluster import IMAGE, Cluster, Completed
from tests.support.objects import CPU, V6E_2X2, pod
from tests.support.scenarios import summary

NODE = "cpu-np-n0"


def lab(cluster: Cluster, *args: str, check: bool = True) -> Completed:
    return cluster.cli("lab", *args, "--dir", cluster.lab.root, check=check)


def wait_phase(cluster: Cluster, name: str, phase: str) -> Object:
    cluster.wait_for(lambda: cluster.get("Pod", name)["status"]["phase"] == phase)
    return cluster.get("Pod", name)


@pytest.fixture
def cluster(bare_cluster: Cluster) -> Cluster:
    """With one running pod, which a finalizer keeps in view as a Job's would."""
    bare_cluster.add_pools(CPU)
    train = pod("train")
    train["metadata"]["finalizers"] = ["example.com/keep"]
    bare_cluster.create(train)
    wait_phase(bare_cluster, "train", "Running")
    return bare_cluster


def test_a_reclaimed_pool_loses_its_nodes_and_marks_its_pods(cluster: Cluster) -> None:
    lab(cluster, "reclaim-pool", "cpu-np")
    assert cluster.nodes() == []
    assert condition(wait_phase(cluster, "train", "Failed"), "DisruptionTarget")["reason"] == "TerminationByKubelet"
    lab(cluster, "restore-pool", "cpu-np")
    assert cluster.nodes() == [NODE]


def test_a_restored_node_is_not_ready_at_first_and_gets_its_chips_last(bare_cluster):
    cluster, name = bare_cluster, "v6e-2x2-n0"
    cluster.add_pools(V6E_2X2)
    lab(cluster, "reclaim-pool", "v6e-2x2")
    since = cluster.latest_version()
    lab(cluster, "restore-pool", "v6e-2x2")
    cluster.wait_for(lambda: cluster.get("Node", name)["status"]["allocatable"]["google.com/tpu"])

    def state(node):
        tainted = any(taint["key"] == NOT_READY for taint in node["spec"]["taints"])
        return condition(node, "Ready")["status"], tainted, node["status"]["allocatable"].get("google.com/tpu")

    states = [state(node) for node in cluster.versions("Node", since)]
    assert states == [("False", True, None), ("True", True, None), ("True", False, None), ("True", False, "4")]


def test_a_reboot_ends_the_containers_and_changes_the_boot_id(cluster):
    lab(cluster, "reboot-node", NODE)
    assert summary(wait_phase(cluster, "train", "Failed")) == "Failed | main Unknown 255 | Initialized"
    assert cluster.get("Node", NODE)["status"]["nodeInfo"]["bootID"]


@pytest.mark.parametrize(
    "order", [("fill-disk", "break-node", "reboot-node"), ("reboot-node", "fill-disk", "break-node")]
)
def test_faults_outlast_a_reboot(cluster, order):
    cluster.set_fleet(bootSeconds=0.3)
    for fault in order:
        lab(cluster, fault, NODE)

    def taints():
        return condition_taints(cluster.get("Node", NODE))

    cluster.holds(lambda: taints() == {NOT_READY, DISK_PRESSURE}, 0.8)
    lab(cluster, "repair-node", NODE)
    cluster.create(pod("new"))
    wait_phase(cluster, "new", "Running")


def test_a_full_disk_evicts_pods_and_keeps_new_ones_away_until_repaired(cluster):
    lab(cluster, "fill-disk", NODE)
    assert wait_phase(cluster, "train", "Failed")["status"]["reason"] == "Evicted"
    cluster.create(pod("new"))
    cluster.wait_for(lambda: "taint" in condition(cluster.get("Pod", "new"), "PodScheduled")["message"])
    lab(cluster, "repair-node", NODE)
    wait_phase(cluster, "new", "Running")


def test_a_pod_that_was_not_evicted_is_ready_again_after_the_repair(cluster):
    lab(cluster, "break-node", NODE, "--no-evict")
    assert condition(cluster.get("Pod", "train"), "Ready")["status"] == "False"
    lab(cluster, "repair-node", NODE)
    assert condition(cluster.get("Pod", "train"), "Ready")["status"] == "True"


def test_pods_of_an_unreachable_node_end_only_when_it_is_repaired(cluster: Cluster) -> None:
    lab(cluster, "break-node", NODE, "--unreachable")
    evicted = cluster.get("Pod", "train")
    assert "deletionTimestamp" in evicted["metadata"]
    assert condition(evicted, "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    cluster.holds(lambda: cluster.get("Pod", "train")["status"]["phase"] == "Running", 0.5)

    lab(cluster, "repair-node", NODE)
    assert condition(wait_phase(cluster, "train", "Failed"), "DisruptionTarget")["status"] == "True"
    assert not cluster.get("Node", NODE)["spec"].get("taints")


def test_pods_of_a_deleted_node_are_collected(cluster: Cluster) -> None:
    cluster.delete("Node", NODE)
    assert condition(wait_phase(cluster, "train", "Failed"), "DisruptionTarget")["reason"] == "DeletionByPodGC"


def test_an_evicted_pod_is_marked_as_disrupted(cluster: Cluster) -> None:
    cluster.faults.evict_pod("train")
    assert condition(wait_phase(cluster, "train", "Failed"), "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"


def test_a_pod_runs_out_of_memory_once(cluster: Cluster) -> None:
    lab(cluster, "fail-pod", "train", "-n", cluster.namespace, "--oom")
    end = wait_phase(cluster, "train", "Failed")["status"]["containerStatuses"][0]["state"]["terminated"]
    assert (end["reason"], end["exitCode"]) == ("OOMKilled", 137)
    assert "already ended" in lab(cluster, "fail-pod", "train", "-n", cluster.namespace, check=False).stderr


def test_a_node_rejects_new_pods_and_keeps_the_old(cluster: Cluster) -> None:
    lab(cluster, "reject-pods", NODE)
    cluster.create(pod("new"))
    assert wait_phase(cluster, "new", "Failed")["status"]["reason"] == "UnexpectedAdmissionError"
    assert cluster.get("Pod", "train")["status"]["phase"] == "Running"


def test_a_refused_image_holds_a_pod_until_it_is_allowed(cluster: Cluster) -> None:
    lab(cluster, "refuse-image", IMAGE)
    cluster.create(pod("new"))
    cluster.wait_for(lambda: "ImagePullBackOff" in summary(cluster.get("Pod", "new")))
    lab(cluster, "allow-image", IMAGE)
    wait_phase(cluster, "new", "Running")


def test_a_wrong_name_gets_the_right_ones(cluster: Cluster) -> None:
    assert "Its pools: cpu-np." in lab(cluster, "stock-out", "gpu", check=False).stderr
    for name in ("nope", ""):
        assert "See `kubectl get nodes`" in lab(cluster, "fill-disk", name, check=False).stderr
        assert "See `kubectl get pods" in lab(cluster, "fail-pod", name, check=False).stderr
    assert "permission" in lab(cluster, "google-error", "compute", "teapot", check=False).stderr
