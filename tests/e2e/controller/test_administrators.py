"""Living beside an administrator's own Kueue objects."""

from tests.support.checks import EXCLUSIVE, GKE, OURS, TOPOLOGY, quotas, running_pools, template, wait_quota
from tests.support.objects import A3_HIGH, CUBES, V6E_2X2, V6E_4X4, jobset, tpu_queue

V6E = {GKE + "gke-tpu-accelerator": "tpu-v6e-slice"}


def create(cluster, objects):
    return [cluster.create(obj) for obj in objects]


def test_a_topology_key_in_a_flavor_caps_a_job_at_one_cube_and_adoption_cures_it(cluster):
    # The cubes' topology label follows the slice that each last served.
    cluster.add_pools(CUBES, CUBES | {"name": "other", "block": "cube-block", "labels": {TOPOLOGY: "4x4x8"}})
    marks = {GKE + "gke-tpu-accelerator": "tpu7x", TOPOLOGY: "4x4x4"}
    create(cluster, tpu_queue("made-by-hand", 128, node_labels=marks))
    cluster.create(jobset("plain", 32, queue="made-by-hand", tpus=4))
    cluster.wait_pods("plain", 16)
    cluster.wait_pods("plain", 16, "Pending")
    cluster.delete("JobSet", "plain")

    cluster.submit("train", accelerator="tpu7x-4x4x8")
    cluster.wait_job("train", "Pending", "FlavorCapsJob", message=f"{TOPOLOGY}=4x4x4")
    assert cluster.get("ResourceFlavor", "made-by-hand")["spec"]["nodeLabels"] == marks
    cluster.kubectl("label", "resourceflavor", "made-by-hand", "slicewright.dev/adopt=true")
    assert running_pools(cluster, "train") == {"cube", "other"}
    assert cluster.get("ResourceFlavor", "made-by-hand")["spec"]["nodeLabels"] == {GKE + "gke-tpu-accelerator": "tpu7x"}


def test_a_frozen_flavor_that_cannot_be_adopted_is_reported_once(cluster):
    levels = {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
    cluster.create({"kind": "Topology", "metadata": {"name": "hosts"}, "spec": levels})
    metadata = {"name": f"frozen-{cluster.namespace}", "labels": {"slicewright.dev/adopt": "true"}}
    spec = {"nodeLabels": V6E | {TOPOLOGY: "4x4"}, "topologyName": "hosts"}
    cluster.create({"kind": "ResourceFlavor", "metadata": metadata, "spec": spec})
    cluster.wait_for(lambda: cluster.events(metadata["name"], "default"))
    cluster.add_pools(V6E_2X2)
    wait_quota(cluster, 4)
    assert [event["reason"] for event in cluster.events(metadata["name"], "default")] == ["CannotAdopt"]
    assert not cluster.proxy.writes(metadata["name"])


def test_objects_with_our_names_that_are_not_ours_are_left_alone(cluster):
    cluster.add_pools(V6E_4X4)
    wait_quota(cluster, 16)
    (name,) = quotas(cluster)
    cluster.remove_pools("v6e-4x4")
    cluster.wait_for(lambda: not cluster.list("ResourceFlavor"))
    flavor, queue, local = tpu_queue(name, 1, node_labels={GKE + "gke-tpu-accelerator": "tpu-v4-podslice"})
    queue["metadata"]["name"] = local["metadata"]["name"] = local["spec"]["clusterQueue"] = "slicewright-tpu-v6e-slice"
    for obj in (flavor, queue, local):
        obj["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
    theirs = create(cluster, (flavor, queue, local))
    cluster.add_pools(V6E_4X4)
    cluster.submit("train", accelerator="v6e-16")
    cluster.finish_pods("train")
    cluster.wait_job("train", "Succeeded")
    for obj in theirs:
        assert cluster.get(obj["kind"], obj["metadata"]["name"])["spec"] == obj["spec"]


def test_hardware_that_another_queue_hands_out_gets_no_second_quota(cluster):
    cluster.add_pools(V6E_4X4 | {"count": 2}, A3_HIGH)
    wait_quota(cluster, 32)
    flavor, queue, local = tpu_queue("team", 16, node_labels=V6E)
    create(cluster, (flavor, queue))
    wait_quota(cluster)
    cluster.submit("first", accelerator="v6e-16")
    cluster.wait_job("first", "Pending", "QueueNotFound", message="ClusterQueue team hands out")
    cluster.create(local)
    resolved = cluster.wait_job("first", "Running")["status"]["resolved"]
    assert (resolved["queue"], resolved["flavor"]) == ("team", "team")
    assert template(cluster, "first")["metadata"]["annotations"][EXCLUSIVE] == GKE + "gke-nodepool"
    cluster.submit("second", accelerator="v6e-16", queue="team")
    cluster.wait_job("second", "Queued", "HardwareBusy", message="16 google.com/tpu short of quota")
    cluster.submit("double", accelerator="v6e-16", slices=2)
    cluster.wait_job("double", "Queued", "ExceedsQuota", message="allows 16 at most")
    cluster.submit("gpu", accelerator="h100-80gb-8")
    cluster.wait_job("gpu", "Running")
    assert [each["metadata"]["name"] for each in cluster.list("ClusterQueue", labels=OURS)] == [
        "slicewright-nvidia-h100-80gb"
    ]


def test_an_administrators_queue_that_lacks_a_resource_or_flavor_is_named(cluster):
    cluster.add_pools(V6E_2X2, {"name": "v5e", "machineType": "ct5lp-hightpu-4t", "topology": "2x2"})
    create(cluster, tpu_queue("team", 16, node_labels=V6E))
    cluster.submit("cpu", accelerator="v6e-4", queue="team", resources={"requests": {"memory": "1Gi"}})
    cluster.wait_job("cpu", "Queued", "ResourceNotCovered", message="no quota at all for memory")
    cluster.submit("other", accelerator="v5e", queue="team")
    cluster.wait_job("other", "Queued", "NoMatchingFlavor")
    cluster.submit("lost", accelerator="v6e-4", queue="nowhere")
    cluster.wait_job("lost", "Pending", "QueueNotFound", message="This namespace has team")


def test_an_administrators_local_queue_may_lead_to_ours_and_keeps_it_alive(cluster):
    cluster.add_pools(V6E_2X2)
    spec = {"clusterQueue": "slicewright-tpu-v6e-slice"}
    cluster.create({"kind": "LocalQueue", "metadata": {"name": "mine"}, "spec": spec})
    cluster.submit("train", accelerator="v6e-4", queue="mine")
    cluster.finish_pods("train")
    cluster.remove_pools("v6e-2x2")
    cluster.wait_for(lambda: not cluster.list("ResourceFlavor"))
    assert cluster.find("ClusterQueue", "slicewright-tpu-v6e-slice")


def test_a_quota_of_zero_holds_jobs_until_the_queue_is_ignored_and_our_queue_joins_no_cohort(cluster):
    create(cluster, tpu_queue("closed", 0, node_labels=V6E))
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Pending", "ExceedsQuota", message="is 0")
    assert not quotas(cluster)
    cluster.kubectl("label", "clusterqueue", "closed", "slicewright.dev/ignore=true")
    ours = cluster.wait_job("train", "Running")["status"]["resolved"]["queue"]

    before = cluster.get("ClusterQueue", ours)["spec"]
    sharing = {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}}
    cluster.patch("ClusterQueue", ours, {"spec": {"cohortName": "theirs", "preemption": sharing}})
    cluster.wait_for(lambda: "cohortName" not in cluster.get("ClusterQueue", ours)["spec"])
    assert cluster.get("ClusterQueue", ours)["spec"]["preemption"]["reclaimWithinCohort"] == "Never"
    assert cluster.get("ClusterQueue", ours)["spec"]["resourceGroups"] == before["resourceGroups"]
