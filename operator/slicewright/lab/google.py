"""Stands in for Google's APIs on loopback: GKE's GetCluster over gRPC, and the Compute Engine calls over REST."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import grpc
from aiohttp import web
from google.cloud.container_v1 import Cluster, GetClusterRequest
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc_status import rpc_status

from slicewright.lab import google_messages as messages
from slicewright.lab.fleet import Fleet
from slicewright.lab.google_messages import CLUSTER, PROJECT, REGION

__all__ = ["CLUSTER", "ERRORS", "serve"]

ZONES_PER_PAGE = 2  # far fewer than Google's, so that every client has to follow the pages


@dataclass(frozen=True, slots=True)
class _Error:
    code: grpc.StatusCode
    status: int
    text: str
    reason: str = ""  # of the ErrorInfo detail
    legacy_reason: str = ""  # of Compute's older `errors` list


_DENIED = 'Required "{permission}" permission(s) for "projects/lab".'
_ERRORS = {
    "permission": _Error(grpc.StatusCode.PERMISSION_DENIED, 403, _DENIED, legacy_reason="forbidden"),
    "permission-upper-case": _Error(grpc.StatusCode.PERMISSION_DENIED, 403, _DENIED),
    "api-disabled": _Error(
        grpc.StatusCode.PERMISSION_DENIED,
        403,
        "{service} has not been used in project lab before or it is disabled.",
        "SERVICE_DISABLED",
        "accessNotConfigured",
    ),
    "not-found": _Error(grpc.StatusCode.NOT_FOUND, 404, "The resource was not found.", legacy_reason="notFound"),
    "unauthenticated": _Error(grpc.StatusCode.UNAUTHENTICATED, 401, "Request had invalid authentication credentials."),
    # Compute Engine sends its rate limits as 403.
    "rate-limit": _Error(
        grpc.StatusCode.RESOURCE_EXHAUSTED, 403, "Rate Limit Exceeded", "RATE_LIMIT_EXCEEDED", "rateLimitExceeded"
    ),
    "outage": _Error(grpc.StatusCode.UNAVAILABLE, 503, "The service is currently unavailable."),
}
ERRORS = (*_ERRORS, "hang")


async def serve(fleet: Callable[[], Fleet], error: Callable[[str], str | None], grpc_port: int, http_port: int) -> None:
    """Serves until cancelled. Every call asks `error("container")` or `error("compute")` for one of ERRORS, or None."""
    async with AsyncExitStack() as stack:
        # With port reuse, a second lab would silently share the port and take half the calls.
        server = grpc.aio.server(handlers=[_container(fleet, error)], options=[("grpc.so_reuseport", 0)])
        server.add_insecure_port(f"127.0.0.1:{grpc_port}")
        await server.start()
        stack.push_async_callback(server.stop, None)
        runner = web.AppRunner(_compute(fleet, error), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", http_port).start()
        await asyncio.Future()


async def _failure(name: str, api: str, permission: str) -> tuple[_Error, str]:
    if name == "hang":
        await asyncio.Future()  # until the client gives up
    text = _ERRORS[name].text.format(permission=permission, service=f"{api}.googleapis.com")
    return _ERRORS[name], text.upper() if name == "permission-upper-case" else text


def _container(fleet: Callable[[], Fleet], error: Callable[[str], str | None]) -> grpc.GenericRpcHandler:
    async def get_cluster(request: GetClusterRequest, context: Any) -> Cluster:
        if name := error("container") or (request.name != CLUSTER and "not-found"):
            failure, text = await _failure(name, "container", "container.clusters.get")
            status = status_pb2.Status(code=failure.code.value[0], message=text)
            if failure.reason:
                status.details.add().Pack(error_details_pb2.ErrorInfo(reason=failure.reason, domain="googleapis.com"))
            await context.abort_with_status(rpc_status.to_status(status))
        return messages.cluster(fleet())

    method = grpc.unary_unary_rpc_method_handler(get_cluster, GetClusterRequest.deserialize, Cluster.serialize)
    return grpc.method_handlers_generic_handler("google.container.v1.ClusterManager", {"GetCluster": method})


def _compute(fleet: Callable[[], Fleet], error: Callable[[str], str | None]) -> web.Application:
    def route(path: str, permission: str, answer: Callable[[web.Request], dict[str, Any] | None]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            name = error("compute")
            if not name and request.match_info["project"] == PROJECT and (found := answer(request)):
                return web.json_response(found)
            return _refuse(*await _failure(name or "not-found", "compute", permission))

        return web.get(f"/compute/v1/projects/{{project}}/{path}", handle)

    def machine_type(request: web.Request) -> dict[str, Any] | None:
        found = messages.machine_types(fleet(), request.match_info["name"]).get(request.match_info["zone"])
        return found[0] if found else None

    def policy(request: web.Request) -> dict[str, Any] | None:
        here = request.match_info["region"] == REGION
        return messages.resource_policy(fleet(), request.match_info["name"]) if here else None

    app = web.Application()
    app.add_routes(
        [
            route("zones/{zone}/machineTypes/{name}", "compute.machineTypes.get", machine_type),
            route("aggregated/machineTypes", "compute.machineTypes.list", lambda request: _page(fleet(), request)),
            route("regions/{region}/resourcePolicies/{name}", "compute.resourcePolicies.get", policy),
        ]
    )
    return app


def _page(fleet: Fleet, request: web.Request) -> dict[str, Any]:
    wanted = re.fullmatch(r'(?:\(?name\s*(?:=|eq)\s*"?([-a-z0-9]+)"?\)?)?', request.query.get("filter", ""))
    token = request.query.get("pageToken") or "0"
    if wanted is None or not token.isdecimal():
        raise web.HTTPBadRequest(text="The lab filters by name only, and takes only its own page tokens.")
    zones = list(messages.machine_types(fleet, wanted[1]).items())
    start, end = int(token), int(token) + ZONES_PER_PAGE
    nothing = {"warning": {"code": "NO_RESULTS_ON_PAGE", "message": "There are no results for this scope."}}
    return {
        "kind": "compute#machineTypeAggregatedList",
        "items": {f"zones/{zone}": {"machineTypes": found} if found else nothing for zone, found in zones[start:end]},
        **({"nextPageToken": str(end)} if end < len(zones) else {}),
    }


def _refuse(failure: _Error, text: str) -> web.Response:
    body: dict[str, Any] = {"code": failure.status, "message": text}
    if failure.legacy_reason:
        body["errors"] = [{"message": text, "domain": "global", "reason": failure.legacy_reason}]
    if failure.reason:
        kind = "type.googleapis.com/google.rpc.ErrorInfo"
        body["details"] = [{"@type": kind, "reason": failure.reason, "domain": "googleapis.com"}]
    return web.json_response({"error": body}, status=failure.status)
