"""Sends requests to the API server as plain dicts, with the official client's connection and credentials."""

import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode
from urllib.request import getproxies

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import incluster_config, kube_config

from slicewright.api.kinds import Resource
from slicewright.kube.impersonation import Headers, impersonation
from slicewright.kube.wire import PAGE, TIMEOUT, ApiError, decode, pages, serves
from slicewright.util.objects import Json
from slicewright.util.text import excerpt

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class NotLeader(Exception):
    """This process may not write now."""


ConfigError = config.ConfigException


@dataclass(frozen=True, kw_only=True)
class _Loaded:
    """The parts of a kubeconfig that the library's settings do not hold."""

    context: str | None  # the one that was used, so that a later `use-context` moves nothing
    namespace: str  # the context's, or the pod's own
    impersonation: Headers = ()


class Kube:
    def __init__(self, settings: Configuration, loaded: _Loaded, kubeconfig: str) -> None:
        self.settings, self.context, self.kubeconfig = settings, loaded.context, kubeconfig
        self.namespace, self._impersonation = loaded.namespace, loaded.impersonation
        # Looking for proxies takes aiohttp a thread for every request, so it looks only if there are any.
        self.proxied = bool(getproxies().keys() - {"no"})
        settings.client_session_kwargs = {"trust_env": self.proxied, "middlewares": [self.impersonate]}
        self.client = ApiClient(settings)
        self.client.rest_client.maxsize = 0  # no limit, since each watch and each followed log holds a connection
        self.may_write: Callable[[], bool] = lambda: True

    @classmethod
    async def connect(cls, context: str | None = None, kubeconfig: str = "") -> Self:
        """Connects through the kubeconfig that kubectl would use, or else with the pod's ServiceAccount."""
        settings = Configuration()
        return cls(settings, await _load(settings, context, kubeconfig), kubeconfig)

    async def close(self) -> None:
        await self.client.close()

    async def renew_credentials(self) -> None:
        self._impersonation = (await _load(self.settings, self.context, self.kubeconfig)).impersonation

    async def impersonate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Adds the impersonation headers. As a middleware, it also covers the requests that libraries make."""
        request.headers.extend(self._impersonation)
        return await send(request)

    async def headers(self) -> dict[str, str]:
        auth = (await self.settings.auth_settings()).get("BearerToken")
        return {"User-Agent": "slicewright"} | ({"Authorization": auth["value"]} if auth and auth["value"] else {})

    async def open(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = TIMEOUT,
    ) -> aiohttp.ClientResponse:
        """Returns the reply with its body unread, for streams. The caller must release it."""
        given = {key: value for key, value in (query or {}).items() if value not in (None, "")}
        url = self.settings.host + path + (f"?{urlencode(given)}" if given else "")
        for renewed in (False, True):
            sent = await self.headers() | dict(headers or {})
            if method != "GET" and not self.may_write():
                raise NotLeader
            reply: aiohttp.ClientResponse
            reply = (await self.client.call_api(method, url, sent, body, _request_timeout=timeout)).response
            if reply.status != 401 or renewed:
                break
            reply.release()
            try:
                await self.renew_credentials()
            except ConfigError as error:
                raise ApiError(401, f"the credentials cannot be renewed: {error}") from error
        if reply.status >= 400:
            text = await reply.text(errors="replace")
            message = json.loads(text).get("message", text) if reply.content_type == "application/json" else text
            raise ApiError(reply.status, excerpt(message, 600))
        return reply

    async def request(self, method: str, path: str, body: Json | None = None, **options: Any) -> Json:
        reply = await self.open(method, path, body, **options)
        return decode(await reply.read())

    async def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return await self.request("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def pages(
        self,
        resource: Resource,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        size: int = PAGE,
        **options: Any,
    ) -> AsyncIterator[Json]:
        query = {"limit": size, "labelSelector": labels, "fieldSelector": fields}
        return pages(lambda query: self.request("GET", resource.path(namespace), query=query, **options), query)

    async def serves(self, resource: Resource) -> bool:
        return await serves(self, resource.path())

    async def create(
        self, resource: Resource, body: Json, *, strict: bool = False, brief: bool = False, dry_run: bool = False
    ) -> Json:
        """`strict` refuses unknown fields, which takes the server longer. `brief` returns only the metadata."""
        query = {"fieldValidation": "Strict" if strict else "Ignore", "dryRun": "All" if dry_run else ""}
        headers = {"Accept": _METADATA_ONLY} if brief else None
        path = resource.path(body["metadata"].get("namespace", ""))
        return await self.request("POST", path, body, query=query, headers=headers)

    async def patch(
        self, resource: Resource, namespace: str, name: str, patch: Json, *, strategic: bool = False
    ) -> Json:
        headers = {"Content-Type": f"application/{'strategic-' if strategic else ''}merge-patch+json"}
        return await self.request("PATCH", resource.path(namespace, name), patch, headers=headers)

    async def delete(self, resource: Resource, namespace: str, name: str, **options: object) -> Json | None:
        """Returns the object if it is still being deleted, and None if it is gone."""
        try:
            reply = await self.request("DELETE", resource.path(namespace, name), dict(options))
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return reply if reply["metadata"].get("finalizers") else None

    async def put_status(self, resource: Resource, namespace: str, name: str, version: int, status: Json) -> int:
        """Fails with 409 if the object has changed since `version`. Returns the new version."""
        body = resource.new(name, namespace, resourceVersion=str(version)) | {"status": status}
        path = resource.path(namespace, name) + "/status"
        options = {"query": {"fieldValidation": "Ignore"}, "headers": {"Accept": _METADATA_ONLY}}
        return int((await self.request("PUT", path, body, **options))["metadata"]["resourceVersion"])


async def _load(settings: Configuration, context: str | None, kubeconfig: str) -> _Loaded:
    path = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        if _exists(path):
            # Of several files kubectl takes the first that names a context, and the library the last.
            merged = kube_config.KubeConfigMerger(path)
            files = merged.config_files.values()
            context = context or next(filter(None, (each.get("current-context") for each in files)), None)
            # With no base path, a relative path starts at the kubeconfig that holds it.
            loader = kube_config.KubeConfigLoader(merged.config, active_context=context, config_base_path=None)
            chosen = loader.current_context["context"]
            # Read first, so that a fault in it leaves no new credentials without their impersonation.
            acting = impersonation(_user(merged, chosen.get("user")))
            await loader.load_and_set(settings)
            return _Loaded(context=context, namespace=chosen.get("namespace") or "default", impersonation=acting)
        if kubeconfig or context or "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise ConfigError(f"there is no file {path}")
        config.load_incluster_config(settings)
        return _Loaded(context=None, namespace=own_namespace("default"))
    except yaml.YAMLError, TypeError, AttributeError, KeyError, ValueError:
        raise ConfigError(f"{path} is not a kubeconfig") from None


def _user(merged: kube_config.KubeConfigMerger, name: str | None) -> Json:
    """Returns the user's entry from the first file that has one, as the library does for credentials."""
    users = (user for file in merged.config_files.values() for user in file.get("users") or ())
    return next((user.get("user") or {} for user in users if user["name"] == name), {})


def _exists(kubeconfig: str) -> bool:
    return any(os.path.exists(os.path.expanduser(each)) for each in kubeconfig.split(os.pathsep))


def own_namespace(otherwise: str) -> str:
    """Returns the namespace of the pod in which this process runs."""
    file = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
    return file.read_text().strip() if file.exists() else otherwise
