"""Runs real nodes: kubelets, containerd and crun in namespaces of their own, with neither Docker nor root.

    control plane ── sandbox ──┬── machine: kubelet, containerd, pods
    (on loopback)    (a bridge)└── machine: …

The sandbox's only outbound path is a relay to the API server, and its only inbound path is its control socket.
"""

MACHINE_FAILED = "The node has stopped after an error."
DISKS = "/mnt/disks"
"""All real nodes share this folder for as long as the lab is up."""
