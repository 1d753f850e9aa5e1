"""Hosts the real nodes. It runs as `python -m slicewright.lab.real.sandbox DIR`, from the lab's run folder.

The process stays on the machine's network, to relay to the API server. Its child is the first process of new
namespaces, so every other process and every mount in them ends with it.
"""

import asyncio
import json
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from slicewright.lab.layout import LabDir
from slicewright.lab.processes import Process
from slicewright.lab.real import addresses, control, linux, network, settings
from slicewright.lab.real.install import install
from slicewright.lab.real.layout import RealNode, real_nodes
from slicewright.lab.relay import relay

_DISK = "size=8g,mode=755"
"""A node's disk is a tmpfs, which takes memory only as it fills."""
_CONNECT_SECONDS = 5


class Machine:
    """Controls one real node from outside: its power, its network link and its disk."""

    def __init__(self, node: RealNode) -> None:
        self._node = node
        self._busy = threading.Lock()
        lab = node.lab
        command = [sys.executable, "-m", "slicewright.lab.real.machine", str(lab.root), node.name]
        self._process = Process(command, lab.log(node.name), cwd=lab.run)
        linux.mount("tmpfs", node.disk, _DISK)

    def do(self, action: control.Action) -> None:
        with self._busy:
            self._do(action)

    def _do(self, action: control.Action) -> None:
        node = self._node
        match action:
            case "boot":
                self._process.start()
            case "shut-down":
                self._process.stop(grace=60)
            case "reboot":
                self._process.kill()
                self._process.start()
            case "replace":
                self._process.kill()
                linux.unmount(node.disk)
                linux.mount("tmpfs", node.disk, _DISK)
            case "unplug" | "plug-in":
                network.set_cable(node.number, connected=action == "plug-in")
            case "fill-disk":
                # The disk shrinks instead, to just above what it holds, which takes no memory.
                linux.remount(node.disk, f"size={int(shutil.disk_usage(node.disk).used * 1.03)}")
            case "clear-disk":
                linux.remount(node.disk, _DISK)


async def _serve_inside(lab: LabDir) -> None:
    (lab.run / "Corefile").write_text(settings.corefile(Path(lab.node_kubeconfig.name)), encoding="utf-8")
    dns = Process([install().bin / "coredns"], lab.log("coredns"), cwd=lab.run)
    lab.disks.mkdir(exist_ok=True)
    machines = {name: Machine(node) for name, node in real_nodes(lab).items()}
    for machine in machines.values():
        machine.do("boot")

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            match json.loads(await reader.readline()):
                case ["connect", host, port]:
                    with suppress(OSError):
                        target = await asyncio.wait_for(asyncio.open_connection(host, port), _CONNECT_SECONDS)
                        writer.write(b"\n")
                        await relay((reader, writer), target)
                case [action, node]:
                    await asyncio.to_thread(machines[node].do, action)
                    writer.write(b"\n")

    async with await asyncio.start_unix_server(answer, control.SOCKET):
        while True:
            dns.start()
            await asyncio.sleep(2)


async def _serve_outside(lab: LabDir, listener: socket.socket, init: int) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            await relay((reader, writer), await asyncio.open_connection("127.0.0.1", port))

    def end() -> None:
        os.kill(init, signal.SIGKILL)
        os.waitpid(init, 0)
        os._exit(1)

    port = lab.port("apiserver")
    for number in (signal.SIGTERM, signal.SIGCHLD):
        asyncio.get_running_loop().add_signal_handler(number, end)
    await (await asyncio.start_server(answer, sock=listener)).serve_forever()


def main(lab: LabDir) -> None:
    outside, inside = socket.socketpair()
    linux.become_root()
    if init := linux.fork_init():
        inside.close()
        _, (listener,), _, _ = socket.recv_fds(outside, 1, 1)
        asyncio.run(_serve_outside(lab, socket.socket(fileno=listener), init))
    linux.own_mounts()
    linux.mount("proc", Path("/proc"))
    network.make_switch()
    with socket.create_server((addresses.API_SERVER, 443)) as server:
        socket.send_fds(inside, [b"\n"], [server.fileno()])
    asyncio.run(_serve_inside(lab))


if __name__ == "__main__":
    main(LabDir(Path(sys.argv[1])))
