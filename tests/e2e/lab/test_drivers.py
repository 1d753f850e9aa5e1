"""The stand-ins for the disk driver, the device drivers and the kubelet's logs."""

import subprocess

import pytest

from slicewright.lab.api import ApiError
from tests.support.cluster import Cluster
from tests.support.objects import CPU, pod


def wait_running(cluster: Cluster, name: str) -> None:
    cluster.wait_for(lambda: cluster.get("Pod", name)["status"]["phase"] == "Running")


def test_a_disk_is_made_where_its_pod_lands_and_goes_with_it(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(CPU | {"zones": ["us-central1-c"]})
    driver = {"provisioner": "pd.csi.storage.gke.io", "volumeBindingMode": "WaitForFirstConsumer"}
    cluster.create({"kind": "StorageClass", "metadata": {"name": "fast"}} | driver)
    claim = {
        "storageClassName": "fast",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "8Gi"}},
    }
    cluster.create(pod("fio", volumes=[{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]))

    wait_running(cluster, "fio")
    (volume,) = cluster.list("PersistentVolume")
    (term,) = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    assert term["matchExpressions"][0]["values"] == ["us-central1-c"]
    cluster.delete("Pod", "fio")
    cluster.wait_gone("PersistentVolume", volume["metadata"]["name"])


def test_a_pod_gets_its_network_devices_and_its_compute_domain(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.set_fleet(pools=[CPU], deviceClasses=["mrdma.google.com"])
    request = {"name": "nics", "exactly": {"deviceClassName": "mrdma.google.com", "count": 8}}
    template = {"spec": {"devices": {"requests": [request]}}}
    cluster.create({"kind": "ResourceClaimTemplate", "metadata": {"name": "rdma"}, "spec": template})
    domain = {"numNodes": 1, "channel": {"resourceClaimTemplate": {"name": "nvlink"}}}
    cluster.create({"kind": "ComputeDomain", "metadata": {"name": "domain"}, "spec": domain})
    claims = [{"name": name, "resourceClaimTemplateName": name} for name in ("rdma", "nvlink")]
    cluster.create(pod("train", resourceClaims=claims))

    wait_running(cluster, "train")
    results = [claim["status"]["allocation"]["devices"]["results"] for claim in cluster.list("ResourceClaim")]
    assert sorted(map(len, results)) == [1, 8]


def test_logs_can_be_followed_to_a_failure_and_tailed(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(CPU)
    cluster.create(pod("train", {"lab.slicewright.dev/log": "hello"}))
    wait_running(cluster, "train")

    command = [cluster.lab.kubectl, "logs", "--follow", "train"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout
        assert follower.stdout.readline() == "Simulated main of train started on cpu-np-n0\n"
        assert follower.stdout.readline() == "hello\n"
        assert follower.stdout.readline() == "step 1 loss 2.5000\n"
        cluster.faults.end_pod("train", 3, message="Traceback:\nValueError: no data")
        assert follower.stdout.read().endswith("Traceback:\nValueError: no data\n")
    assert cluster.kubectl("logs", "train", "--tail=1").stdout == "ValueError: no data\n"


def test_the_previous_log_is_that_of_the_container_before_its_restart(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    # Nothing listens at this address: the API server gets the simulated kubelet whatever a node claims.
    status = {"allocatable": {"pods": "1"}, "addresses": [{"type": "InternalIP", "address": "127.0.0.9"}]}
    cluster.create({"kind": "Node", "metadata": {"name": "mine"}, "status": status})
    cluster.create(pod("train", restartPolicy="OnFailure"))
    wait_running(cluster, "train")
    log = f"{cluster.path('Pod', 'train')}/log"
    with pytest.raises(ApiError, match="previous terminated container"):
        cluster.request("GET", log, previous="true")

    cluster.faults.end_pod("train", 9)
    cluster.wait_for(lambda: cluster.get("Pod", "train")["status"]["containerStatuses"][0]["restartCount"])
    assert cluster.request("GET", log, previous="true", tailLines="1") == "Error: exit code 9\n"
    assert "Error" not in cluster.request("GET", log)
