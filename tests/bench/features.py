"""Each feature through the CRD, small and large: the time to its JobSet and to Running, and the operator's share."""

import sys
import time

from slicewright.lab.api import wait_until
from tests.bench.rig import cpu_seconds, fresh_lab, settle
from tests.support.objects import A3_MEGA, CPU, CUBES, V6E_2X2, V6E_4X4

FLEET = [
    V6E_2X2,
    V6E_4X4 | {"count": 16, "subSlices": ["2x4"]},
    CUBES | {"count": 8},
    A3_MEGA | {"nodes": 64, "gpuPlacement": {}},
    CPU,
]
NETWORKS = ["default", *(f"vpc{n}" for n in range(1, 9))]


def _disk(**more):
    return [{"name": "data", "mountPath": "/data", "hyperdiskBalanced": {"size": "100Gi"} | more}]


def _pair(name, small, large, **spec):
    return {f"{name}, small": spec | small, f"{name}, large": spec | large}


_SLICES = ({"slices": 1}, {"slices": 16})
CASES = {
    **_pair("slices", *_SLICES, accelerator="v6e-16"),
    **_pair("sub-slices", {"slices": 1}, {"slices": 32}, accelerator="v6e-8"),
    **_pair("cubes", {"topology": "4x4x4"}, {"topology": "8x8x8"}, accelerator="tpu7x"),
    **_pair("GPU fabric", {"nodes": 2}, {"nodes": 64}, accelerator="a3-megagpu-8g"),
    **_pair("scratch disks", *_SLICES, accelerator="v6e-16", volumes=_disk()),
    **_pair("retained disks", *_SLICES, accelerator="v6e-16", volumes=_disk(retain=True)),
    **_pair(
        "bucket", *_SLICES, accelerator="v6e-16", volumes=[{"name": "b", "mountPath": "/b", "bucket": "gs://data"}]
    ),
    **_pair("Pathways", *_SLICES, accelerator="v6e-16", pathways={"scratchLocation": "gs://scratch/dir"}),
    **_pair(
        "variables",
        *({"env": [{"name": f"V{n}", "value": "x" * 40} for n in range(size)]} for size in (10, 4000)),
        accelerator="v6e-4",
    ),
    **_pair(
        "fallbacks",
        *({"fallbacks": [{"zones": [f"zone-{n}"]} for n in range(size)]} for size in (1, 32)),
        accelerator="v6e-4",
    ),
}


def run():
    with fresh_lab() as cluster:
        cluster.set_fleet(pools=FLEET, networks=NETWORKS)
        cluster.plane.start_operator()
        _time(cluster, "warm-up", {"accelerator": "v6e-4"})
        return {name: _time(cluster, f"job-{n}", spec, name) for n, (name, spec) in enumerate(CASES.items())}


def _time(cluster, name, spec, title=""):
    def since(condition, interval):
        wait_until(condition, 300, f"{title}: {cluster.job(name)['status']}", interval)
        return time.monotonic() - began

    settle(cluster)
    before, began = cpu_seconds(cluster)["operator"], time.monotonic()
    cluster.submit(name, **spec)
    result = {
        "ms to JobSet": round(1000 * since(lambda: cluster.jobsets(name), 0.005)),
        "s to Running": round(since(lambda: cluster.job(name)["status"].get("phase") == "Running", 0.1), 1),
        "pods": cluster.job(name)["status"]["wantedPods"],
        "operator CPU s": round(cpu_seconds(cluster)["operator"] - before, 2),
    }
    began = time.monotonic()
    cluster.edit(name, suspend=True)
    result["s to suspend"] = round(since(lambda: not cluster.jobsets(name), 0.1), 1)
    cluster.delete("AcceleratorJob", name)
    print(title, result, file=sys.stderr, flush=True)
    return result
