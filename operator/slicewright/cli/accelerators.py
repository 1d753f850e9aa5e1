"""`slicewright accelerators`, which shows the catalog and needs no cluster."""

import click

from slicewright.cli import terminal
from slicewright.cli.common import output_option

_COLUMNS = {
    "name": "NAME",
    "accelerator": "ACCELERATOR",
    "machineType": "MACHINE TYPE",
    "topology": "TOPOLOGY",
    "hostsPerSlice": "HOSTS",
    "chipsPerHost": "CHIPS",
}


@click.command(short_help="Show the hardware that a name means.")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@output_option()
def accelerators(names: tuple[str, ...], output: str | None) -> None:
    """Show the hardware that each NAME means, or an overview of all. Needs no cluster.

    NAME is a sized name (v6e-16, tpu7x-4x4x8, h100-80gb-8), a machine type, or a family or GKE label
    value (v5p, nvidia-l4), which lists every size. HOSTS is for one slice, and CHIPS for one host.
    """
    from slicewright import catalog

    try:
        rows = catalog.rows(names)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    if output:
        terminal.dump(output, rows)
        return
    cells = [list(_COLUMNS.values()), *([str(row[key] or "-") for key in _COLUMNS] for row in rows)]
    if sum(size + 2 for size in terminal.widths(cells)) > 82:
        # The label is the one column that the others imply.
        cells = [[name, *rest] for name, _, *rest in cells]
    click.echo("\n".join(terminal.table(cells)))
