"""Acts as the kubelet of every simulated node."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

from slicewright.lab.api import Object
from slicewright.lab.fleet import Fleet
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import has_no_kubelet, is_real
from slicewright.lab.simulated import status
from slicewright.lab.simulated.behaviour import Timing
from slicewright.lab.simulated.run import Obstacle, PodRun
from slicewright.lab.standins.journal import Journal
from slicewright.lab.standins.kube import NODES, PODS, Kube, Worker, path_of
from slicewright.lab.standins.obstacles import MOUNTING, find_obstacles
from slicewright.util.objects import key_of

_RECHECK_SECONDS = 0.5
_ORPHAN_SECONDS = 2
_REPEAT_SECONDS = 120  # a kubelet reports a lasting fault again about this often


class Kubelet:
    def __init__(self, kube: Kube, lab: LabDir, fleet: Callable[[], Fleet], pod_seconds: float) -> None:
        self._kube = kube
        self._lab = lab
        self._fleet = fleet
        self._pod_seconds = pod_seconds
        self._journal = Journal(lab.log("programs"))
        self._nodes = kube.watch(NODES)
        self._pods = kube.watch(PODS)
        self._pods_by_node: defaultdict[str, set[str]] = defaultdict(set)
        # These are by the pod's uid.
        self._runs: dict[str, PodRun] = {}
        self._reported: defaultdict[str, dict[Obstacle, float]] = defaultdict(dict)
        self._orphaned: dict[str, float] = {}
        self._worker = Worker(kube, self._pods, self._sync, width=16)
        self._nodes.listeners.append(self._node_changed)
        self._pods.listeners.append(self._pod_changed)

    def _node_changed(self, node: Object) -> None:
        for key in self._pods_by_node.get(key_of(node), ()):
            if pod := self._pods.objects.get(key):
                self._worker.wake(pod)

    def _pod_changed(self, pod: Object) -> None:
        self._journal.observe(pod, gone=key_of(pod) not in self._pods.objects)
        neighbours = self._pods_by_node[pod["spec"].get("nodeName", "")]
        if key_of(pod) in self._pods.objects:
            neighbours.add(key_of(pod))
            return
        neighbours.discard(key_of(pod))
        for memory in (self._runs, self._reported, self._orphaned):
            memory.pop(pod["metadata"]["uid"], None)

    async def _sync(self, pod: Object) -> None:
        if not pod["spec"].get("nodeName"):
            return
        node = self._nodes.objects.get(pod["spec"]["nodeName"])
        if node is None:
            await self._collect_orphan(pod)
        elif is_real(node) or has_no_kubelet(node):
            return
        elif not status.is_finished(pod):
            await self._step(pod, node)
        elif pod["metadata"].get("deletionGracePeriodSeconds"):
            await self._kube.delete(PODS, pod, gracePeriodSeconds=0)

    async def _step(self, pod: Object, node: Object) -> None:
        if (run := self._runs.get(pod["metadata"]["uid"])) is None:
            fleet = self._fleet()
            timing = Timing(
                start_seconds=fleet.pod_start_seconds,
                run_seconds=self._pod_seconds,
                stop_seconds=fleet.pod_stop_seconds,
            )
            run = self._runs[pod["metadata"]["uid"]] = PodRun(node, timing)
        obstacles = await find_obstacles(self._kube, self._lab, pod) if pod["status"]["phase"] == "Pending" else {}
        clock = time.monotonic()
        new = run.step(pod, node, obstacles, clock)
        while run.signalled:
            name = run.signalled.pop()
            if name == pod["spec"]["containers"][0]["name"]:
                self._journal.write(pod, "signalled")
            await self._kube.post_event(pod, "Normal", "Killing", f"Stopping container {name}", "kubelet", name)
        if new:
            await self._kube.write_status(PODS, pod, new)
        elif (wait := min(run.timers.next_due, _RECHECK_SECONDS if obstacles else math.inf)) < math.inf:
            self._worker.wake_after(pod, wait)
        for obstacle in set(obstacles.values()):
            if clock > (reported := self._reported[pod["metadata"]["uid"]]).get(obstacle, -math.inf) + _REPEAT_SECONDS:
                reported[obstacle] = clock
                reason = "FailedMount" if obstacle.reason == MOUNTING else "Failed"
                await self._kube.post_event(pod, "Warning", reason, obstacle.message, "kubelet")

    async def _collect_orphan(self, pod: Object) -> None:
        """Removes a pod whose node is gone, as the pod garbage collector does, but without its minute of delay."""
        since = self._orphaned.setdefault(pod["metadata"]["uid"], time.monotonic())
        left = since + _ORPHAN_SECONDS - time.monotonic()
        if left > 0 and "deletionTimestamp" not in pod["metadata"]:
            self._worker.wake_after(pod, left)
        elif await self._kube.request("GET", path_of(NODES, pod["spec"]["nodeName"]), ignore=(404,)):
            return
        elif not status.is_finished(pod):
            lost = status.disrupted(pod["status"], "DeletionByPodGC", "PodGC: node no longer exists")
            await self._kube.write_status(PODS, pod, lost | {"phase": "Failed"})
        elif pod["metadata"].get("deletionGracePeriodSeconds") != 0:
            await self._kube.delete(PODS, pod, gracePeriodSeconds=0)
