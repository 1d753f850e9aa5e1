"""Capacity types, sub-slices, and parts of GPUs."""

from tests.support.checks import (
    EXCLUSIVE,
    GKE,
    TOPOLOGY,
    all_active,
    outcomes,
    pools_of,
    running_pools,
    wait_quota,
)
from tests.support.objects import A3_HIGH, CPU, CUBES, V6E_2X2, V6E_4X4, tpu_queue

SPOT = V6E_2X2 | {"name": "spot", "capacity": "Spot"}
RESERVED = V6E_2X2 | {"name": "reserved", "reservation": "mine"}


def labels_of(cluster, pods, key):
    return {cluster.get("Node", pod["spec"]["nodeName"])["metadata"]["labels"][GKE + key] for pod in pods}


def test_each_capacity_type_lands_on_its_own_pool(cluster):
    tainted = SPOT | {"taints": [{"key": GKE + "gke-spot", "value": "true"}]}
    cluster.add_pools(tainted, RESERVED, V6E_2X2, V6E_2X2 | {"name": "flex", "capacity": "FlexStart"})
    for capacity, pool in (
        ("Spot", "spot"),
        ("OnDemand", "v6e-2x2"),
        ("FlexStart", "flex"),
        ("Reservation", "reserved"),
    ):
        cluster.submit(pool, accelerator="v6e-4", capacity=capacity)
        assert running_pools(cluster, pool) == {pool}
        assert cluster.job(pool)["status"]["resolved"]["capacity"] == capacity
    assert GKE + "gke-queued" not in cluster.pods("flex")[0]["spec"]["nodeSelector"]


def test_on_demand_never_lands_on_idle_spot(cluster):
    cluster.add_pools(SPOT | {"nodes": 3}, V6E_2X2)
    for name in ("first", "second"):
        cluster.submit(name, accelerator="v6e-4", capacity="OnDemand")
        cluster.wait_job(name, "Running" if name == "first" else "Queued")
    cluster.wait_job("second", "Queued", "HardwareBusy", message="0 of 1 are free")
    assert pools_of(cluster.list("Pod")) == {"v6e-2x2"}


def test_a_reservation_path_becomes_separate_labels(cluster):
    path = "projects/other/reservations/big/reservationBlocks/{}/reservationSubBlocks/s1"
    cluster.add_pools(
        RESERVED, *(V6E_2X2 | {"name": block, "reservation": path.format(block)} for block in ("b1", "b2"))
    )
    cluster.submit("train", accelerator="v6e-4", reservation=path.format("b2"))
    assert running_pools(cluster, "train") == {"b2"}
    selector = cluster.pods("train")[0]["spec"]["nodeSelector"]
    parts = [selector[f"{GKE}reservation-{part}"] for part in ("project", "name", "blocks", "subblocks")]
    assert parts == ["other", "big", "b2", "s1"]
    cluster.submit("by-name", accelerator="v6e-4", reservation="big")
    assert running_pools(cluster, "by-name") == {"b1"}
    cluster.submit("unknown", accelerator="v6e-4", reservation="theirs")
    cluster.wait_job("unknown", "Pending", "NoMatchingHardware", message="Reservation mine 2x2")


def test_a_job_takes_the_most_stable_offering_with_room_and_moves_while_it_waits(cluster):
    cluster.add_pools(SPOT, RESERVED, V6E_2X2)
    wait_quota(cluster, 4, 4, 4)
    cluster.wait_for(lambda: all_active(cluster))
    for name in "abc":
        cluster.submit(name, accelerator="v6e-4")
    assert [running_pools(cluster, name) for name in "abc"] == [{"reserved"}, {"v6e-2x2"}, {"spot"}]
    cluster.submit("d", accelerator="v6e-4")
    assert cluster.wait_job("d", "Queued", "HardwareBusy")["status"]["resolved"]["capacity"] == "Reservation"
    cluster.finish_pods("c")
    assert running_pools(cluster, "d") == {"spot"}
    assert outcomes(cluster.job("d")) == [("Released", "Moved"), (None, None)]
    assert len(cluster.jobsets("d")) == 1


def test_queued_flex_start_goes_through_a_provisioning_request(cluster):
    cluster.add_pools(A3_HIGH | {"queued": True, "autoscaling": {"max": 2}, "outOfStock": True})
    cluster.use_gke("--gke-interval", "0.3")
    lease = {"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "3600"}
    cluster.submit("train", metadata={"annotations": lease}, accelerator="h100-80gb-8", nodes=2, capacity="flex-start")
    cluster.wait_job("train", "Queued", "AdmissionCheckPending", message="slicewright-queued-provisioning")
    (request,) = cluster.wait_for(lambda: cluster.list("ProvisioningRequest"))
    assert request["spec"]["provisioningClassName"] == "queued-provisioning.gke.io"
    assert request["spec"]["parameters"] == {"maxRunDurationSeconds": "3600"}
    assert not cluster.pods("train")
    cluster.faults.restock("a3-high")
    assert running_pools(cluster, "train") == {"a3-high"}
    assert "autoscaling.gke.io/provisioning-request" in cluster.pods("train")[0]["spec"]["nodeSelector"]


def test_static_sub_slices_share_a_pool_and_must_be_contained(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 2, "subSlices": ["2x4"]})
    cluster.submit("wide", accelerator="v6e", topology="4x8")
    cluster.submit("tiny", accelerator="v6e-4")
    cluster.submit("whole", accelerator="v6e-16")
    (pool,) = running_pools(cluster, "whole")
    assert GKE + "gke-tpu-slice-topology" not in cluster.pods("whole")[0]["metadata"]["annotations"]
    cluster.submit("parts", accelerator="v6e-8", slices=2)
    assert len(running_pools(cluster, "parts") - {pool}) == 1
    pods = cluster.pods("parts")
    for index in "01":
        group = [pod for pod in pods if pod["metadata"]["labels"]["jobset.sigs.k8s.io/job-index"] == index]
        assert len(labels_of(cluster, group, "gke-tpu-slice-2x4-id")) == 1
    assert pods[0]["spec"]["nodeSelector"][TOPOLOGY] == "4x4"
    assert pods[0]["metadata"]["annotations"][GKE + "gke-tpu-slice-topology"] == "2x4"
    assert EXCLUSIVE not in pods[0]["metadata"]["annotations"]
    for name in ("wide", "tiny"):
        cluster.wait_job(name, "Pending", "NoMatchingHardware")


def test_an_unrelated_topology_turns_no_sub_slicing_on(cluster):
    levels = {"levels": [{"nodeLabel": GKE + "gce-topology-block"}]}
    cluster.create({"kind": "Topology", "metadata": {"name": "gpus"}, "spec": levels})
    cluster.add_pools(V6E_4X4 | {"subSlices": ["2x4"]})
    for obj in tpu_queue("team", 16):
        cluster.create(obj)
    cluster.submit("part", accelerator="v6e-8")
    cluster.wait_job("part", "Pending", "NoMatchingFlavor", message="gke-tpu-slice-2x4-id")


def test_dynamic_sub_slices_keep_off_unhealthy_partitions(cluster):
    states = {"4x4x4": "UNHEALTHY", "2x4x4/0": "UNHEALTHY"}
    cluster.add_pools(CUBES | {"partitions": ["2x4x4"], "partitionStates": states})
    wait_quota(cluster, 32)
    cluster.submit("first", accelerator="tpu7x-2x4x4")
    cluster.wait_job("first", "Running")
    pods = cluster.wait_pods("first", 8)
    assert labels_of(cluster, pods, "gke-tpu-partition-2x4x4-state") == {"HEALTHY"}
    assert len(labels_of(cluster, pods, "gke-tpu-partition-2x4x4-id")) == 1
    assert EXCLUSIVE not in pods[0]["metadata"]["annotations"]
    cluster.submit("cube", accelerator="tpu7x-4x4x4")
    cluster.wait_job("cube", "Queued", "HardwareUnhealthy", message="0 of 1 can be used")


def test_gpu_jobs_are_packed_by_sub_block(cluster):
    cluster.add_pools(A3_HIGH | {"nodes": 8, "gpuPlacement": {"hostsPerSubBlock": 4, "subBlocksPerBlock": 1}})
    for name, nodes in (("three", 3), ("four", 4)):
        cluster.submit(name, accelerator="h100-80gb-8", nodes=nodes)
        assert len(labels_of(cluster, cluster.wait_pods(name, nodes), "gce-topology-subblock")) == 1


def test_a_job_for_a_whole_gpu_never_gets_a_fraction(cluster):
    a100 = {"machineType": "a2-highgpu-1g"}
    cluster.add_pools(a100 | {"name": "mig", "mig": "1g.5gb"}, a100 | {"name": "shared", "timeSharing": 4})
    cluster.submit("whole", accelerator="a100-40gb-1")
    cluster.submit("mig", accelerator="a100-40gb", gpuShare="1g.5gb")
    cluster.submit("shared", accelerator="a100-40gb", gpuShare="time-sharing")
    assert (running_pools(cluster, "mig"), running_pools(cluster, "shared")) == ({"mig"}, {"shared"})
    cluster.wait_job("whole", "Pending", "NoMatchingHardware", message="1g.5gb")
    cluster.add_pools(a100 | {"name": "whole"})
    assert running_pools(cluster, "whole") == {"whole"}


def test_cpu_machines_work_and_an_n1_with_a_gpu_is_not_one(cluster):
    t4 = {"name": "t4", "machineType": "n1-standard-8", "gpus": {"type": "nvidia-tesla-t4", "count": 2}}
    cluster.add_pools(CPU | {"nodes": 2}, t4, {"name": "arm", "machineType": "a4x-highgpu-4g"})
    cluster.submit("cpu", accelerator="n2-standard-32", nodes=2)
    cluster.submit("t4", accelerator="t4")
    cluster.submit("n1", accelerator="n1-standard-8")
    cluster.submit("arm", accelerator="gb200-4")
    assert {pod["spec"]["nodeName"] for pod in cluster.wait_pods("cpu", 2)} == {"cpu-np-n0", "cpu-np-n1"}
    assert cluster.wait_job("t4", "Running")["status"]["resolved"]["chipsPerHost"] == 2
    cluster.wait_job("n1", "Pending", "NoMatchingHardware")
    cluster.wait_job("arm", "Running")
