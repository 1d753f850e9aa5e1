"""Stands in for DRA drivers: every node has devices of every DeviceClass, and each ComputeDomain gets its template."""

from slicewright.lab.api import Object
from slicewright.lab.standins.kube import NODES, Kube, Worker

_DRA = "/apis/resource.k8s.io/v1"
_CHANNEL = "compute-domain-default-channel.nvidia.com"
_DEVICES_PER_NODE = 8


class DeviceDrivers:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._classes = kube.watch(f"{_DRA}/deviceclasses")
        self._classes.listeners.append(Worker(kube, kube.watch(NODES), self._publish).wake_all)
        Worker(kube, kube.watch("/apis/resource.nvidia.com/v1beta1/computedomains"), self._open_channel)

    async def _publish(self, node: Object) -> None:
        name = node["metadata"]["name"]
        for driver in list(self._classes.objects):
            spec = {
                "driver": driver,
                "nodeName": name,
                "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
                "devices": [{"name": f"device-{index}"} for index in range(_DEVICES_PER_NODE)],
            }
            owner = _owner("v1", "Node", node)
            metadata = {"name": f"{node['metadata']['uid']}-{driver}", "ownerReferences": [owner]}
            await self._kube.create(f"{_DRA}/resourceslices", {"metadata": metadata, "spec": spec})

    async def _open_channel(self, domain: Object) -> None:
        selector = {"cel": {"expression": f'device.driver == "{_CHANNEL}"'}}
        device_class = {"metadata": {"name": _CHANNEL}, "spec": {"selectors": [selector]}}
        await self._kube.create(f"{_DRA}/deviceclasses", device_class)
        metadata = {
            "name": domain["spec"]["channel"]["resourceClaimTemplate"]["name"],
            "namespace": domain["metadata"]["namespace"],
            "ownerReferences": [_owner("resource.nvidia.com/v1beta1", "ComputeDomain", domain)],
        }
        devices = {"requests": [{"name": "channel", "exactly": {"deviceClassName": _CHANNEL}}]}
        template = {"metadata": metadata, "spec": {"spec": {"devices": devices}}}
        await self._kube.create(f"{_DRA}/resourceclaimtemplates", template)


def _owner(api_version: str, kind: str, obj: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}
