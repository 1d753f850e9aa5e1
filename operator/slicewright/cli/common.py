"""Helpers that the commands share: kubectl's flags, exit codes, and running the client."""

import gc
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

import click

from slicewright.cli.terminal import safe

if TYPE_CHECKING:
    from slicewright.client import AsyncClient


FAILED = 3  # the job failed, can never fit, or the cluster has a fault; 1 and 2 mean that we could not tell
UNKNOWN = 4
TIMED_OUT = 124
INTERRUPTED = 130
_RETRY_SECONDS = 3


class Problem(click.ClickException):
    def __init__(self, message: object, exit_code: int = 1) -> None:
        super().__init__(safe(message))
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(f"Error: {self.message}", file, err=True)


def _remember(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    if value:
        ctx.meta[f"slicewright.{param.name}"] = value


def cluster_options[F: Callable[..., Any]](command: F) -> F:
    """Adds kubectl's connection flags. As with kubectl, they may come before or after the command's name."""
    for names, metavar, text in (
        (["--kubeconfig"], "FILE", "Default: $KUBECONFIG, then ~/.kube/config."),
        (["--context"], "NAME", "The kubeconfig context."),
        (["-n", "--namespace"], "NAME", "Default: the context's."),
    ):
        command = click.option(*names, metavar=metavar, help=text, expose_value=False, callback=_remember)(command)
    return command


def output_option[F: Callable[..., Any]](*more: str) -> Callable[[F], F]:
    choice = click.Choice(["json", "yaml", *more], case_sensitive=False)
    return click.option("-o", "--output", type=choice, help="The form of the output.")


def given(name: str, ctx: click.Context | None = None) -> str | None:
    value: str | None = (ctx or click.get_current_context()).meta.get(f"slicewright.{name}")
    return value


class Duration(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        pattern = r"(?:(\d{1,9})d)?(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,9})s?)?"
        text = str(value).replace(" ", "").lower()
        if not text or not (match := re.fullmatch(pattern, text)):
            self.fail(f"{value!r} is no duration. Write 90s, 15m, 1h30m or 7d.", param, ctx)
        return sum(int(part or 0) * size for part, size in zip(match.groups(), (86_400, 3600, 60, 1), strict=True))


class JobName(click.ParamType):  # type: ignore[type-arg]
    """A job's name, which may also be written as kubectl prints it: `ajob/NAME`."""

    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return re.sub(r"^(ajobs?|acceleratorjobs?(\.slicewright\.dev)?)/", "", str(value).strip())

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        with suppress(Problem):
            jobs = run(lambda client: client.list(), ctx, retry_seconds=0)
            return [CompletionItem(job.name) for job in jobs if job.name.startswith(incomplete)]
        return []


def load_client() -> None:
    """Imports the client quickly. It changes interpreter-wide settings, so only the command line may call it."""
    if "slicewright.client" in sys.modules:
        return
    import importlib.util

    # Running these two packages imports all their parts. Registered but not run, they still find the two that we use.
    for name in ("kubernetes", "kubernetes.aio"):
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            sys.modules[name] = importlib.util.module_from_spec(spec)
            if name != "kubernetes":
                vars(sys.modules["kubernetes"])["aio"] = sys.modules[name]
    gc.disable()
    importlib.import_module("slicewright.client")
    gc.freeze()
    gc.set_threshold(200_000)  # a long listing makes millions of objects and no cycles
    gc.enable()
    sys.setrecursionlimit(15_000)  # the API server accepts JSON 10,000 levels deep


def run[T](
    work: Callable[[AsyncClient], Awaitable[T]], ctx: click.Context | None = None, retry_seconds: float = _RETRY_SECONDS
) -> T:
    load_client()
    import asyncio

    from slicewright.client import AsyncClient, SlicewrightError, WaitTimeout

    async def connected() -> T:
        how = {"context": given("context", ctx), "kubeconfig": given("kubeconfig", ctx)}
        async with AsyncClient(given("namespace", ctx), retry_seconds=retry_seconds, **how) as client:
            return await work(client)

    try:
        return asyncio.run(connected())
    except SlicewrightError as error:
        raise Problem(error, TIMED_OUT if isinstance(error, WaitTimeout) else 1) from None
    except KeyboardInterrupt:
        raise click.exceptions.Exit(INTERRUPTED) from None


def invocation(verb: str, name: str = "") -> str:
    """Returns a command line to suggest to the user, with the connection flags that the user gave."""
    import shlex

    options = {"--kubeconfig": "kubeconfig", "--context": "context", "-n": "namespace"}
    flags = [(flag, value) for flag, key in options.items() if (value := given(key))]
    words = [verb, *filter(None, [name]), *(word for pair in flags for word in pair)]
    return f"{click.get_current_context().find_root().info_name} {shlex.join(words)}"
