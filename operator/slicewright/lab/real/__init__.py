"""Real nodes: kubelets, containerd and crun in namespaces of their own, with neither Docker nor root.

    control plane ── sandbox ──┬── machine: kubelet, containerd, pods
    (on loopback)    (a bridge)└── machine: …

The sandbox has no way out but a relay to the API server, and no way in but its control socket.
"""

MACHINE_FAILED = "The node has stopped after an error."
DISKS = "/mnt/disks"
"""A folder that all real nodes share, for as long as the lab is up."""
