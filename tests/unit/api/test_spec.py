"""Which edits of a spec start a new run."""

import pytest

from slicewright.api.spec import JobSpec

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
