"""Reads the API server's replies. Unlike `connection`, this is quick to import, so the lab uses it too."""

import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Protocol, cast

import aiohttp
import orjson

from slicewright.util.objects import Json

PAGE = 250


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


# Whatever a request can raise that is the network's or the server's doing.
FAILURES = (ApiError, aiohttp.ClientError, OSError, TimeoutError)


def decode(data: bytes) -> Json:
    try:
        return cast(Json, orjson.loads(data))
    except orjson.JSONDecodeError:
        return cast(Json, json.loads(data))  # the API server accepts deeper nesting than orjson does


async def lines(stream: aiohttp.StreamReader, longest: float = math.inf) -> AsyncIterator[bytes]:
    """Yields each line, and splits one that is longer than `longest`. aiohttp's own reader fails on long lines."""
    rest = b""
    async for chunk in stream.iter_any():
        *whole, rest = (rest + chunk).split(b"\n")
        if len(rest) > longest:
            whole, rest = [*whole, rest], b""
        for line in whole:
            yield line
    if rest:
        yield rest


def is_transient(error: BaseException) -> bool:
    """Returns whether the same request may work in a moment."""
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, FAILURES) and not isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL)


TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)


async def pages(get: Callable[[Json], Awaitable[Json]], query: Json) -> AsyncIterator[Json]:
    """Yields each page of a listing. `get` makes one request with the query that it is given."""
    while True:
        yield (page := await get(query))
        if not (token := page["metadata"].get("continue")):
            return
        # The token holds the version of the first page, and the server refuses a second one.
        query = {key: value for key, value in query.items() if not key.startswith("resourceVersion")} | {
            "continue": token
        }


def from_cache(at_least: str = "1") -> dict[str, str]:
    """Returns the query for a listing from the API server's cache, which is several times quicker than etcd."""
    return {"resourceVersion": at_least, "resourceVersionMatch": "NotOlderThan"}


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


async def serves(server: Server, path: str) -> bool:
    """Asks discovery whether the server has the kind with this path."""
    group_version, _, plural = path.rpartition("/")
    try:
        reply = await server.open("GET", group_version, query={}, headers={}, timeout=TIMEOUT)
    except ApiError as error:
        if error.status != 404:
            raise
        return False
    return any(each["name"] == plural for each in decode(await reply.read())["resources"])
