"""Quoting other people's text in messages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicewright.util.text import excerpt


@given(st.text(max_size=2000))
def test_an_excerpt_is_one_short_line_without_control_characters(text):
    line = excerpt(text)
    assert len(line) <= 300
    assert not [char for char in line if ord(char) < 32 or 127 <= ord(char) < 160]
    kept, letters = ([char for char in each if char.isalnum()] for each in (line, text))
    assert kept == letters[: len(kept)]
    assert len(text) > 300 or kept == letters


EXCERPTS = {
    "plain text is kept": ("Back-off pulling image: größe/train", "Back-off pulling image: größe/train"),
    "lines are joined": ("  first\r\n\tsecond\n", "first second"),
    "an escape sequence loses its escape": ("\x1b[31mred", "[31mred"),
    "a change of direction is dropped": ("left\u202eright", "left right"),
    "text at the limit is whole": ("x" * 300, "x" * 300),
    "longer text keeps its start": ("a" + "x" * 300, "a" + "x" * 296 + "..."),
}


@pytest.mark.parametrize(("text", "expected"), EXCERPTS.values(), ids=list(EXCERPTS))
def test_excerpt(text, expected):
    assert excerpt(text) == expected
