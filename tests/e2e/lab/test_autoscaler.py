"""The autoscaler stand-in, with the real scheduler and Kueue."""

import grpc
import pytest
from google.api_core.exceptions import PermissionDenied
from google.cloud.container_v1 import ClusterManagerClient
from google.cloud.container_v1.services.cluster_manager.transports import ClusterManagerGrpcTransport

from slicewright.lab.api import condition
from slicewright.lab.plane import GKE_CLUSTER, gke_arguments
from tests.support.cluster import Cluster
from tests.support.objects import V6E_4X4, jobset, tpu_queue

AT_ZERO = V6E_4X4 | {"autoscaling": {"max": 4}}
SELECTOR = {"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice", "cloud.google.com/gke-tpu-topology": "4x4"}


def test_exclusive_slices_each_wake_a_whole_pool_which_goes_when_idle(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(AT_ZERO | {"count": 3})
    assert cluster.nodes() == []
    train = jobset("train", 4, tpus=4, nodeSelector=SELECTOR)
    train["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "cloud.google.com/gke-nodepool"}
    train["spec"]["replicatedJobs"][0]["replicas"] = 2
    cluster.create(train)

    cluster.wait_pods("train", 8)
    assert len(cluster.nodes()) == 8
    cluster.set_fleet(scaleDownSeconds=0)
    cluster.holds(lambda: len(cluster.nodes()) == 8, 0.6)
    cluster.finish_pods("train")
    cluster.wait_for(lambda: not cluster.nodes())


def test_a_pool_short_of_stock_gets_only_some_nodes_until_restocked(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(AT_ZERO | {"outOfStock": True})
    cluster.create(jobset("train", 4, tpus=4, nodeSelector=SELECTOR))
    cluster.wait_for(lambda: cluster.list("Event", fields="reason=FailedScaleUp"))
    assert cluster.nodes() == []

    cluster.faults.stock_out("v6e-4x4", nodes=3)
    cluster.wait_pods("train", 3)
    assert len(cluster.nodes()) == 3
    cluster.faults.restock("v6e-4x4")
    cluster.wait_pods("train", 4)


def test_a_queued_pool_grows_only_for_a_provisioning_request(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(AT_ZERO | {"queued": True, "outOfStock": True})
    label = "autoscaling.gke.io/provisioning-request"
    config = {
        "provisioningClassName": "queued-provisioning.gke.io",
        "podSetUpdates": {"nodeSelector": [{"key": label, "valueFromProvisioningClassDetail": "ResizeRequestName"}]},
    }
    cluster.create({"kind": "ProvisioningRequestConfig", "metadata": {"name": "flex"}, "spec": config})
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "flex"}
    check = {"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}
    cluster.create({"kind": "AdmissionCheck", "metadata": {"name": "flex"}, "spec": check})
    for obj in tpu_queue("flex", 16, check="flex"):
        cluster.create(obj)
    toleration = {"key": "cloud.google.com/gke-queued", "operator": "Exists"}
    cluster.create(jobset("train", 4, queue="flex", tpus=4, nodeSelector=SELECTOR, tolerations=[toleration]))

    cluster.wait_for(lambda: condition(cluster.list("ProvisioningRequest")[0], "Provisioned")["status"] == "False")
    assert cluster.nodes() == []
    cluster.faults.restock("v6e-4x4")
    assert all(label in pod["spec"]["nodeSelector"] for pod in cluster.wait_pods("train", 4))
    cluster.delete("JobSet", "train")
    cluster.wait_for(lambda: not cluster.nodes())


def test_google_lists_a_pool_made_from_the_pods_selectors_and_can_fail(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.set_fleet(autoProvisioning={"limits": {"tpu-v6e-slice": 16}})
    cluster.create(jobset("train", 4, tpus=4, nodeSelector=SELECTOR | {"cloud.google.com/gke-spot": "true"}))
    cluster.wait_pods("train", 4)

    arguments = gke_arguments(cluster.lab)
    with grpc.insecure_channel(arguments[arguments.index("--gke-endpoint") + 1]) as channel:
        client = ClusterManagerClient(transport=ClusterManagerGrpcTransport(channel=channel))
        (pool,) = client.get_cluster(name=GKE_CLUSTER).node_pools
        assert (pool.config.machine_type, pool.config.spot) == ("ct6e-standard-4t", True)
        assert pool.autoscaling.autoprovisioned
        cluster.google_error("container", "permission")
        with pytest.raises(PermissionDenied):
            client.get_cluster(name=GKE_CLUSTER)
