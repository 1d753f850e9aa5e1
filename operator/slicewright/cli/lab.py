"""`slicewright lab`, which runs a local cluster and injects faults into it."""

import importlib.util
import shlex
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slicewright.lab.errors import LabError

if TYPE_CHECKING:
    from slicewright.lab.faults import Faults
    from slicewright.lab.fleet import Fleet
    from slicewright.lab.layout import LabDir

_EXTRA = ("cryptography", "filelock", "jeepney", "platformdirs", "psutil", "rattler")


class _LabGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LabError as error:
            raise click.ClickException(str(error)) from None


_dir_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The lab's folder. Default: slicewright/lab in your state folder.",
)


def _lab_dir(folder: Path | None) -> LabDir:
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise LabError("The lab needs more packages: pip install 'slicewright[lab]'")
    from slicewright.lab.layout import LabDir, default_dir

    return LabDir((folder or default_dir()).expanduser().resolve())


def _faults(folder: Path | None) -> Faults:
    where = _lab_dir(folder)
    from slicewright.lab.api import Api, Connection
    from slicewright.lab.faults import Faults

    return Faults(Api(Connection.load(where.kubeconfig)), where)


def _fleet(name: str | None, real_nodes: int) -> Fleet:
    from slicewright.lab.fleet import DEFAULT_FLEET, Fleet, load_fleet, with_real_slices

    if real_nodes % 2:
        raise click.BadParameter("a v6e 2x4 slice has two nodes, so give an even number.", param_hint="--real-nodes")
    fleet = Fleet() if name == "none" else load_fleet(DEFAULT_FLEET if name is None else Path(name))
    if not real_nodes:
        return fleet
    if name is None:
        # Otherwise a v6e-8 job might land on the simulated slice, and run nothing.
        fleet = fleet.model_copy(update={"pools": [pool for pool in fleet.pools if pool.topology != "2x4"]})
    return with_real_slices(fleet, real_nodes // 2)


@click.group(cls=_LabGroup)
def lab() -> None:
    """Run a local cluster with simulated TPUs and GPUs."""


@lab.command()
@click.option("--real-nodes", is_flag=True, help="Also what real nodes run.")
def fetch(real_nodes: bool) -> None:
    """Install the lab's programs in the cache, which `up` otherwise does."""
    _lab_dir(None)
    from slicewright.lab import programs

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a build under way is stopped too
    programs.install()
    if real_nodes:
        from slicewright.lab.real.install import install

        install()


@lab.command()
@_dir_option
@click.option("--fleet", metavar="FILE|none", help="The node pools. Default: v6e, tpu7x, A3 High and A3 Mega.")
@click.option(
    "--backend",
    type=click.Choice(["local", "kind"], case_sensitive=False),
    default="local",
    show_default=True,
    help="Local processes, or a kind cluster in Docker with the chart.",
)
@click.option(
    "--real-nodes",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Add v6e 2x4 slices with N real kubelets in all, two for each. They run the image lab.invalid/python:3.",
)
@click.option("--no-operator", is_flag=True, help="Leave out the operator's process.")
@click.option("--gke", is_flag=True, help="Let the operator read the stand-in for Google's APIs.")
@click.option(
    "--pod-seconds",
    type=click.FloatRange(min=0),
    default=10,
    show_default=True,
    metavar="N",
    help="Simulated pods succeed after this long; with 0, never.",
)
def up(
    folder: Path | None,
    fleet: str | None,
    backend: str,
    real_nodes: int,
    no_operator: bool,
    gke: bool,
    pod_seconds: float,
) -> None:
    """Start the lab, and return when it is ready."""
    where = _lab_dir(folder)
    from slicewright.lab import supervisor

    on_kind = backend == "kind"
    if on_kind and gke and not no_operator:
        raise click.UsageError("An operator inside kind cannot reach the stand-in for Google. Add --no-operator.")
    chosen = _fleet(fleet, real_nodes)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    slow = f" On kind this takes minutes; follow {where.log('kind')}." if on_kind else ""
    click.echo(f"Starting a lab in {where.root}.{slow}", err=True)
    started = time.monotonic()
    supervisor.up(where, chosen, pod_seconds=pod_seconds, operator=not no_operator, gke=gke, on_kind=on_kind)
    nodes = sum(pool.initial_nodes for pool in chosen.node_pools())
    click.echo(f"The lab is ready, with {nodes} nodes, after {time.monotonic() - started:.0f} s. To use it:")
    click.echo(f"  export KUBECONFIG={shlex.quote(str(where.kubeconfig))}")
    click.echo(f'  export PATH={shlex.quote(str(where.kubectl.parent))}:"$PATH"')
    if gke and no_operator:
        from slicewright.lab.plane import gke_arguments

        click.echo(f"  slicewright operator {shlex.join(gke_arguments(where))}")
    click.echo(f"To stop it: slicewright lab down{f' --dir {shlex.quote(str(where.root))}' if folder else ''}")


@lab.command()
@_dir_option
def down(folder: Path | None) -> None:
    """Stop the lab and discard its cluster. The logs stay."""
    where = _lab_dir(folder)
    from slicewright.lab import supervisor

    click.echo("The lab is down." if supervisor.down(where) else f"No lab is up in {where.root}.")


@lab.command()
@_dir_option
@click.argument("pool")
def reclaim_pool(folder: Path | None, pool: str) -> None:
    """Take a pool's nodes away, as when spot capacity is reclaimed."""
    _faults(folder).reclaim_pool(pool)
    click.echo(f"Reclaimed {pool}. Undo with restore-pool.")


@lab.command()
@_dir_option
@click.argument("pool")
def restore_pool(folder: Path | None, pool: str) -> None:
    """Bring back the nodes that a pool started with."""
    _faults(folder).restore_pool(pool)
    click.echo(f"Restored {pool}.")


@lab.command()
@_dir_option
@click.argument("node")
@click.option("--unreachable", is_flag=True, help="The kubelet is gone too, so the node's pods never finish.")
@click.option("--evict/--no-evict", default=True, help="Evict its pods now (the default), or after five minutes.")
def break_node(folder: Path | None, node: str, unreachable: bool, evict: bool) -> None:
    """Make a node NotReady, taint it and evict its pods."""
    _faults(folder).break_node(node, unreachable=unreachable, evict=evict)
    click.echo(f"Broke {node}. Undo with repair-node.")


@lab.command()
@_dir_option
@click.argument("node")
@click.option("--graceful", is_flag=True, help="Stop its pods first. The default is a power cut.")
def reboot_node(folder: Path | None, node: str, graceful: bool) -> None:
    """Restart a node, which ends its containers."""
    _faults(folder).reboot_node(node, graceful=graceful)
    click.echo(f"{node} is booting.")


@lab.command()
@_dir_option
@click.argument("node")
def fill_disk(folder: Path | None, node: str) -> None:
    """Leave a node short of disk, so that it evicts its pods."""
    _faults(folder).fill_disk(node)
    click.echo(f"The disk of {node} is full. Undo with repair-node.")


@lab.command()
@_dir_option
@click.argument("node")
def reject_pods(folder: Path | None, node: str) -> None:
    """Make a node that looks healthy fail every new pod."""
    _faults(folder).reject_pods(node)
    click.echo(f"{node} now rejects pods. Undo with repair-node.")


@lab.command()
@_dir_option
@click.argument("node")
def repair_node(folder: Path | None, node: str) -> None:
    """Undo break-node, fill-disk and reject-pods."""
    _faults(folder).repair_node(node)
    click.echo(f"Repaired {node}.")


@lab.command()
@_dir_option
@click.argument("pod")
@click.option("-n", "--namespace", default="default", show_default=True)
@click.option("-c", "--container", help="Default: the first.")
@click.option("--exit-code", type=click.IntRange(1, 255), default=1, show_default=True)
@click.option("--oom", is_flag=True, help="Killed for lack of memory, with exit code 137.")
@click.option("--message", default="", help="The termination message, which also ends the pod's log.")
def fail_pod(
    folder: Path | None, pod: str, namespace: str, container: str | None, exit_code: int, oom: bool, message: str
) -> None:
    """Make a container of a simulated pod fail."""
    if not _faults(folder).end_pod(pod, exit_code, container=container, oom=oom, message=message, namespace=namespace):
        raise LabError(f"{pod} has already ended.")
    click.echo(f"Failed {pod}.")


@lab.command()
@_dir_option
@click.argument("image")
@click.option("--message", default="not found", show_default=True, help="What the registry says.")
def refuse_image(folder: Path | None, image: str, message: str) -> None:
    """Make every pull of an image fail."""
    _faults(folder).refuse_image(image, message)
    click.echo(f"Pulls of {image} now fail on simulated nodes. Undo with allow-image.")


@lab.command()
@_dir_option
@click.argument("image")
def allow_image(folder: Path | None, image: str) -> None:
    """Undo refuse-image."""
    _faults(folder).allow_image(image)
    click.echo(f"Pulls of {image} now work.")


@lab.command()
@_dir_option
@click.argument("pool")
@click.option("--nodes", type=click.IntRange(min=0), default=0, help="This many nodes can still be had.")
def stock_out(folder: Path | None, pool: str, nodes: int) -> None:
    """Leave the autoscaler without machines for a pool."""
    _faults(folder).stock_out(pool, nodes)
    click.echo(f"{pool} can get {nodes} nodes. Undo with restock.")


@lab.command()
@_dir_option
@click.argument("pool")
def restock(folder: Path | None, pool: str) -> None:
    """Undo stock-out."""
    _faults(folder).restock(pool)
    click.echo(f"{pool} is in stock.")


@lab.command()
@_dir_option
@click.argument("api", type=click.Choice(["container", "compute"]))
@click.argument("error")
def google_error(folder: Path | None, api: str, error: str) -> None:
    """Make a Google API answer with ERROR, such as permission or outage; `none` ends it."""
    faults = _faults(folder)
    from slicewright.lab.google import ERRORS

    if error not in (*ERRORS, "none"):
        raise click.BadParameter(f"choose one of {', '.join(ERRORS)} or none.", param_hint="ERROR")
    faults.google_error(api, None if error == "none" else error)
    click.echo(f"The {api} API now {'works' if error == 'none' else f'answers with {error}'}.")
