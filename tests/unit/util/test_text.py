"""Quoting other people's text in messages."""

from hypothesis import given
from hypothesis import strategies as st

from slicewright.util.text import excerpt


@given(st.text(max_size=2000))
def test_an_excerpt_is_one_short_line_without_control_characters(text):
    line = excerpt(text)
    assert len(line) <= 300
    assert not [char for char in line if ord(char) < 32 or 127 <= ord(char) < 160]
