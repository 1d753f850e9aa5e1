"""Helpers for writing names and messages."""

import re
from collections.abc import Iterable

_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def excerpt(text: str, limit: int = 300) -> str:
    """Returns untrusted text as a single line of limited length that is safe to print on a terminal."""
    line = _CONTROLS.sub(" ", text[: limit * 4]).strip()
    return line if len(line) <= limit else line[: limit - 3] + "..."


def slug(text: str, limit: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:limit].strip("-")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: list[str], limit: int = 8) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def field_path(root: str, steps: Iterable[int | str]) -> str:
    """Returns a path such as `spec.volumes[0].name`."""
    return root + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
