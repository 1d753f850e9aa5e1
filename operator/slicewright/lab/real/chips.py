"""A device plugin that offers a real kubelet chips that do not exist."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from slicewright.lab.nodes import ALLOCATION_ERROR

_FOLDER = Path("/var/lib/kubelet/device-plugins")
_SOCKET = _FOLDER / "chips.sock"
_POD_START_SECONDS = 3
"""On GKE the plugin is a pod, so after a reboot the kubelet readmits its old pods before it has any chips."""


def offer(resource: str, chips: int, broken: Callable[[], bool]) -> grpc.Server:
    """Registers the plugin once the kubelet listens. While `broken` returns True, every allocation of chips fails."""

    def list_and_watch(_request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        yield b"".join(_message(_message(f"chip-{index}".encode(), b"Healthy")) for index in range(chips))
        closed = threading.Event()
        context.add_callback(closed.set)
        closed.wait()

    def allocate(_request: bytes, context: grpc.ServicerContext) -> bytes:
        if broken():
            context.abort(grpc.StatusCode.UNKNOWN, ALLOCATION_ERROR)
        return _message(b"")

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    eager = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 200)]
    with grpc.insecure_channel(
        f"unix:{_FOLDER / 'kubelet.sock'}", [*eager, ("grpc.default_authority", "localhost")]
    ) as kubelet:
        # A starting kubelet empties the folder, so the plugin's socket is made after the kubelet's.
        grpc.channel_ready_future(kubelet).result()
        time.sleep(_POD_START_SECONDS)
        server.add_insecure_port(f"unix:{_SOCKET}")
        server.start()
        register: grpc.UnaryUnaryMultiCallable[bytes, bytes] = kubelet.unary_unary("/v1beta1.Registration/Register")
        register(_message(b"v1beta1", _SOCKET.name.encode(), resource.encode()))
    return server


def _message(*fields: bytes) -> bytes:
    """Encodes a protocol buffer of short strings or messages, numbered from 1. The plugin needs no other types."""
    return b"".join(bytes([number << 3 | 2, len(field)]) + field for number, field in enumerate(fields, 1))
