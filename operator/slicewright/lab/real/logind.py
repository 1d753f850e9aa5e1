"""The part of systemd-logind that a kubelet talks to, so that a real node can shut down gracefully."""

import os
import select
import socket
import threading
from array import array
from contextlib import suppress
from itertools import count
from pathlib import Path

from jeepney import DBusAddress, HeaderFields, Message, Parser, new_method_return, new_signal

from slicewright.lab.nodes import SHUTDOWN_SECONDS

SOCKET = Path("/run/system_bus_socket")
_MANAGER = DBusAddress("/org/freedesktop/login1", interface="org.freedesktop.login1.Manager")
# The kubelet is the only client of this bus, so it is answered directly.
_GREETINGS = {
    b"AUTH": b"REJECTED EXTERNAL",
    b"AUTH EXTERNAL": b"OK " + b"0" * 32,
    b"NEGOTIATE_UNIX_FD": b"AGREE_UNIX_FD",
}
_ANSWERS = {"Hello": ("s", (":1.1",)), "Get": ("v", (("t", SHUTDOWN_SECONDS * 10**6),))}


class Logind:
    def __init__(self) -> None:
        self._listener = socket.create_server(str(SOCKET), family=socket.AF_UNIX)
        self._serials = count(1)
        self._inhibitor: tuple[socket.socket, int] | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def announce_shutdown(self) -> None:
        """Announces a shutdown, and returns when the kubelet has stopped its pods and lets the shutdown go ahead."""
        if self._inhibitor:
            kubelet, lock = self._inhibitor
            self._send(kubelet, new_signal(_MANAGER, "PrepareForShutdown", "b", (True,)))
            select.select([lock], [], [], SHUTDOWN_SECONDS + 1)

    def _accept(self) -> None:
        while True:
            with self._listener.accept()[0] as kubelet, suppress(ConnectionError):
                self._serve(kubelet)
            self._inhibitor = None

    def _serve(self, kubelet: socket.socket) -> None:
        with kubelet.makefile("rb", buffering=0) as lines:
            while answer := _GREETINGS.get(b" ".join(lines.readline().strip(b"\0").split()[:2])):
                kubelet.sendall(answer + b"\r\n")
        parser = Parser()
        while data := kubelet.recv(4096):
            for call in parser.feed(data):
                method = call.header.fields[HeaderFields.member]
                if method == "Inhibit":
                    # The lock lasts until the kubelet closes its end of the pipe.
                    lock, held = os.pipe()
                    self._send(kubelet, new_method_return(call, "h", (held,)))
                    os.close(held)
                    self._inhibitor = kubelet, lock
                else:
                    self._send(kubelet, new_method_return(call, *_ANSWERS.get(method, ())))

    def _send(self, kubelet: socket.socket, message: Message) -> None:
        files = array("i")
        data = message.serialise(next(self._serials), files)
        socket.send_fds(kubelet, [data], files)
