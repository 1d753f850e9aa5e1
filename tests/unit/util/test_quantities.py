"""Resource quantities."""

import pytest

from slicewright.util.quantities import quantity


@pytest.mark.parametrize(
    ("text", "expected"),
    [("500m", 0.5), ("2Gi", 2**31), (8, 8), (0.25, 0.25), ("1e3", 1000), ("1E", 1e18), ("1e999", 2**63)],
)
def test_quantities(text, expected):
    assert quantity(text) == expected


@pytest.mark.parametrize("text", ["", "1GB", "lots", None, True, "NaN", [1]])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        quantity(text)
