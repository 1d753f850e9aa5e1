"""A small blocking client that addresses any kind by name and works on dicts. Set-up, faults and tests use it."""

import base64
import ssl
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson
import urllib3
import yaml

from slicewright.lab.errors import LabError

type Object = dict[str, Any]
type Objects = list[Object]

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
ALL = "*"
"""Pass this as the namespace to mean every namespace."""
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_CONNECTIONS = 8


class ApiError(LabError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


@dataclass(frozen=True)
class Connection:
    server: str
    ca: str
    token: str

    @classmethod
    def load(cls, kubeconfig: Path) -> Connection:
        try:
            config = yaml.safe_load(kubeconfig.read_bytes())
        except FileNotFoundError:
            raise LabError(f"No lab is up in {kubeconfig.parent}. Start one with `slicewright lab up`.") from None
        cluster = config["clusters"][0]["cluster"]
        # Faults and test clean-up delete freely, so they must never reach somebody's real cluster.
        if urlsplit(cluster["server"]).hostname != "127.0.0.1":
            raise LabError(f"{kubeconfig} points at {cluster['server']}, which is not a lab.")
        ca = base64.b64decode(cluster["certificate-authority-data"]).decode()
        return cls(cluster["server"], ca, config["users"][0]["user"]["token"])

    def kubeconfig(self, namespace: str = "default") -> str:
        cluster = {"server": self.server, "certificate-authority-data": base64.b64encode(self.ca.encode()).decode()}
        name = "slicewright-lab"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "current-context": name,
        }
        return yaml.safe_dump(config)

    def ssl_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.ca)


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str
    namespaced: bool


def wait_until[T](condition: Callable[[], T | None], timeout: float, what: str, interval: float = 0.05) -> T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up after {timeout:g} s of waiting for {what}.")
        time.sleep(interval)
    return result


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        return list(pool.map(function, items))


def condition(obj: Object, kind: str) -> Object:
    """Returns the object's condition of this type, or an empty dict."""
    return next((each for each in obj.get("status", {}).get("conditions") or [] if each["type"] == kind), {})


class Api:
    def __init__(self, connection: Connection, namespace: str = "default") -> None:
        self.connection = connection
        self.namespace = namespace
        self._http = urllib3.PoolManager(
            ssl_context=connection.ssl_context(), maxsize=_CONNECTIONS, retries=False, timeout=60
        )
        self._resources: dict[str, Resource] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
        **query: str | None,
    ) -> Any:
        """Returns the decoded JSON, or else the text. Raises ApiError, with status 0 if the server does not answer."""
        headers = {"Authorization": f"Bearer {self.connection.token}", "Content-Type": content_type, "Accept": accept}
        parameters = urlencode({key: value for key, value in query.items() if value is not None})
        url = self.connection.server + path + (f"?{parameters}" if parameters else "")
        try:
            reply = self._http.request(method, url, body=None if body is None else orjson.dumps(body), headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"The lab's API server does not answer: {error}") from None
        answer = orjson.loads(reply.data) if "json" in reply.headers.get("Content-Type", "") else reply.data.decode()
        if reply.status >= 400:
            raise ApiError(reply.status, answer.get("message", "") if isinstance(answer, dict) else answer)
        return answer

    def serves(self, kind: str) -> bool:
        if kind not in self._resources:
            self._discover()
        return kind in self._resources

    def path(self, kind: str, name: str = "", namespace: str | None = None) -> str:
        if not self.serves(kind):
            raise ApiError(404, f"The cluster has no kind {kind}.")
        resource = self._resources[kind]
        path = "/api/v1" if resource.api_version == "v1" else f"/apis/{resource.api_version}"
        if resource.namespaced and namespace != ALL:
            path += f"/namespaces/{namespace or self.namespace}"
        return f"{path}/{resource.plural}/{name}".rstrip("/")

    def create(self, obj: Object, *, dry_run: bool = False) -> Object:
        """Creates the object. Its `apiVersion` and namespace may be left out."""
        path = self.path(obj["kind"], namespace=obj["metadata"].get("namespace"))
        dry = "All" if dry_run else None
        return dict(self.request("POST", path, self._versioned(obj), fieldValidation="Strict", dryRun=dry))

    def ensure(self, obj: Object) -> None:
        """Creates the object unless it exists."""
        try:
            self.create(obj)
        except ApiError as error:
            if error.status != 409:
                raise

    def apply(self, obj: Object, *, manager: str = "lab") -> Object:
        """Applies the object with a server-side apply that overrides conflicts."""
        path = self.path(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
        content_type = "application/apply-patch+yaml"
        body = self._versioned(obj)
        return dict(self.request("PATCH", path, body, content_type=content_type, fieldManager=manager, force="true"))

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object:
        return dict(self.request("GET", self.path(kind, name, namespace)))

    def find(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str | None = None, fields: str | None = None
    ) -> Objects:
        found = self.request("GET", self.path(kind, namespace=namespace), labelSelector=labels, fieldSelector=fields)
        return [{"kind": kind, "apiVersion": found["apiVersion"]} | item for item in found["items"]]

    def patch(self, kind: str, name: str, patch: Object | Objects, namespace: str | None = None) -> Object:
        """Patches the object. A dict is sent as a merge patch, and a list as a JSON patch."""
        content_type = MERGE if isinstance(patch, dict) else "application/json-patch+json"
        return dict(self.request("PATCH", self.path(kind, name, namespace), patch, content_type=content_type))

    def patch_status(self, kind: str, name: str, status: Object, namespace: str | None = None) -> Object:
        path = f"{self.path(kind, name, namespace)}/status"
        return dict(self.request("PATCH", path, {"status": status}, content_type=MERGE))

    def update(
        self,
        kind: str,
        name: str,
        change: Callable[[Object], Object | None],
        namespace: str | None = None,
        *,
        subresource: str = "",
    ) -> bool:
        """Sends the merge patch that `change` makes from the object. Returns False if there is no object or patch."""
        while (current := self.find(kind, name, namespace)) and (patch := change(current)):
            metadata = patch.get("metadata", {}) | {"resourceVersion": current["metadata"]["resourceVersion"]}
            path = self.path(kind, name, namespace) + subresource
            try:
                self.request("PATCH", path, patch | {"metadata": metadata}, content_type=MERGE)
                return True
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        return False

    def delete(
        self,
        kind: str,
        name: str,
        namespace: str | None = None,
        *,
        grace: int | None = None,
        propagation: str = "Background",
    ) -> None:
        """Deletes the object without waiting for it to go. A missing object is not an error."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": propagation}
        try:
            self.request("DELETE", self.path(kind, name, namespace), options)
        except ApiError as error:
            if error.status != 404:
                raise

    def close(self) -> None:
        self._http.clear()

    def _versioned(self, obj: Object) -> Object:
        return {"apiVersion": self._resources[obj["kind"]].api_version} | obj

    def _discover(self) -> None:
        found: dict[str, Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                # The preferred version comes first.
                for version in group["versions"]:
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                    for each in version.get("resources", []):
                        resource = Resource(api_version, each["resource"], each["scope"] == "Namespaced")
                        found.setdefault(each["responseKind"]["kind"], resource)
        self._resources = found
