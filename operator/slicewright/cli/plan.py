"""`slicewright plan`."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from slicewright.cli import flags, terminal
from slicewright.cli.common import FAILED, UNKNOWN, Problem, cluster_options, load_client, output_option, run
from slicewright.cli.describe import field, hardware

if TYPE_CHECKING:
    from slicewright.client import AsyncClient
    from slicewright.client.survey import Survey
    from slicewright.diagnostics.plan import Plan

type Json = dict[str, Any]


@click.command(short_help="Say whether a job would fit, and create nothing.")
@flags.job_flags
@click.option("--num-nodes", "nodes", type=int, metavar="N", help="GPU or CPU hosts.")
@click.option("--nodes", "saved", metavar="FILE", help="Use a saved `kubectl get nodes -o yaml`, and no cluster.")
@click.option("--now", "at_once", is_flag=True, help="Fail unless the job could start at once.")
@output_option()
@cluster_options
def plan(saved: str | None, at_once: bool, output: str | None, **described: Any) -> None:
    """Show the hardware that a job would get, and whether it fits now, later or never.

    It takes the jobs that `submit` takes. With -o it prints every object that would be made.

    The exit code is 0 if every job fits now or later, 3 if one never does, 4 if too little of the cluster could be
    read, and 1 for a file that is wrong.
    """
    load_client()
    import os

    from slicewright.cli import files
    from slicewright.client import survey
    from slicewright.diagnostics.plan import Fit

    if saved and saved.isdecimal() and not os.path.exists(saved):
        described["nodes"], saved = int(saved), None  # as `submit` takes it
    wanted = flags.manifests(described, skip_others=True)

    async def look(client: AsyncClient) -> tuple[Survey, str]:
        session, namespace = await client.connect()
        return await survey.live(session), namespace

    seen, namespace = (survey.saved(files.nodes(saved)), "default") if saved else run(look)
    if saved and (lost := seen.unreadable_nodes()):
        raise Problem(f"{saved}: the node {lost[0]} is not as Kubernetes writes one. Save the file again.")
    plans = []
    objects: dict[tuple[str, ...], Json] = {}
    for manifest, source in wanted:
        job = files.in_namespace(manifest, namespace)
        found, made = seen.plan(job)
        made = [files.in_namespace(source, namespace), *made] if source and made else made
        objects |= {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in made}
        plans.append((job, found, made))
    screens = [_screen(*each) for each in plans]
    if saved:
        assumed = f", with {', '.join(dict.fromkeys(seen.assumed))}" if seen.assumed else ""
        screens.append(terminal.wrapped(field("Assumed"), f"An idle cluster of the saved nodes{assumed}."))
    click.echo("\n\n".join(screens), err=bool(output))
    if output == "yaml":
        terminal.dump(output, *objects.values())
    elif output:
        summaries = [_summary(job, found) for job, found, _ in plans]
        terminal.dump(output, {"apiVersion": "v1", "kind": "List", "plans": summaries, "items": list(objects.values())})
    fits = {found.fit for _, found, _ in plans}
    failed = Fit.NEVER in fits or (at_once and Fit.LATER in fits)
    raise click.exceptions.Exit(FAILED if failed else UNKNOWN if Fit.UNKNOWN in fits else 0)


def _summary(job: Json, found: Plan) -> Json:
    from slicewright.core.workload.build import resolved

    who = {key: job["metadata"][key] for key in ("name", "namespace")}
    given = {"resolved": resolved(found.placement).dump()} if found.placement else {}
    return who | {"fits": found.fit, "reason": found.reason, "message": found.message} | given


def _screen(job: Json, found: Plan, made: list[Json]) -> str:
    from slicewright.core.workload.build import resolved
    from slicewright.util.text import count

    reason = "" if found.reason == "Fits" else f" ({found.reason})"
    lines = [
        f"{field('Job')}{job['metadata']['namespace']}/{job['metadata']['name']}",
        f"{field('Fits')}{terminal.painted(found.fit)}{reason}",
        terminal.wrapped(field(""), found.message),
    ]
    if found.placement:
        given, kinds = resolved(found.placement), Counter(each["kind"] for each in made)
        objects = ", ".join(count(number, kind) for kind, number in reversed(kinds.items()))
        lines += [
            terminal.wrapped(field("Hardware"), hardware(given)),
            terminal.wrapped(field("Queue"), given.queue + (f", flavor {given.flavor}" if given.flavor else "")),
            terminal.wrapped(field("Creates"), objects),
        ]
    return "\n".join([*lines, *(terminal.wrapped(field("Note"), note) for note in found.notes)])
