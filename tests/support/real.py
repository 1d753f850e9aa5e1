"""Jobs that run real programs on real nodes."""

from contextlib import ExitStack, contextmanager

from slicewright.lab.layout import LabDir
from slicewright.lab.plane import ControlPlane, Options
from slicewright.lab.real import DISKS
from tests.support.cluster import Cluster
from tests.support.operator import Operator


@contextmanager
def real_lab(folder, fleet):
    with ExitStack() as stack:
        plane = ControlPlane(LabDir(folder), Options(fleet=fleet))
        plane.start()
        stack.callback(plane.stop)
        operator = Operator(plane.dir)
        stack.callback(operator.close)
        yield plane.dir, operator


@contextmanager
def cluster_on(lab, operator):
    cluster = Cluster(lab, operator)
    try:
        if not operator.running:
            operator.start()
        yield cluster
    finally:
        cluster.reset()


def shared_volume(cluster, name):
    """An entry for `spec.volumes`: a folder at /NAME that all pods of the job see, in every attempt."""
    both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    folder = {"path": f"{DISKS}/{cluster.namespace}-{name}", "type": "DirectoryOrCreate"}
    volume = both | {"capacity": {"storage": "1Gi"}, "hostPath": folder}
    claim = both | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
    cluster.wait_for(lambda: cluster.get("PersistentVolume", name)["status"]["phase"] == "Available")
    cluster.create({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim})
    return {"name": name, "mountPath": f"/{name}", "claimName": name}


def output(cluster, job):
    """The lines of `slicewright logs` for all ranks."""
    return cluster.cli("logs", job, "--all", check=False).stdout.splitlines()
