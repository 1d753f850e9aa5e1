"""Values that stand in users' clusters, as release ea2e9ec wrote them. No expectation here may ever change."""

import json

import pytest

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.hardware import Capacity
from slicewright.api.spec import JobSpec
from slicewright.api.status import JobStatus
from slicewright.core.quota.flavors import stored_gke_answer
from slicewright.util.selectors import Taint
from slicewright.views.gke import GkeCluster, Pool
from slicewright.views.kueue import FLAVORS
from slicewright.views.storage import read_disk
from tests.support.objects import A3_HIGH, CPU, CUBES, SLICE_CHECK, V6E_2X2, V6E_4X4
from tests.support.snapshots import cache_of

ZONES = ("us-central1-a", "us-central1-b")
SCALING = {"name": "pool", "zones": ZONES, "autoscaled": True, "max_nodes": 4}
NO_MACHINE_TYPE = {"labels": {"node.kubernetes.io/instance-type": None}}
FLAVOR_NAMES = {
    "one host": (V6E_2X2, "v6e-2x2-ondemand-621bfa"),
    "a slice": (V6E_4X4, "v6e-4x4-ondemand-b8d3d5"),
    "sub-slices": (V6E_4X4 | {"subSlices": ["2x4"]}, "v6e-4x4-ondemand-16807b"),
    "no machine type": (V6E_4X4 | NO_MACHINE_TYPE, "v6e-4x4-ondemand-41d68f"),
    "spot": (V6E_4X4 | {"capacity": "Spot"}, "v6e-4x4-spot-c23d6e"),
    "a shared reservation": (
        A3_HIGH | {"reservation": "projects/p/reservations/r"},
        "h100-80gb-a3-highgpu-8g-reservation-f87f61",
    ),
    "parts of GPUs": (A3_HIGH | {"mig": "1g.10gb"}, "h100-80gb-a3-highgpu-8g-ondemand-c946ad"),
    "CPUs": (CPU, "n2-standard-32-ondemand-368689"),
    "cubes": (CUBES, "tpu7x-cubes-ondemand-390b5f"),
    "autoscaled": (
        GkeCluster(pools=(Pool(machine_type="ct6e-standard-4t", topology="4x4", **SCALING),)),
        "v6e-4x4-ondemand-1641c5",
    ),
    "queued": (
        GkeCluster(pools=(Pool(machine_type="a3-highgpu-8g", queued=True, **SCALING),)),
        "h100-80gb-a3-highgpu-8g-ondemand-edfd2e",
    ),
    "auto-provisioned": (GkeCluster(limits={"nvidia-l4": 8}), "l4-auto-0799c7"),
}


@pytest.mark.parametrize(("hardware", "name"), FLAVOR_NAMES.values(), ids=list(FLAVOR_NAMES))
def test_a_flavor_keeps_its_name(hardware, name):
    is_gke = isinstance(hardware, GkeCluster)
    cache = cache_of(gke=hardware) if is_gke else cache_of(hardware, objects=[SLICE_CHECK])
    assert [each for each in cache.snapshot()[FLAVORS] if each != "helpers"] == [name]


def test_the_fingerprints_of_a_spec_stay_so_that_an_upgrade_starts_no_run():
    spec = JobSpec.model_validate({"accelerator": "v6e-16", "image": "a:1", "command": ["x"], "zones": ["z"]})
    assert spec.versions() == ("6c43cdf3880d", "8c028f8f88e3")


def test_a_retained_disk_is_known_by_its_labels():
    owner = {"namespace": "team", "job": "train", "volume": "data", "rank": "0-3"}
    metadata = {"name": "pv", "uid": "uid", "labels": {f"slicewright.dev/{key}": owner[key] for key in owner}}
    disk = read_disk({"metadata": metadata, "spec": {"capacity": {"storage": "1Gi"}}})
    assert disk.identity == ("team", "train", "data", "0-3")


RESOLVED = {
    "accelerator": "tpu-v6e-slice",
    "machineType": "ct6e-standard-4t",
    "topology": "4x4",
    "slices": 2,
    "hostsPerSlice": 4,
    "chipsPerHost": 4,
    "capacity": "Reservation",
    "reservation": "r",
    "zones": ["z"],
    "queue": "q",
    "flavor": "f",
    "offering": "o",
}


def test_every_field_of_a_jobsets_annotation_is_read_and_written():
    stored = {
        "serial": 3,
        "work": "w",
        "place": "p",
        "signature": "s",
        "hardware": "h",
        "resolved": RESOLVED,
        "pods": 9,
        "storageClasses": ["c"],
        "elastic": True,
        "warnings": {"SlowNetwork": ["FabricUnavailable", "Slow."]},
    }
    assert AttemptSpec.model_validate_json(json.dumps(stored)).dump() == stored


def test_every_field_of_the_record_in_a_status_is_read_and_written():
    times = dict.fromkeys(("choiceSince", "phaseSince", "blockedSince", "retryAt"), "2026-01-02T03:04:05Z")
    record = {"work": "w", "place": "p", "serial": 3, "restarts": 1, "evictions": 2, "choice": 1} | times
    stored = {"resolved": RESOLVED, "record": record | {"passed": ["o"], "strikes": {"node": 2}}}
    assert JobStatus.model_validate_json(json.dumps(stored)).dump() == stored


def test_every_field_of_gkes_answer_on_a_flavor_is_read():
    pool = {
        "name": "p",
        "machine_type": "m",
        "accelerator": "a",
        "gpus": 2,
        "gpu_partition": "1g.5gb",
        "gpu_sharing": "mps",
        "gpu_clients": 3,
        "topology": "4x4",
        "policy": "y",
        "provision_only": True,
        "preemptible": True,
        "queued": True,
        "reservation": "r",
        "autoscaled": True,
        "provisioned": True,
        "max_nodes": 4,
        "broken": True,
        "labels": {"k": "v"},
    }
    taint = {"key": "k", "value": "v", "effect": "NoExecute"}
    stored = {"pools": [pool | {"zones": ["z"], "capacity": "Spot", "taints": [taint]}], "autopilot": True}
    metadata = {
        "name": "flavor",
        "labels": {"app.kubernetes.io/managed-by": "slicewright"},
        "annotations": {"slicewright.dev/gke-pools": json.dumps(stored | {"limits": {"a": 8}, "zones": ["z"]})},
    }
    assert stored_gke_answer({"flavor": FLAVORS.read({"metadata": metadata})}) == GkeCluster(
        pools=(Pool(**pool, zones=("z",), capacity=Capacity.SPOT, taints=(Taint(**taint),)),),
        autopilot=True,
        limits={"a": 8},
        zones=("z",),
    )
