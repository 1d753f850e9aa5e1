"""Labels, selectors, quantities, merges and fingerprints."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicewright.api.labels import is_topology_label
from slicewright.api.reservation import reservation_labels
from slicewright.api.spec import JobSpec
from slicewright.core.quota.manifests import flavor_spec
from slicewright.util.merge import overlay
from slicewright.util.quantities import quantity
from slicewright.util.selectors import parse_selector, selects
from slicewright.util.text import excerpt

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
    ("text", "expected"), [("500m", 0.5), ("2Gi", 2**31), (8, 8), (0.25, 0.25), ("1e3", 1000), ("1E", 1e18)]
)
def test_quantities(text, expected):
    assert quantity(text) == expected


@pytest.mark.parametrize("text", ["", "1GB", "lots", "1e999", None, True, "NaN", [1]])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        quantity(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("a=1", True),
        ("a==2", False),
        ("a!=2,b", True),
        ("a in (2, 1), !c", True),
        ("a notin (1)", False),
        ("c", False),
    ],
)
def test_selectors(text, expected):
    assert selects(parse_selector(text), {"a": "1", "b": ""}) is expected


def test_a_broken_selector_is_refused():
    with pytest.raises(ValueError, match="a in"):
        parse_selector("a in (")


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


MERGES = {
    "containers pair by name": (
        {"containers": [{"name": "main", "image": "a", "args": ["1"]}]},
        {"containers": [{"name": "side"}, {"name": "main", "args": ["2"]}]},
        {"containers": [{"name": "main", "image": "a", "args": ["2"]}, {"name": "side"}]},
    ),
    "null removes": ({"a": 1, "b": 2}, {"a": None}, {"b": 2}),
    "an item can be deleted": ({"env": [{"name": "A"}]}, {"env": [{"name": "A", "$patch": "delete"}]}, {"env": []}),
    "a list can be replaced": (
        {"env": [{"name": "A"}]},
        {"env": [{"$patch": "replace"}, {"name": "B"}]},
        {"env": [{"name": "B"}]},
    ),
    "a volume keeps one source": (
        {"volumes": [{"name": "v", "emptyDir": {}}]},
        {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
        {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
    ),
    "a volume's source is merged": (
        {"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]},
        {"volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}]},
        {"volumes": [{"name": "v", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}]},
    ),
}


@pytest.mark.parametrize(("base", "patch", "expected"), MERGES.values(), ids=list(MERGES))
def test_merges(base, patch, expected):
    before = repr((base, patch))
    assert overlay(base, patch) == expected
    assert repr((base, patch)) == before


@given(st.text(max_size=2000))
def test_an_excerpt_is_one_short_line_without_control_characters(text):
    line = excerpt(text)
    assert len(line) <= 300
    assert not [char for char in line if ord(char) < 32 or 127 <= ord(char) < 160]


EDITS = {
    "letter case": ({"accelerator": " V6E "}, (False, False)),
    "spaces in a shape": ({"topology": "4 X 4"}, (False, False)),
    "defaults spelt out": ({"slices": 1, "args": [], "resources": {}, "suspend": False}, (False, False)),
    "policy": (
        {"priority": "p", "retry": {"maxFailures": 1}, "ttlSecondsAfterFinished": 5, "suspend": True},
        (False, False),
    ),
    "place": ({"capacity": "spot"}, (False, True)),
    "fallbacks": ({"fallbacks": [{"accelerator": "l4"}]}, (False, True)),
    "image": ({"image": "a:2"}, (True, False)),
    "size": ({"slices": 2}, (True, False)),
}


@pytest.mark.parametrize(("edit", "expected"), EDITS.values(), ids=list(EDITS))
def test_which_edits_change_the_work_or_its_place(edit, expected):
    spec = {"accelerator": "v6e", "topology": "4x4", "image": "a:1"}
    before, after = (JobSpec.model_validate(each).versions() for each in (spec, spec | edit))
    assert (before[0] != after[0], before[1] != after[1]) == expected
