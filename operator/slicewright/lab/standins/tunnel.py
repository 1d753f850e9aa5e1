"""The tunnel through which the API server reaches all nodes, pods and Services, whatever their address."""

import asyncio
from contextlib import closing, suppress
from ipaddress import ip_address

from slicewright.lab.components import NODE_TUNNEL
from slicewright.lab.real import addresses, control
from slicewright.lab.relay import Stream, relay
from slicewright.lab.standins import logs


async def open_tunnel() -> asyncio.Server:
    """Listens on a socket in the working directory."""
    return await asyncio.start_unix_server(_answer, NODE_TUNNEL)


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
        _connect, target, *_ = (await reader.readuntil(b"\r\n\r\n")).decode().split()
        try:
            upstream = await _dial(*target.rsplit(":", 1))
        except OSError:
            writer.write(b"HTTP/1.1 502 No route to host\r\n\r\n")
        else:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await relay((reader, writer), upstream)


async def _dial(host: str, port: str) -> Stream:
    """Connects to the sandbox for an address in the real nodes' network, and otherwise to the simulated kubelet."""
    with suppress(ValueError, FileNotFoundError):
        if ip_address(host) in addresses.SEGMENT:
            return await control.connect(host, int(port))
    return await asyncio.open_unix_connection(logs.SOCKET)
