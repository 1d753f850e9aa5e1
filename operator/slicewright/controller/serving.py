"""Serves the HTTP ports for probes and metrics."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler


def probe(fault: Callable[[], str]) -> Handler:
    """Returns a handler that answers 503 with the fault, or 200 while there is none."""

    async def answer(_: web.Request) -> web.Response:
        text = fault()
        return web.Response(status=503 if text else 200, text=f"{text or 'ok'}\n")

    return answer


@asynccontextmanager
async def serving(host: str, port: int, assignments: Mapping[str, Handler]) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(web.get(path, handler) for path, handler in assignments.items())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.TCPSite(runner, host or None, port).start()
        yield
    finally:
        await runner.cleanup()
