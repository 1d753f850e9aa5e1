"""Describes the lab's fleet in the messages that GKE and Compute Engine would return."""

import math
from typing import Any

from google.cloud import container_v1 as gke

from slicewright import catalog
from slicewright.api.hardware import Kind
from slicewright.lab.fleet import Fleet, Pool

PROJECT = "lab"
REGION = "us-central1"
CLUSTER = f"projects/{PROJECT}/locations/{REGION}/clusters/lab"

_REGION_ZONES = tuple(f"{REGION}-{letter}" for letter in "abcf")
_EFFECTS = {"NoSchedule": "NO_SCHEDULE", "PreferNoSchedule": "PREFER_NO_SCHEDULE", "NoExecute": "NO_EXECUTE"}


def cluster(fleet: Fleet) -> gke.Cluster:
    provisioning = fleet.auto_provisioning
    return gke.Cluster(
        name="lab",
        location=REGION,
        locations=fleet.zones,
        status=gke.Cluster.Status.RUNNING,
        node_pools=[_node_pool(pool) for pool in fleet.node_pools()],
        autopilot={"enabled": fleet.autopilot},
        autoscaling=provisioning
        and {
            "enable_node_autoprovisioning": True,
            "autoprovisioning_locations": provisioning.zones,
            "resource_limits": [{"resource_type": kind, "maximum": most} for kind, most in provisioning.limits.items()],
        },
    )


def _node_pool(pool: Pool) -> gke.NodePool:
    limits = pool.autoscaling
    return gke.NodePool(
        name=pool.name,
        status=gke.NodePool.Status.RUNNING,
        locations=pool.zones,
        initial_node_count=math.ceil(pool.initial_nodes / len(pool.zones)),  # GKE counts for each zone
        config=_config(pool),
        placement_policy=_placement(pool),
        queued_provisioning={"enabled": pool.queued},
        autoscaling=limits
        and {
            "enabled": True,
            "autoprovisioned": pool.autoprovisioned,
            "min_node_count": limits.min,
            "max_node_count": limits.max,
            "total_min_node_count": limits.total_min,
            "total_max_node_count": limits.total_max,
        },
    )


def _config(pool: Pool) -> gke.NodeConfig:
    config = gke.NodeConfig(
        machine_type=pool.machine_type,
        spot=pool.capacity == "Spot",
        flex_start=pool.capacity == "FlexStart",
        labels={key: value for key, value in pool.labels.items() if value is not None},
        taints=[gke.NodeTaint(key=each.key, value=each.value, effect=_EFFECTS[each.effect]) for each in pool.taints],
    )
    if pool.reservation:
        config.reservation_affinity = gke.ReservationAffinity(
            consume_reservation_type="SPECIFIC_RESERVATION",
            key="compute.googleapis.com/reservation-name",
            values=[pool.reservation],
        )
    hardware = pool.hardware
    if hardware.kind is Kind.GPU:
        sharing = {"gpu_sharing_strategy": "TIME_SHARING", "max_shared_clients_per_gpu": pool.time_sharing}
        config.accelerators = [
            gke.AcceleratorConfig(
                accelerator_type=hardware.accelerator,
                accelerator_count=hardware.chips,
                gpu_partition_size=pool.mig,
                gpu_sharing_config=sharing if pool.time_sharing else None,
            )
        ]
    return config


def _placement(pool: Pool) -> dict[str, str | None] | None:
    # GKE shows no shape for a pool that has a workload policy, nor for single-host pools.
    if pool.workload_policy:
        return {"policy_name": pool.workload_policy}
    if pool.multi_host:
        return {"type_": "COMPACT", "tpu_topology": pool.topology}
    return {"type_": "COMPACT"} if pool.gpu_placement else None


def resource_policy(fleet: Fleet, name: str) -> dict[str, Any] | None:
    pool = next((pool for pool in fleet.node_pools() if pool.workload_policy == name), None)
    if pool is None:
        return None
    policy = {
        "type": "HIGH_THROUGHPUT",
        "acceleratorTopology": pool.topology or "1x72",  # an NVLink domain
        "acceleratorTopologyMode": "PROVISION_ONLY" if pool.cubes else "AUTO_CONNECT",
    }
    return {"kind": "compute#resourcePolicy", "name": name, "status": "READY", "workloadPolicy": policy}


def machine_types(fleet: Fleet, name: str | None) -> dict[str, list[dict[str, Any]]]:
    """Returns, for each zone, the machine types with this name, or all its machine types if there is no name."""
    pools = fleet.node_pools()
    everything = {pool.machine_type for pool in pools}
    everything.update(host.name for label in catalog.accelerators() for host in catalog.machines(label))
    if name and catalog.machine(name) and "custom-" not in name:
        everything.add(name)
    zones = {*_REGION_ZONES, *fleet.zones, *fleet.machine_types, *(zone for pool in pools for zone in pool.zones)}
    zones.update(fleet.auto_provisioning.zones if fleet.auto_provisioning else ())
    return {
        zone: [
            _machine_type(offered, zone)
            for offered in sorted(fleet.machine_types.get(zone, ()) if fleet.machine_types else everything)
            if name in {None, offered}
        ]
        for zone in sorted(zones)
    }


def _machine_type(name: str, zone: str) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": "compute#machineType", "name": name, "zone": zone}
    if host := catalog.machine(name):
        found |= {"guestCpus": host.cpus, "memoryMb": round(host.memory_gib * 1024)}
        if host.kind is Kind.GPU:
            found["accelerators"] = [{"guestAcceleratorType": host.accelerator, "guestAcceleratorCount": host.chips}]
    return found
