"""Shell completion, for `slicewright` and for `kubectl ajob`."""

import sys

import click

VARIABLE = "_SLICEWRIGHT_COMPLETE"
_NO_FILES = 4  # kubectl's directive


@click.command(short_help="Print the completion script for a shell.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags, jobs and accelerators.

    \b
      bash:  source <(slicewright completion bash)
      zsh:   source <(slicewright completion zsh)
      fish:  slicewright completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "slicewright", VARIABLE).source())


def for_kubectl() -> None:
    """Prints completions. kubectl runs this as `kubectl_complete-ajob`, with the words typed so far."""
    from click.shell_completion import ShellComplete

    from slicewright.cli import main

    *words, typed = sys.argv[1:] or [""]
    found = ShellComplete(main, {}, "kubectl ajob", VARIABLE).get_completions(words, typed)
    plain = [item.value for item in found if item.type == "plain"]
    click.echo("\n".join([*plain, f":{_NO_FILES if plain else 0}"]))
