"""Saves the objects that a release wrote, and puts them into another lab as they were.

The API server gives every new object a new uid, and names and owners depend on uids. So the objects go straight
into etcd.
"""

import base64
import json
import re
import time
from pathlib import Path

import urllib3

from slicewright.util.times import seconds, stamp
from tests.support.checks import OURS
from tests.support.objects import A3_MEGA, CPU, CUBES, V6E_2X2, V6E_4X4
from tests.support.training import VPCS

RELEASES = Path(__file__).with_name("releases")
NAMESPACE = "team"
# Each kind of supply is here, since each has its own way to name flavors and to select nodes.
FLEET = {
    "pools": [
        CPU,
        V6E_2X2 | {"nodes": 6},
        V6E_4X4,
        A3_MEGA | {"nodes": 2, "reservation": "ours"},
        CUBES,
        {"name": "v5p", "machineType": "ct5p-hightpu-4t", "topology": "2x2x1", "capacity": "Spot"}
        | {"autoscaling": {"max": 1}, "outOfStock": True},
    ],
    "autoProvisioning": {"limits": {"nvidia-l4": 2}, "outOfStock": True},
    "networks": ["default", *VPCS],
    "systemPods": False,
}
_NAMESPACED = (
    *("AcceleratorJob", "CronAcceleratorJob", "JobSet", "Workload", "LocalQueue"),
    *("Job", "Pod", "PersistentVolumeClaim"),
)
_SHARED = ("ResourceFlavor", "Topology", "ClusterQueue", "StorageClass", "PersistentVolume")
_CONTROLLERS = ("controller-manager", "scheduler", "jobset", "kueue")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


def save(cluster, path):
    """Writes the time on the first line, and then one object on each."""
    lines = [{"savedAt": stamp(time.time())}]
    for kind in (*_NAMESPACED, *_SHARED):
        listing = cluster.request("GET", cluster.path(kind), labelSelector=OURS if kind in _SHARED else "")
        for obj in listing["items"]:
            for field in ("managedFields", "resourceVersion"):
                obj["metadata"].pop(field, None)
            lines.append({"apiVersion": listing["apiVersion"], "kind": kind} | obj)
    path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


def restore(cluster, path):
    """Returns the objects, with their times moved as if they had been saved within the last minute."""
    header, _, text = path.read_text().partition("\n")
    minutes = int(time.time() - seconds(json.loads(header)["savedAt"])) // 60
    text = _TIME.sub(lambda found: stamp(seconds(found[0]) + 60 * minutes), text)
    # A scheduled job is named after the minute of its tick.
    text = re.sub(r"(?<=nightly-)\d{8}", lambda found: str(int(found[0]) + minutes), text)
    objects = [json.loads(line) for line in text.splitlines()]
    for name in _CONTROLLERS:
        cluster.plane.kill(name)
    for obj in objects:
        if obj["kind"] == "CronAcceleratorJob":
            obj["spec"]["schedule"] = time.strftime(
                "%M %H * * *", time.gmtime(seconds(obj["status"]["lastScheduleTime"]))
            )
        _put(cluster, obj)
    for name in reversed(_CONTROLLERS):
        cluster.plane.restart(name)
    return objects


def _put(cluster, obj):
    group, meta = obj["apiVersion"].rpartition("/")[0], obj["metadata"]
    custom = group if group not in ("batch", "storage.k8s.io") else ""
    plural = cluster.path(obj["kind"]).rpartition("/")[2]
    key = "/".join(filter(None, ("/registry", custom, plural, meta.get("namespace"), meta["name"])))
    body = {name: base64.b64encode(text.encode()).decode() for name, text in (("key", key), ("value", json.dumps(obj)))}
    reply = urllib3.request("POST", f"http://127.0.0.1:{cluster.lab.port('etcd')}/v3/kv/put", json=body)
    assert reply.status == 200, reply.data


def prepare(cluster):
    cluster.create({"kind": "Namespace", "metadata": {"name": NAMESPACE}})
    cluster.ensure({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}})
    cluster.namespace = NAMESPACE
    cluster.set_fleet(**FLEET)
