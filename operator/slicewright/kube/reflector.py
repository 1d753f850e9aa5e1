"""Lists one kind of object and then watches it, through any outage. The operator, the client and the lab share it.

The official client's `Watch` never lists again after its version has expired, and its informer needs threads.
"""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple, Protocol

import aiohttp
import tenacity

from slicewright.kube.wire import FAILURES, PAGE, ApiError, decode, from_cache, is_transient, lines, pages
from slicewright.util.objects import Json, conditions, holds, key_of

log = logging.getLogger(__name__)
SILENCE_SECONDS = 70  # the API server sends a bookmark about once a minute
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PAGE_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10)
_PAUSE_SECONDS = 0.2
VERSION_ERRORS = (410, 504)  # the version that was asked for is too old, or the server's cache has not reached it


class Server(Protocol):
    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object],
        headers: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Returns the reply with its body unread. Raises ApiError for a status of 400 or more."""


class Page(NamedTuple):
    """Part of a listing. The list is valid only until the next update, and an object may come twice."""

    items: list[Json]


class Listed(NamedTuple):
    """A listing is complete. Any other object was gone at this version."""

    keys: list[str]
    version: int


class Changed(NamedTuple):
    obj: Json


class Deleted(NamedTuple):
    obj: Json


class NotServed(NamedTuple):
    """The cluster does not serve the kind. A listing follows if its CRD is installed."""


type Update = Page | Listed | Changed | Deleted | NotServed


@dataclass(eq=False)
class Reflector:
    server: Server
    path: str
    _: KW_ONLY
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    silence: float = SILENCE_SECONDS  # a watch that has been silent for this long is opened again
    # False raises ApiError when the server refuses for good, as it does without the permission or without the CRD.
    wait_for_access: bool = True
    down_since: float | None = field(default_factory=time.monotonic, init=False)  # None while the watch is open

    async def updates(self, since: str = "", *, at_least: str = "1") -> AsyncGenerator[Update]:
        """Yields updates for ever: first a listing no older than `at_least`, or else the changes after `since`."""
        version = since
        while True:
            try:
                if not version:
                    async for part in self._list(at_least):
                        yield part
                    assert isinstance(part, Listed)
                    version = str(part.version)
                    del part  # its keys would stay in memory for as long as the watch lasts
                async with aclosing(self._watch(version)) as events:
                    async for kind, obj in events:
                        version = obj["metadata"]["resourceVersion"]
                        if kind != "BOOKMARK":
                            yield Deleted(obj) if kind == "DELETED" else Changed(obj)
            except ApiError as error:
                if (
                    not self.wait_for_access
                    and error.status not in VERSION_ERRORS
                    and (not version or error.status == 403)
                ):
                    raise
                if not version and error.status in VERSION_ERRORS:
                    at_least = ""  # the server's cache is too far behind to list from
                # Only a listing can tell an expired version from a refusal that will last.
                version = ""
                if error.status == 404 and self.wait_for_access:
                    yield NotServed()
                    await self.until_served()
            except (*FAILURES, json.JSONDecodeError):
                pass  # the stream broke or fell silent, so it is resumed
            await asyncio.sleep(_PAUSE_SECONDS)

    async def until_served(self) -> None:
        """Waits for the kind's CRD. It watches, so that a kind which is never installed causes no requests."""
        *group, version, plural = self.path.split("/")[2:]
        crd = Reflector(self.server, _CRDS, fields=f"metadata.name={'.'.join([plural, *group])}", silence=self.silence)
        self.down_since = None
        async with aclosing(crd.updates()) as updates:
            async for update in updates:
                match update:
                    case Page([obj]) | Changed(obj) if _serves(obj, version):
                        break
        self.down_since = time.monotonic()

    async def _list(self, at_least: str) -> AsyncIterator[Page | Listed]:
        headers = {"Accept-Encoding": "identity"} | ({"Accept": _METADATA_ONLY} if self.metadata_only else {})

        async def get(query: Json) -> Json:
            return decode(await (await self._open(query, headers, _PAGE_TIMEOUT)).read())

        keys: list[str] = []
        async for page in pages(get, {"limit": PAGE} | (from_cache(at_least) if at_least else {})):
            keys += map(key_of, page["items"] or ())
            yield Page(items := page["items"] or [])
            items.clear()  # or every kind would hold a page of parsed objects while it fetches the next
        yield Listed(keys, int(page["metadata"]["resourceVersion"]))

    async def _watch(self, version: str) -> AsyncGenerator[tuple[str, Json]]:
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        async with await self._open(query, {}, aiohttp.ClientTimeout(sock_connect=10, sock_read=self.silence)) as reply:
            self.down_since = None
            try:
                async for line in lines(reply.content):
                    event = decode(line)
                    if event["type"] == "ERROR":
                        raise ApiError(410, "The watch has expired.")
                    yield event["type"], event["object"]
            finally:
                self.down_since = time.monotonic()

    async def _open(
        self, query: Json, headers: dict[str, str], timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        query = query | {"labelSelector": self.labels, "fieldSelector": self.fields}
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            wait=tenacity.wait_exponential(_PAUSE_SECONDS, max=5),
            before_sleep=self._log_outage,
        )
        return await retrying(self.server.open, "GET", self.path, query=query, headers=headers, timeout=timeout)

    def _may_pass(self, error: BaseException) -> bool:
        if isinstance(error, ApiError):
            return error.status not in (404, *VERSION_ERRORS) and (self.wait_for_access or is_transient(error))
        return isinstance(error, FAILURES)

    def _log_outage(self, state: tenacity.RetryCallState) -> None:
        if self.wait_for_access and state.attempt_number == 1 and state.outcome:
            log.warning("Cannot read %s, and will keep trying: %r", self.path, state.outcome.exception())


def _serves(crd: Json, version: str) -> bool:
    served = any(each["name"] == version and each["served"] for each in crd["spec"]["versions"])
    return served and holds(conditions(crd), "Established") and "deletionTimestamp" not in crd["metadata"]
