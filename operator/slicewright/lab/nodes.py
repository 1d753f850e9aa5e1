"""Turns a pool of the fleet file into Node objects, labelled and tainted as GKE would."""

import json
import math
from datetime import UTC, datetime

from slicewright import catalog
from slicewright.api.hardware import Kind
from slicewright.lab.api import Object, condition
from slicewright.lab.fleet import CUBE, RESERVATION, Pool, sides

GKE = "cloud.google.com/"
POOL_LABEL = f"{GKE}gke-nodepool"
REAL = "lab.slicewright.dev/real"
"""This label marks a node that has a real kubelet."""
SYSTEM_IMAGE = {f"{GKE}gke-os-distribution": "cos"}
"""The lab's DaemonSets select this label, which only the nodes of simulated pools have."""
SHUTDOWN_SECONDS = 15
"""Pods get this long to stop when their node shuts down, as on a spot node of GKE."""
SHUTTING_DOWN = "node is shutting down"
STARTING_UP = "container runtime network not ready"
BOOTING = "lab.slicewright.dev/booting"
"""This annotation marks a simulated node that is still booting. It lists the chips that appear after the boot."""
REJECT_PODS = "lab.slicewright.dev/reject-pods"
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
DISK_PRESSURE = "node.kubernetes.io/disk-pressure"
ALLOCATION_ERROR = "the chips cannot be opened"
RESOURCES = {Kind.TPU: "google.com/tpu", Kind.GPU: "nvidia.com/gpu"}
LOOPBACK = [{"type": "InternalIP", "address": "127.0.0.1"}]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node_name(pool: Pool, index: int) -> str:
    return f"{pool.name}-n{index}"


def ready_condition(status: str = "True", reason: str = "KubeletReady", message: str = "kubelet is ready") -> Object:
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    return {"type": "Ready", "status": status, "reason": reason, "message": message} | times


def is_real(node: Object) -> bool:
    return REAL in node["metadata"].get("labels", {})


def is_booting(node: Object) -> bool:
    return BOOTING in node["metadata"].get("annotations", {})


def boot_id(node: Object) -> str:
    return str(node["status"].get("nodeInfo", {}).get("bootID", ""))


def is_broken(node: Object) -> bool:
    """Returns whether the node is not Ready for a reason other than a boot or shutdown, and so needs a repair."""
    ready = condition(node, "Ready")
    return ready.get("status", "True") != "True" and ready.get("message") not in (STARTING_UP, SHUTTING_DOWN)


def has_no_kubelet(node: Object) -> bool:
    ready = condition(node, "Ready").get("status")
    return ready == "Unknown" or (ready == "False" and is_booting(node))


def condition_taints(node: Object) -> set[str]:
    """Returns the keys of the NoSchedule taints that Kubernetes gives a node in this state."""
    causes = {NOT_READY: ("Ready", "False"), UNREACHABLE: ("Ready", "Unknown"), DISK_PRESSURE: ("DiskPressure", "True")}
    return {key for key, (kind, status) in causes.items() if condition(node, kind).get("status") == status}


def booting(node: Object) -> Object:
    """Returns the simulated node as it is at the start of a boot: NotReady, and without its chips."""
    status, annotations = node["status"], node["metadata"].get("annotations", {})
    chips = {name: count for name, count in status.get("capacity", {}).items() if name in RESOURCES.values()}
    amounts = {
        key: {name: amount for name, amount in status.get(key, {}).items() if name not in chips}
        for key in ("capacity", "allocatable")
    }
    taints = [*node["spec"].get("taints", []), {"key": NOT_READY, "effect": "NoSchedule"}]
    return node | {
        "metadata": node["metadata"] | {"annotations": annotations | {BOOTING: json.dumps(chips)}},
        "spec": node["spec"] | {"taints": taints},
        "status": status | amounts | {"conditions": [ready_condition("False", "KubeletNotReady", STARTING_UP)]},
    }


def booted(node: Object) -> Object:
    """Returns a booting node as it will be after the boot, and any other node unchanged."""
    if not is_booting(node) or is_broken(node):
        return node
    chips, status = json.loads(node["metadata"]["annotations"][BOOTING]), node["status"]
    amounts = {key: status[key] | chips for key in ("capacity", "allocatable")}
    taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != NOT_READY]
    return node | {
        "spec": node["spec"] | {"taints": taints},
        "status": status | amounts | {"conditions": [ready_condition()]},
    }


def build_node(pool: Pool, index: int) -> Object:
    """Returns the Node with this index in the pool, which must come from `Fleet.node_pools()`."""
    hardware = pool.hardware
    capacity = {
        "cpu": str(hardware.cpus),
        "memory": f"{hardware.memory_gib}Gi",
        "ephemeral-storage": "100Gi",
        "pods": "110",
    }
    if hardware.kind in RESOURCES:
        shares = catalog.mig_slices(hardware.accelerator, pool.mig or "") * (pool.time_sharing or 1)
        capacity[RESOURCES[hardware.kind]] = str(hardware.chips * shares)
    # As on GKE, the system keeps a little for itself.
    allocatable = capacity | {
        "cpu": f"{hardware.cpus * 990 - 60}m",
        "memory": f"{int(hardware.memory_gib * 1024 * 0.95)}Mi",
    }
    labels = _identity(pool, index) | _accelerator(pool) | _capacity(pool) | _place(pool, index) | pool.labels
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": node_name(pool, index),
            "labels": {key: value for key, value in labels.items() if value is not None},
        },
        "spec": {"taints": _taints(pool)},
        "status": {
            "capacity": capacity,
            "allocatable": allocatable,
            "conditions": [ready_condition()],
            "addresses": LOOPBACK,
        },
    }


def _identity(pool: Pool, index: int) -> dict[str, str]:
    # One slice is in one zone.
    zone = pool.zones[0 if pool.multi_host else index % len(pool.zones)]
    return {
        "kubernetes.io/hostname": node_name(pool, index),
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64" if pool.hardware.arm else "amd64",
        "node.kubernetes.io/instance-type": pool.machine_type,
        "topology.kubernetes.io/region": zone.rpartition("-")[0],
        "topology.kubernetes.io/zone": zone,
        "topology.gke.io/zone": zone,
        f"{GKE}machine-family": pool.machine_type.partition("-")[0],
        POOL_LABEL: pool.name,
    } | ({REAL: "true"} if pool.real else SYSTEM_IMAGE)


def _accelerator(pool: Pool) -> dict[str, str | None]:
    hardware = pool.hardware
    if hardware.kind is Kind.TPU:
        return {f"{GKE}gke-tpu-accelerator": hardware.accelerator, f"{GKE}gke-tpu-topology": pool.topology}
    return {
        f"{GKE}gke-accelerator": hardware.accelerator or None,
        f"{GKE}gke-gpu-partition-size": pool.mig,
        f"{GKE}gke-gpu-sharing-strategy": "time-sharing" if pool.time_sharing else None,
        f"{GKE}gke-max-shared-clients-per-gpu": str(pool.time_sharing) if pool.time_sharing else None,
    }


def _capacity(pool: Pool) -> dict[str, str | None]:
    labels: dict[str, str | None] = {}
    if pool.capacity == "Spot":
        labels = {f"{GKE}gke-spot": "true", f"{GKE}gke-provisioning": "spot"}
    elif pool.capacity == "FlexStart":
        labels = {f"{GKE}gke-flex-start": "true", f"{GKE}gke-provisioning": "flex-start"}
    elif parts := RESERVATION.fullmatch(pool.reservation or ""):
        labels = {f"{GKE}reservation-{key}": value for key, value in parts.groupdict().items()}
        labels[f"{GKE}reservation-affinity"] = "specific"
    return labels | {f"{GKE}gke-queued": "true" if pool.queued else None}


def _place(pool: Pool, index: int) -> dict[str, str | None]:
    labels = {f"{GKE}placement-policy-name": pool.workload_policy, f"{GKE}gce-topology-block": pool.block}
    if placement := pool.gpu_placement:
        sub_block = index // placement.hosts_per_sub_block
        labels[f"{GKE}gce-topology-block"] = f"{pool.block}-{sub_block // placement.sub_blocks_per_block}"
        labels[f"{GKE}gce-topology-subblock"] = f"{pool.name}-sub-{sub_block}"
        labels[f"{GKE}gce-topology-host"] = f"{pool.name}-host-{index}"
    for shape in pool.sub_slices:
        labels[f"{GKE}gke-tpu-slice-{shape}-id"] = f"{pool.name}-{shape}-{_part(pool, shape, index)}"
    for shape in ([CUBE] if pool.cubes else []) + pool.partitions:
        part, states = _part(pool, shape, index), pool.partition_states
        labels[f"{GKE}gke-tpu-partition-{shape}-id"] = f"{pool.name}-{shape}-{part}"
        labels[f"{GKE}gke-tpu-partition-{shape}-state"] = states.get(f"{shape}/{part}", states.get(shape, "HEALTHY"))
    return labels


def _part(pool: Pool, shape: str, index: int) -> int:
    return index // max(math.prod(sides(shape)) // pool.hardware.chips, 1)


def _taints(pool: Pool) -> list[Object]:
    hardware = pool.hardware
    values = {
        RESOURCES.get(hardware.kind): "present",
        "kubernetes.io/arch": "arm64" if hardware.arm else None,
        f"{GKE}gke-queued": "true" if pool.queued else None,
    }
    built_in = [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in values.items() if key and value]
    keys = {taint.key for taint in pool.taints}
    return [taint for taint in built_in if taint["key"] not in keys] + [taint.model_dump() for taint in pool.taints]
