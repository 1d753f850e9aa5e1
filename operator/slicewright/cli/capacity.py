"""`slicewright capacity`."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from slicewright.cli import terminal
from slicewright.cli.common import Problem, cluster_options, output_option, run

if TYPE_CHECKING:
    from slicewright.client import AsyncClient
    from slicewright.client.survey import Survey
    from slicewright.diagnostics.capacity import CapacitySummary

_BAR = 16
# Each state has its own symbol, so that the bars can be read without colour.
_STATES = {"busy": ("█", "#", "blue"), "free": ("░", "-", "green"), "broken": ("x", "x", "red")}
_STATES |= {"scalable": ("·", ".", "cyan")}


@click.command(short_help="Show what is busy, free, broken and scalable.")
@click.argument("names", metavar="[ACCELERATOR]...", nargs=-1)
@output_option()
@cluster_options
def capacity(names: tuple[str, ...], output: str | None) -> None:
    """Show each offering's busy, free, broken and scalable slices, and the jobs that wait for it."""

    async def look(client: AsyncClient) -> Survey:
        from slicewright.client import survey

        return await survey.live((await client.connect())[0])

    seen = run(look)
    from dataclasses import asdict

    from slicewright.diagnostics.capacity import summarize_capacity

    if "Node" in seen.unread:
        raise Problem(seen.unread["Node"])
    words = [name.strip().lower() for name in names]
    found = [
        each
        for each in summarize_capacity(seen.snapshot)
        if not words or any(word in each.hardware.lower() for word in words)
    ]
    blind = [kind for kind in ("Workload", "Pod") if kind in seen.unread]
    if blind:
        raise Problem(f"What is busy cannot be told. {seen.unread[blind[0]]}")
    if output:
        terminal.dump(output, [asdict(each) | {"waiting": list(each.waiting)} for each in found])
    elif found:
        click.echo("\n".join([*_chart(found), *_notes(seen)]))
    else:
        click.echo(
            "\n".join([f"The cluster has no {'such ' if words else ''}hardware that a job could use.", *_notes(seen)])
        )
    if seen.unread:
        click.echo(terminal.safe(f"This may be incomplete. {seen.unread_message}"), err=True)


def _symbol(state: str, times: int) -> str:
    fancy, plain, colour = _STATES[state]
    drawn = terminal.width() < sys.maxsize and "utf" in (sys.stdout.encoding or "").lower()
    return click.style((fancy if drawn else plain) * times, fg=colour)


def _bar(summary: CapacitySummary) -> str:
    amounts = {state: getattr(summary, state) for state in _STATES}
    amounts["scalable"] = max(summary.busy, 1) if summary.scalable is None else summary.scalable
    total = sum(amounts.values())
    if not total:
        return " " * _BAR
    # One broken slice in a thousand must still show.
    cells = {state: max(round(_BAR * amount / total), 1) for state, amount in amounts.items() if amount}
    cells[max(cells, key=lambda state: cells[state])] += _BAR - sum(cells.values())
    return "".join(_symbol(state, times) for state, times in cells.items())


def _chart(found: list[CapacitySummary]) -> Iterator[str]:
    from slicewright.util.text import count, listed

    names = [
        ("HARDWARE", "CAPACITY"),
        *((terminal.safe(each.hardware), terminal.safe(each.capacity)) for each in found),
    ]
    sizes = terminal.widths(names)

    def left(row: tuple[str, str]) -> str:
        return terminal.table_row(row, sizes).ljust(sum(sizes) + 4)

    yield click.style(f"{left(names[0])}{'':{_BAR}} BUSY FREE BROKEN SCALE", bold=True)
    for row, each in zip(names[1:], found, strict=True):
        scalable = "any" if each.scalable is None else each.scalable or "-"
        numbers = f"{each.busy or '-':>4} {each.free or '-':>4} {each.broken or '-':>6} {scalable:>5}"
        yield f"{left(row)}{_bar(each)} {numbers} {each.unit}s"
        if each.waiting:
            lead = click.style(f"  {count(len(each.waiting), 'job')} waiting: ", fg="yellow")
            yield terminal.wrapped(lead, listed(list(each.waiting), 3))
    yield ""
    yield "   ".join(f"{_symbol(state, 2)} {state}" for state in _STATES)


def _notes(seen: Survey) -> Iterator[str]:
    from slicewright.util.text import count

    if pending := Counter(job.progress.reason for job in seen.jobs if job.progress.phase == "Pending"):
        reasons = ", ".join(f"{number} {reason}" for reason, number in pending.most_common(4))
        yield terminal.wrapped("", f"In no queue yet: {count(pending.total(), 'job')} ({reasons}).")
    if aside := seen.snapshot.inventory.unusable_nodes:
        yield f"Not counted: {count(len(aside), 'mislabelled node')}; `doctor` has the fix."
