"""The objects for each machine family and kind of supply. `UPDATE_GOLDEN=1 pytest` rewrites the files.

If a `signature` changes, an upgrade gives each such job that waits a new JobSet, at the back of its queue.
"""

import os
from pathlib import Path

import pytest
import yaml

from slicewright.api.hardware import Capacity
from slicewright.views.gke import GkeCluster, Pool
from tests.support.objects import CPU, CUBES, SLICE_CHECK, V6E_4X4
from tests.support.training import A4X, DRANET, FLEET, disk, render

FOLDER = Path(__file__).with_name("manifests")


def tpu(machine, topology):
    return [{"name": "pool", "machineType": machine, "topology": topology}], {
        "accelerator": machine,
        "topology": topology,
    }


def hosts(machine, **pool):
    return [{"name": "pool", "machineType": machine, "nodes": 2} | pool], {"accelerator": machine, "nodes": 2}


BUCKET = {"name": "corpus", "mountPath": "/corpus", "bucket": "gs://acme/c4", "readOnly": True}
PATHWAYS = {"scratchLocation": "gs://acme/tmp", "elasticSlices": 1, "colocatedPythonImage": "example.com/python:v1"}
HEADLESS = {"scratchLocation": "gs://acme/tmp", "headless": True}
CASES = {
    "v3": tpu("ct3p-hightpu-4t", "4x4"),
    "v4": tpu("ct4p-hightpu-4t", "2x2x2"),
    "v5e": tpu("ct5lp-hightpu-4t", "4x4"),
    "v5p": tpu("ct5p-hightpu-4t", "2x2x2"),
    "v6e-multislice": ([V6E_4X4], {"accelerator": "v6e-16", "slices": 2}),
    "v6e-volumes": (
        [V6E_4X4],
        {"accelerator": "v6e-16", "volumes": [disk(iops=7000), disk("kept", retain=True), BUCKET]},
    ),
    "v6e-pathways": ([V6E_4X4, CPU], {"accelerator": "v6e-16", "slices": 2, "pathways": PATHWAYS}),
    "v6e-pathways-headless": ([V6E_4X4, CPU], {"accelerator": "v6e-16", "pathways": HEADLESS}),
    "tpu7x": ([CUBES | {"count": 2}], {"accelerator": "tpu7x-4x4x8"}),
    "n1-t4": (hosts("n1-standard-8", gpus={"type": "nvidia-tesla-t4"})[0], {"accelerator": "t4-1"}),
    "g2": hosts("g2-standard-24"),
    "g4": hosts("g4-standard-96"),
    "a2": hosts("a2-ultragpu-8g"),
    "a3-high": hosts("a3-highgpu-8g"),
    "a3-mega": hosts("a3-megagpu-8g"),
    "a3-ultra": hosts("a3-ultragpu-8g"),
    "a4": hosts("a4-highgpu-8g", **DRANET),
    "a4x": ([A4X], {"accelerator": "gb200-4", "nodes": 2}),
    "a4x-max": ([A4X | {"machineType": "a4x-maxgpu-4g-metal"}], {"accelerator": "gb300-4", "nodes": 2}),
    "cpu": hosts("n2-standard-32"),
    "tpu7x-cubes": ([CUBES | {"count": 2}], {"accelerator": "tpu7x-4x4x8"}),
    "v6e-autoscaled": ([], {"accelerator": "v6e-16", "slices": 2}),
    "v6e-auto-provisioned": ([], {"accelerator": "v6e-32", "capacity": "Spot"}),
    "a2-queued": ([], {"accelerator": "a100-80gb-8", "nodes": 2}),
    "l4-auto-provisioned": ([], {"accelerator": "l4-2", "reservation": "ours", "zones": ["us-central1-a"]}),
}
SCALING = {"zones": ("us-central1-a",), "autoscaled": True, "max_nodes": 4}
SLICES = tuple(Pool(name=name, machine_type="ct6e-standard-4t", topology="4x4", **SCALING) for name in "ab")
QUEUED = Pool(name="a", machine_type="a2-ultragpu-8g", queued=True, capacity=Capacity.FLEX_START, **SCALING)
GKE = {
    "v6e-autoscaled": GkeCluster(pools=SLICES),
    "v6e-auto-provisioned": GkeCluster(pools=SLICES, limits={"tpu-v6e-slice": 64}),
    "a2-queued": GkeCluster(pools=(QUEUED,)),
    "l4-auto-provisioned": GkeCluster(autopilot=True),
}


@pytest.mark.parametrize("name", CASES)
def test_manifests_are_as_recorded(name):
    pools, spec = CASES[name]
    objects = render(spec, FLEET | {"pools": pools}, objects=[SLICE_CHECK] * (name == "tpu7x-cubes"), gke=GKE.get(name))
    assert "SlowNetwork" not in objects[-1]["metadata"]["annotations"]["slicewright.dev/ticket"]
    path = FOLDER / f"{name}.yaml"
    if os.environ.get("UPDATE_GOLDEN"):
        dumper = type("Dumper", (yaml.SafeDumper,), {"ignore_aliases": lambda *_: True})
        path.write_text(yaml.dump_all(objects, Dumper=dumper, sort_keys=False, default_flow_style=None, width=120))
    assert objects == list(yaml.safe_load_all(path.read_text()))
