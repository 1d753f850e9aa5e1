"""Sets of numbers as text."""

import pytest

from slicewright.util.ranges import read_ranges, show_ranges


@pytest.mark.parametrize(("text", "numbers"), [("", set()), ("4", {4}), ("0-2,5,9-10", {0, 1, 2, 5, 9, 10})])
def test_ranges_are_read_and_written(text, numbers):
    assert (read_ranges(text), show_ranges(numbers)) == (numbers, text)
