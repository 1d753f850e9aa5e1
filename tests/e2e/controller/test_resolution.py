"""What a name and the cluster's nodes resolve to, and what is said when they do not."""

from tests.support.checks import GKE, TOPOLOGY, pools_of, running_pools, wait_quota
from tests.support.objects import V6E_2X2, V6E_4X4


def test_what_can_never_work_fails_at_once_and_creates_nothing(cluster):
    cluster.add_pools(V6E_4X4)
    cases = {
        "name": ({"accelerator": "v9z-16"}, "UnknownAccelerator", "this cluster has tpu-v6e-slice"),
        "size": ({"accelerator": "v6e-17"}, "InvalidTopology", "v6e-16 or v6e-32"),
        "shape": ({"accelerator": "v6e", "topology": "3x5"}, "InvalidTopology", "4x4"),
        "words": ({"accelerator": "v6e", "topology": "large"}, "InvalidTopology", "Write it as 4x4"),
        "sides": ({"accelerator": "v5p", "topology": "4x4x6"}, "InvalidTopology", "multiple of 4"),
        "order": ({"accelerator": "v5p", "topology": "8x4x4"}, "InvalidTopology", "4x4x8"),
        "flat": ({"accelerator": "v5p", "topology": "4x4"}, "InvalidTopology", "2x2x1"),
        "gpu": ({"accelerator": "l4", "topology": "2x2"}, "InvalidSpec", "is no TPU"),
    }
    for name, (spec, _, _) in cases.items():
        cluster.submit(name, **spec)
    for name, (_, reason, words) in cases.items():
        cluster.wait_job(name, "Failed", reason, message=words)
    assert not cluster.list("JobSet")
    assert not cluster.list("LocalQueue")


def test_a_job_for_absent_hardware_waits_and_starts_when_it_appears(cluster):
    cluster.submit("train", accelerator="v6e-16", topology="")
    cluster.wait_job("train", "Pending", "NoMatchingHardware", message="--gke-cluster")
    assert not cluster.list("JobSet")
    cluster.add_pools(V6E_4X4)
    cluster.wait_job("train", "Running")


def test_the_label_value_is_the_one_on_the_nodes(cluster):
    cluster.add_pools({"name": "v5e", "machineType": "ct5lp-hightpu-4t", "topology": "4x4", "count": 2})
    for name in ("v5e", "v5litepod-16"):
        cluster.submit(name, accelerator=name)
        for pod in cluster.wait_pods(name, 4):
            assert pod["spec"]["nodeSelector"][GKE + "gke-tpu-accelerator"] == "tpu-v5-lite-podslice"


def test_a_shape_that_follows_the_rule_needs_no_table(cluster):
    cluster.add_pools({"name": "v5p", "machineType": "ct5p-hightpu-4t", "topology": "4x4x12"})
    cluster.submit("train", accelerator="v5p", topology="4x4x12")
    pods = cluster.wait_pods("train", 48)
    assert {pod["spec"]["containers"][0]["resources"]["limits"]["google.com/tpu"] for pod in pods} == {"4"}


def test_eight_chips_run_on_one_host_or_two(cluster):
    cluster.add_pools({"name": "one", "machineType": "ct6e-standard-8t", "topology": "2x4"})
    cluster.submit("first", accelerator="v6e-8")
    assert pools_of(cluster.wait_pods("first", 1)) == {"one"}
    cluster.submit("second", accelerator="v6e-8")
    cluster.wait_job("second", "Queued")
    cluster.add_pools({"name": "two", "machineType": "ct6e-standard-4t", "topology": "2x4"})
    assert pools_of(cluster.wait_pods("second", 2)) == {"two"}


def test_several_shapes_are_listed_and_an_edit_picks_one(cluster):
    cluster.add_pools(V6E_2X2, V6E_4X4)
    wait_quota(cluster, 4, 16)
    cluster.submit("train", accelerator="v6e")
    cluster.wait_job("train", "Pending", "AmbiguousTopology", message="one of: 2x2, 4x4")
    cluster.edit("train", topology="4x4")
    assert running_pools(cluster, "train") == {"v6e-4x4"}


def test_hardware_that_the_catalog_lacks_works_from_its_labels(cluster):
    cluster.submit("tpu", accelerator="tpu-v9-ultra-pod-slice")
    cluster.wait_job("tpu", "Pending", "NoMatchingHardware")
    cluster.add_pools(
        {
            "name": "v9",
            "machineType": "ct9-big-2t",
            "accelerator": "tpu-v9-ultra-pod-slice",
            "chips": 2,
            "topology": "2x3",
        },
        {"name": "z1", "machineType": "z1-big-3g", "accelerator": "nvidia-z100-pro-max", "chips": 3},
    )
    cluster.submit("gpu", accelerator="nvidia-z100-pro-max")
    assert cluster.wait_job("tpu", "Running")["status"]["resolved"]["hostsPerSlice"] == 3
    assert cluster.wait_job("gpu", "Running")["status"]["resolved"]["chipsPerHost"] == 3


def test_a_shape_that_only_its_nodes_vouch_for_outlasts_their_loss(cluster):
    cluster.add_pools(V6E_4X4 | {"topology": "2x8"})
    wait_quota(cluster, 16)
    cluster.submit("train", accelerator="v6e", topology="2x8")
    cluster.wait_job("train", "Running")
    cluster.faults.reclaim_pool("v6e-4x4")
    cluster.wait_job("train", "Pending", "NoMatchingHardware")
    cluster.faults.restore_pool("v6e-4x4")
    cluster.wait_job("train", "Running")


def test_garbled_nodes_are_set_aside_reported_and_harm_nothing(cluster):
    faults = {"none": {TOPOLOGY: None}, "junk": {TOPOLOGY: "4xfour"}, "bare": {GKE + "gke-tpu-accelerator": None}}
    cluster.add_pools(V6E_4X4, *(V6E_2X2 | {"name": name, "labels": marks} for name, marks in faults.items()))
    cluster.submit("good", accelerator="v6e-16")
    cluster.submit("small", accelerator="v6e-4")
    cluster.wait_job("good", "Running")
    cluster.wait_job("small", "Pending", "NoMatchingHardware", message="3 nodes set aside")
    wait_quota(cluster, 16)
    event, *_ = cluster.wait_for(lambda: cluster.events("junk-n0", "default"))
    assert (event["reason"], "'4xfour'" in event["message"]) == ("NodeSetAside", True)


def test_a_pod_too_large_for_its_host_says_so(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", resources={"requests": {"memory": "2Ti"}})
    cluster.wait_job("train", "Pending", "PodTooLarge", message="2048Gi of memory")
    assert not cluster.list("JobSet")


def test_a_job_larger_than_the_cluster_says_so_and_holds_nothing(cluster):
    cluster.add_pools(V6E_4X4)
    cluster.submit("train", accelerator="v6e-16", slices=2)
    cluster.wait_job(
        "train", "Pending", "ExceedsCapacity", message="needs 2 v6e 4x4 slices, and the cluster can hold 1"
    )
    assert not cluster.list("JobSet")
