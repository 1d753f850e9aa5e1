"""Which node labels a flavor may hold, and the labels that stand for a reservation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicewright.api.labels import is_topology_label
from slicewright.api.reservation import reservation_labels
from slicewright.core.quota.manifests import flavor_spec

GKE = "cloud.google.com/"
KEYS = {
    GKE + "gke-tpu-topology": True,
    GKE + "gke-tpu-slice-4x4-id": True,
    GKE + "gke-tpu-partition-4x4x4-state": True,
    GKE + "gke-tpu-slice": True,
    GKE + "gke-nodepool": True,
    GKE + "gce-topology-block": True,
    GKE + "placement-policy-name": True,
    GKE + "gke-tpu-accelerator": False,
    GKE + "gke-gpu-partition-size": False,
    GKE + "slice-of-hardware": False,
    GKE + "gke-tpu-topology-note": False,
    "topology.kubernetes.io/zone": False,
    "example.com/" + GKE + "gke-tpu-topology": False,
}


@pytest.mark.parametrize(("key", "expected"), KEYS.items())
def test_keys_are_judged_whole(key, expected):
    assert is_topology_label(key) is expected


@given(st.dictionaries(st.sampled_from(list(KEYS)), st.sampled_from(["tpu-v6e-slice", "4x4"])))
def test_a_flavor_keeps_exactly_the_keys_that_do_not_pin(labels):
    assert flavor_spec("any", labels, "").get("nodeLabels", {}) == {k: v for k, v in labels.items() if not KEYS[k]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mine", ["mine"]),
        ("projects/p/reservations/r", ["p", "r"]),
        ("projects/p/zones/z/reservations/r/", ["p", "r"]),
        ("r/reservationBlocks/b/reservationSubBlocks/s", ["r", "b", "s"]),
        ("r/reservationSubBlocks/s", None),
        ("a b", None),
    ],
)
def test_reservations(text, expected):
    found = reservation_labels(text)
    assert (found and list(found.values())) == expected
