"""Which nodes the autoscaler stand-in adds for pods."""

import pytest

from slicewright.lab.api import Object
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.nodes import GKE
from slicewright.lab.standins.scaleup import ScaleUp
from tests.support.objects import V6E_2X2, V6E_4X4, pod_spec

HOSTS = V6E_2X2 | {"name": "h", "autoscaling": {"max": 2}, "zones": ["r-a", "r-b"]}
SLICE = V6E_4X4 | {"name": "s", "autoscaling": {"max": 4}}
POD = pod_spec(tpus=4)
POD_4X4 = POD | {"nodeSelector": {f"{GKE}gke-tpu-accelerator": "tpu-v6e-slice", f"{GKE}gke-tpu-topology": "4x4"}}
CASES = {
    "a host for each pod, up to the maximum of all zones": ({"pools": [HOSTS]}, [POD] * 5, "h-n0 h-n1 h-n2 h-n3"),
    "small pods share a host": ({"pools": [HOSTS]}, [pod_spec(tpus=1)] * 4, "h-n0"),
    "only in the pod's zone": (
        {"pools": [HOSTS]},
        [POD | {"nodeSelector": {"topology.kubernetes.io/zone": "r-b"}}] * 3,
        "h-n1 h-n3",
    ),
    "one pod wakes a whole slice": ({"pools": [HOSTS, SLICE]}, [POD_4X4], "s-n0 s-n1 s-n2 s-n3"),
    "a pool out of stock is passed over": ({"pools": [SLICE | {"outOfStock": True}, HOSTS]}, [POD], "h-n0"),
    "an untolerated taint": ({"pools": [HOSTS | {"taints": [{"key": "mine"}]}]}, [POD], ""),
    "a queued pool ignores pods": ({"pools": [SLICE | {"queued": True}]}, [POD], ""),
    "auto-provisioning stops at its limit": (
        {"autoProvisioning": {"limits": {"tpu-v6e-slice": 31}}},
        [POD_4X4] * 8,
        "nap-0-n0 nap-0-n1 nap-0-n2 nap-0-n3",
    ),
    "an accelerator without a limit": ({"autoProvisioning": {"limits": {"cpu": 9999}}}, [POD_4X4], ""),
    "too little CPU": ({"autoProvisioning": {"limits": {"tpu-v6e-slice": 16, "cpu": 100}}}, [POD_4X4], ""),
    "Autopilot has no limits": ({"autopilot": True}, [POD_4X4], "nap-0-n0 nap-0-n1 nap-0-n2 nap-0-n3"),
}


@pytest.mark.parametrize(("fleet", "specs", "expected"), CASES.values(), ids=list(CASES))
def test_new_nodes(fleet: Object, specs: list[Object], expected: str) -> None:
    plan = ScaleUp(parse_fleet(fleet), [], [])
    for spec in specs:
        plan.place(spec)
    assert [node["metadata"]["name"] for node in plan.new_nodes] == expected.split()
