"""Runs one boot of one real node. The sandbox starts it as `python -m slicewright.lab.real.machine DIR NAME`.

SIGTERM shuts the node down gracefully, and SIGKILL cuts its power.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from slicewright.lab.api import wait_until
from slicewright.lab.errors import LabError
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import RESOURCES
from slicewright.lab.real import MACHINE_FAILED, chips, filesystem, linux, logind, network, settings
from slicewright.lab.real.install import NodePrograms, install
from slicewright.lab.real.layout import RealNode, real_nodes

_IMPORTED = Path("/var/images-imported")
_CHECK_SECONDS = 0.2
_HALT_SECONDS = 2


def boot(lab: LabDir, node: RealNode) -> None:
    programs = install()
    network.plug_in(node.number, connected=not node.flag("unplugged").exists())
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if init := linux.fork_init():
        signal.signal(signal.SIGTERM, lambda number, _frame: os.kill(init, number))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.waitpid(init, 0)
        return
    os.unshare(os.CLONE_NEWUTS | os.CLONE_NEWIPC)
    socket.sethostname(node.name)
    # The kubelet hands a pod's volumes to its runAsUser, who does not exist here.
    linux.ignore_chown()
    python = [Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]]
    filesystem.enter(node.root, node.disk, lab.disks, [lab.root, programs.images.parent, *python])
    settings.write_node_settings(programs, node.number, node.manifest)
    _Services(lab, node, programs).run()


class _Services:
    """The node's init process: it keeps containerd and the kubelet running, and reaps orphans."""

    def __init__(self, lab: LabDir, node: RealNode, programs: NodePrograms) -> None:
        self._node = node
        self._programs = programs
        self._env = {
            "PATH": f"{programs.containerd}:{programs.bin}:/usr/sbin:/usr/bin:/sbin:/bin",
            "TMPDIR": "/run",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={logind.SOCKET}",
        }
        kubelet = settings.kubelet_arguments(node.number, node.manifest, lab.node_kubeconfig)
        self._commands = {
            "containerd": [str(programs.containerd / "containerd"), f"--config={settings.FOLDER / 'containerd.toml'}"],
            "kubelet": [str(programs.bin / "kubelet"), *kubelet],
        }
        self._running: dict[str, int] = {}
        self._was_broken = False
        self._logind = logind.Logind()

    def run(self) -> None:
        # Otherwise a node that can start no container would look healthy.
        subprocess.run([settings.FOLDER / "runtime", "--version"], env=self._env, check=True)
        self._start("containerd")
        # A kubelet that finds no runtime exits, so it starts only after this, on a reboot too.
        wait_until(settings.CONTAINERD_SOCKET.exists, 120, "containerd")
        self._import_images()
        while not signal.sigtimedwait([signal.SIGTERM], _CHECK_SECONDS):
            self._reap()
            if not self._node.flag("runtime-down").exists():
                for name in self._commands.keys() - self._running.keys():
                    self._start(name)
            elif "containerd" in self._running:
                self._was_broken = True
                os.kill(self._running["containerd"], signal.SIGKILL)
        shutdown = threading.Thread(target=self._logind.announce_shutdown)
        shutdown.start()
        while shutdown.is_alive():
            self._reap()
            shutdown.join(_CHECK_SECONDS)
        # The kubelet releases its lock before it has reported its last pods. A real machine is slow to halt, too.
        time.sleep(_HALT_SECONDS)
        os._exit(0)

    def _start(self, name: str) -> None:
        command = self._commands[name]
        self._running[name] = os.posix_spawn(command[0], command, self._env, setsigmask=[])
        if name == "kubelet" and self._node.pool.hardware.chips:
            threading.Thread(target=self._offer_chips, daemon=True).start()

    def _offer_chips(self) -> None:
        hardware = self._node.pool.hardware
        self._plugin = chips.offer(RESOURCES[hardware.kind], hardware.chips, self._node.flag("reject-pods").exists)

    def _import_images(self) -> None:
        if _IMPORTED.exists():
            return
        pinned = "--label=io.cri-containerd.pinned=pinned"
        command = ["ctr", "--namespace=k8s.io", "images", "import", "--local", pinned, str(self._programs.images)]
        subprocess.run(command, env=self._env, check=True)
        _IMPORTED.touch()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                # A kubelet that gives up would do so on every start, unless its runtime was down. One that panics,
                # as it can from a data race while it starts, exits with 2 and is started again.
                gave_up = os.waitstatus_to_exitcode(ended[1]) in (0, 1)
                if ended[0] == self._running.get("kubelet") and gave_up and not self._was_broken:
                    raise LabError("The kubelet exited.")
                self._running = {name: pid for name, pid in self._running.items() if pid != ended[0]}


if __name__ == "__main__":
    _lab = LabDir(Path(sys.argv[1]))
    try:
        boot(_lab, real_nodes(_lab)[sys.argv[2]])
    except Exception as error:
        # A traceback would push the kubelet's own messages out of the part of the log that `up` shows.
        print(error if isinstance(error, LabError) else traceback.format_exc())
        print(MACHINE_FAILED, flush=True)
        os._exit(1)
