"""Converts GKE's Cluster message to a `GkeCluster`. Unset fields of the message read as zero, empty or false."""

from google.cloud.container_v1 import (
    AcceleratorConfig,
    Cluster,
    GPUSharingConfig,
    NodePool,
    NodeTaint,
    ReservationAffinity,
)

from slicewright import catalog
from slicewright.api.hardware import Capacity, Kind, parse_shape, show_shape, tidy_shape
from slicewright.util.selectors import Taint
from slicewright.views.gke import GkeCluster, Pool

_EFFECTS = {NodeTaint.Effect.PREFER_NO_SCHEDULE: "PreferNoSchedule", NodeTaint.Effect.NO_EXECUTE: "NoExecute"}
_SHARING = {
    GPUSharingConfig.GPUSharingStrategy.TIME_SHARING: "time-sharing",
    GPUSharingConfig.GPUSharingStrategy.MPS: "mps",
}


def describe(cluster: Cluster) -> GkeCluster:
    zones = tuple(cluster.locations)
    pools = tuple(_pool(pool, zones) for pool in cluster.node_pools)
    autoscaling = cluster.autoscaling
    # Limits stay in the message after auto-provisioning is turned off.
    if not (autoscaling.enable_node_autoprovisioning or cluster.autopilot.enabled):
        return GkeCluster(pools=pools)
    return GkeCluster(
        pools=pools,
        autopilot=cluster.autopilot.enabled,
        limits={limit.resource_type: limit.maximum for limit in autoscaling.resource_limits},
        zones=tuple(autoscaling.autoprovisioning_locations) or zones,
    )


def tpu_policies(cluster: Cluster) -> dict[str, str]:
    """Returns each TPU pool's policy name. GPU pools have policies too, but their topology (1x72) is no slice shape."""
    return {
        pool.name: pool.placement_policy.policy_name
        for pool in cluster.node_pools
        if pool.placement_policy.policy_name and _has_tpus(pool)
    }


def _has_tpus(pool: NodePool) -> bool:
    # Matching the prefix also covers TPU generations that the catalog lacks.
    return pool.config.machine_type.startswith(("ct", "tpu"))


def _pool(pool: NodePool, cluster_zones: tuple[str, ...]) -> Pool:
    config, autoscaling = pool.config, pool.autoscaling
    zones = tuple(pool.locations) or cluster_zones
    gpus = _gpus(pool)
    return Pool(
        name=pool.name,
        machine_type=config.machine_type,
        zones=zones,
        accelerator=gpus.accelerator_type,
        gpus=gpus.accelerator_count,
        gpu_partition=gpus.gpu_partition_size,
        gpu_sharing=_SHARING.get(gpus.gpu_sharing_config.gpu_sharing_strategy, ""),
        gpu_clients=gpus.gpu_sharing_config.max_shared_clients_per_gpu,
        topology=_topology(pool),
        policy=pool.placement_policy.policy_name.rpartition("/")[2],
        capacity=_capacity(pool),
        preemptible=config.preemptible,
        queued=pool.queued_provisioning.enabled,
        reservation=_reservation(pool),
        autoscaled=autoscaling.enabled,
        provisioned=autoscaling.autoprovisioned,
        max_nodes=_max_nodes(pool, max(len(zones), 1)),
        broken=pool.status in {NodePool.Status.ERROR, NodePool.Status.STOPPING},
        labels=dict(config.labels),
        taints=tuple(
            Taint(key=taint.key, value=taint.value, effect=_EFFECTS.get(taint.effect, "NoSchedule"))
            for taint in config.taints
        ),
    )


def _gpus(pool: NodePool) -> AcceleratorConfig:
    if pool.config.accelerators and not _has_tpus(pool):
        return pool.config.accelerators[0]
    machine = catalog.machine(pool.config.machine_type)
    if machine and machine.kind is Kind.GPU:
        return AcceleratorConfig(accelerator_type=machine.accelerator, accelerator_count=machine.chips)
    return AcceleratorConfig()


def _topology(pool: NodePool) -> str:
    if not _has_tpus(pool):
        return ""
    placement = pool.placement_policy
    if placement.tpu_topology or placement.policy_name:
        return show_shape(parse_shape(tidy_shape(placement.tpu_topology)))
    # With neither, each host is a slice of its own.
    machine = catalog.machine(pool.config.machine_type)
    return show_shape(catalog.single_host_shape(machine)) if machine else ""


def _reservation(pool: NodePool) -> str:
    affinity = pool.config.reservation_affinity
    specific = affinity.consume_reservation_type == ReservationAffinity.Type.SPECIFIC_RESERVATION
    return affinity.values[0] if specific and affinity.values else ""


def _capacity(pool: NodePool) -> Capacity:
    if pool.config.spot or pool.config.preemptible:
        return Capacity.SPOT
    if pool.config.flex_start or pool.queued_provisioning.enabled:
        return Capacity.FLEX_START
    return Capacity.RESERVATION if _reservation(pool) else Capacity.ON_DEMAND


def _max_nodes(pool: NodePool, zones: int) -> int:
    if not pool.autoscaling.enabled:
        return pool.initial_node_count * zones
    return pool.autoscaling.total_max_node_count or pool.autoscaling.max_node_count * zones
