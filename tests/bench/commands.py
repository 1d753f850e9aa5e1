"""Seconds for each command, as a whole process beside its peer, and for each Python call. All are medians."""

import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import yaml

from slicewright import Client
from slicewright.lab.api import in_parallel
from tests.support.cluster import IMAGE, Cluster
from tests.support.objects import CUBES, V6E_2X2

SPEC = {"accelerator": "v6e-4", "image": IMAGE}
FLAGS = ("-a", "v6e-4", "--image", IMAGE)
LOG_LINES = 20_000
Work = dict[str, Callable[[int], object]]


def medians(work: Work, rounds: int) -> dict[str, float]:
    """The entries take turns, so that a busy moment slows them alike. The first round only warms caches."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for turn in range(rounds + 1):
        for name, call in work.items():
            began = time.perf_counter()
            call(turn)
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def run(cluster: Cluster, *, jobs: int = 5000, rounds: int = 5) -> dict[str, float]:
    """Leaves the operator stopped and the jobs in place. "Large" is a job of 64 pods, or a cluster of `jobs` jobs."""
    cluster.add_pools(V6E_2X2, CUBES | {"count": 4})
    template = {"metadata": {"annotations": {"lab.slicewright.dev/log": "a log\n" * LOG_LINES}}}
    cluster.submit("small", accelerator="v6e-4", podTemplate=template)
    cluster.submit("large", accelerator="tpu7x-4x8x8")
    for name in ("small", "large"):
        cluster.wait_job(name, "Running", timeout=300)
    cluster.submit("waiting", **SPEC)
    status = cluster.wait_job("waiting", "Queued")["status"]
    cluster.operator.stop()
    with (
        tempfile.TemporaryDirectory() as folder,
        # pip compiles what it installs, and a checkout has no bytecode until a run may write it.
        patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=f"{folder}/bytecode"),
        Client(kubeconfig=cluster.kubeconfig) as client,
    ):
        figures = medians(_starts(cluster) | _small(cluster, Path(folder)) | _calls(client), rounds)

        def fill(number: int) -> None:
            cluster.submit(f"job-{number}", **SPEC)
            cluster.patch_status("AcceleratorJob", f"job-{number}", status)

        in_parallel(fill, range(jobs - len(client.list())))
        figures |= medians(_large(cluster, client), min(rounds, 3))
    return figures | {
        "--help over python": figures["--help"] - figures["python"],
        "accelerators over python": figures["accelerators"] - figures["python"],
        "submit over kubectl apply": figures["submit"] - figures["kubectl apply"],
        "list, large, times kubectl get": figures["list, large"] / figures["kubectl get, large"],
    }


def _command(cluster: Cluster, *words: object) -> Callable[[int], object]:
    return lambda turn: cluster.run("slicewright", *(str(word).format(turn) for word in words))


def _starts(cluster: Cluster) -> Work:
    python: Work = {"python": lambda _: cluster.run(sys.executable, "-c", "pass")}
    return python | {name: _command(cluster, name) for name in ("--help", "accelerators")}


def _small(cluster: Cluster, folder: Path) -> Work:
    (nodes := folder / "nodes.yaml").write_text(cluster.kubectl("get", "nodes", "-o", "yaml").stdout)
    (source := folder / "source").mkdir()
    for number in range(480):
        (source / f"module_{number}.py").write_text("x = 1\n" * 340)

    def manifest(name: str) -> str:
        head = {"apiVersion": "slicewright.dev/v1alpha1", "kind": "AcceleratorJob", "metadata": {"name": name}}
        return yaml.safe_dump(head | {"spec": SPEC})

    commands = {
        "submit": ("submit", "flags-{}", *FLAGS),
        "submit --source, 480 files": ("submit", "source-{}", *FLAGS, "--source", source),
        "submit --dry-run": ("submit", "train", *FLAGS, "--dry-run"),
        "plan": ("plan", "train", *FLAGS),
        "plan --nodes, 65 nodes": ("plan", "train", *FLAGS, "--nodes", nodes),
        "list": ("list",),
        "describe": ("describe", "small"),
        "describe, 64 pods": ("describe", "large"),
        "logs": ("logs", "large"),
        "logs, 20,000 lines": ("logs", "small"),
        "logs --all, 64 pods": ("logs", "large", "--all"),
        "wait": ("wait", "small", "--for", "running"),
        "capacity": ("capacity",),
        **{verb: (verb, "flags-{}") for verb in ("suspend", "resume", "delete")},
    }
    return {
        "kubectl apply": lambda turn: cluster.kubectl("apply", "-f", "-", input=manifest(f"kubectl-{turn}")),
        **{name: _command(cluster, *words) for name, words in commands.items()},
        "submit -f": lambda turn: cluster.run("slicewright", "submit", "-f", "-", input=manifest(f"file-{turn}")),
        "doctor": lambda _: cluster.run("slicewright", "doctor", check=False),
    }


def _calls(client: Client) -> Work:
    return {
        "Client.submit": lambda turn: client.submit(f"call-{turn}", SPEC),
        "Client.get": lambda _: client.get("small"),
        "Client.list": lambda _: client.list(),
        "Client.wait": lambda _: client.wait("small", until="Running"),
        "Client.logs": lambda _: list(client.logs("large")),
        "Client.logs, 20,000 lines": lambda _: list(itertools.islice(client.logs("small"), LOG_LINES)),
        "Client.logs, 64 pods": lambda _: list(client.logs("large", rank="all")),
        "Client.suspend": lambda turn: client.suspend(f"call-{turn}"),
        "Client.resume": lambda turn: client.resume(f"call-{turn}"),
        "Client.delete": lambda turn: client.delete(f"call-{turn}"),
    }


def _large(cluster: Cluster, client: Client) -> Work:
    return {
        "kubectl get, large": lambda _: cluster.kubectl("get", "ajob"),
        "list, large": _command(cluster, "list"),
        "describe, large": _command(cluster, "describe", "waiting"),
        "plan, large": _command(cluster, "plan", "train", *FLAGS),
        "capacity, large": _command(cluster, "capacity"),
        "doctor, large": lambda _: cluster.run("slicewright", "doctor", check=False),
        "Client.list, large": lambda _: client.list(),
    }
