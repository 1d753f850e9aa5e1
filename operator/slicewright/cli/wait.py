"""`slicewright wait` and `slicewright logs`."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from slicewright.cli import terminal
from slicewright.cli.common import FAILED, Duration, JobName, Problem, cluster_options, invocation, run

if TYPE_CHECKING:
    from slicewright.client import AsyncClient, Job
    from slicewright.client.logs import Ranks

_PHASES = ("Queued", "Starting", "Running", "Suspended")
_PREFIX_COLOURS = ("cyan", "magenta", "yellow", "green", "blue")


@click.command(short_help="Wait until jobs end.")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, type=JobName())
@click.option("--timeout", type=Duration(), metavar="TIME", help="Give up after this long, such as 2h.")
@click.option("--for", "until", type=click.Choice(_PHASES, case_sensitive=False), help="Return at this phase already.")
@cluster_options
def wait(names: tuple[str, ...], timeout: int | None, until: str | None) -> None:
    """Show each step of the jobs until they end.

    The exit code is 0 if all succeeded, 3 if one failed, 124 if the time ran out, and 1 for any other error.
    """
    run(lambda client: wait_for_jobs(client, [("", name) for name in names], timeout, until=until))


async def wait_for_jobs(
    client: AsyncClient,
    jobs: list[tuple[str, str]],
    timeout: int | None,
    *,
    until: str | None = None,
    follow: bool = False,
) -> None:
    """Waits for the jobs, given by namespace and name. Raises Problem if any of them fails."""
    import asyncio

    from slicewright.client import NoLogs

    async def read(each: AsyncClient, name: str) -> None:
        with suppress(NoLogs):  # the job ended without starting, and the wait says why
            await print_logs(each, name, follow=True)

    with _progress(named=len(jobs) > 1, to_stderr=follow) as show:
        clients = [(await client.within(namespace), name) for namespace, name in jobs]
        waits = asyncio.gather(
            *(each.wait(name, until=until, timeout=timeout, on_change=show) for each, name in clients)
        )
        reading = [read(each, name) for each, name in clients if follow]
        await asyncio.gather(waits, *reading)
    if failed := [job for job in waits.result() if job.done and not job.succeeded]:
        more = f", and so did {len(failed) - 1} more" if failed[1:] else ""
        job = failed[0]
        look = "" if follow else f" See: {invocation('logs' if job.status.start_time else 'describe', job.name)}"
        raise Problem(f"The job {job.name} failed ({job.reason}){more}.{look}", FAILED)


@contextmanager
def _progress(*, named: bool, to_stderr: bool) -> Iterator[Callable[[Job], None]]:
    """Yields a callback that prints a line for each step of a job. A terminal also gets a spinner with a pod count."""
    began, spinner = time.monotonic(), None
    said: dict[str, tuple[str, ...]] = {}
    if sys.stdout.isatty() and not to_stderr:
        from rich.console import Console
        from rich.text import Text

        console = Console(color_system=None if terminal.colour_wanted() is False else "auto")
        spinner = console.status("", refresh_per_second=4)
        spinner.start()

    def show(job: Job) -> None:
        step = (job.phase, job.reason, job.told("failures"), job.told("disruptions"))
        if job.current and said.get(job.uid) != step:
            said[job.uid] = step
            lead = f"{terminal.span(time.monotonic() - began):>6}  {terminal.painted(job.phase, f'{job.phase:<9}')}  "
            line = terminal.wrapped(lead, f"{job.name}: {job.message}" if named else job.message)
            if spinner:
                console.print(Text.from_ansi(line), soft_wrap=True)
            else:
                click.echo(line, err=to_stderr)
        if spinner:
            pods = f", {job.told('pods')} pods ready" if job.told("pods") else ""
            state = f"{job.phase}{pods}" if job.current else "waiting for the operator"
            spinner.update(Text(terminal.safe(f"{job.name}: {state}")))

    try:
        yield show
    finally:
        if spinner:
            spinner.stop()


def _ranks(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Ranks:
    ranks: set[int] = set()
    for part in (part.strip().lower() for value in values for part in value.split(",")):
        if part == "all":
            return "all"
        match = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part)
        if not match or not (found := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise click.BadParameter(f"{part!r} is no rank. Write 3, 0-7, 0,4 or all.")
        ranks.update(found)
    return ranks or None


@click.command(short_help="Show a job's log.")
@click.argument("name", type=JobName())
@click.option("-r", "--rank", multiple=True, callback=_ranks, metavar="RANKS", help="Such as 3, 0-7, 0,4 or all.")
@click.option("--all", "--all-ranks", "every", is_flag=True, help="Every rank.")
@click.option("-f", "--follow", is_flag=True, help="Go on, across restarts, until the job ends.")
@click.option("--tail", type=click.IntRange(min=0), metavar="N", help="Only the last N lines of each pod.")
@click.option("-c", "--container", metavar="NAME", help="Default: main.")
@click.option("--timestamps", is_flag=True, help="Start each line with its time.")
@cluster_options
def logs(name: str, rank: Ranks, every: bool, **options: Any) -> None:
    """Show the log of rank 0, or after a failure that of the pod which failed first.

    With several ranks, each line starts with its rank. Ranks count hosts, slice by slice.
    """
    run(lambda client: print_logs(client, name, rank="all" if every else rank, **options))


async def print_logs(
    client: AsyncClient, name: str, *, rank: Ranks = None, timestamps: bool = False, **options: Any
) -> None:
    from slicewright.client.logs import first_failure

    several = rank == "all" or (isinstance(rank, set) and len(rank) > 1)
    job, pod = await client.get(name), ""
    async with aclosing(client.logs(name, rank=rank, **options)) as lines:
        async for line in lines:
            who = "head" if line.rank is None else f"rank {line.rank}"
            if not several and line.pod != pod:
                if pod or (rank is None and line.pod == first_failure(job)):
                    first = line.pod == first_failure(await client.get(name) if pod else job)
                    news = f"{who} failed first" if first else f"restarted, {who}"
                    click.secho(terminal.safe(f"--- {news}: {line.pod}"), err=True, dim=True)
                pod = line.pod
            colour = _PREFIX_COLOURS[(line.rank or 0) % len(_PREFIX_COLOURS)]
            prefix = click.style(f"[{who}] ", fg=colour) if several else ""
            click.echo(prefix + terminal.safe_log(f"{line.time} " * timestamps) + terminal.safe_log(line.text))
