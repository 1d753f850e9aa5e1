"""Answers and errors that Google can send but the lab's fleet cannot describe."""

import os

os.environ["NO_GCE_CHECK"] = "true"  # read when google.auth is imported

import asyncio
from typing import Any

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from google.api_core import exceptions
from google.auth.exceptions import RefreshError
from google.cloud.container_v1 import Cluster

from slicewright.gke import Google
from slicewright.gke.pools import describe
from slicewright.gke.problems import GET_CLUSTER, explain
from slicewright.gke.target import parse_target
from slicewright.views.gke import GkeCluster, GoogleProblem

TARGET = parse_target("projects/acme/locations/us-east5-b/clusters/ml", "", "")
V6E = {"machine_type": "ct6e-standard-4t"}
POOLS: dict[str, tuple[dict[str, Any], str, object]] = {
    "no zones means the cluster's": ({"initial_node_count": 2}, "max_nodes", 6),
    "limits of a disabled autoscaler": ({"autoscaling": {"max_node_count": 9}}, "max_nodes", 0),
    "garbled shape": ({"config": V6E, "placement_policy": {"tpu_topology": "4x"}}, "topology", ""),
    "shape on a GPU pool": (
        {"config": {"machine_type": "a4x-highgpu-4g"}, "placement_policy": {"tpu_topology": "1x72"}},
        "topology",
        "",
    ),
    "shape of an unknown TPU": (
        {"config": {"machine_type": "tpu9-standard-4t"}, "placement_policy": {"tpu_topology": "4x4x4"}},
        "topology",
        "4x4x4",
    ),
    "TPUs are never GPUs": ({"config": V6E | {"accelerators": [{"accelerator_count": 4}]}}, "gpus", 0),
    "built-in GPUs that are not listed": ({"config": {"machine_type": "g2-standard-24"}}, "gpus", 2),
    "preemptible is spot": ({"config": {"preemptible": True}}, "capacity", "Spot"),
    "any reservation is on-demand": (
        {"config": {"reservation_affinity": {"consume_reservation_type": "ANY_RESERVATION"}}},
        "capacity",
        "OnDemand",
    ),
    "MPS": (
        {"config": {"accelerators": [{"gpu_sharing_config": {"gpu_sharing_strategy": "MPS"}}]}},
        "gpu_sharing",
        "mps",
    ),
    "in error": ({"status": "ERROR"}, "broken", True),
    "running with errors": ({"status": "RUNNING_WITH_ERROR"}, "broken", False),
    "auto-provisioned": ({"autoscaling": {"enabled": True, "autoprovisioned": True}}, "provisioned", True),
}


@pytest.mark.parametrize(("pool", "field", "expected"), POOLS.values(), ids=list(POOLS))
def test_pool(pool: dict[str, Any], field: str, expected: object) -> None:
    cluster = describe(Cluster(locations=["a", "b", "c"], node_pools=[pool]))
    assert getattr(cluster.pools[0], field) == expected


def test_limits_count_only_while_auto_provisioning_is_on() -> None:
    cluster = Cluster(autoscaling={"resource_limits": [{"resource_type": "cpu", "maximum": 9}]})
    assert describe(cluster) == GkeCluster()


@pytest.mark.parametrize("case", [str, str.upper, str.lower, str.title])
@pytest.mark.parametrize(
    ("kind", "text", "cause", "hint"),
    [
        (exceptions.Forbidden, "no", "PermissionDenied", "container.clusters.get"),
        (exceptions.Unknown, "Error 403: Forbidden", "PermissionDenied", "container.clusters.get"),
        (exceptions.Forbidden, "The API has not been used in project 1", "ApiDisabled", "services enable"),
        (exceptions.Forbidden, "This API method requires billing", "ApiDisabled", "billing projects link"),
        (exceptions.Forbidden, "Quota exceeded for quota metric", "RateLimited", "rate limit"),
        (exceptions.Forbidden, "Request had insufficient authentication scopes", "PermissionDenied", "scopes"),
        (exceptions.InvalidArgument, "Location does not exist", "ClusterNotFound", "clusters list"),
        (exceptions.ServiceUnavailable, "Getting metadata from plugin failed", "NoCredentials", "Workload Identity"),
        (exceptions.ServiceUnavailable, "cannot connect to port 403", "Unavailable", "tries again"),
        (RefreshError, "invalid_grant", "NoCredentials", "Workload Identity"),
    ],
)
def test_errors_in_any_letter_case(kind: type[Exception], text: str, cause: str, hint: str, case: Any) -> None:
    error = kind(case(text))
    problem = explain(error, GET_CLUSTER, TARGET)
    assert problem.cause == cause
    assert hint in problem.message
    assert explain(exceptions.RetryError("gave up", error), GET_CLUSTER, TARGET) == problem


def test_the_grant_can_be_pasted() -> None:
    assert explain(exceptions.PermissionDenied("no"), GET_CLUSTER, TARGET).message == (
        "The operator lacks the permission container.clusters.get in project acme, which is part of "
        "roles/container.clusterViewer. Grant it with: gcloud projects add-iam-policy-binding acme "
        '--role=roles/container.clusterViewer --member="principal://iam.googleapis.com/projects/'
        "$(gcloud projects describe acme --format='value(projectNumber)')/locations/global/workloadIdentityPools/"
        'acme.svc.id.goog/subject/ns/slicewright-system/sa/slicewright"'
    )


def test_a_zonal_cluster_keeps_its_policies_in_the_region() -> None:
    assert TARGET.region == "us-east5"


@pytest.mark.parametrize(
    "body",
    ["<html>", "[]", "{}", '{"items": {}, "unreachables": ["zones/a"]}', '{"items": {}, "nextPageToken": "again"}'],
)
def test_a_partial_or_garbled_listing_is_unknown_rather_than_empty(body: str) -> None:
    async def answer(_: web.BaseRequest) -> web.Response:
        return web.Response(text=body)

    async def main() -> object:
        async with RawTestServer(answer, host="127.0.0.1") as server:
            google = Google(TARGET.path, compute_endpoint=f"127.0.0.1:{server.port}", compute_timeout=1)
            try:
                return await google.zones_offering("g2-standard-4")
            finally:
                await google.close()

    problem = asyncio.run(main())
    assert isinstance(problem, GoogleProblem)
    assert problem.cause == "Unavailable"
