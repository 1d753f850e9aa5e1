"""`slicewright doctor`."""

from typing import TYPE_CHECKING

import click

from slicewright.cli import terminal
from slicewright.cli.common import FAILED, cluster_options, load_client, output_option, run

if TYPE_CHECKING:
    from slicewright.client import AsyncClient


@click.command(short_help="Find what is wrong with the cluster's set-up.")
@click.option("--gke-cluster", metavar="PATH", help="Also try to read projects/P/locations/L/clusters/C as you.")
@click.option("--gke-endpoint", default="", hidden=True)
@click.option("--compute-endpoint", default="", hidden=True)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@output_option()
@cluster_options
def doctor(gke_cluster: str | None, gke_endpoint: str, compute_endpoint: str, strict: bool, output: str | None) -> None:
    """Check Kueue, JobSet, the operator, GKE, nodes and flavors, and give the fix for each fault.

    It changes nothing. The exit code is 3 if it finds an error.
    """
    load_client()
    from dataclasses import asdict

    from slicewright.client.checkup import gather
    from slicewright.diagnostics.doctor import Facts, Level, examine
    from slicewright.gke import Google

    try:
        google = (
            Google(gke_cluster, gke_endpoint=gke_endpoint, compute_endpoint=compute_endpoint) if gke_cluster else None
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None

    async def look(client: AsyncClient) -> Facts:
        return await gather(*await client.connect(), google)

    findings = examine(run(look))
    if output:
        terminal.dump(output, [asdict(each) for each in findings])
    for each in findings if not output else ():
        click.echo(
            terminal.wrapped(f"{terminal.painted(each.level, f'{each.level:<8}')} {each.topic:<9}", each.message)
        )
        if each.fix:
            # The fix is never wrapped, as it may be a command to copy.
            click.echo(f"{'':9}{click.style('Fix:', bold=True)} {terminal.safe(each.fix)}")
    if any(each.level == Level.ERROR or (strict and each.level == Level.WARNING) for each in findings):
        raise click.exceptions.Exit(FAILED)
