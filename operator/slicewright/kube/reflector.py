"""Lists one kind of object and then watches it, through any outage. The operator, the client and the lab share it.

The official client's `Watch` never lists again after its version has expired, and its informer needs threads.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

import aiohttp
import tenacity

from slicewright.kube.wire import (
    FAILURES,
    PAGE,
    ApiError,
    Server,
    decode,
    from_cache,
    is_transient,
    lines,
    pages,
    serves,
)
from slicewright.util.objects import Json, conditions, holds, key_of

log = logging.getLogger(__name__)
SILENCE_SECONDS = 70  # the API server sends a bookmark about once a minute
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PAGE_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10)
_PAUSE_SECONDS, _LONGEST_PAUSE = 0.1, 5
_UPGRADE_CHECK_SECONDS = 600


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
        version, oldest, failures = since, at_least, 0
        while True:
            began = time.monotonic()
            try:
                if not version:
                    async for part in self._list(oldest):
                        yield part
                    assert isinstance(part, Listed)
                    version, oldest, began = str(part.version), at_least, time.monotonic()
                    del part  # its keys would stay in memory for as long as the watch lasts
                async with aclosing(self._watch(version)) as events:
                    async for kind, obj in events:
                        version = obj["metadata"]["resourceVersion"]
                        if kind != "BOOKMARK":
                            yield Deleted(obj) if kind == "DELETED" else Changed(obj)
            except ApiError as error:
                if not self.wait_for_access and not _is_about_version(error) and (not version or error.status == 403):
                    raise
                if not version and _is_about_version(error):
                    oldest = ""  # the server's cache is too far behind to list from
                elif not version and not await self._retrying(serves, self.server, self.path):
                    yield NotServed()
                    await self.until_served()
                # Only a listing can tell an expired version from a refusal that will last.
                version = ""
            except (*FAILURES, ValueError):
                pass  # the stream broke, fell silent or was garbled, so it is resumed
            failures = 0 if time.monotonic() - began > min(_LONGEST_PAUSE, self.silence) else failures + 1
            await asyncio.sleep(min(_PAUSE_SECONDS * 2 ** min(failures, 8), _LONGEST_PAUSE))

    async def until_served(self) -> None:
        """Waits for the kind's CRD. It watches, so that a kind which is never installed causes no requests."""
        *group, version, plural = self.path.split("/")[2:]
        crd = Reflector(self.server, _CRDS, fields=f"metadata.name={'.'.join([plural, *group])}", silence=self.silence)
        self.down_since = None
        if not group or group[0] == "apps" or group[0].endswith(".k8s.io"):
            # Kubernetes' own kinds have no CRD. They come with an upgrade of the cluster.
            await asyncio.sleep(_UPGRADE_CHECK_SECONDS)
        else:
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
        return await self._retrying(self.server.open, "GET", self.path, query=query, headers=headers, timeout=timeout)

    async def _retrying[**P, T](self, request: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            wait=tenacity.wait_exponential(_PAUSE_SECONDS, max=_LONGEST_PAUSE),
            before_sleep=self._log_outage,
        )
        return await retrying(request, *args, **kwargs)

    def _may_pass(self, error: BaseException) -> bool:
        if not isinstance(error, ApiError):
            return isinstance(error, FAILURES)
        return error.status != 404 and not _is_about_version(error) and (self.wait_for_access or is_transient(error))

    def _log_outage(self, state: tenacity.RetryCallState) -> None:
        if self.wait_for_access and state.attempt_number == 1 and state.outcome:
            log.warning("Cannot read %s, and will keep trying: %r", self.path, state.outcome.exception())


def _is_about_version(error: ApiError) -> bool:
    """Returns whether the version that was asked for has expired, or is newer than the server's cache."""
    return error.status == 410 or "Too large resource version" in error.message


def _serves(crd: Json, version: str) -> bool:
    served = any(each["name"] == version and each["served"] for each in crd["spec"]["versions"])
    return served and holds(conditions(crd), "Established") and "deletionTimestamp" not in crd["metadata"]
