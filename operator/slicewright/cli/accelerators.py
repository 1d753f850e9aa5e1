"""`slicewright accelerators`: the catalog, with no cluster."""

from typing import Any

import click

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
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print JSON or YAML instead of a table.")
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
    if output == "json":
        import json

        click.echo(json.dumps(rows, indent=2))
    elif output == "yaml":
        import yaml

        click.echo(yaml.safe_dump(rows, sort_keys=False), nl=False)
    else:
        heading, *lines = _table(rows)
        click.secho(heading, bold=True)
        click.echo("\n".join(lines))


def _table(rows: list[dict[str, Any]]) -> list[str]:
    cells = [list(_COLUMNS.values()), *([str(row[key] or "-") for key in _COLUMNS] for row in rows)]
    lines = _aligned(cells)
    if max(map(len, lines)) > 80:
        # The label is the one column that the others imply.
        lines = _aligned([[name, *rest] for name, _, *rest in cells])
    return lines


def _aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    return ["".join(map(str.ljust, line, widths)).rstrip() for line in cells]
