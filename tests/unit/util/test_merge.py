"""Merging a podTemplate as kubectl does."""

import pytest

from slicewright.util.merge import overlay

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
