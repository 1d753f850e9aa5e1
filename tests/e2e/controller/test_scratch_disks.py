"""Scratch disks go when their job ends, and nothing else does."""

from tests.support.commands import cli
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.support.training import add_claim, disk

SCRATCH_CLASS = "slicewright-hyperdisk-balanced"


def disks(cluster):
    """For each PersistentVolume, the last word of its claim's name, which is the volume's name in the pod."""
    return sorted(each["spec"]["claimRef"]["name"].rpartition("-")[2] for each in cluster.list("PersistentVolume"))


def wait_disks(cluster, *expected):
    cluster.wait_for(lambda: disks(cluster) == sorted(expected), what=f"the disks to be {expected}")


def test_only_scratch_disks_go_and_the_logs_stay(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 2})
    add_claim(cluster, "shared", "ReadWriteMany")
    size = {"requests": {"storage": "10Gi"}}
    own = {"spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": SCRATCH_CLASS, "resources": size}}
    template = {"spec": {"volumes": [{"name": "own", "ephemeral": {"volumeClaimTemplate": own}}]}}
    volumes = [disk("scratch"), disk("kept", retain=True), {"name": "c", "mountPath": "/c", "claimName": "shared"}]
    cluster.submit("train", accelerator="v6e-4", volumes=volumes, podTemplate=template)
    cluster.submit("other", accelerator="v6e-4", volumes=[disk("busy")])
    cluster.wait_job("other", "Running")
    cluster.wait_job("train", "Running")
    wait_disks(cluster, "busy", "kept", "own", "scratch", "shared")

    cluster.finish_pods("train")
    cluster.wait_job("train", "Succeeded")
    wait_disks(cluster, "busy", "kept", "own", "shared")
    assert "Done" in cli(cluster.kubeconfig, "logs", "train").stdout

    cluster.operator.stop()
    cluster.proxy.forget()
    cluster.operator.start()
    cluster.holds(lambda: not cluster.proxy.writes("/persistentvolume"), 3, "Silence about disks")
    assert {each["status"]["phase"] for each in cluster.list("PersistentVolume")} == {"Bound"}
    cluster.delete("AcceleratorJob", "train")
    cluster.wait_for(lambda: len(cluster.list("PersistentVolumeClaim")) == 2)


def test_scratch_disks_go_however_a_job_fails(cluster):
    cluster.add_pools(V6E_4X4, V6E_2X2 | {"nodes": 2})
    cluster.submit("crash", accelerator="v6e-16", volumes=[disk()])
    cluster.submit("orphan", accelerator="v6e-4", volumes=[disk()])
    done, crashed, *_ = (pod["metadata"]["name"] for pod in cluster.wait_pods("crash", 4))
    cluster.wait_job("orphan", "Running")
    cluster.faults.end_pod(done, 0)
    cluster.wait_pods("crash", 1, "Succeeded")
    cluster.holds(lambda: [each["status"]["phase"] for each in cluster.list("PersistentVolume")] == ["Bound"] * 5)

    cluster.submit("late", accelerator="v6e-4", volumes=[disk()], activeDeadlineSeconds=1)
    cluster.faults.end_pod(crashed, 7, message="loss is NaN")
    cluster.kubectl("delete", "jobset", "-l", "slicewright.dev/job=orphan", "--cascade=orphan")
    cluster.wait_job("crash", "Failed", "ContainerFailed")
    cluster.wait_job("orphan", "Failed", "JobSetDeleted")
    cluster.wait_job("late", "Failed", "ActiveDeadlineExceeded")
    wait_disks(cluster, "data")  # that of the orphaned pod, which still runs
    cluster.finish_pods("orphan")
    wait_disks(cluster)
    assert "loss is NaN" in cli(cluster.kubeconfig, "logs", "crash").stdout


def test_disks_of_a_job_that_ended_unseen_go_unless_someone_has_kept_them(cluster):
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4", volumes=[disk("scratch"), disk("rescued")])
    cluster.wait_job("train", "Running")
    cluster.operator.stop()
    cluster.finish_pods("train")
    cluster.wait_for(lambda: cluster.jobsets("train")[0]["status"]["terminalState"])
    (claim,) = cluster.list("PersistentVolumeClaim", labels="slicewright.dev/volume=rescued")
    rescued = claim["spec"]["volumeName"]
    cluster.patch("PersistentVolume", rescued, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    cluster.operator.start()
    wait_disks(cluster, "rescued")
    assert cluster.get("PersistentVolume", rescued)["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]

    cluster.edit("train", command=["again"], volumes=[disk("scratch")])
    cluster.wait_job("train", "Running")
    wait_disks(cluster, "rescued", "scratch")
