"""Runs pods' commands side by side, each under its host name. Reads them from stdin, and prints their output.

To be started in a network and a mount namespace of its own. Loopback is then the only interface, whatever address
the programs bind, and the host names can be put in /etc/hosts.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import tempfile

SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
pods = json.load(sys.stdin)
with tempfile.NamedTemporaryFile("w") as hosts:
    print("127.0.0.1 localhost", file=hosts)
    for index, pod in enumerate(pods, 2):
        print(f"127.0.0.{index} {pod['address']} {pod['hostname']}", file=hosts, flush=True)
    subprocess.run(["mount", "--bind", hosts.name, "/etc/hosts"], check=True)
    named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"']
    running = [
        subprocess.Popen([*named, pod["hostname"], *pod["command"]], env=pod["env"], stdout=subprocess.PIPE, text=True)
        for pod in pods
    ]
    print(json.dumps([process.communicate()[0] for process in running]))
sys.exit(any(process.returncode for process in running))
