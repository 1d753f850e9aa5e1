"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

import io
import sys
from pathlib import Path
from typing import Any

import click

from slicewright.cli import terminal
from slicewright.cli.accelerators import accelerators
from slicewright.cli.capacity import capacity
from slicewright.cli.common import Problem, cluster_options
from slicewright.cli.completion import VARIABLE, completion
from slicewright.cli.describe import describe
from slicewright.cli.doctor import doctor
from slicewright.cli.jobs import delete, list_jobs, resume, suspend
from slicewright.cli.lab import lab
from slicewright.cli.operator import operator
from slicewright.cli.plan import plan
from slicewright.cli.submit import submit
from slicewright.cli.wait import logs, wait

_SECTIONS = {
    "Jobs": (submit, plan, list_jobs, describe, logs, wait, suspend, resume, delete),
    "Hardware": (capacity, accelerators, doctor),
    "Set-up": (lab, operator, completion),
}
_ALIASES = {"get": "list", "ls": "list", "status": "describe", "create": "submit", "log": "logs"}


class _Main(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        name = "kubectl ajob" if Path(sys.argv[0]).stem == "kubectl-ajob" else "slicewright"
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        options.update(prog_name=name, complete_var=VARIABLE, color=terminal.colour_wanted())
        return super().main(*args, **options)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, _ALIASES.get(cmd_name, cmd_name))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            # Click would print three lines of usage before the error.
            words = error.format_message()
            raise Problem(f"{words} See: {(error.ctx or ctx).command_path} --help", error.exit_code) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:<12}", each.get_short_help_str(62)) for each in commands])


@click.group(
    cls=_Main,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="slicewright")
@cluster_options
def main() -> None:
    """Run TPU and GPU jobs on Kubernetes.

    \b
      slicewright submit train -a v6e-16 --image IMAGE --follow -- python train.py
    """
