"""Makes requests and watches that survive an unreliable network, and turns their errors into messages for users."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

import tenacity

from slicewright.api import kinds
from slicewright.api.kinds import Resource
from slicewright.client.errors import Forbidden, InvalidJob, NotInstalled, SlicewrightError, Unreachable
from slicewright.kube.connection import ConfigError, Kube
from slicewright.kube.reflector import Changed, Deleted, Listed, Page, Reflector
from slicewright.kube.wire import FAILURES, ApiError, is_transient
from slicewright.util.objects import Json, key_of
from slicewright.util.text import excerpt

LISTED, CHANGED, DELETED = "Listed", "Changed", "Deleted"
_PAGE = 2500
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


class Session:
    def __init__(self, kube: Kube, retry_seconds: float) -> None:
        self.kube, self._retry_seconds = kube, retry_seconds

    @classmethod
    async def open(cls, context: str | None, kubeconfig: str, retry_seconds: float) -> Session:
        try:
            return cls(await Kube.connect(context, kubeconfig), retry_seconds)
        except (ConfigError, OSError) as error:
            cause = excerpt(str(error)).removesuffix(".")
            if context and "/contexts list" in cause:
                cause = f"the kubeconfig has no context {context!r}"
            raise Unreachable(
                f"No cluster to talk to: {cause}. Set KUBECONFIG or --context, or try: slicewright lab up"
            ) from error

    async def call[T](self, request: Callable[[Kube], Awaitable[T]], resource: Resource = kinds.JOB) -> T:
        """Sends the request and retries it after transient failures, so the request must be safe to send twice."""

        async def attempt() -> T:
            return await request(self.kube)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(is_transient),
            wait=tenacity.wait_random_exponential(0.2, max=5),
            stop=tenacity.stop_before_delay(self._retry_seconds),
            reraise=True,
        )
        try:
            return await retrying(attempt)
        except FAILURES as error:
            raise self.explained(error, resource) from error

    def explained(self, error: Exception, resource: Resource) -> SlicewrightError:
        host = self.kube.settings.host
        if not isinstance(error, ApiError):
            cause = getattr(error, "certificate_error", None) or getattr(error, "strerror", None) or error
            return Unreachable(
                f"Cannot reach the cluster at {host} ({excerpt(str(cause), 120) or 'no answer in time'}). "
                "Check the network and the kubeconfig's context."
            )
        status, words = error.status, error.message.removesuffix(".")
        if status == 401:
            return Forbidden(f"The cluster at {host} refuses your credentials. Log in to it again.", status)
        if status == 403 and " cannot impersonate " in words:
            return Forbidden(f"{words}. Remove `as` from the kubeconfig, or ask an administrator to allow it.", status)
        if status == 403:
            need = "the view role in the whole cluster" if "cluster scope" in words else "the edit role there"
            remedy = f" Ask an administrator for {need}." if " cannot " in words else ""
            return Forbidden(f"{words}.{remedy}", status)
        if status == 404 and ("page not found" in words or "could not find the requested resource" in words):
            return NotInstalled(
                f"The cluster has no {resource.kind} CRD. Install it, or choose another cluster with --context.", status
            )
        if status == 404 and words.startswith("namespaces "):
            return SlicewrightError(f"{words}. Create it, or choose another with -n.", status)
        if status in (400, 413, 422):
            return InvalidJob(f"The API server refuses this: {words}.", status)
        return (Unreachable if is_transient(error) else SlicewrightError)(f"The API server says: {words}.", status)

    async def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return await self.call(lambda kube: kube.request("GET", resource.path(namespace, name)), resource)
        except SlicewrightError as error:
            if error.status != 404 or isinstance(error, NotInstalled):
                raise
            return None

    async def create(self, resource: Resource, body: Json, *, dry_run: bool = False) -> Json | None:
        """Creates the object and returns it. Returns None if an object of that name already exists."""
        query = {"fieldValidation": "Strict", "fieldManager": "slicewright-client", "dryRun": "All" if dry_run else ""}
        path = resource.path(body["metadata"].get("namespace", ""))
        try:
            return await self.call(lambda kube: kube.request("POST", path, body, query=query), resource)
        except SlicewrightError as error:
            if error.status != 409:
                raise
            return None

    async def listing(self, resource: Resource, namespace: str = "", labels: str = "", fields: str = "") -> Json:
        """Returns a list object that holds the items of all pages."""

        async def read(kube: Kube) -> Json:
            pages = [page async for page in kube.pages(resource, namespace, labels, fields, _PAGE)]
            return pages[-1] | {"items": [item for page in pages for item in page["items"] or ()]}

        return await self.call(read, resource)

    async def summaries(self, namespace: str, labels: str) -> list[Json]:
        """Returns jobs with only their metadata and kubectl's status columns, which costs the API server far less."""

        async def read(kube: Kube) -> list[Json]:
            found = []
            async for page in kube.pages(kinds.JOB, namespace, labels, "", _PAGE, headers={"Accept": _TABLE}):
                names = [column["name"].lower() for column in page["columnDefinitions"]]
                for row in page["rows"] or ():
                    status = {name: cell for name, cell in zip(names, row["cells"], strict=True) if cell}
                    found.append({"metadata": row["object"]["metadata"], "status": status})
            return found

        return await self.call(read)

    async def watch(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = ""
    ) -> AsyncGenerator[tuple[str, Json]]:
        """Yields a listing and then each change. After the first listing it survives outages, relisting if needed."""
        listing = await self.listing(resource, namespace, labels, fields)
        yield LISTED, listing
        reflector = Reflector(self.kube, resource.path(namespace), labels=labels, fields=fields, wait_for_access=False)
        items: dict[str, Json] = {}
        try:
            async with aclosing(reflector.updates(listing["metadata"]["resourceVersion"])) as updates:
                async for update in updates:
                    match update:
                        case Page(page):
                            items |= {key_of(obj): obj for obj in page}
                        case Listed(keys):
                            yield LISTED, listing | {"items": [items[key] for key in keys]}
                            items.clear()
                        case Changed(obj):
                            yield CHANGED, obj
                        case Deleted(obj):
                            yield DELETED, obj
        except ApiError as error:
            raise self.explained(error, resource) from error

    async def close(self) -> None:
        with suppress(*FAILURES):
            await self.kube.close()
