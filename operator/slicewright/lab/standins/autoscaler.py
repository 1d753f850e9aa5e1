"""Stands in for GKE's autoscaler. It adds nodes for pending pods and ProvisioningRequests, and removes idle ones."""

import asyncio
import time
from contextlib import suppress

from slicewright.lab.api import Object, condition
from slicewright.lab.fleet import Fleet, Pool
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import POOL_LABEL, booting, is_booting, now
from slicewright.lab.provision import current_fleet
from slicewright.lab.simulated.status import is_finished
from slicewright.lab.standins.kube import NODES, PODS, Kube, log, path_of
from slicewright.lab.standins.scaleup import Outcome, ScaleUp
from slicewright.util.objects import key_of

REQUEST_LABEL = "autoscaling.gke.io/provisioning-request"
_REQUESTS = "/apis/autoscaling.x-k8s.io/v1/provisioningrequests"
_SCAN_SECONDS = 0.25


class Autoscaler:
    def __init__(self, kube: Kube, lab: LabDir) -> None:
        self._kube = kube
        self._lab = lab
        self._nodes = kube.watch(NODES)
        self._pods = kube.watch(PODS)
        self._requests = kube.watch(_REQUESTS)
        self._file: tuple[bytes, Fleet] = (b"", Fleet())
        self._provisioned: list[Pool] = []
        self._waiting_since: dict[str, float] = {}
        self._idle_since: dict[str, float] = {}
        self._posted: set[tuple[str, str]] = set()
        kube.tasks.create_task(self._run())

    def fleet(self) -> Fleet:
        """Returns the current fleet file, plus the pools that auto-provisioning has created."""
        with suppress(FileNotFoundError):
            if (content := self._lab.fleet.read_bytes()) != self._file[0]:
                self._file = content, current_fleet(self._lab)
        fleet = self._file[1]
        if not fleet.auto_provisioning and not fleet.autopilot:
            self._provisioned = []
        return fleet.model_copy(update={"pools": fleet.pools + self._provisioned})

    async def _run(self) -> None:
        for watch in (self._nodes, self._pods, self._requests):
            await watch.listed.wait()
        while True:
            try:
                await self._scan()
            except Exception:
                log.exception("The autoscaler's scan failed")
            await asyncio.sleep(_SCAN_SECONDS)

    async def _scan(self) -> None:
        fleet = self.fleet()
        requests = [each for each in self._requests.objects.values() if not _answered(each)]
        if not (requests or fleet.auto_provisioning or fleet.autopilot or any(p.autoscaling for p in fleet.pools)):
            return
        pending = [
            pod
            for pod in self._pods.objects.values()
            if condition(pod, "PodScheduled").get("reason") == "Unschedulable"
            and not _is_daemon(pod)
            and "deletionTimestamp" not in pod["metadata"]
        ]
        uids = {each["metadata"]["uid"] for each in pending + requests}
        self._waiting_since = {uid: self._waiting_since.get(uid, time.monotonic()) for uid in uids}
        self._posted = {posted for posted in self._posted if posted[0] in uids}
        for request in requests:
            await self._answer(request)
        await self._scale_down(await self._scale_up(pending) if pending else set())

    def _plan(self, *, queued: bool = False) -> ScaleUp:
        return ScaleUp(self.fleet(), self._nodes.objects.values(), self._pods.objects.values(), queued=queued)

    def _due(self, obj: Object) -> bool:
        return time.monotonic() - self._waiting_since[obj["metadata"]["uid"]] >= self.fleet().scale_up_seconds

    async def _scale_up(self, pending: list[Object]) -> set[str]:
        """Adds nodes for the pending pods, and returns the pools that those pods are waiting for."""
        plan = self._plan()
        outcomes = [(pod, plan.place(pod["spec"])) for pod in pending]
        if any(outcome.new_node and self._due(pod) for pod, outcome in outcomes):
            await self._create(plan)
        for pod, outcome in outcomes:
            await self._post_event(pod, outcome)
        return {outcome.pool for _, outcome in outcomes}

    async def _post_event(self, pod: Object, outcome: Outcome) -> None:
        if outcome.out_of_stock:
            message = f"Node scale up in {outcome.pool} associated with this pod failed: GCE out of resources."
            event = "Warning", "FailedScaleUp", message
        elif outcome.new_node:
            event = "Normal", "TriggeredScaleUp", f"pod triggered scale-up: {outcome.pool}"
        elif not outcome.pool:
            event = "Normal", "NotTriggerScaleUp", "pod didn't trigger scale-up: no pool that matches it can grow"
        else:
            return
        if (posted := (pod["metadata"]["uid"], event[1])) not in self._posted:
            self._posted.add(posted)
            await self._kube.post_event(pod, *event, "cluster-autoscaler")

    async def _create(self, plan: ScaleUp) -> None:
        self._provisioned += plan.new_pools
        await asyncio.gather(*(self._kube.create(NODES, booting(node)) for node in plan.new_nodes))
        # The next plan must see these nodes, or it would create more.
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while any(key_of(node) not in self._nodes.objects for node in plan.new_nodes):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    async def _answer(self, request: Object) -> None:
        """Creates all of a request's nodes or none. They carry its name, so a restart creates no second set."""
        name = _resize_name(request)
        state = {"Provisioned": ("True", "SuccessfullyProvisioned", "The nodes are ready.")}
        made = [node for node in self._nodes.objects.values() if _label(node, REQUEST_LABEL) == name]
        if any(map(is_booting, made)):
            return
        if not made:
            specs = []
            for pod_set in request["spec"]["podSets"]:
                key = f"{request['metadata']['namespace']}/{pod_set['podTemplateRef']['name']}"
                template = await self._kube.request("GET", path_of("/api/v1/podtemplates", key), ignore=(404,))
                if template is None:
                    return
                specs += [template["template"]["spec"]] * pod_set["count"]
            plan, empty = self._plan(queued=True), ScaleUp(self.fleet(), [], [], queued=True)
            outcomes = [plan.place(spec) for spec in specs]
            if not all(empty.place(spec).pool for spec in specs):
                state = {"Failed": ("True", "NoQueuedNodepoolAvailable", "No queued node pool can hold these pods.")}
            elif not self._due(request) or any(each.out_of_stock or not each.pool for each in outcomes):
                state = {"Provisioned": ("False", "ResourcePoolExhausted", "Waiting for resources.")}
            else:
                for node in plan.new_nodes:
                    node["metadata"]["labels"][REQUEST_LABEL] = name
                await self._create(plan)
                state = {"Provisioned": ("False", "Provisioning", "The nodes are being created.")}
        if all(condition(request, kind).get("status") == values[0] for kind, values in state.items()):
            return
        state["Accepted"] = ("True", "SuccessfullyQueued", "The request is queued.")
        conditions = [
            {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()}
            for kind, (status, reason, message) in state.items()
        ]
        status = {"conditions": conditions, "provisioningClassDetails": {"ResizeRequestName": name}}
        await self._kube.write_status(_REQUESTS, request, status)

    async def _scale_down(self, awaited: set[str]) -> None:
        fleet = self.fleet()
        pods = [pod for pod in self._pods.objects.values() if not is_finished(pod) and not _is_daemon(pod)]
        busy = {pod["spec"].get("nodeName") for pod in pods}
        booked = {_resize_name(request) for request in self._requests.objects.values()}
        members: dict[str | None, list[Object]] = {}
        for node in self._nodes.objects.values():
            members.setdefault(_label(node, POOL_LABEL), []).append(node)
        self._idle_since = {
            node["metadata"]["uid"]: self._idle_since.get(node["metadata"]["uid"], time.monotonic())
            for name, node in self._nodes.objects.items()
            if name not in busy
            and not is_booting(node)
            and _label(node, REQUEST_LABEL) not in booked
            and _label(node, POOL_LABEL) not in awaited
        }
        self._provisioned = [pool for pool in self._provisioned if pool.name in members]

        def unneeded(node: Object) -> bool:
            since = self._idle_since.get(node["metadata"]["uid"])
            # No other request can use a node that was made for one.
            idle_limit = 0 if _label(node, REQUEST_LABEL) else fleet.scale_down_seconds
            return since is not None and time.monotonic() - since >= idle_limit

        for pool in fleet.node_pools():
            nodes = members.get(pool.name, [])
            spare = list(filter(unneeded, nodes))[: max(len(nodes) - pool.min_nodes, 0)]
            if pool.autoscaling and (not pool.multi_host or len(spare) == len(nodes)):
                await asyncio.gather(*(self._kube.delete(NODES, node) for node in spare))


def _is_daemon(pod: Object) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", []))


def _answered(request: Object) -> bool:
    return any(condition(request, kind).get("status") == "True" for kind in ("Provisioned", "Failed"))


def _resize_name(request: Object) -> str:
    return f"resize-{request['metadata']['uid'][:13]}"


def _label(node: Object, key: str) -> str | None:
    value: str | None = node["metadata"].get("labels", {}).get(key)
    return value
