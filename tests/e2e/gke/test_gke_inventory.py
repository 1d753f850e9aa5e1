"""Pools that have no nodes, read from GKE's API."""

import pytest

from slicewright.lab.api import condition
from tests.support.checks import (
    EXCLUSIVE,
    GKE,
    TOPOLOGY,
    all_active,
    pinning_keys,
    quotas,
    running_pools,
    template,
    wait_quota,
)
from tests.support.objects import A3_HIGH, A3_MEGA, V6E_2X2, V6E_4X4

ZONES = ["us-central1-a", "us-central1-b", "us-central1-c"]
AT_ZERO = V6E_4X4 | {"autoscaling": {"max": 4}}
GPU = "nvidia.com/gpu"


def use_gke(cluster):
    cluster.use_gke("--gke-interval", "0.3")


def test_a_pool_at_zero_is_revealed_admitted_and_woken(cluster):
    cluster.add_pools(AT_ZERO | {"outOfStock": True})
    cluster.submit("train", accelerator="v6e-16")
    cluster.wait_job("train", "Pending", "NoMatchingHardware", message="--gke-cluster flag would reveal pools scaled")
    use_gke(cluster)
    job = cluster.wait_job("train", "Starting", "WaitingForNodes", message="0 of 4 pods placed")
    assert condition(job, "Admitted")["status"] == "True"
    assert template(cluster, "train")["metadata"]["annotations"][EXCLUSIVE] == GKE + "gke-nodepool"
    before = quotas(cluster)
    cluster.faults.restock("v6e-4x4")
    assert running_pools(cluster, "train") == {"v6e-4x4"}
    assert quotas(cluster) == before
    assert not pinning_keys(cluster)


def test_pools_are_counted_by_their_own_zones_and_limits(cluster):
    cluster.set_fleet(zones=ZONES, pools=[A3_HIGH | {"zones": ZONES, "autoscaling": {"totalMax": 4}}])
    use_gke(cluster)
    wait_quota(cluster, 32, resource=GPU)
    cluster.add_pools(A3_HIGH | {"zones": ZONES, "autoscaling": {"max": 4}})
    wait_quota(cluster, 96, resource=GPU)
    # One zone in a cluster of three, and a fixed pool that has been resized since it was made.
    cluster.add_pools(A3_HIGH | {"zones": ZONES[:1], "autoscaling": {"max": 4}}, A3_MEGA | {"nodes": 3})
    cluster.delete("Node", "a3-mega-n0")
    wait_quota(cluster, 32, 16, resource=GPU)


def test_a_shape_held_in_a_workload_policy_is_found_and_the_policy_is_selected(cluster):
    pool = {"name": "x7", "machineType": "tpu7x-standard-4t", "topology": "2x2x2", "workloadPolicy": "my-policy"}
    gpus = A3_HIGH | {"workloadPolicy": "compact", "autoscaling": {"max": 1}}
    cluster.add_pools(pool | {"autoscaling": {"max": 2}}, gpus)
    use_gke(cluster)
    cluster.submit("tpu", accelerator="tpu7x")
    cluster.submit("gpu", accelerator="h100-80gb")
    assert cluster.wait_job("tpu", "Running")["status"]["resolved"]["topology"] == "2x2x2"
    pod = cluster.pods("tpu")[0]
    assert pod["spec"]["nodeSelector"][GKE + "placement-policy-name"] == "my-policy"
    assert GKE + "gke-tpu-slice-topology" not in pod["metadata"]["annotations"]
    assert running_pools(cluster, "gpu") == {"a3-high"}
    assert TOPOLOGY not in cluster.pods("gpu")[0]["spec"]["nodeSelector"]
    assert EXCLUSIVE not in cluster.pods("gpu")[0]["metadata"]["annotations"]


def test_fixed_and_autoscaled_pools_of_one_shape_keep_to_their_own_quota(cluster):
    cluster.add_pools(V6E_4X4 | {"name": "fixed"}, AT_ZERO | {"name": "scaled"})
    use_gke(cluster)
    wait_quota(cluster, 16, 16)
    for name, pool in (("first", "fixed"), ("second", "scaled")):
        cluster.submit(name, accelerator="v6e-16")
        assert running_pools(cluster, name) == {pool}
    cluster.finish_pods("second")
    cluster.wait_job("second", "Succeeded")
    cluster.faults.break_node("fixed-n0")
    cluster.wait_for(
        lambda: cluster.job("first")["status"]["disruptions"] and running_pools(cluster, "first") == {"scaled"}
    )


def test_an_autoscaled_pool_with_a_broken_node_is_avoided(cluster):
    cluster.add_pools(AT_ZERO | {"count": 2, "nodes": 4})
    cluster.patch("Node", "v6e-4x4-0-n3", {"spec": {"unschedulable": True}})
    use_gke(cluster)
    cluster.wait_for(lambda: not cluster.list("Topology"))
    cluster.submit("train", accelerator="v6e-16")
    assert running_pools(cluster, "train") == {"v6e-4x4-1"}
    affinity = template(cluster, "train")["spec"]["template"]["spec"]["affinity"]
    assert "v6e-4x4-0" not in repr(affinity)


def test_auto_provisioning_builds_any_shape_within_its_limit(cluster):
    cluster.set_fleet(pools=[V6E_2X2], autoProvisioning={"limits": {"tpu-v6e-slice": 36, "nvidia-l4": 2}})
    use_gke(cluster)
    wait_quota(cluster, 4, 32)
    cluster.submit("large", accelerator="v6e-32", capacity="Spot")
    cluster.submit("huge", accelerator="v6e-64")
    cluster.submit("gpu", accelerator="l4-2")
    (pool,) = running_pools(cluster, "large")
    assert cluster.get("Node", cluster.nodes(pool)[0])["metadata"]["labels"][GKE + "gke-spot"] == "true"
    cluster.wait_job("huge", "Pending", "ExceedsCapacity")
    cluster.wait_job("gpu", "Running")
    cluster.submit("more", accelerator="v6e-16")
    cluster.wait_job("more", "Queued", "HardwareBusy")
    assert sorted(quotas(cluster).values()) == [4, 32]


def test_autopilot_offers_the_whole_catalog(cluster):
    cluster.set_fleet(autopilot=True)
    use_gke(cluster)
    cluster.submit("tpu", accelerator="v5litepod-16")
    cluster.submit("gpu", accelerator="a100-80gb-2")
    assert cluster.wait_job("tpu", "Running")["status"]["resolved"]["hostsPerSlice"] == 4
    assert cluster.wait_job("gpu", "Running")["status"]["resolved"]["machineType"] == "a2-ultragpu-2g"
    assert all_active(cluster)


def test_each_way_that_google_says_no_has_its_own_message_and_live_nodes_go_on(cluster):
    cluster.add_pools(V6E_2X2, AT_ZERO)
    cluster.google_error("container", "permission")
    use_gke(cluster)
    cluster.submit("live", accelerator="v6e-4")
    cluster.submit("zero", accelerator="v6e-16")
    cluster.wait_job("live", "Running")
    message = cluster.wait_job("zero", "Pending", "InventoryUnknown", message="container.clusters.get")["status"][
        "message"
    ]
    assert "roles/container.clusterViewer" in message
    assert "gcloud projects add-iam-policy-binding" in message
    seen = {message}
    for error in ("api-disabled", "not-found", "unauthenticated", "rate-limit", "outage"):
        cluster.google_error("container", error)
        seen.add(cluster.wait_for(lambda: ({cluster.job("zero")["status"]["message"]} - seen).pop()))
    cluster.google_error("container", "permission-upper-case")
    cluster.wait_job("zero", "Pending", message="container.clusters.get")
    cluster.google_error("container", None)
    cluster.wait_job("zero", "Running")


@pytest.mark.parametrize("error", ["outage", "hang"])
def test_a_failed_read_shrinks_no_quota_even_after_a_restart(cluster, error):
    cluster.set_fleet(pools=[AT_ZERO], autoProvisioning={"limits": {"nvidia-l4": 2}})
    use_gke(cluster)
    wait_quota(cluster, 16)
    wait_quota(cluster, 2, resource=GPU)
    cluster.google_error("container", error)
    cluster.operator.stop()
    cluster.proxy.forget()
    use_gke(cluster)
    cluster.submit("train", accelerator="v6e-16")
    cluster.wait_job("train", "Running")
    assert not cluster.proxy.writes("clusterqueues|resourceflavors")


def test_a_policy_that_cannot_be_read_shrinks_no_quota_and_is_not_taken_for_absent(cluster):
    pool = {"machineType": "tpu7x-standard-4t", "topology": "2x2x2", "workloadPolicy": "p", "autoscaling": {"max": 2}}
    cluster.add_pools(pool | {"name": "known"})
    use_gke(cluster)
    wait_quota(cluster, 8)
    cluster.operator.stop()
    cluster.google_error("compute", "permission")
    cluster.add_pools(pool | {"name": "new", "topology": "2x2x4", "workloadPolicy": "q", "autoscaling": {"max": 4}})
    use_gke(cluster)
    cluster.submit("train", accelerator="tpu7x-2x2x4")
    cluster.wait_job("train", "Pending", "InventoryUnknown", message="workload policy q")
    assert list(quotas(cluster).values()) == [8]


def test_zones_confine_a_job_and_are_checked_before_anything_is_created(cluster):
    offered = {ZONES[0]: ["a3-highgpu-8g"], ZONES[1]: ["a3-highgpu-8g", "a3-megagpu-8g"], ZONES[2]: []}
    pools = [A3_HIGH | {"name": f"in-{zone[-1]}", "zones": [zone]} for zone in ZONES[:2]]
    cluster.set_fleet(zones=ZONES, machineTypes=offered, pools=pools)
    use_gke(cluster)
    cluster.submit("nowhere", accelerator="h100-mega-80gb-8", zones=[ZONES[0], ZONES[2]])
    message = cluster.wait_job("nowhere", "Failed", "MachineTypeNotInZones")["status"]["message"]
    assert message == (
        "a3-megagpu-8g is not offered in us-central1-a, us-central1-c. It is offered in us-central1-b; "
        'see: gcloud compute machine-types list --filter="name=a3-megagpu-8g"'
    )
    assert not cluster.list("JobSet")
    cluster.edit("nowhere", zones=[ZONES[1]])
    cluster.wait_job("nowhere", "Pending", "NoMatchingHardware")
    cluster.submit("b", accelerator="h100-80gb-8", zones=[" US-Central1-B", ZONES[2]])
    assert running_pools(cluster, "b") == {"in-b"}
    cluster.submit("b-too", accelerator="h100-80gb-8", zones=[ZONES[1]])
    cluster.wait_job("b-too", "Queued", "HardwareBusy")


def test_a_zone_check_that_cannot_be_made_is_mentioned_and_the_job_goes_on(cluster):
    cluster.set_fleet(autoProvisioning={"limits": {"nvidia-l4": 2}, "outOfStock": True})
    cluster.google_error("compute", "permission")
    use_gke(cluster)
    cluster.submit("train", accelerator="l4-1", zones=[ZONES[0]])
    job = cluster.wait_job("train", "Starting", "WaitingForNodes", message="compute.machineTypes")
    assert condition(job, "ZonesUnchecked")["status"] == "True"


def test_sixty_offerings_leave_every_queue_active(cluster):
    kinds = [{}, {"capacity": "Spot"}, {"capacity": "FlexStart"}, *({"reservation": f"r{n}"} for n in range(7))]
    machines = [
        *({"machineType": "ct6e-standard-4t", "topology": shape} for shape in ("2x2", "2x4")),
        *({"machineType": name} for name in ("g2-standard-4", "g2-standard-24", "a3-highgpu-8g", "a2-highgpu-1g")),
    ]
    pools = [machine | kind for machine in machines for kind in kinds]
    scaled = {"autoscaling": {"max": 2}}
    cluster.add_pools(*(pool | {"name": f"p{n}"} | (scaled if n % 2 else {}) for n, pool in enumerate(pools)))
    use_gke(cluster)
    cluster.wait_for(lambda: len(quotas(cluster) | quotas(cluster, GPU)) == 60 and all_active(cluster))
    for queue in cluster.list("ClusterQueue"):
        assert len(queue["spec"]["resourceGroups"][0]["flavors"]) <= 16
    cluster.submit("tpu", accelerator="v6e-8", reservation="r6")
    cluster.submit("gpu", accelerator="l4-2", reservation="r5")
    assert (running_pools(cluster, "tpu"), running_pools(cluster, "gpu")) == ({"p19"}, {"p38"})
    assert {condition(queue, "Active")["status"] for queue in cluster.list("LocalQueue")} == {"True"}
