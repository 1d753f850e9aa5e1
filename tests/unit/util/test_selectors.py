"""Label selectors."""

import pytest

from slicewright.util.selectors import parse_selector, selects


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
