"""Views of the networks, device classes and DaemonSets that fast GPU networks need."""

import re
from dataclasses import dataclass

from slicewright.api.kinds import Resource
from slicewright.util.objects import Json, conditions
from slicewright.views.watched import WatchedKind, exists


def read_network(obj: Json) -> str | None:
    """Returns the name of the Network's GKENetworkParamSet, or None unless it works and gives a pod a whole NIC."""
    spec = obj.get("spec") or {}
    if spec.get("type") != "Device" or conditions(obj).get("Ready", {}).get("status") == "False":
        return None
    return str((spec.get("parametersRef") or {}).get("name", ""))


@dataclass(frozen=True, slots=True)
class Installer:
    """A DaemonSet that prepares GPU nodes for a fabric."""

    role: str
    version: str = ""  # of its NCCL plugin


# An installer is recognised by its name or by its image, since either may have been changed.
_ROLES = {
    "nccl-tcpxo-installer": re.compile("nccl-tcpxo-|nccl-fastrak-|gpudirect-tcpxo/nccl-plugin"),
    "nccl-tcpx-installer": re.compile("nccl-tcpx-|gpudirect-tcpx/nccl-plugin"),
    "nccl-rdma-installer": re.compile("nccl-rdma-|nccl-plugin-gib"),
    "device-injector": re.compile("device-injector"),
}


def read_installer(obj: Json) -> Installer | None:
    pod = obj["spec"]["template"]["spec"]
    images = [each.get("image", "") for each in (*pod.get("initContainers", ()), *pod["containers"])]
    text = " ".join([obj["metadata"]["name"], *images])
    role = next((role for role, pattern in _ROLES.items() if pattern.search(text)), None)
    version = re.search(r"nccl-plugin[\w-]*:(v[\d.]+\d)", text)
    return Installer(role, version[1] if version else "") if role else None


DEVICE_CLASSES = WatchedKind(Resource("resource.k8s.io/v1", "DeviceClass", "deviceclasses"), exists)
INSTALLERS = WatchedKind(Resource("apps/v1", "DaemonSet", "daemonsets"), read_installer)
NETWORKS = WatchedKind(Resource("networking.gke.io/v1", "Network", "networks"), read_network)
DEVICE_MODES = WatchedKind[str](
    Resource("networking.gke.io/v1", "GKENetworkParamSet", "gkenetworkparamsets"),
    lambda obj: (obj.get("spec") or {}).get("deviceMode"),
)
