"""Formats text for a terminal or a pipe. Text from a cluster or a file must pass through `safe` first."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

COLOURS = {
    **dict.fromkeys(("Running", "Succeeded", "now", "ok"), "green"),
    **dict.fromkeys(("Pending", "Queued", "Disrupted", "later", "warning"), "yellow"),
    **dict.fromkeys(("Failed", "never", "error"), "red"),
    **dict.fromkeys(("Starting",), "cyan"),
    **dict.fromkeys(("Suspended", "Released", "unknown"), "blue"),
}
_UNSAFE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def safe(text: object) -> str:
    """Returns the text as one line, without escape sequences or control characters."""
    line = str(text)
    return line if line.isprintable() else " ".join(_UNSAFE.sub("", line).split())


def safe_log(text: str) -> str:
    """Returns a log line without escapes, keeping its spacing. A progress bar is reduced to its last redraw."""
    return _UNSAFE.sub("", text.rstrip("\r").rpartition("\r")[2])


def colour_wanted() -> bool | None:
    """Returns whether to use colour, or None if that depends on whether each stream is a terminal."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return True if os.environ.get("FORCE_COLOR") else None


def width() -> int:
    """Returns the width to wrap text at. It is unlimited for a pipe, where each fact should stay on one line."""
    wrapping = sys.stdout.isatty() or colour_wanted()
    return max(min(shutil.get_terminal_size().columns, 120), 40) if wrapping else sys.maxsize


def painted(word: str, text: str | None = None) -> str:
    shown = word if text is None else text
    return click.style(shown, fg=COLOURS[word]) if word in COLOURS else shown


def wrapped(lead: str, text: str) -> str:
    """Returns `lead`, which may be styled, followed by the text, wrapped and indented to the width of `lead`."""
    import textwrap

    indent = len(click.unstyle(lead))
    lines = textwrap.wrap(safe(text), max(width() - indent, 20), break_long_words=False, break_on_hyphens=False)
    return (lead + ("\n" + " " * indent).join(lines)).rstrip()


def widths(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def table_row(cells: Sequence[str], sizes: Sequence[int], coloured: int = -1) -> str:
    padded = [cell.ljust(size) for cell, size in zip(cells, sizes, strict=True)]
    if coloured >= 0:
        padded[coloured] = painted(cells[coloured], padded[coloured])
    return "  ".join(padded).rstrip()


def table(rows: Sequence[Sequence[str]], coloured: int = -1) -> list[str]:
    """Returns the lines of a table, with the first row as its heading. Cells stay whole, so names can be copied."""
    sizes = widths(rows)
    return [click.style(table_row(rows[0], sizes), bold=True), *(table_row(row, sizes, coloured) for row in rows[1:])]


def span(seconds: float) -> str:
    """Formats a duration as kubectl formats ages: 45s, 3m20s, 5h, 2d3h."""
    seconds = max(int(seconds), 0)
    for size, unit, part, small in ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= 2 * size:
            whole, rest = seconds // size, seconds % size // part
            return f"{whole}{unit}" + (f"{rest}{small}" if rest and whole < 10 else "")
    return f"{seconds}s"


def dump(output: str, *documents: Any) -> None:
    """Prints the documents as JSON or YAML. Both formats write control characters as escapes."""
    if output == "json":
        import json

        click.echo("\n".join(json.dumps(each, indent=2) for each in documents))
        return
    import yaml

    class Dumper(yaml.CSafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    # Enums are written as their text, and so is anything that a YAML 1.2 reader would take for a number.
    Dumper.add_multi_representer(str, lambda dumper, text: dumper.represent_str(str(text)))
    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?$|[yYnN]$"), None)
    click.echo(yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, width=120), nl=False)


def dump_objects(output: str, objects: Sequence[Any], *, single: bool = False) -> None:
    """Prints the objects as kubectl does: as a List, or with `single` as the one object that was asked for by name."""
    dump(output, objects[0] if single else {"apiVersion": "v1", "kind": "List", "items": list(objects)})
