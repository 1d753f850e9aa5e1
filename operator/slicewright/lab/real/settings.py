"""How the kubelet, containerd, the pod network and CoreDNS are set up on real nodes."""

import json
import shlex
import sys
from pathlib import Path

from slicewright.lab.api import Object
from slicewright.lab.nodes import SHUTDOWN_SECONDS
from slicewright.lab.real import addresses, image
from slicewright.lab.real.install import NodePrograms

FOLDER = Path("/etc/node")
CONTAINERD_SOCKET = Path("/run/containerd/containerd.sock")
POD_BRIDGE = "pods"


def write_node_settings(programs: NodePrograms, number: int, node: Object) -> None:
    """Writes the configuration files of a real node. `node` is the Node that its kubelet is to register."""
    runtime = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("runtime.py"))])
    files = {
        "kubelet.json": json.dumps(_kubelet(node)),
        "containerd.toml": _containerd(programs),
        "cni/pods.conflist": json.dumps(_pod_network(number)),
        "runtime": f'#!/bin/sh\nexec {runtime} "$@"\n',
    }
    (FOLDER / "cni").mkdir(parents=True)
    for name, text in files.items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    (FOLDER / "runtime").chmod(0o755)


def kubelet_arguments(number: int, node: Object, kubeconfig: Path) -> list[str]:
    labels = ",".join(f"{key}={value}" for key, value in node["metadata"]["labels"].items())
    return [
        f"--config={FOLDER / 'kubelet.json'}",
        f"--kubeconfig={kubeconfig}",
        f"--node-ip={addresses.node_address(number)}",
        f"--node-labels={labels}",
    ]


def corefile(kubeconfig: Path) -> str:
    # Without a cache or a second resolver, a name resolves as soon as its pod has an address, and no query leaves.
    return f""". {{
    bind {addresses.DNS}
    errors
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig} slicewright-lab
    }}
}}
"""


def _kubelet(node: Object) -> Object:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "registerWithTaints": node["spec"]["taints"],
        "clusterDNS": [addresses.DNS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "shutdownGracePeriod": f"{SHUTDOWN_SECONDS}s",
        # Only the sandbox can reach this kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # The machine's cgroups, swap and firewall are not ours to manage.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "failCgroupV1": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        # The node's own disk is what `fill-disk` fills. Images cannot be pulled again, so none is collected.
        "evictionHard": {"nodefs.available": "5%"},
        "evictionPressureTransitionPeriod": "1s",
        "imageGCHighThresholdPercent": 100,
        # The kubelet learns of a change in its node's health only this often.
        "nodeStatusUpdateFrequency": "1s",
    }


def _containerd(programs: NodePrograms) -> str:
    return f"""version = 3
imports = []
disabled_plugins = ["io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]

[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "{image.PAUSE}"

[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = true
restrict_oom_score_adj = true
enable_cdi = false
cni = {{bin_dirs = [{json.dumps(str(programs.cni), ensure_ascii=False)}], conf_dir = "{FOLDER / "cni"}"}}

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{BinaryName = "{FOLDER / "runtime"}"}}
"""


def _pod_network(number: int) -> Object:
    first, last = addresses.pod_range(number)
    ipam = {
        "type": "host-local",
        "ranges": [[{"subnet": str(addresses.SEGMENT), "rangeStart": first, "rangeEnd": last}]],
        "routes": [{"dst": str(addresses.SERVICES), "gw": addresses.GATEWAY}],
    }
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": POD_BRIDGE, "ipam": ipam}]}
