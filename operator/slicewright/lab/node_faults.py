"""Injects node faults. On a simulated node it only edits the Node object; on a real node it causes the fault."""

import uuid
from collections.abc import Callable
from typing import get_args

from slicewright.lab import nodes
from slicewright.lab.api import ALL, Api, Object, condition, in_parallel, wait_until
from slicewright.lab.errors import LabError
from slicewright.lab.layout import LabDir
from slicewright.lab.real import control
from slicewright.lab.real.layout import Flag, RealNode, real_nodes
from slicewright.lab.simulated.status import is_finished, with_conditions
from slicewright.lab.simulated.stops import is_shutting_down

_WAIT_SECONDS = 120


def machine_of(api: Api, lab: LabDir, name: str) -> SimulatedMachine | RealMachine:
    real, node = real_nodes(lab).get(name), name and api.find("Node", name)
    if not node and real:
        raise LabError(f"{name} is gone. To bring it back: slicewright lab restore-pool {real.pool.name}")
    if not node:
        raise LabError(f"No node is called {name!r}. See `kubectl get nodes`.")
    if real:
        return RealMachine(api, real)
    if nodes.is_real(node):
        raise LabError(f"{name} has a kubelet that the lab did not start, so the lab cannot do this to it.")
    return SimulatedMachine(api, name)


class SimulatedMachine:
    def __init__(self, api: Api, name: str) -> None:
        self._api = api
        self._name = name

    def begin_shutdown(self) -> None:
        node = self._api.get("Node", self._name)
        if not nodes.has_no_kubelet(node) and not nodes.is_broken(node):
            self._set("Ready", nodes.ready_condition("False", "KubeletNotReady", nodes.SHUTTING_DOWN))

    def finish_shutdown(self) -> None:
        before = {pod["metadata"]["uid"] for pod in pods_on(self._api, self._name)}

        def stopped() -> bool:
            node, pods = self._api.find("Node", self._name), pods_on(self._api, self._name)
            if node is None or not is_shutting_down(node):
                return True
            return all(is_finished(pod) for pod in pods if pod["metadata"]["uid"] in before)

        wait_until(stopped, _WAIT_SECONDS, f"the pods of {self._name} to stop", 0.2)

    def discard(self) -> None:
        self._api.delete("Node", self._name)

    def reboot(self) -> None:
        def booting(node: Object) -> Object:
            new = nodes.booting(node)
            # The device plugin is gone, but the kubelet remembers the chips.
            chips = node["status"].get("allocatable", {}).keys() - new["status"]["allocatable"].keys()
            status = {"allocatable": dict.fromkeys(chips, "0"), "nodeInfo": {"bootID": str(uuid.uuid4())}}
            return {"metadata": {"annotations": new["metadata"]["annotations"]}, "status": status | _starting_up(node)}

        self._api.update("Node", self._name, booting, subresource="/status")

    def unplug(self) -> None:
        self._set(
            "Ready", nodes.ready_condition("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
        )

    def stop_runtime(self) -> None:
        self._set("Ready", nodes.ready_condition("False", "KubeletNotReady", "container runtime is down"))

    def fill_disk(self) -> None:
        self._set("DiskPressure", {"status": "True", "reason": "KubeletHasDiskPressure"})

    def reject_pods(self) -> None:
        self._api.patch("Node", self._name, {"metadata": {"annotations": {nodes.REJECT_PODS: "true"}}})

    def repair(self) -> None:
        self._api.patch("Node", self._name, {"metadata": {"annotations": {nodes.REJECT_PODS: None}}})
        self._set("DiskPressure", {"status": "False", "reason": "KubeletHasNoDiskPressure"})
        self._set("Ready", nodes.ready_condition())

        def ready_again(pod: Object) -> Object:
            ready = condition(pod, "ContainersReady") | {"type": "Ready"}
            return {"status": {"conditions": with_conditions(pod["status"], {"Ready": ready})}}

        running = [
            pod for pod in pods_on(self._api, self._name) if condition(pod, "ContainersReady").get("status") == "True"
        ]
        in_parallel(lambda pod: update_status(self._api, pod, ready_again), running)

    def _set(self, kind: str, values: Object) -> None:
        def change(node: Object) -> Object:
            return {"status": {"conditions": with_conditions(node["status"], {kind: values})}}

        self._api.update("Node", self._name, change, subresource="/status")


class RealMachine:
    def __init__(self, api: Api, node: RealNode) -> None:
        self._api = api
        self._node = node

    def begin_shutdown(self) -> None:
        """Shuts the node down completely. A lab has few enough real nodes for all of them to do so in parallel."""
        self._do("shut-down")

    def finish_shutdown(self) -> None:
        pass

    def discard(self) -> None:
        self._do("replace")
        self._clear_flags()
        self._api.delete("Node", self._node.name)

    def restore(self) -> None:
        """Boots the node, or reboots it if its Node is gone, since a kubelet registers its Node only when it starts."""
        self._do("boot" if self._api.find("Node", self._node.name) else "reboot")

    def reboot(self) -> None:
        self._do("reboot")
        # Otherwise the Node would say Ready until its kubelet is back.
        self._api.update("Node", self._node.name, lambda node: {"status": _starting_up(node)}, subresource="/status")

    def unplug(self) -> None:
        self._node.flag("unplugged").touch()
        self._do("unplug")
        # The lab runs no node lifecycle controller, so nothing else would notice the missing heartbeats.
        SimulatedMachine(self._api, self._node.name).unplug()

    def stop_runtime(self) -> None:
        """Stops containerd and waits until the node is NotReady, which takes the kubelet half a minute."""
        self._node.flag("runtime-down").touch()
        self._wait(lambda node: condition(node, "Ready")["status"] != "True", "to be NotReady")

    def fill_disk(self) -> None:
        self._do("fill-disk")
        self._wait(lambda node: condition(node, "DiskPressure")["status"] == "True", "to notice its full disk")

    def reject_pods(self) -> None:
        self._node.flag("reject-pods").touch()

    def repair(self) -> None:
        self._clear_flags()
        self._do("plug-in")
        self._do("clear-disk")
        self._wait(self._node.is_serving, "to be healthy")

    def _clear_flags(self) -> None:
        for flag in get_args(Flag.__value__):
            self._node.flag(flag).unlink(missing_ok=True)

    def _do(self, action: control.Action) -> None:
        control.request(self._node.lab, action, self._node.name)

    def _wait(self, test: Callable[[Object], bool], what: str) -> None:
        wait_until(
            lambda: test(self._api.get("Node", self._node.name)), _WAIT_SECONDS, f"{self._node.name} {what}", 0.2
        )


def _starting_up(node: Object) -> Object:
    """Returns the change to a node's status when it boots. A broken node stays broken."""
    starting = nodes.ready_condition("False", "KubeletNotReady", nodes.STARTING_UP)
    return {} if nodes.is_broken(node) else {"conditions": with_conditions(node["status"], {"Ready": starting})}


def pods_on(api: Api, node: str) -> list[Object]:
    return api.list("Pod", ALL, fields=f"spec.nodeName={node}")


def update_status(api: Api, pod: Object, change: Callable[[Object], Object | None]) -> bool:
    """Patches the pod's status with `change`. Returns False if the pod has finished or `change` returns None."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    return api.update(
        "Pod", name, lambda now: None if is_finished(now) else change(now), namespace, subresource="/status"
    )
