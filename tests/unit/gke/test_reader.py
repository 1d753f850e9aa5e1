"""The adapter against the lab's stand-in, over real gRPC and HTTP on loopback."""

import os

os.environ["NO_GCE_CHECK"] = "true"  # read when google.auth is imported

import asyncio
import json
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest
import yaml
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials

from slicewright.api.hardware import Capacity
from slicewright.gke import Google
from slicewright.lab.fleet import Fleet, parse_fleet
from slicewright.lab.google import CLUSTER, ERRORS, serve
from slicewright.util.selectors import Taint
from slicewright.views.gke import GkeCluster, GoogleProblem, Pool

A, B, C, F = (f"us-central1-{letter}" for letter in "abcf")


def free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


@dataclass
class World:
    fleet: Fleet
    errors: dict[str, str] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)
    now: float = 0
    ports: tuple[int, int] = field(default_factory=free_ports)

    def error(self, api: str) -> str | None:
        self.calls[api] += 1
        return self.errors.get(api)

    def run[T](self, use: Callable[[Google], Awaitable[T]], cluster: str = CLUSTER, **options: Any) -> T:
        async def main() -> T:
            server = asyncio.create_task(serve(lambda: self.fleet, self.error, *self.ports))
            while not server.done():  # the HTTP port opens last
                with suppress(ConnectionError):
                    (await asyncio.open_connection("127.0.0.1", self.ports[1]))[1].close()
                    break
            endpoints = {
                "gke_endpoint": f"127.0.0.1:{self.ports[0]}",
                "compute_endpoint": f"http://127.0.0.1:{self.ports[1]}",
            }
            google = Google(cluster, **(endpoints | options))
            try:
                return await use(google)
            finally:
                await google.close()
                server.cancel()
                with suppress(asyncio.CancelledError):
                    await server

        class Loop(asyncio.SelectorEventLoop):
            def time(_) -> float:
                return super().time() + self.now

        return asyncio.run(main(), loop_factory=Loop)

    async def jump_to(self, seconds: float) -> None:
        """Moves the loop's clock, and lets the timers that are then due run."""
        self.now = seconds
        await asyncio.sleep(1e-6)


def world(fleet: str = "{}", **errors: str) -> World:
    return World(parse_fleet(yaml.safe_load(fleet)), errors)


async def read(google: Google) -> GkeCluster:
    cluster = await google.read_cluster()
    assert isinstance(cluster, GkeCluster)
    return cluster


H100 = {"machine_type": "a3-highgpu-8g", "accelerator": "nvidia-h100-80gb", "gpus": 8}
CPU = {"machine_type": "n2-standard-8"}
POOLS: dict[str, tuple[str, dict[str, Any]]] = {
    "a total maximum counts once": (
        f"machineType: a3-highgpu-8g, zones: [{A}, {B}, {C}], autoscaling: {{totalMax: 4}}",
        H100 | {"zones": (A, B, C), "autoscaled": True, "max_nodes": 4},
    ),
    "a maximum for each zone counts the pool's own zones": (
        f"machineType: a3-highgpu-8g, zones: [{A}, {B}, {C}], autoscaling: {{max: 4}}",
        H100 | {"zones": (A, B, C), "autoscaled": True, "max_nodes": 12},
    ),
    "a fixed pool has its size": (
        f"machineType: n2-standard-8, zones: [{A}, {B}], nodes: 6",
        CPU | {"zones": (A, B), "max_nodes": 6},
    ),
    "a slice at zero has its shape": (
        "machineType: ct6e-standard-4t, topology: 4x4, autoscaling: {max: 4}",
        {"machine_type": "ct6e-standard-4t", "topology": "4x4", "autoscaled": True, "max_nodes": 4},
    ),
    "a single host's shape follows from its machine type": (
        "machineType: ct6e-standard-8t, topology: 2x4",
        {"machine_type": "ct6e-standard-8t", "topology": "2x4"},
    ),
    "a shape comes from the workload policy": (
        "machineType: tpu7x-standard-4t, topology: 2x2x4, workloadPolicy: mine",
        {"machine_type": "tpu7x-standard-4t", "topology": "2x2x4", "policy": "mine", "max_nodes": 4},
    ),
    "cubes are provisioned only": (
        "machineType: tpu7x-standard-4t, cubes: true, workloadPolicy: mine",
        {"machine_type": "tpu7x-standard-4t", "topology": "4x4x4", "policy": "mine"}
        | {"provision_only": True, "max_nodes": 16},
    ),
    "a GPU pool's policy gives no topology": (
        "machineType: a4x-highgpu-4g, workloadPolicy: nvl",
        {"machine_type": "a4x-highgpu-4g", "accelerator": "nvidia-gb200", "gpus": 4, "policy": "nvl"},
    ),
    "an N1 has the GPUs attached to it": (
        "machineType: n1-standard-16, gpus: {type: nvidia-tesla-t4, count: 2}",
        {"machine_type": "n1-standard-16", "accelerator": "nvidia-tesla-t4", "gpus": 2},
    ),
    "partitioned and shared GPUs": (
        "machineType: a3-highgpu-8g, mig: 1g.10gb, timeSharing: 3",
        H100 | {"gpu_partition": "1g.10gb", "gpu_sharing": "time-sharing", "gpu_clients": 3},
    ),
    "spot": ("machineType: n2-standard-8, capacity: Spot", CPU | {"capacity": Capacity.SPOT}),
    "flex-start": ("machineType: n2-standard-8, capacity: FlexStart", CPU | {"capacity": Capacity.FLEX_START}),
    "queued": ("machineType: n2-standard-8, queued: true", CPU | {"capacity": Capacity.FLEX_START, "queued": True}),
    "a reservation keeps its path": (
        "machineType: n2-standard-8, reservation: projects/other/reservations/r",
        CPU | {"capacity": Capacity.RESERVATION, "reservation": "projects/other/reservations/r"},
    ),
    "labels and taints": (
        "machineType: n2-standard-8, labels: {team: a}, taints: [{key: k, value: v, effect: NoExecute}]",
        CPU | {"labels": {"team": "a"}, "taints": (Taint(key="k", value="v", effect="NoExecute"),)},
    ),
}


@pytest.mark.parametrize(("pool", "expected"), POOLS.values(), ids=list(POOLS))
def test_pools(pool: str, expected: dict[str, Any]) -> None:
    cluster = world(f"{{zones: [{A}, {F}], pools: [{{name: p, {pool}}}]}}").run(read)
    assert cluster == GkeCluster(pools=(Pool(**({"name": "p", "zones": (A,), "max_nodes": 1} | expected)),))


def test_auto_provisioning_and_autopilot() -> None:
    limits = f"autoProvisioning: {{limits: {{cpu: 100, nvidia-l4: 8}}, zones: [{B}]}}"
    assert world(limits).run(read) == GkeCluster(limits={"cpu": 100, "nvidia-l4": 8}, zones=(B,))
    assert world("autopilot: true").run(read) == GkeCluster(autopilot=True, zones=(A,))


def test_a_policy_is_read_once_and_its_shape_outlasts_failures(caplog: pytest.LogCaptureFixture) -> None:
    pools = "pools: [{name: p, count: 3, machineType: tpu7x-standard-4t, topology: 2x2x2, workloadPolicy: mine}]"
    lab = world(pools, compute="permission")

    async def use(google: Google) -> list[tuple[set[str], int]]:
        seen = []
        for seconds, error in [(0, "permission"), (20, "permission"), (40, ""), (60, ""), (1000, "rate-limit")]:
            await lab.jump_to(seconds)
            lab.errors["compute"] = error
            seen.append(({pool.topology for pool in (await read(google)).pools}, lab.calls["compute"]))
        return seen

    assert lab.run(use) == [({""}, 1), ({""}, 2), ({"2x2x2"}, 3), ({"2x2x2"}, 3), ({"2x2x2"}, 4)]
    assert caplog.text.count("lacks the permission compute.resourcePolicies.get") == 1


ZONED = f"machineTypes: {{{A}: [n2-standard-4], {B}: [a3-highgpu-8g], {F}: [a3-highgpu-8g, g2-standard-4]}}"


@pytest.mark.parametrize(
    ("machine_type", "zones"),
    [("a3-highgpu-8g", {B, F}), ("a3-megagpu-8g", set()), ("n2-custom-6-8192", {A}), ('two "words"', set())],
)
def test_zones_from_every_page(machine_type: str, zones: set[str]) -> None:
    assert world(ZONED).run(lambda google: google.zones_offering(machine_type)) == zones


def test_callers_share_one_listing_even_if_one_gives_up() -> None:
    lab = world(ZONED)

    async def use(google: Google) -> list[object]:
        first, *others = (asyncio.create_task(google.zones_offering("g2-standard-4")) for _ in range(20))
        asyncio.get_running_loop().call_soon(first.cancel)
        return [*await asyncio.gather(*others), await google.zones_offering("g2-standard-4")]

    assert lab.run(use) == [{F}] * 20
    assert lab.calls == {"compute": 2}  # two pages


def test_a_failed_listing_is_remembered_briefly() -> None:
    lab = world(ZONED, compute="permission")

    async def use(google: Google) -> None:
        problem = await google.zones_offering("g2-standard-4")
        assert isinstance(problem, GoogleProblem)
        lab.errors.clear()
        assert await google.zones_offering("g2-standard-4") == problem
        await lab.jump_to(16)
        assert await google.zones_offering("g2-standard-4") == {F}

    lab.run(use)


DENIED = ("PermissionDenied", "--role=roles/container.clusterViewer", "permission compute.machineTypes.list")
FAILURES = {
    "permission": DENIED,
    "permission-upper-case": DENIED,
    "api-disabled": ("ApiDisabled", "enable container.googleapis.com", "enable compute.googleapis.com"),
    "not-found": ("ClusterNotFound", f"no cluster {CLUSTER}", "no project lab"),
    "unauthenticated": ("NoCredentials", "Workload Identity", "Workload Identity"),
    "rate-limit": ("RateLimited", "rate limit for the GKE API", "rate limit for the Compute Engine API"),
    "outage": ("Unavailable", "reach container.googleapis.com", "reach compute.googleapis.com"),
    "hang": ("Unavailable", "reach container.googleapis.com", "reach compute.googleapis.com"),
}


@pytest.mark.parametrize("error", ERRORS)
def test_each_failure_is_explained_and_passes(error: str) -> None:
    cause, *hints = FAILURES[error]
    lab = world(container=error, compute=error)

    async def use(google: Google) -> None:
        problems = await asyncio.gather(google.read_cluster(), google.zones_offering("g2-standard-4"))
        for problem, hint in zip(problems, hints, strict=True):
            assert isinstance(problem, GoogleProblem)
            assert problem.cause == cause
            assert hint in problem.message
        lab.errors.clear()
        assert await google.read_cluster() == GkeCluster()

    seconds = 3 if error == "hang" else 10
    lab.run(use, gke_timeout=seconds, compute_timeout=seconds)


def test_a_wrong_cluster_name() -> None:
    assert world().run(Google.read_cluster, "projects/lab/locations/us-central1/clusters/typo") == GoogleProblem(
        cause="ClusterNotFound",
        message="GKE has no cluster projects/lab/locations/us-central1/clusters/typo. "
        "Compare --gke-cluster with: gcloud container clusters list --project=lab",
    )


def test_a_passing_outage_is_retried() -> None:
    class Flaky(World):
        def error(self, api: str) -> str | None:
            super().error(api)
            return "outage" if self.calls[api] == 1 else None

    lab = Flaky(Fleet())
    assert lab.run(Google.read_cluster) == GkeCluster()
    assert lab.run(lambda google: google.zones_offering("n2-standard-4")) == {A, B, C, F}


@pytest.mark.parametrize(
    "endpoint", ["192.0.2.1:80", "example.invalid:443", "0.0.0.0:80", "127.0.0.1", "https://127.0.0.1:1", "[::1:80"]
)
@pytest.mark.parametrize("option", ["gke_endpoint", "compute_endpoint"])
def test_endpoints_must_be_loopback(option: str, endpoint: str) -> None:
    options: dict[str, Any] = {option: endpoint}
    with pytest.raises(ValueError, match="not a loopback address"):
        Google(CLUSTER, **options)  # the constructor opens no connection


def test_a_cluster_needs_its_whole_path() -> None:
    with pytest.raises(ValueError, match="Write projects/PROJECT/locations/LOCATION/clusters/NAME"):
        Google("lab")


def test_missing_credentials_and_what_gets_imported(tmp_path: Path) -> None:
    script = f"""
import asyncio, json, sys
from slicewright.gke import Google
google = Google({CLUSTER!r})
early = "grpc" in sys.modules or "google.auth" in sys.modules
cause = asyncio.run(google.read_cluster()).cause
print(json.dumps([early, cause, "google.cloud.compute_v1" in sys.modules]))
"""
    # A credentials file that does not exist ends the search at its first step.
    env = {"NO_GCE_CHECK": "true", "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "absent.json")}
    output = subprocess.check_output([sys.executable, "-c", script], env=env)
    assert json.loads(output) == [False, "NoCredentials", False]


def test_googles_own_compute_client_understands_the_stand_in(monkeypatch: pytest.MonkeyPatch) -> None:
    from google.cloud import compute_v1

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    lab = world(f"{{{ZONED}, pools: [{{name: p, machineType: tpu7x-standard-4t, cubes: true, workloadPolicy: c}}]}}")
    options: dict[str, Any] = {
        "credentials": AnonymousCredentials(),
        "client_options": {"api_endpoint": f"http://127.0.0.1:{lab.ports[1]}"},
    }

    def ask() -> None:
        types = compute_v1.MachineTypesClient(**options)
        found = types.get(project="lab", zone=B, machine_type="a3-highgpu-8g")
        assert (found.guest_cpus, found.accelerators[0].guest_accelerator_type) == (208, "nvidia-h100-80gb")
        with pytest.raises(exceptions.NotFound):
            types.get(project="lab", zone=A, machine_type="a3-highgpu-8g")
        listed = types.aggregated_list({"project": "lab", "filter": "name=a3-highgpu-8g"})
        counts = {zone.removeprefix("zones/"): len(scope.machine_types) for zone, scope in listed}
        assert counts == {A: 0, B: 1, C: 0, F: 1}
        policies = compute_v1.ResourcePoliciesClient(**options)
        policy = policies.get(project="lab", region="us-central1", resource_policy="c").workload_policy
        assert (policy.accelerator_topology, policy.accelerator_topology_mode) == ("4x4x4", "PROVISION_ONLY")
        lab.errors["compute"] = "api-disabled"
        with pytest.raises(exceptions.Forbidden) as refused:
            types.get(project="lab", zone=B, machine_type="a3-highgpu-8g")
        assert refused.value.details[0]["reason"] == "SERVICE_DISABLED"

    lab.run(lambda _: asyncio.to_thread(ask))
