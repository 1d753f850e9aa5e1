"""Fleet files, and the nodes that they describe."""

from collections import Counter
from pathlib import Path

import pytest

from slicewright.lab.api import Object
from slicewright.lab.errors import LabError
from slicewright.lab.fleet import DEFAULT_FLEET, load_fleet, parse_fleet
from slicewright.lab.nodes import GKE, build_node
from tests.support.objects import A3_HIGH, CPU, CUBES, V6E_4X4


def nodes(pool: Object) -> list[Object]:
    pools = parse_fleet({"pools": [pool]}).node_pools()
    return [build_node(pool, index) for pool in pools for index in range(pool.initial_nodes)]


SPREADS = {
    "a multi-host pool is one slice": (V6E_4X4 | {"slices": 2}, f"{GKE}gke-nodepool", [4, 4]),
    "each cube is a partition": (CUBES | {"count": 2}, f"{GKE}gke-tpu-partition-4x4x4-id", [16, 16]),
    "cubes of one entry share a block": (CUBES | {"count": 2}, f"{GKE}gce-topology-block", [32]),
    "smaller partitions": (CUBES | {"partitions": ["2x4x4"]}, f"{GKE}gke-tpu-partition-2x4x4-id", [8, 8]),
    "one partition is unhealthy": (
        CUBES | {"partitions": ["2x2x4"], "partitionStates": {"2x2x4/0": "UNHEALTHY"}},
        f"{GKE}gke-tpu-partition-2x2x4-state",
        [4, 12],
    ),
    "sub-slices": (V6E_4X4 | {"subSlices": ["2x4"]}, f"{GKE}gke-tpu-slice-2x4-id", [2, 2]),
    "GPU sub-blocks": (A3_HIGH | {"nodes": 6, "gpuPlacement": {}}, f"{GKE}gce-topology-subblock", [4, 2]),
    "single hosts spread over zones": (CPU | {"nodes": 3, "zones": ["r-a", "r-b"]}, "topology.gke.io/zone", [2, 1]),
    "a slice stays in one zone": (V6E_4X4 | {"zones": ["r-a", "r-b"]}, "topology.gke.io/zone", [4]),
    "an autoscaled pool starts at its minimum": (CPU | {"autoscaling": {"min": 2, "max": 9}}, "kubernetes.io/os", [2]),
}


@pytest.mark.parametrize(("pool", "label", "sizes"), SPREADS.values(), ids=list(SPREADS))
def test_nodes_share_a_label(pool: Object, label: str, sizes: list[int]) -> None:
    assert list(Counter(node["metadata"]["labels"][label] for node in nodes(pool)).values()) == sizes


CHIPS = {
    "whole GPUs": (A3_HIGH, "nvidia.com/gpu", "8"),
    "MIG": (A3_HIGH | {"mig": "1g.10gb"}, "nvidia.com/gpu", "56"),
    "time-sharing": (A3_HIGH | {"timeSharing": 2}, "nvidia.com/gpu", "16"),
    "attached": (CPU | {"machineType": "n1-standard-8", "gpus": {"type": "nvidia-tesla-t4"}}, "nvidia.com/gpu", "1"),
    "unknown": (V6E_4X4 | {"machineType": "ct9-8t", "accelerator": "tpu-v9", "chips": 8}, "google.com/tpu", "8"),
}


@pytest.mark.parametrize(("pool", "resource", "count"), CHIPS.values(), ids=list(CHIPS))
def test_a_node_offers_its_chips_behind_a_taint(pool: Object, resource: str, count: str) -> None:
    node = nodes(pool)[0]
    assert node["status"]["allocatable"][resource] == count
    assert node["spec"]["taints"] == [{"key": resource, "value": "present", "effect": "NoSchedule"}]


def test_a_reservation_path_becomes_bare_names() -> None:
    labels = nodes(CPU | {"reservation": "projects/p/reservations/r/reservationBlocks/b"})[0]["metadata"]["labels"]
    assert {key.rpartition("-")[2]: value for key, value in labels.items() if "reservation" in key} == {
        "project": "p",
        "name": "r",
        "blocks": "b",
        "affinity": "specific",
    }


MISTAKES = {
    "a misspelt field": ([CPU | {"node": 2}], "pools.0.node: Extra inputs"),
    "an unknown machine": ([CPU | {"machineType": "h100"}], "the catalog lacks h100"),
    "no topology": ([V6E_4X4 | {"topology": None}], "needs a topology"),
    "a topology for GPUs": ([A3_HIGH | {"topology": "2x2"}], "has no TPUs"),
    "less than a host": ([V6E_4X4 | {"topology": "1x1"}], "hosts of 4 chips cannot make a 1x1 slice"),
    "two slices in a pool": ([V6E_4X4 | {"nodes": 8}], "use count for more slices"),
    "a sub-slice that does not fit": ([V6E_4X4 | {"subSlices": ["2x8"]}], "2x8 does not divide 4x4"),
    "a nameless reservation": ([CPU | {"capacity": "Reservation"}], "go together"),
    "a garbled reservation": ([CPU | {"reservation": "a/b"}], "pools.0.reservation"),
    "no maximum": ([CPU | {"autoscaling": {"min": 1}}], "set either max"),
    "real nodes that autoscale": ([CPU | {"real": True, "autoscaling": {"max": 1}}], "cannot autoscale"),
    "too many real nodes": ([CPU | {"real": True, "nodes": 9}], "at most 8 real nodes"),
    "a role for a real node": ([CPU | {"real": True, "labels": {"node-role.kubernetes.io/a": ""}}], "kubectl label"),
    "one name twice": ([CPU, CPU], "more than one pool is called cpu-np"),
}


@pytest.mark.parametrize(("pools", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_named(pools: list[Object], message: str) -> None:
    with pytest.raises(LabError, match=message):
        parse_fleet({"pools": pools})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path: Path, encoding: str) -> None:
    path = tmp_path / "fleet.yaml"
    path.write_text(DEFAULT_FLEET.read_text(), encoding=encoding, newline="\r\n")
    assert load_fleet(path) == load_fleet(DEFAULT_FLEET)


def test_a_fleet_survives_being_written_out() -> None:
    fleet = parse_fleet({"pools": [CUBES | {"slices": 2, "labels": {"gone": None}}, CPU | {"reservation": "r"}]})
    assert parse_fleet(fleet.to_data()) == fleet
