"""Asks the sandbox to do something to a real node, or to connect to an address inside it."""

import asyncio
import json
import os
import socket
from typing import Literal

from slicewright.lab.errors import LabError
from slicewright.lab.layout import LabDir

SOCKET = "sandbox.sock"
type Action = Literal["shut-down", "replace", "boot", "reboot", "unplug", "plug-in", "fill-disk", "clear-disk"]


def request(lab: LabDir, action: Action, node: str) -> None:
    """Asks the sandbox to perform the action on the node, and returns when it is done."""
    folder = os.open(lab.run, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as sandbox:
            # A socket's path may have only about 100 characters.
            sandbox.connect(f"/proc/self/fd/{folder}/{SOCKET}")
            sandbox.sendall(_line(action, node))
            done = sandbox.recv(1)
    except OSError:
        done = b""
    finally:
        os.close(folder)
    if not done:
        raise LabError(f"The real node {node} does not respond. See {lab.log('sandbox')}.")


async def connect(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connects to an address inside the sandbox. The caller's working directory must be the lab's run folder."""
    reader, writer = await asyncio.open_unix_connection(SOCKET)
    writer.write(_line("connect", host, port))
    if not await reader.read(1):
        writer.close()
        raise ConnectionRefusedError(f"Nothing answers at {host}:{port}.")
    return reader, writer


def _line(*words: str | int) -> bytes:
    return json.dumps(words).encode() + b"\n"
