"""Clusters with fast networks and storage, and ways to read the pods that are made for them."""

import json
import re

from slicewright.api.reasons import Refusal
from slicewright.cache.cluster import ClusterCache
from slicewright.core.model.placement import Placement, QueueAssignment
from slicewright.core.model.snapshot import Settings
from slicewright.core.placement.candidates import candidates_for
from slicewright.core.request.hardware import hardware_requests
from slicewright.core.workload.build import build
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.nodes import build_node
from slicewright.lab.provision import cluster_objects
from slicewright.views.job import read_job
from tests.support.objects import A3_HIGH, A3_MEGA, CPU, V6E_2X2, V6E_4X4

RDMA, CHANNELS = "mrdma.google.com", "compute-domain-default-channel.nvidia.com"
VPCS = [f"vpc{index}" for index in range(1, 9)]
RDMA_NETWORKS = [f"rdma-{index}" for index in range(8)]
DRANET = {"labels": {"cloud.google.com/gke-networking-dra-driver": "true"}}
A3_ULTRA = {"name": "a3-ultra", "machineType": "a3-ultragpu-8g", "nodes": 2}
A4X = {"name": "a4x", "machineType": "a4x-highgpu-4g", "nodes": 4, "gpuPlacement": {"hostsPerSubBlock": 2}} | DRANET
FLEET = {
    "pools": [CPU, V6E_2X2, V6E_4X4 | {"count": 2}, A3_HIGH | {"nodes": 2}, A3_MEGA | {"nodes": 2}, A3_ULTRA, A4X],
    "networks": ["default", *VPCS, *RDMA_NETWORKS],
    "deviceClasses": [RDMA, CHANNELS],
}


def disk(name="data", **figures):
    return {"name": name, "mountPath": f"/{name}", "hyperdiskBalanced": {"size": "100Gi"} | figures}


def shared_claim(name, *modes, driver="filestore.csi.storage.gke.io", zone=None):
    """A PersistentVolume and the claim that binds to it."""
    both = {"accessModes": list(modes), "storageClassName": ""}
    volume = both | {"capacity": {"storage": "1Ti"}, "csi": {"driver": driver, "volumeHandle": name}}
    if zone:
        term = {"matchExpressions": [{"key": "topology.gke.io/zone", "operator": "In", "values": [zone]}]}
        volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    claim = both | {"volumeName": name, "resources": {"requests": {"storage": "1Ti"}}}
    return [
        {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume},
        {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim, "status": {"phase": "Bound"}},
    ]


def add_claim(cluster, name, *modes, **how):
    volume, claim = shared_claim(name, *modes, **how)
    cluster.create(volume)
    # Kubernetes would come back to a claim that it saw first only after 15 seconds.
    cluster.wait_for(lambda: cluster.get("PersistentVolume", name)["status"]["phase"] == "Available")
    cluster.create(claim)


def render(spec, fleet=FLEET, objects=(), images=None, gke=None):
    """The objects that the operator would create for a job called train, or its refusal."""
    cache, parsed = ClusterCache(Settings(images=images or {}), gke_wanted=gke is not None), parse_fleet(fleet)
    cache.gke = gke
    nodes = [build_node(pool, index) for pool in parsed.node_pools() for index in range(pool.initial_nodes)]
    stores = {kind.resource.kind: store for kind, store in cache.stores.items()}
    for store in stores.values():
        store.listed = True
    for version, obj in enumerate([*nodes, *cluster_objects(parsed), *objects], 1):
        scope = {"namespace": "default"} if obj["kind"] == "PersistentVolumeClaim" else {}
        metadata = obj["metadata"] | scope | {"uid": f"uid-{version}", "resourceVersion": version}
        stores[obj["kind"]].put(obj | {"metadata": metadata})
    cluster = cache.snapshot()
    job = read_job({"metadata": {"name": "train", "uid": "uid"}, "spec": {"image": "example.com/train:v1"} | spec})
    if isinstance(requests := hardware_requests(job, cluster), Refusal):
        return requests
    candidate = candidates_for(requests[0], cluster)[0]
    assignment = QueueAssignment(local_queue="queue", cluster_queue="queue", levels=candidate.offering.levels)
    built = build(job, Placement(candidate=candidate, assignment=assignment), cluster, 1)
    return built if isinstance(built, Refusal) else [write.body for write in built.writes]


def pod_of(objects, index=-1):
    """The workers' pod template, or with 0 that of the Pathways head."""
    return objects[-1]["spec"]["replicatedJobs"][index]["template"]["spec"]["template"]


def container(pod, name="main"):
    (found,) = (
        each for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", []) if each["name"] == name
    )
    return found


def networks(pod):
    interfaces = json.loads(pod["metadata"].get("annotations", {}).get("networking.gke.io/interfaces", "[]"))
    return [each["network"] for each in interfaces[1:]]


def environment(pod, name="main"):
    """What the kubelet would give the container. In a template, a value from an annotation shows as its key."""
    env = {}
    for variable in container(pod, name).get("env", []):
        if kind := variable.get("valueFrom"):
            kind, key = re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", kind["fieldRef"]["fieldPath"]).groups()
            env[variable["name"]] = pod["metadata"][kind][key] if "uid" in pod["metadata"] else key
        else:
            value = variable.get("value", "")
            env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda match: env.get(match[1], match[0]), value)
    return env


def address(pod):
    return f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}"
