"""A loopback proxy between the operator and the API server, which records requests and can spoil them."""

import asyncio
import re
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Self, TypedDict, Unpack

import aiohttp
import orjson
import uvloop
from aiohttp import web
from yarl import URL

from slicewright.lab.api import Connection

_FORWARDED = re.compile("Authorization|Content-Type|Accept|User-Agent|Impersonate-.+", re.IGNORECASE)
_REASONS = {410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic, repr=False)
    status: int | None = None
    """The reply's code. None until there is one, and if the request was dropped."""

    @property
    def watch(self) -> bool:
        return self.query.get("watch", "").lower() in ("true", "1")

    @property
    def write(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.query

    @property
    def json(self) -> Any:
        return orjson.loads(self.body)


class Match(TypedDict, total=False):
    """Which requests a rule applies to. Whatever is left out matches everything."""

    method: str
    """An HTTP method, or WRITE for any that changes something."""
    path: str
    """A regular expression, searched for in the path."""
    watch: bool
    when: Callable[[Request], bool]
    skip: int
    """Let this many matches pass first."""
    times: int
    """Apply only this often."""


def _matches(match: Match, request: Request) -> bool:
    method = match.get("method", request.method)
    return (
        (request.write if method == "WRITE" else method == request.method)
        and bool(re.search(match.get("path", ""), request.path))
        and match.get("watch", request.watch) == request.watch
        and ("when" not in match or match["when"](request))
    )


@dataclass(eq=False)
class Rule:
    """Applies until `remove()`, the end of its `with` block, or the end of the test."""

    action: str
    argument: Any
    match: Match
    hits: int = 0
    active: bool = True
    _seen: int = 0

    def remove(self) -> None:
        self.active = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def takes(self, request: Request) -> bool:
        if not self.active or self.hits == self.match.get("times") or not _matches(self.match, request):
            return False
        self._seen += 1
        if self._seen <= self.match.get("skip", 0):
            return False
        self.hits += 1
        return True


@dataclass(eq=False)
class _Watch:
    request: Request
    ended: asyncio.Future[bytes | None]
    """Set to the last words for the client, or to None to break the connection."""
    silent: bool = False


class Proxy:
    def __init__(self, upstream: Connection) -> None:
        self.requests: list[Request] = []
        self.meddled = False
        self._upstream = upstream
        self._rules: list[Rule] = []
        self._watches: set[_Watch] = set()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self.url = self._call(self._start())

    def refuse(self, status: int, message: str = "", *, retry_after: int = 0, **match: Unpack[Match]) -> Rule:
        """Answers with this code and a Status, without forwarding."""
        return self._add("refuse", (status, message, retry_after), match)

    def delay(self, seconds: float, **match: Unpack[Match]) -> Rule:
        return self._add("delay", seconds, match)

    def hold(self, **match: Unpack[Match]) -> Rule:
        """Keeps requests back until the rule is removed, then forwards them."""
        return self._add("hold", None, match)

    def drop(self, **match: Unpack[Match]) -> Rule:
        """Breaks the connection without forwarding."""
        return self._add("drop", None, match)

    def lose_reply(self, **match: Unpack[Match]) -> Rule:
        """Forwards, then breaks the connection."""
        return self._add("lose", None, match)

    def before(self, hook: Callable[[], object], **match: Unpack[Match]) -> Rule:
        """Calls the hook, then forwards unless the client has gone."""
        return self._add("before", hook, match)

    def after(self, hook: Callable[[], object], **match: Unpack[Match]) -> Rule:
        """Calls the hook when the API server has answered and the client does not know yet."""
        return self._add("after", hook, match)

    def silence_watches(self, path: str = "") -> int:
        """Watches that are open now stay open and never speak again. Returns how many."""
        return self._each_watch(path, lambda watch: setattr(watch, "silent", True))

    def cut_watches(self, path: str = "") -> int:
        return self._each_watch(path, lambda watch: watch.ended.set_result(None))

    def expire_watches(self, path: str = "") -> int:
        """Ends open watches with 410 Gone, so that the client must list again."""
        event = orjson.dumps({"type": "ERROR", "object": _status(410, "too old resource version")}) + b"\n"
        return self._each_watch(path, lambda watch: watch.ended.set_result(event))

    @contextmanager
    def watches_down(self, path: str = "") -> Iterator[None]:
        """The client misses every event of the block, and must list again afterwards."""
        with self._add("silence", None, {"path": path, "watch": True}):
            self.silence_watches(path)
            yield
        self.expire_watches(path)

    def seen(self, **match: Unpack[Match]) -> list[Request]:
        """Requests since the test began, or since `forget()`."""
        return [request for request in list(self.requests) if _matches(match, request)]

    def writes(self, path: str = "") -> list[Request]:
        return self.seen(method="WRITE", path=path)

    def forget(self) -> None:
        self.requests.clear()

    def remove_rules(self) -> None:
        for rule in self._rules:
            rule.remove()
        self._rules = []

    def close(self) -> None:
        self.remove_rules()
        self.cut_watches()
        self._call(self._runner.cleanup())
        self._call(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _add(self, action: str, argument: object, match: Match) -> Rule:
        self.meddled = True
        rule = Rule(action, argument, match)
        self._rules = [each for each in self._rules if each.active] + [rule]
        return rule

    def _call[T](self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _each_watch(self, path: str, act: Callable[[_Watch], None]) -> int:
        async def each() -> int:
            chosen = [w for w in self._watches if re.search(path, w.request.path) and not w.ended.done()]
            for watch in chosen:
                act(watch)
            return len(chosen)

        self.meddled = True
        return self._call(each())

    async def _start(self) -> str:
        connector = aiohttp.TCPConnector(ssl=self._upstream.ssl_context(), limit=0)
        self._session = aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), headers={"Accept-Encoding": "identity"}
        )
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, incoming: web.Request) -> web.StreamResponse:
        request = Request(incoming.method, incoming.path, dict(incoming.query), await incoming.read())
        self.requests.append(request)
        taken: list[Rule] = []
        for rule in self._rules:
            if not rule.takes(request):
                continue
            taken.append(rule)
            match rule.action:
                case "refuse":
                    request.status, message, retry_after = rule.argument
                    headers = {"Retry-After": str(retry_after)} if retry_after else {}
                    return web.json_response(_status(request.status, message), status=request.status, headers=headers)
                case "drop":
                    return _hang_up(incoming)
                case "delay":
                    await asyncio.sleep(rule.argument)
                case "hold":
                    while rule.active:  # noqa: ASYNC110 - the rule is removed from another thread
                        await asyncio.sleep(0.02)
                case "before":
                    await asyncio.to_thread(rule.argument)
                    # A client that the hook killed is noticed on the loop's next turn, which cancels this handler.
                    await asyncio.sleep(0.01)
        try:
            return await self._forward(incoming, request, taken)
        except aiohttp.ClientError, ConnectionError:
            return _hang_up(incoming)

    async def _forward(self, incoming: web.Request, request: Request, taken: list[Rule]) -> web.StreamResponse:
        url = URL(self._upstream.server + incoming.raw_path, encoded=True)
        headers = [(name, value) for name, value in incoming.headers.items() if _FORWARDED.fullmatch(name)]
        actions = {rule.action for rule in taken}
        async with self._session.request(request.method, url, headers=headers, data=request.body or None) as reply:
            request.status = reply.status
            for rule in taken:
                if rule.action == "after":
                    await asyncio.to_thread(rule.argument)
            if "lose" in actions:
                return _hang_up(incoming)
            headers = {name: reply.headers[name] for name in ("Content-Type", "Retry-After") if name in reply.headers}
            if not request.watch or reply.status != 200:
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
            watch = _Watch(request, self._loop.create_future(), silent="silence" in actions)
            return await self._relay(watch, reply, incoming, web.StreamResponse(headers=headers))

    async def _relay(
        self, watch: _Watch, reply: aiohttp.ClientResponse, incoming: web.Request, response: web.StreamResponse
    ) -> web.StreamResponse:
        async def pump() -> None:
            last_words, partial = None, b""
            with suppress(aiohttp.ClientError, ConnectionError):
                async for chunk in reply.content.iter_any():
                    # Whole lines only, so that an event of ours never lands inside one of the server's.
                    lines, newline, partial = (partial + chunk).rpartition(b"\n")
                    if newline and not watch.silent:
                        await response.write(lines + newline)
                last_words = b""
            if not watch.silent and not watch.ended.done():
                watch.ended.set_result(last_words)

        await response.prepare(incoming)
        self._watches.add(watch)
        pumping = asyncio.create_task(pump())
        try:
            last_words = await watch.ended
        finally:
            pumping.cancel()
            self._watches.discard(watch)
        if last_words is None:
            return _hang_up(incoming)
        await response.write_eof(last_words)
        return response


def _hang_up(incoming: web.Request) -> web.StreamResponse:
    if incoming.transport:
        incoming.transport.abort()
    raise asyncio.CancelledError


def _status(code: int, message: str) -> dict[str, Any]:
    phrase = HTTPStatus(code).phrase
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": _REASONS.get(code, phrase.replace(" ", "")),
        "message": message or phrase,
    }
