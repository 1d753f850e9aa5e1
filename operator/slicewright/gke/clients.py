"""Makes the three calls to Google's APIs. This module is slow to import.

Compute Engine is called through plain REST, as its client library would cost seconds and over 100 MB for two GETs.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import google.auth
import grpc
import requests
from google.api_core import exceptions
from google.api_core.retry import AsyncRetry, Retry, if_exception_type
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud.container_v1 import ClusterManagerAsyncClient
from google.cloud.container_v1.services.cluster_manager.transports import ClusterManagerGrpcAsyncIOTransport

from slicewright.api.hardware import parse_shape, show_shape
from slicewright.gke.pools import describe, tpu_policies
from slicewright.gke.problems import GET_CLUSTER, GET_POLICY, LIST_MACHINE_TYPES, Call, explain
from slicewright.gke.target import Target
from slicewright.views.gke import GkeCluster, GoogleProblem

log = logging.getLogger(__name__)

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_CREDENTIAL_SECONDS = 30
_LOCAL_CHANNEL = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000)]
_TRANSIENT = if_exception_type(
    exceptions.ServiceUnavailable, exceptions.InternalServerError, exceptions.BadGateway, requests.ConnectionError
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Policy:
    topology: str
    provision_only: bool


async def connect(target: Target, gke_timeout: float, compute_timeout: float) -> Clients | GoogleProblem:
    async def build() -> Clients:
        return Clients(target, await asyncio.to_thread(_credentials, target), gke_timeout, compute_timeout)

    return await _explained(build(), GET_CLUSTER, target, _CREDENTIAL_SECONDS)


def _credentials(target: Target) -> Credentials:
    if target.local:
        return AnonymousCredentials()  # type: ignore[no-untyped-call]
    return google.auth.default(scopes=_SCOPES)[0]


async def _explained[T](work: Awaitable[T], call: Call, target: Target, timeout: float) -> T | GoogleProblem:
    try:
        return await asyncio.wait_for(work, timeout)
    # The libraries raise from four unrelated exception hierarchies, and a garbled answer can raise anything.
    except Exception as error:
        log.debug("%s failed", call.permission, exc_info=True)
        return explain(error, call, target)


class Clients:
    """Holds the API clients. Create it inside the running event loop, because the gRPC channel binds to that loop."""

    def __init__(self, target: Target, credentials: Credentials, gke_timeout: float, compute_timeout: float) -> None:
        self._target = target
        self._gke_timeout = gke_timeout
        self._compute_timeout = compute_timeout
        self._gke: ClusterManagerAsyncClient | None = None
        if target.gke_endpoint:
            channel = grpc.aio.insecure_channel(target.gke_endpoint, _LOCAL_CHANNEL)
            self._gke = ClusterManagerAsyncClient(transport=ClusterManagerGrpcAsyncIOTransport(channel=channel))
        elif not target.local:
            self._gke = ClusterManagerAsyncClient(credentials=credentials)
        self._session: requests.Session = AuthorizedSession(credentials)  # type: ignore[no-untyped-call]
        self._session.trust_env = not target.local  # no proxy for loopback
        # The pools are separate, so that a job's zone check never queues behind the background reads of policies.
        self._policy_threads = ThreadPoolExecutor(4, "google-policies")
        self._zone_threads = ThreadPoolExecutor(6, "google-zones")

    async def cluster(self) -> tuple[GkeCluster, dict[str, str]] | GoogleProblem:
        """Returns the cluster, and by pool name the workload policies that may hold a TPU shape."""
        return await _explained(self._cluster(), GET_CLUSTER, self._target, self._gke_timeout)

    async def policy(self, name: str) -> Policy | GoogleProblem:
        work = asyncio.get_running_loop().run_in_executor(self._policy_threads, self._policy, name)
        # The timeout is longer than one call may take, since a large cluster's policies queue for the threads.
        return await _explained(work, GET_POLICY, self._target, 2 * self._compute_timeout)

    async def zones(self, machine_type: str) -> frozenset[str] | GoogleProblem:
        work = asyncio.get_running_loop().run_in_executor(self._zone_threads, self._zones, machine_type)
        return await _explained(work, LIST_MACHINE_TYPES, self._target, self._compute_timeout)

    async def close(self) -> None:
        self._policy_threads.shutdown(wait=False, cancel_futures=True)
        self._zone_threads.shutdown(wait=False, cancel_futures=True)
        self._session.close()
        if self._gke:
            await self._gke.transport.close()  # type: ignore[no-untyped-call]

    async def _cluster(self) -> tuple[GkeCluster, dict[str, str]]:
        if self._gke is None:
            raise ConnectionError("only Compute Engine has a local endpoint")
        retry = AsyncRetry(_TRANSIENT, initial=0.2, timeout=self._gke_timeout / 5)
        cluster = await self._gke.get_cluster(name=self._target.path, timeout=self._gke_timeout, retry=retry)
        return await asyncio.to_thread(lambda: (describe(cluster), tpu_policies(cluster)))

    def _policy(self, name: str) -> Policy:
        _, shared, path = name.partition("projects/")
        if not shared:
            path = f"{self._target.project}/regions/{self._target.region}/resourcePolicies/{name}"
        policy = self._get(path, {}, time.monotonic() + self._compute_timeout).get("workloadPolicy", {})
        return Policy(
            topology=show_shape(parse_shape(policy.get("acceleratorTopology", ""))),
            provision_only=policy.get("acceleratorTopologyMode") == "PROVISION_ONLY",
        )

    def _zones(self, machine_type: str) -> frozenset[str]:
        deadline = time.monotonic() + self._compute_timeout
        query = {"filter": f'name = "{machine_type}"'}
        zones = set()
        while True:
            page = self._get(f"{self._target.project}/aggregated/machineTypes", query, deadline)
            # A zone that did not answer must not be mistaken for one that lacks the machine type.
            if page.get("unreachables") or "items" not in page:
                raise ConnectionError("the list of zones is incomplete")
            for scope, listed in page["items"].items():
                if any(found["name"] == machine_type for found in listed.get("machineTypes", ())):
                    zones.add(scope.removeprefix("zones/"))
            if not page.get("nextPageToken"):
                return frozenset(zones)
            query["pageToken"] = page["nextPageToken"]

    def _get(self, path: str, query: dict[str, str], deadline: float) -> Any:
        endpoint = self._target.compute_endpoint
        if self._target.local and not endpoint:
            raise ConnectionError("only GKE has a local endpoint")
        origin = f"http://{endpoint}" if endpoint else "https://compute.googleapis.com"

        def once() -> Any:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            url = f"{origin}/compute/v1/projects/{path}"
            response = self._session.get(url, params=query, timeout=left, allow_redirects=False)
            if response.status_code != 200:
                raise exceptions.from_http_response(response)  # type: ignore[no-untyped-call]
            return response.json()

        return Retry(_TRANSIENT, initial=0.2, timeout=self._compute_timeout / 5)(once)()
