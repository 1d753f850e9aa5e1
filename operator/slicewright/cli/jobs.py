"""`slicewright list`, `suspend`, `resume` and `delete`."""

import sys
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

import click

from slicewright.cli import terminal
from slicewright.cli.common import JobName, Problem, cluster_options, output_option, run

if TYPE_CHECKING:
    from slicewright.client import AsyncClient, Job

_PHASES = ("Pending", "Queued", "Starting", "Running", "Suspended", "Succeeded", "Failed")
_GROUPS = {"active": _PHASES[:5], "finished": _PHASES[5:]} | {phase.lower(): (phase,) for phase in _PHASES}


def _phases(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> set[str]:
    words = [word.strip().lower() for value in values for word in value.split(",")]
    if unknown := [word for word in words if word not in _GROUPS]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(_GROUPS)}.")
    return {phase for word in words for phase in _GROUPS[word]}


_selector_option = click.option("-l", "--selector", default="", metavar="LABELS", help="Such as sweep=lr,team!=vision.")
_phase_option = click.option(
    "--phase",
    "--status",
    "phases",
    multiple=True,
    callback=_phases,
    metavar="PHASES",
    shell_complete=lambda ctx, param, typed: [word for word in _GROUPS if word.startswith(typed)],
    help="Such as queued,running; or active, or finished.",
)


@click.command("list", short_help="List jobs.")
@click.argument("words", metavar="[TEXT]...", nargs=-1, type=JobName())
@click.option("-A", "--all-namespaces", "everywhere", is_flag=True, help="In every namespace.")
@_selector_option
@_phase_option
@click.option("-a", "--accelerator", default="", metavar="NAME", help="Such as v6e or v6e-16.")
@click.option("-w", "--watch", is_flag=True, help="Then print a line for each change.")
@output_option("wide", "name")
@cluster_options
def list_jobs(
    words: tuple[str, ...],
    everywhere: bool,
    selector: str,
    phases: set[str],
    accelerator: str,
    watch: bool,
    output: str | None,
) -> None:
    """List jobs, oldest first. With TEXT, only those whose name contains it."""
    hardware = accelerator.strip().lower()

    def wanted(job: Job) -> bool:
        return (
            (not phases or job.phase in phases)
            and (not words or any(word.lower() in job.name for word in words))
            and (not hardware or _runs_on(job, hardware))
        )

    async def fetch(client: AsyncClient) -> list[Job]:
        from slicewright.client import Job

        if hardware or output in ("json", "yaml"):
            return await client.list(selector, all_namespaces=everywhere)
        session, namespace = await client.connect()
        return list(map(Job, await session.summaries("" if everywhere else namespace, selector)))

    async def work(client: AsyncClient) -> None:
        printer = _Printer(everywhere, output)
        if watch:
            await _watch(client, selector, everywhere, wanted, printer)
        elif (jobs := list(filter(wanted, await fetch(client)))) or printer.raw:
            printer.first(jobs)
        else:
            where = "" if everywhere else f" in namespace {(await client.connect())[1]}"
            click.echo(f"No {'such ' if phases or words or hardware or selector else ''}jobs{where}.", err=True)

    run(work)


def _runs_on(job: Job, hardware: str) -> bool:
    """Returns whether the hardware matches the accelerator that the job asked for or the one that it was given."""
    asked = job.raw["spec"]["accelerator"].strip().lower()
    return f"{asked}-".startswith(f"{hardware}-") or hardware in job.told("hardware").split()


class _Printer:
    def __init__(self, everywhere: bool, output: str | None) -> None:
        self._everywhere, self._output, self.raw = everywhere, output, output in ("json", "yaml")
        self._heading = ["NAMESPACE"] * everywhere + ["NAME", "PHASE", "HARDWARE", "PODS", "REASON", "AGE"]
        self._heading += ["MESSAGE"] * (output == "wide")
        self._sizes: list[int] = []

    def cells(self, job: Job, phase: str = "") -> list[str]:
        told = (job.told("hardware") or "-", job.told("pods") or "-", job.reason or "-")
        cells = [job.namespace] * self._everywhere + [job.name, phase or job.phase, *map(terminal.safe, told)]
        cells.append(terminal.span(time.time() - job.created))
        return [*cells, terminal.safe(job.message)] if self._output == "wide" else cells

    def first(self, jobs: list[Job], *, watching: bool = False) -> None:
        jobs = sorted(jobs, key=lambda job: job.raw["metadata"]["creationTimestamp"])
        if self._output == "name" or (self.raw and watching):
            for job in jobs:
                self.next(job)
        elif self.raw:
            terminal.dump_objects(self._output or "", [job.raw for job in jobs])
        else:
            rows = [self.cells(job) for job in jobs]
            # Lines that come later should fit under the same heading.
            likely = [""] * self._everywhere + ["x" * 12, "Succeeded", "x" * 12, "16/16", "WaitingForKueue", "", ""]
            self._sizes = terminal.widths([self._heading, *rows, *[likely[: len(self._heading)]] * watching])
            lines = (terminal.table_row(row, self._sizes, 1 + self._everywhere) for row in rows)
            click.echo("\n".join([click.style(terminal.table_row(self._heading, self._sizes), bold=True), *lines]))

    def next(self, job: Job, phase: str = "") -> None:
        if self._output == "name":
            click.echo(f"{job.namespace}/{job.name}" if self._everywhere else job.name)
        elif self.raw:
            click.echo("---\n" * (self._output == "yaml"), nl=False)
            terminal.dump(self._output or "", job.raw)
        else:
            click.echo(terminal.table_row(self.cells(job, phase), self._sizes, 1 + self._everywhere))


async def _watch(
    client: AsyncClient, selector: str, everywhere: bool, wanted: Callable[[Job], bool], printer: _Printer
) -> None:
    from slicewright.api import kinds
    from slicewright.client import Job
    from slicewright.client.session import DELETED, LISTED

    def gist(job: Job) -> tuple[str, ...]:
        return job.phase, job.reason, job.told("hardware"), job.told("pods")

    session, namespace = await client.connect()
    async with aclosing(session.watch(kinds.JOB, "" if everywhere else namespace, selector)) as events:
        shown = {job.uid: job for job in map(Job, (await anext(events))[1]["items"]) if wanted(job)}
        printer.first(list(shown.values()), watching=True)
        async for event, obj in events:
            jobs = {job.uid: job for job in map(Job, obj["items"] if event == LISTED else [obj])}
            for uid in (
                shown.keys() - jobs.keys() if event == LISTED else shown.keys() & jobs if event == DELETED else ()
            ):
                printer.next(shown.pop(uid), "Deleted")
            for uid, job in jobs.items() if event != DELETED else ():
                # A job that leaves the filter is shown once more, to say where it went.
                if (gist(job) != gist(shown[uid])) if uid in shown else wanted(job):
                    printer.next(job)
                shown.pop(uid, None)
                shown |= {uid: job} if wanted(job) else {}


def _selection_options(command: Callable[..., None]) -> Callable[..., None]:
    names = click.argument("names", metavar="[NAME]...", nargs=-1, type=JobName())
    everything = click.option("--all", "everything", is_flag=True, help="Every job in the namespace.")
    return names(_selector_option(_phase_option(everything(cluster_options(command)))))


async def _chosen(
    client: AsyncClient, names: tuple[str, ...], selector: str, phases: set[str], everything: bool
) -> list[Job]:
    """Returns the selected jobs. All names are looked up first, so that a typo in one leaves every job unchanged."""
    if bool(names) == bool(selector.strip() or phases or everything):
        raise click.UsageError("Give either names, or one of --selector, --phase and --all.")
    if names:
        return [await client.get(name) for name in dict.fromkeys(names)]
    if not (jobs := [job for job in await client.list(selector) if not phases or job.phase in phases]):
        click.echo("No such jobs.", err=True)
    return jobs


@click.command(short_help="Stop jobs for now, and free their hardware.")
@_selection_options
def suspend(names: tuple[str, ...], selector: str, phases: set[str], everything: bool) -> None:
    """Stop the jobs' pods and free their hardware. On `resume` the command starts again from its beginning."""

    async def work(client: AsyncClient) -> None:
        for job in await _chosen(client, names, selector, phases, everything):
            if job.done:
                click.echo(f"{job.name} has already ended ({job.phase}).")
            else:
                await client.suspend(job.name)
                click.echo(f"Suspended {job.name}.")

    run(work)


@click.command(short_help="Queue suspended jobs again.")
@_selection_options
def resume(names: tuple[str, ...], selector: str, phases: set[str], everything: bool) -> None:
    """Put suspended jobs back in the queue."""

    async def work(client: AsyncClient) -> None:
        for job in await _chosen(client, names, selector, phases, everything):
            if job.raw["spec"].get("suspend"):
                await client.resume(job.name)
                click.echo(f"Resumed {job.name}.")
            else:
                click.echo(f"{job.name} is not suspended; it is {job.phase}.")

    run(work)


@click.command(short_help="Delete jobs, with their pods and logs.")
@_selection_options
@click.option("-y", "--yes", is_flag=True, help="Do not ask before deleting by filter.")
@click.option("--wait", is_flag=True, help="Return only when the pods are gone.")
@click.option("--ignore-not-found", is_flag=True, help="A job that does not exist is no error.")
def delete(
    names: tuple[str, ...],
    selector: str,
    phases: set[str],
    everything: bool,
    yes: bool,
    wait: bool,
    ignore_not_found: bool,
) -> None:
    """Delete jobs, with their pods and logs. A filter that takes in unfinished jobs asks first."""

    async def choose(client: AsyncClient) -> tuple[list[str], list[str]]:
        if names and ignore_not_found and not (selector or phases or everything):
            return list(names), []
        jobs = await _chosen(client, names, selector, phases, everything)
        return [job.name for job in jobs], [job.name for job in jobs if not job.done and not names]

    chosen, unfinished = run(choose)
    from slicewright.util.text import count, listed

    if unfinished and not yes:
        question = f"This deletes {count(len(chosen), 'job')}, and stops {listed(unfinished, 5)}."
        if not sys.stdin.isatty():
            raise Problem(f"{question} To go ahead, add --yes.")
        click.confirm(f"{question} Go ahead?", abort=True, err=True)

    async def work(client: AsyncClient) -> None:
        import asyncio

        slots = asyncio.Semaphore(16)

        async def one(name: str) -> None:
            async with slots:
                if await client.delete(name, wait=wait):
                    click.echo(f"Deleted {name}.")

        await asyncio.gather(*map(one, chosen))

    run(work)
