"""The blocking client. It runs the asynchronous client in a thread of its own, so that it also works in a notebook."""

import asyncio
import functools
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, Self

from slicewright.client.asynchronous import AsyncClient


def _blocking[**P, T](
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Client, P], T]:
    @functools.wraps(method)
    def call(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(method(self._client, *args, **kwargs))

    return call


def _iterating[**P, T](
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate[Client, P], Generator[T]]:
    @functools.wraps(method)
    def call(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        # Items cross between the threads in batches, as each crossing costs far more than an item.
        ready: asyncio.Queue[T] = asyncio.Queue(4096)

        async def fill() -> None:
            items = method(self._client, *args, **kwargs)
            try:
                async for item in items:
                    await ready.put(item)
            finally:
                ready.shutdown()
                await items.aclose()

        async def start() -> asyncio.Task[None]:
            return asyncio.create_task(fill())

        async def take() -> list[T]:
            try:
                return [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]
            except asyncio.QueueShutDown:
                await filling  # raises the error that ended the iteration, if any
                return []

        filling = self._run(start())
        try:
            while batch := self._run(take()):
                yield from batch
        finally:
            if self._close.alive:
                self._loop.call_soon_threadsafe(filling.cancel)

    return call


class Client:
    """Offers the methods of `AsyncClient` as blocking calls. Several threads may share one client."""

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        retry_seconds: float = 30,
    ) -> None:
        self._client = AsyncClient(namespace, context=context, kubeconfig=kubeconfig, retry_seconds=retry_seconds)
        self._loop, stop = asyncio.new_event_loop(), asyncio.Event()
        thread = threading.Thread(target=_serve, args=(self._loop, self._client, stop), name="slicewright", daemon=True)
        thread.start()
        self._close = weakref.finalize(self, _stop, self._loop, stop, thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def _run[T](self, work: Coroutine[Any, Any, T]) -> T:
        if not self._close.alive:
            work.close()
            raise RuntimeError("The client is closed.")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    submit = _blocking(AsyncClient.submit)
    get = _blocking(AsyncClient.get)
    list = _blocking(AsyncClient.list)
    wait = _blocking(AsyncClient.wait)
    logs = _iterating(AsyncClient.logs)
    suspend = _blocking(AsyncClient.suspend)
    resume = _blocking(AsyncClient.resume)
    delete = _blocking(AsyncClient.delete)


def _serve(loop: asyncio.AbstractEventLoop, client: AsyncClient, stop: asyncio.Event) -> None:
    async def serve() -> None:
        async with client:
            await stop.wait()

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(serve())


def _stop(loop: asyncio.AbstractEventLoop, stop: asyncio.Event, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(stop.set)
    if thread is not threading.current_thread():
        thread.join()
