"""One kubelet for every node: bound pods run, end after a while, and are removed when deleted."""

import time
from collections.abc import Iterator

from slicewright.lab import podstatus
from slicewright.lab.api import Object, condition
from slicewright.lab.faults import REJECT_PODS
from slicewright.lab.layout import LabDir, read_json
from slicewright.lab.nodes import LOOPBACK, REAL
from slicewright.lab.standins.kube import NODES, PODS, Kube, Worker, key_of, path_of

SECONDS = "lab.slicewright.dev/seconds"
EXIT_CODE = "lab.slicewright.dev/exit-code"
_RECHECK_SECONDS = 0.5
_ORPHAN_SECONDS = 2
_NO_DEVICES = "Pod was rejected: Allocate failed due to no healthy devices present, which is unexpected"


class Kubelet:
    def __init__(self, kube: Kube, lab: LabDir, pod_seconds: float) -> None:
        self._kube = kube
        self._lab = lab
        self._pod_seconds = pod_seconds
        self._nodes = kube.watch(NODES)
        self._pods = kube.watch(PODS)
        # By pod, since when it has run or has had no node. The API's own times have only whole seconds.
        self._started: dict[str, float] = {}
        self._orphaned: dict[str, float] = {}
        self._worker = Worker(kube, self._pods, self._sync_pod, width=16)
        Worker(kube, self._nodes, self._sync_node)
        self._nodes.listeners.append(self._node_changed)
        self._pods.listeners.append(self._forget)

    def _node_changed(self, node: Object) -> None:
        for pod in self._pods.objects.values():
            if pod["spec"].get("nodeName") == node["metadata"]["name"]:
                self._worker.wake(pod)

    def _forget(self, pod: Object) -> None:
        if key_of(pod) not in self._pods.objects:
            self._started.pop(pod["metadata"]["uid"], None)
            self._orphaned.pop(pod["metadata"]["uid"], None)

    async def _sync_node(self, node: Object) -> None:
        # The API server asks for an address before it fetches a log.
        addresses = node["status"].get("addresses", [])
        if not any(address["type"] == "InternalIP" for address in addresses):
            await self._kube.write_status(NODES, node, {"addresses": addresses + LOOPBACK})

    async def _sync_pod(self, pod: Object) -> None:
        if not pod["spec"].get("nodeName"):
            return
        node = self._nodes.objects.get(pod["spec"]["nodeName"])
        if node is None:
            await self._collect_orphan(pod)
        elif condition(node, "Ready").get("status") == "Unknown" or REAL in node["metadata"].get("labels", {}):
            return
        elif "deletionTimestamp" in pod["metadata"]:
            await self._remove(pod, podstatus.killed(pod))
        elif pod["status"]["phase"] == "Pending":
            await self._start(pod, node)
        elif pod["status"]["phase"] == "Running":
            await self._end_when_due(pod)

    async def _collect_orphan(self, pod: Object) -> None:
        """What the pod garbage collector does, without its minute of delay."""
        since = self._orphaned.setdefault(pod["metadata"]["uid"], time.monotonic())
        left = since + _ORPHAN_SECONDS - time.monotonic()
        if left > 0 and "deletionTimestamp" not in pod["metadata"]:
            self._worker.wake_after(pod, left)
        elif not await self._kube.request("GET", path_of(NODES, pod["spec"]["nodeName"]), ignore=(404,)):
            status = podstatus.disrupted(pod, {"phase": "Failed"}, "DeletionByPodGC", "PodGC: node no longer exists")
            await self._remove(pod, status)

    async def _remove(self, pod: Object, final: Object) -> None:
        if not podstatus.is_finished(pod):
            await self._kube.write_status(PODS, pod, final)
        elif pod["metadata"].get("deletionGracePeriodSeconds") != 0:
            await self._kube.delete(PODS, pod, gracePeriodSeconds=0)

    async def _start(self, pod: Object, node: Object) -> None:
        if REJECT_PODS in node["metadata"].get("annotations", {}):
            await self._kube.write_status(PODS, pod, podstatus.rejected("UnexpectedAdmissionError", _NO_DEVICES))
            return
        obstacle = await self._obstacle(pod)
        if obstacle is None:
            await self._kube.write_status(PODS, pod, podstatus.running(pod))
            return
        self._worker.wake_after(pod, _RECHECK_SECONDS)
        reason, message = obstacle
        mounting = reason == "ContainerCreating"
        status = podstatus.waiting(pod, reason, "" if mounting else message)
        shown = [each["state"].get("waiting", {}).get("reason") for each in pod["status"].get("containerStatuses", [])]
        if reason not in shown and await self._kube.write_status(PODS, pod, status):
            await self._kube.post_event(pod, "Warning", "FailedMount" if mounting else "Failed", message, "kubelet")

    async def _obstacle(self, pod: Object) -> tuple[str, str] | None:
        containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
        for volume in pod["spec"].get("volumes", []):
            for kind, field in (("secret", "secretName"), ("configMap", "name")):
                if kind in volume and (problem := await self._missing(pod, kind, volume[kind], field)):
                    return "ContainerCreating", f'MountVolume.SetUp failed for volume "{volume["name"]}" : {problem}'
        refused = read_json(self._lab.faults).get("images", {})
        for container in containers:
            if (image := container["image"]) in refused:
                return "ImagePullBackOff", f'Back-off pulling image "{image}": ErrImagePull: {refused[image]}'
            for kind, reference in _references(container):
                if problem := await self._missing(pod, kind, reference, "name"):
                    return "CreateContainerConfigError", problem
        return None

    async def _missing(self, pod: Object, kind: str, reference: Object, field: str) -> str | None:
        if reference.get("optional"):
            return None
        key = f"{pod['metadata']['namespace']}/{reference[field]}"
        found = await self._kube.request("GET", path_of(f"/api/v1/{kind.lower()}s", key), ignore=(404,))
        if found is None:
            return f'{kind.lower()} "{reference[field]}" not found'
        if "key" in reference and reference["key"] not in found.get("data", {}):
            return f"couldn't find key {reference['key']} in {found['kind']} {key}"
        return None

    async def _end_when_due(self, pod: Object) -> None:
        annotations = pod["metadata"].get("annotations", {})
        seconds = float(annotations.get(SECONDS, self._pod_seconds))
        if not seconds or pod["spec"]["restartPolicy"] == "Always":
            return
        uid = pod["metadata"]["uid"]
        left = self._started.setdefault(uid, time.monotonic()) + seconds - time.monotonic()
        if left > 0:
            self._worker.wake_after(pod, left)
        elif await self._kube.write_status(PODS, pod, podstatus.exited(pod, int(annotations.get(EXIT_CODE, 0)))):
            self._started.pop(uid, None)


def _references(container: Object) -> Iterator[tuple[str, Object]]:
    for kind in ("secret", "configMap"):
        for source in container.get("envFrom", []):
            if reference := source.get(f"{kind}Ref"):
                yield kind, reference
        for variable in container.get("env", []):
            if reference := variable.get("valueFrom", {}).get(f"{kind}KeyRef"):
                yield kind, reference
