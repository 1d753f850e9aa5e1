"""Things that go wrong on real clusters, done to a lab. There is no node controller, so each does its part."""

import json
import re
from collections.abc import Callable

from slicewright.lab import podstatus, provision
from slicewright.lab.api import ALL, MERGE, Api, ApiError, Object, in_parallel
from slicewright.lab.errors import LabError
from slicewright.lab.fleet import Fleet, Pool
from slicewright.lab.layout import LabDir, read_json, write_atomically
from slicewright.lab.nodes import POOL_LABEL, now, ready_condition

REJECT_PODS = "lab.slicewright.dev/reject-pods"
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
_TERMINATING = "cloud.google.com/impending-node-termination"
_SHUTDOWN = "Pod was terminated in response to imminent node shutdown."


class Faults:
    def __init__(self, api: Api, lab: LabDir) -> None:
        self._api = api
        self._lab = lab

    def end_pod(
        self, name: str, exit_code: int = 1, *, oom: bool = False, message: str = "", namespace: str | None = None
    ) -> bool:
        """The pod's first container exits. Returns False if the pod had ended already."""
        code, reason = (137, "OOMKilled") if oom else (exit_code, "")
        return self._write_status(
            self._api.get("Pod", name, namespace), lambda pod: podstatus.exited(pod, code, reason, message)
        )

    def evict_pod(self, name: str, namespace: str | None = None) -> None:
        """Through the Eviction API, as a drain does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self._api.request("POST", f"{self._api.path('Pod', name, namespace)}/eviction", eviction)

    def reclaim_pool(self, pool: str) -> None:
        """As when spot capacity is taken back: the nodes shut down, their pods fail, and the nodes go."""
        nodes = [node["metadata"]["name"] for node in self._api.list("Node", labels=f"{POOL_LABEL}={pool}")]
        if not nodes:
            raise LabError(f"No node is in a pool called {pool}. See `kubectl get nodes -L {POOL_LABEL}`.")
        in_parallel(lambda node: self._set_taints(node, [(_TERMINATING, "NoSchedule")]), nodes)

        def shut_down(pod: Object) -> Object:
            status = podstatus.killed(pod) | {"reason": "Terminated", "message": _SHUTDOWN}
            return podstatus.disrupted(pod, status, "TerminationByKubelet", _SHUTDOWN)

        in_parallel(lambda pod: self._write_status(pod, shut_down), self._pods_on(*nodes))
        provision.remove_nodes(self._api, pool)

    def restore_pool(self, pool: str) -> None:
        """Brings back the nodes that the pool started with."""
        provision.add_nodes(self._api, *self._pools(provision.current_fleet(self._lab), pool))

    def break_node(self, node: str, *, unreachable: bool = False, evict: bool = True) -> None:
        """Evicts at once what Kubernetes would after five minutes. On an unreachable node, pods then never end."""
        if unreachable:
            state = ready_condition("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
        else:
            state = ready_condition("False", "KubeletNotReady", "container runtime is down")
        self._api.patch_status("Node", node, {"conditions": [state]})
        key = UNREACHABLE if unreachable else NOT_READY
        self._set_taints(node, [(key, "NoSchedule"), (key, "NoExecute")])

        def lose(pod: Object) -> Object:
            conditions = [
                each | {"status": "False", "lastTransitionTime": now()} if each["type"] == "Ready" else each
                for each in pod["status"].get("conditions", [])
            ]
            status = {"conditions": conditions}
            message = "Taint manager: deleting due to NoExecute taint"
            return podstatus.disrupted(pod, status, "DeletionByTaintManager", message) if evict else status

        for pod in self._pods_on(node):
            self._write_status(pod, lose)
            if evict:
                self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])

    def reject_pods(self, node: str) -> None:
        """The node looks healthy, yet fails every new pod with UnexpectedAdmissionError."""
        self._api.patch("Node", node, {"metadata": {"annotations": {REJECT_PODS: "true"}}})

    def repair_node(self, node: str) -> None:
        self._api.patch("Node", node, {"metadata": {"annotations": {REJECT_PODS: None}}})
        self._api.patch_status("Node", node, {"conditions": [ready_condition()]})
        self._set_taints(node, [])

    def refuse_image(self, image: str, message: str = "not found") -> None:
        self._note("images", image, message)

    def allow_image(self, image: str) -> None:
        self._note("images", image, None)

    def google_error(self, api: str, error: str | None) -> None:
        """`api` is "container" or "compute"; None ends the error."""
        self._note("google", api, error)

    def stock_out(self, pool: str, nodes: int = 0) -> None:
        """The autoscaler gets no more than this many nodes for the pool."""
        self._set_stock(pool, out_of_stock=not nodes, stock=nodes or None)

    def restock(self, pool: str) -> None:
        self._set_stock(pool, out_of_stock=False, stock=None)

    def clear(self) -> None:
        """Forgets refused images and Google's errors."""
        self._lab.faults.unlink(missing_ok=True)

    def _note(self, section: str, key: str, value: str | None) -> None:
        faults = read_json(self._lab.faults)
        entries = faults.get(section, {}) | {key: value}
        faults[section] = {key: value for key, value in entries.items() if value is not None}
        write_atomically(self._lab.faults, json.dumps(faults))

    def _pools(self, fleet: Fleet, name: str) -> list[Pool]:
        """A name stands for one pool, or for all that one entry's `count` made."""
        pools = fleet.node_pools()
        found = [pool for pool in pools if pool.name == name]
        found = found or [pool for pool in pools if re.fullmatch(rf"{re.escape(name)}-\d+", pool.name)]
        if not found:
            known = ", ".join(pool.name for pool in pools) or "none"
            raise LabError(f"The fleet has no pool called {name}. Its pools: {known}.")
        return found

    def _set_stock(self, name: str, *, out_of_stock: bool, stock: int | None) -> None:
        fleet = provision.current_fleet(self._lab)
        chosen = self._pools(fleet, name)
        change = {"out_of_stock": out_of_stock, "stock": stock}
        pools = [pool.model_copy(update=change) if pool in chosen else pool for pool in fleet.node_pools()]
        provision.set_fleet(self._api, self._lab, fleet.model_copy(update={"pools": pools}))

    def _pods_on(self, *nodes: str) -> list[Object]:
        return [pod for pod in self._api.list("Pod", ALL) if pod["spec"].get("nodeName") in nodes]

    def _set_taints(self, node: str, wanted: list[tuple[str, str]]) -> None:
        taints = self._api.get("Node", node)["spec"].get("taints", [])
        taints = [taint for taint in taints if taint["key"] not in (NOT_READY, UNREACHABLE, _TERMINATING)]
        taints += [{"key": key, "effect": effect, "timeAdded": now()} for key, effect in wanted]
        self._api.patch("Node", node, {"spec": {"taints": taints}})

    def _write_status(self, pod: Object, status: Callable[[Object], Object]) -> bool:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        path = f"{self._api.path('Pod', name, namespace)}/status"
        current: Object | None = pod
        while current and not podstatus.is_finished(current):
            try:
                self._api.request("PATCH", path, podstatus.as_patch(current, status(current)), content_type=MERGE)
                return True
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
            current = self._api.find("Pod", name, namespace)
        return False
