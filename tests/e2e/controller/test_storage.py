"""Disks, buckets and claims."""

import pytest

from slicewright.lab.api import ApiError
from tests.support.checks import pools_of, wait_status
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4
from tests.support.training import add_claim, disk, environment


def classes(cluster):
    return [each["metadata"]["name"] for each in cluster.list("StorageClass")]


def disks_by_rank(cluster, job, pods):
    return {
        environment(pod)["NODE_RANK"]: cluster.get("PersistentVolumeClaim", f"{pod['metadata']['name']}-data")["spec"][
            "volumeName"
        ]
        for pod in cluster.wait_pods(job, pods)
    }


def test_scratch_disks_wait_for_their_driver_share_a_class_and_go_with_the_job(cluster):
    cluster.set_fleet(pools=[V6E_2X2 | {"nodes": 2}], csiDrivers=[])
    cluster.submit("first", accelerator="v6e-4", slices=2, volumes=[disk(iops=7000, throughputMiBps=250)])
    cluster.wait_job("first", "Pending", "StorageDriverMissing", message="pd.csi.storage.gke.io")
    assert not cluster.jobsets("first") + classes(cluster)

    cluster.set_fleet(csiDrivers=["pd.csi.storage.gke.io"])
    first = set(disks_by_rank(cluster, "first", 2).values())
    assert len(first) == 2
    cluster.submit("second", accelerator="v6e-4", volumes=[disk(size="1Ti", iops=7000, throughputMiBps=250)])
    cluster.wait_job("second", "Queued")
    (name,) = classes(cluster)
    cluster.delete("StorageClass", name)
    cluster.wait_for(lambda: classes(cluster) == [name], what="the class that a waiting job needs to come back")

    cluster.delete("AcceleratorJob", "first")
    (second,) = disks_by_rank(cluster, "second", 1).values()
    assert cluster.get("PersistentVolume", second)["spec"]["csi"]["volumeAttributes"] == {
        "type": "hyperdisk-balanced",
        "provisioned-iops-on-create": "7000",
        "provisioned-throughput-on-create": "250Mi",
    }
    cluster.finish_pods("second")
    cluster.wait_for(lambda: not classes(cluster))
    cluster.delete("AcceleratorJob", "second")
    cluster.wait_for(lambda: not cluster.list("PersistentVolume"))


def test_each_rank_finds_its_retained_disk_again(cluster):
    cluster.add_pools(A3_HIGH | {"name": "home", "nodes": 2, "zones": ["us-central1-b"]})
    spec = {"accelerator": "h100-80gb-8", "nodes": 2, "retry": {"maxFailures": 1, "backoffSeconds": 0}}
    # The operator dies with a first disk ordered and not handed over.
    cluster.proxy.after(cluster.operator.kill, method="POST", path="persistentvolumeclaims", times=1)
    cluster.submit("train", volumes=[disk(retain=True)], **spec)
    cluster.wait_for(lambda: not cluster.operator.running)
    cluster.operator.start()
    disks = disks_by_rank(cluster, "train", 2)
    assert len(set(disks.values())) == 2
    cluster.wait_for(lambda: len(cluster.list("PersistentVolumeClaim")) == 2)
    cluster.wait_job("train", "Running")
    cluster.add_pools(A3_HIGH | {"name": "away", "nodes": 2, "zones": ["us-central1-a"]})

    def first_pod():
        return cluster.pods("train", phase="Running")[0]["metadata"]["name"]

    cluster.faults.evict_pod(first_pod())
    wait_status(cluster, "train", reason="Running", disruptions=1)
    assert disks_by_rank(cluster, "train", 2) == disks
    cluster.faults.end_pod(first_pod(), 1)
    wait_status(cluster, "train", reason="Running", failures=1)
    assert disks_by_rank(cluster, "train", 2) == disks

    cluster.delete("AcceleratorJob", "train")
    cluster.wait_for(lambda: not cluster.list("PersistentVolumeClaim") and not classes(cluster))
    cluster.submit("train", volumes=[disk(size="200Gi", retain=True)], **spec)
    cluster.wait_job("train", "Pending", "InvalidVolume", message="has 100Gi, not 200Gi")
    cluster.edit("train", volumes=[disk(retain=True)])
    assert disks_by_rank(cluster, "train", 2) == disks
    assert pools_of(cluster.pods("train")) == {"home"}
    assert {each["metadata"]["name"] for each in cluster.list("PersistentVolume")} == set(disks.values())


def test_a_claim_is_checked_before_hardware_is_reserved_and_while_the_job_waits(cluster):
    cluster.add_pools(V6E_4X4)
    for name, claim in (("train", "corpus"), ("next", "other"), ("single", "single")):
        cluster.submit(name, accelerator="v6e-16", volumes=[{"name": "data", "mountPath": "/data", "claimName": claim}])
    add_claim(cluster, "single", "ReadWriteOnce")
    cluster.wait_job("train", "Pending", "ClaimNotFound", message="corpus")
    cluster.wait_job("single", "Pending", "ClaimNotShareable", message="ReadWriteOnce")
    assert not cluster.list("JobSet")

    add_claim(cluster, "corpus", "ReadWriteMany", driver="gcsfuse.csi.storage.gke.io")
    assert cluster.wait_pods("train", 4)[0]["metadata"]["annotations"]["gke-gcsfuse/volumes"] == "true"
    add_claim(cluster, "other", "ReadWriteMany")
    cluster.wait_job("next", "Queued")
    cluster.delete("PersistentVolumeClaim", "other")
    cluster.wait_job("next", "Pending", "ClaimNotFound")


def test_the_schema_refuses_what_it_can_know(bare_cluster):
    mistakes = {
        "Duplicate value": [disk(), disk() | {"mountPath": "/other"}],
        "same mountPath": [disk(), disk("other") | {"mountPath": "/data"}],
        "exactly one of": [disk() | {"bucket": "gs://acme"}],
        "less than or equal to 160000": [disk(iops=160_001)],
    }
    for words, volumes in mistakes.items():
        with pytest.raises(ApiError, match=words):
            bare_cluster.submit("train", accelerator="v6e-4", volumes=volumes)
