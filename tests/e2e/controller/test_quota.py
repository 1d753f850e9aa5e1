"""Our flavors and queues follow the hardware."""

import pytest

from slicewright.lab.api import condition
from tests.support.checks import (
    GKE,
    OURS,
    TOPOLOGY,
    all_active,
    counts,
    pinning_keys,
    priority_class,
    quotas,
    running_pools,
    wait_quota,
    wait_status,
)
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4, jobset
from tests.support.versions import fails_with

QUEUE = "slicewright-tpu-v6e-slice"


def test_quota_is_the_whole_slices_that_exist(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 2}, V6E_2X2 | {"nodes": 3})
    wait_quota(cluster, 32, 12)
    cluster.delete("Node", "v6e-4x4-0-n1")
    wait_quota(cluster, 16, 12)
    cluster.faults.break_node("v6e-2x2-n0")
    wait_quota(cluster, 16, 8)
    cluster.faults.repair_node("v6e-2x2-n0")
    wait_quota(cluster, 16, 12)


def test_stale_objects_go_and_the_queue_stays_active_throughout(cluster):
    cluster.add_pools(V6E_4X4)
    cluster.submit("train", accelerator="v6e-16")
    cluster.wait_job("train", "Running")
    since = condition(cluster.get("ClusterQueue", QUEUE), "Active")["lastTransitionTime"]
    cluster.holds(lambda: all_active(cluster), 1.1)  # so that any later transition shows as another time
    for _ in range(3):
        cluster.add_pools(V6E_2X2)
        wait_quota(cluster, 16, 4)
        cluster.remove_pools("v6e-2x2")
        cluster.wait_for(lambda: len(cluster.list("ResourceFlavor")) == len(cluster.list("Topology")) == 1)
    assert condition(cluster.get("ClusterQueue", QUEUE), "Active")["lastTransitionTime"] == since
    cluster.delete("AcceleratorJob", "train")
    cluster.remove_pools("v6e-4x4")
    kinds = ("ClusterQueue", "LocalQueue", "ResourceFlavor", "Topology")
    cluster.wait_for(lambda: not any(cluster.list(kind) for kind in kinds))


@pytest.mark.parametrize("left", [(16,), ()], ids=["some nodes", "every node"])
def test_quota_follows_nodes_that_went_while_the_watch_was_down(cluster, left):
    cluster.add_pools(V6E_4X4, V6E_2X2)
    wait_quota(cluster, 16, 4)
    with cluster.proxy.watches_down("nodes"):
        cluster.remove_pools("v6e-2x2", *([] if left else ["v6e-4x4"]))
    wait_quota(cluster, *left)


def test_no_job_is_placed_on_a_broken_slice(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 3})
    cluster.patch("Node", "v6e-4x4-0-n2", {"spec": {"unschedulable": True}})
    cluster.faults.break_node("v6e-4x4-1-n0")
    wait_quota(cluster, 32)
    cluster.submit("first", accelerator="v6e-16")
    assert running_pools(cluster, "first") == {"v6e-4x4-2"}
    cluster.submit("second", accelerator="v6e-16")
    cluster.wait_job("second", "Queued", "HardwareBusy")
    assert not cluster.pods("second")
    cluster.patch("Node", "v6e-4x4-0-n2", {"spec": {"unschedulable": False}})
    assert running_pools(cluster, "second") == {"v6e-4x4-0"}


def test_drift_is_repaired(cluster):
    cluster.add_pools(V6E_4X4)
    wait_quota(cluster, 16)
    (flavor,) = quotas(cluster)
    before = cluster.get("ClusterQueue", QUEUE)["spec"], cluster.get("ResourceFlavor", flavor)["spec"]

    def repaired():
        return (cluster.get("ClusterQueue", QUEUE)["spec"], cluster.get("ResourceFlavor", flavor)["spec"]) == before

    quota = {"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": "99"}
    cluster.patch("ClusterQueue", QUEUE, [quota])
    cluster.patch("ClusterQueue", QUEUE, {"spec": {"namespaceSelector": {"matchLabels": {"a": "b"}}}})
    cluster.patch("ResourceFlavor", flavor, {"spec": {"nodeTaints": None}})
    cluster.wait_for(repaired)
    for kind, name in (("ResourceFlavor", flavor), ("ClusterQueue", QUEUE)):
        uid = cluster.get(kind, name)["metadata"]["uid"]
        cluster.delete(kind, name)
        cluster.wait_for(lambda kind=kind, name=name, uid=uid: cluster.get(kind, name)["metadata"]["uid"] != uid)
        cluster.wait_for(lambda: repaired() and all_active(cluster))


@fails_with("kueue", "v0.17.0", reason="It matches a pod against the label keys of all flavors in the queue.")
def test_a_frozen_flavor_with_a_stale_key_gets_a_successor_and_evicts_nobody(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 2})
    wait_quota(cluster, 32)
    (name,) = quotas(cluster)
    flavor, queue = cluster.get("ResourceFlavor", name), cluster.get("ClusterQueue", QUEUE)
    cluster.operator.stop()
    cluster.delete("ClusterQueue", QUEUE)
    cluster.delete("ResourceFlavor", name)
    cluster.wait_gone("ResourceFlavor", name)
    flavor["spec"]["nodeLabels"][TOPOLOGY] = "4x4"
    for obj in (flavor, queue):
        metadata = {key: obj["metadata"][key] for key in ("name", "labels")}
        cluster.create({"kind": obj["kind"], "metadata": metadata, "spec": obj["spec"]})
    # The job is admitted to the stale flavor while the operator cannot replace it.
    with cluster.proxy.refuse(503, "later", method="WRITE", path="resourceflavors|clusterqueues"):
        old = _job_on_flavor(cluster, name)
        cluster.operator.start()
    cluster.wait_for(lambda: quotas(cluster) == {name: 0, f"{name}-2": 32})
    cluster.proxy.forget()
    cluster.submit("new", accelerator="v6e-16")
    assert running_pools(cluster, "new").isdisjoint(pod["spec"]["nodeName"].rpartition("-n")[0] for pod in old)
    assert [pod["metadata"]["uid"] for pod in cluster.wait_pods("old", 4)] == [pod["metadata"]["uid"] for pod in old]
    assert not cluster.proxy.writes("resourceflavors")
    cluster.finish_pods("old")
    cluster.wait_gone("ResourceFlavor", name)
    assert not pinning_keys(cluster)


def test_a_flavor_goes_although_its_queue_was_slow_to_go(cluster):
    cluster.add_pools(V6E_4X4)
    wait_quota(cluster, 16)
    slow = [{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/slow"}]
    cluster.wait_for(lambda: cluster.get("ClusterQueue", QUEUE)["metadata"]["finalizers"])
    cluster.patch("ClusterQueue", QUEUE, slow)

    cluster.remove_pools("v6e-4x4")
    cluster.wait_for(lambda: cluster.get("ClusterQueue", QUEUE)["metadata"]["finalizers"] == ["example.com/slow"])
    cluster.holds(lambda: cluster.list("ResourceFlavor"), 1)
    cluster.patch("ClusterQueue", QUEUE, {"metadata": {"finalizers": None}})
    cluster.wait_for(lambda: not cluster.list("ResourceFlavor"), what="the flavor to go")


def _job_on_flavor(cluster, offering):
    """A JobSet as an older release would have made it."""
    cluster.create({"kind": "LocalQueue", "metadata": {"name": "old"}, "spec": {"clusterQueue": QUEUE}})
    toleration = {"key": "slicewright.dev/offering", "value": offering, "effect": "NoSchedule"}
    old = jobset(
        "old", 4, queue="old", tpus=4, tolerations=[toleration, {"key": "google.com/tpu", "operator": "Exists"}]
    )
    metadata = old["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["metadata"]
    metadata["annotations"] = {"kueue.x-k8s.io/podset-required-topology": GKE + "gke-nodepool"}
    cluster.create(old)
    return cluster.wait_pods("old", 4)


def test_cpu_memory_and_storage_never_lack_quota(cluster):
    cluster.add_pools(V6E_4X4)
    requests = {"cpu": "100", "memory": "500Gi", "ephemeral-storage": "10Gi"}
    cluster.submit("train", accelerator="v6e-16", resources={"requests": requests})
    cluster.wait_job("train", "Running")


def test_scattered_gpus_admit_no_large_pod_and_block_no_small_one(cluster):
    cluster.add_pools(A3_HIGH | {"nodes": 4})
    cluster.submit("busy", accelerator="h100-80gb", gpusPerNode=6, nodes=4)
    cluster.wait_job("busy", "Running")
    cluster.submit("large", accelerator="h100-80gb-8")
    job = cluster.wait_job("large", "Queued", "HardwareBusy", message="largest gap on one host is 2 GPUs")
    created = job["status"]["attempts"][0]["queuedAt"]
    cluster.holds(lambda: not cluster.pods("large"), 1.1)
    cluster.submit("small", accelerator="h100-80gb-1")
    assert cluster.wait_job("small", "Running")["status"]["attempts"][0]["queuedAt"] > created
    cluster.wait_job("large", "Queued", "HardwareBusy", message="overtaken by 1 later job")
    assert sum("admission" in each.get("status", {}) for each in cluster.list("Workload")) == 2


def test_a_waiting_tpu_job_blocks_no_gpu_job(cluster):
    cluster.add_pools(V6E_2X2, A3_HIGH)
    cluster.submit("first", accelerator="v6e-4")
    cluster.wait_job("first", "Running")
    cluster.submit("second", accelerator="v6e-4")
    cluster.wait_job("second", "Queued")
    cluster.submit("gpu", accelerator="h100-80gb-8")
    cluster.wait_job("gpu", "Running")


def test_the_phase_is_right_through_preemption_and_only_the_same_shape_is_preempted(cluster):
    cluster.add_pools(V6E_4X4, V6E_2X2)
    priority_class(cluster, "urgent", 1000)
    for name, accelerator in (("low", "v6e-16"), ("small", "v6e-4")):
        cluster.submit(name, accelerator=accelerator)
        cluster.wait_job(name, "Running")
    cluster.submit("high", accelerator="v6e-16", priority="urgent")
    cluster.wait_job("low", "Queued", "Preempted")
    cluster.finish_pods("high")
    wait_status(cluster, "low", disruptions=1)
    cluster.finish_pods("low")
    cluster.kubectl("wait", "--for=condition=Complete", "ajob/low", "--timeout=60s")
    assert (counts(cluster.job("low")), counts(cluster.job("small"))) == ((0, 1), (0, 0))


@pytest.mark.operator("--namespace-selector", "ml in (yes, always)")
def test_local_queues_appear_only_within_the_namespace_selector(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Pending", "NamespaceNotAllowed")
    assert not cluster.list("LocalQueue")
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {"ml": "yes"}}})
    cluster.wait_job("train", "Running")
    assert [queue["metadata"]["name"] for queue in cluster.list("LocalQueue", labels=OURS)] == [QUEUE]
