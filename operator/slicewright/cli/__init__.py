"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

import click

from slicewright.cli.accelerators import accelerators
from slicewright.cli.lab import lab
from slicewright.cli.operator import operator


@click.group()
def main() -> None:
    """Run TPU and GPU jobs on Kubernetes."""


main.add_command(lab)
main.add_command(operator)
main.add_command(accelerators)
