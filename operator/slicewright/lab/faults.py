"""Injects into a lab the faults that real clusters have."""

import json
import re

from slicewright.lab import provision
from slicewright.lab.api import Api, ApiError, Object, in_parallel
from slicewright.lab.errors import LabError
from slicewright.lab.fleet import Fleet, Pool
from slicewright.lab.layout import LabDir, read_json, write_atomically
from slicewright.lab.node_faults import RealMachine, SimulatedMachine, machine_of, pods_on, update_status
from slicewright.lab.nodes import DISK_PRESSURE, NOT_READY, POOL_LABEL, UNREACHABLE, is_real, now
from slicewright.lab.real.layout import real_nodes
from slicewright.lab.simulated import status

_TERMINATING = "cloud.google.com/impending-node-termination"
_OUR_TAINTS = (NOT_READY, UNREACHABLE, DISK_PRESSURE, _TERMINATING)


class Faults:
    def __init__(self, api: Api, lab: LabDir) -> None:
        self._api = api
        self._lab = lab

    def end_pod(
        self,
        name: str,
        exit_code: int = 1,
        *,
        container: str | None = None,
        oom: bool = False,
        message: str = "",
        namespace: str | None = None,
    ) -> bool:
        """Makes a container of a simulated pod exit, by default the first. Returns False if it had already ended."""
        if not (pod := name and self._api.find("Pod", name, namespace)):
            raise ApiError(404, f"No pod is called {name!r}. See `kubectl get pods -A`.")
        chosen, known = container or pod["spec"]["containers"][0]["name"], status.containers_of(pod)
        if chosen not in known:
            raise LabError(f"{name} has no container called {chosen}. Its containers: {', '.join(known)}.")
        if not (node := pod["spec"].get("nodeName")):
            raise LabError(f"{name} is not on a node yet, so it runs nothing that could fail.")
        if (found := self._api.find("Node", node)) and is_real(found):
            raise LabError(
                f"{name} runs a real program on {node}. To interrupt Python: kubectl exec {name} -- sh -c 'kill -INT 1'"
            )
        code, reason = (137, "OOMKilled") if oom else (exit_code, "")

        def end(pod: Object) -> Object | None:
            containers = status.containers_of(pod)
            if "terminated" in containers[chosen]["state"]:
                return None
            containers[chosen]["state"] = status.terminated(containers[chosen], code, reason, message)
            return {"status": status.pod_status(pod, containers, pod["status"]["phase"])}

        return update_status(self._api, pod, end)

    def evict_pod(self, name: str, namespace: str | None = None) -> None:
        """Evicts the pod through the Eviction API, as a drain does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self._api.request("POST", f"{self._api.path('Pod', name, namespace)}/eviction", eviction)

    def reclaim_pool(self, pool: str) -> None:
        """Reclaims a pool like spot capacity: the nodes shut down, their pods stop, and the Nodes are deleted."""
        nodes = [node["metadata"]["name"] for node in self._api.list("Node", labels=f"{POOL_LABEL}={pool}")]
        if not nodes:
            raise LabError(f"No node is in a pool called {pool}. See `kubectl get nodes -L {POOL_LABEL}`.")
        machines = in_parallel(self._machine, nodes)
        in_parallel(lambda node: self._set_taints(node, [(_TERMINATING, "NoSchedule")]), nodes)
        in_parallel(lambda machine: machine.begin_shutdown(), machines)
        in_parallel(lambda machine: machine.finish_shutdown(), machines)
        in_parallel(lambda machine: machine.discard(), machines)

    def restore_pool(self, pool: str) -> None:
        """Boots the nodes that the pool started with."""
        pools = self._pools(provision.current_fleet(self._lab), pool)
        provision.add_nodes(self._api, *(each for each in pools if not each.real), boot=True)
        for node in real_nodes(self._lab).values():
            if node.pool in pools:
                RealMachine(self._api, node).restore()

    def reboot_node(self, node: str, *, graceful: bool = False) -> None:
        """Reboots the node. Unless `graceful` is set, its pods end as they would in a power cut."""
        machine = self._machine(node)
        if graceful:
            machine.begin_shutdown()
            machine.finish_shutdown()
        machine.reboot()

    def break_node(self, node: str, *, unreachable: bool = False, evict: bool = True) -> None:
        """Breaks the node and evicts its pods now, not in five minutes. On an unreachable node they never end."""
        machine, key = self._machine(node), UNREACHABLE if unreachable else NOT_READY
        if unreachable:
            machine.unplug()
        else:
            machine.stop_runtime()
        self._set_taints(node, [(key, "NoSchedule"), (key, "NoExecute")])
        for pod in pods_on(self._api, node):
            evicted = evict and not _tolerates_for_ever(pod, key)

            def lose(pod: Object, evicted: bool = evicted) -> Object:
                lost = {"conditions": status.with_conditions(pod["status"], {"Ready": {"status": "False"}})}
                message = "Taint manager: deleting due to NoExecute taint"
                return {"status": status.disrupted(lost, "DeletionByTaintManager", message) if evicted else lost}

            update_status(self._api, pod, lose)
            if evicted:
                self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])

    def fill_disk(self, node: str) -> None:
        """Fills the node's disk, so that its kubelet evicts its pods and rejects new ones."""
        self._machine(node).fill_disk()

    def reject_pods(self, node: str) -> None:
        """Makes the node fail new pods with UnexpectedAdmissionError, although it looks healthy."""
        self._machine(node).reject_pods()

    def repair_node(self, node: str) -> None:
        self._machine(node).repair()
        self._set_taints(node, [])

    def refuse_image(self, image: str, message: str = "not found") -> None:
        self._record_fault("images", image, message)

    def allow_image(self, image: str) -> None:
        self._record_fault("images", image, None)

    def google_error(self, api: str, error: str | None) -> None:
        """Makes the "container" or "compute" API answer with this error. None makes it work again."""
        self._record_fault("google", api, error)

    def stock_out(self, pool: str, nodes: int = 0) -> None:
        """Limits the number of nodes that the autoscaler can get for the pool."""
        self._set_stock(pool, out_of_stock=not nodes, stock=nodes or None)

    def restock(self, pool: str) -> None:
        self._set_stock(pool, out_of_stock=False, stock=None)

    def clear(self) -> None:
        """Clears the injected image-pull failures and Google API errors."""
        self._lab.faults.unlink(missing_ok=True)

    def _record_fault(self, section: str, key: str, value: str | None) -> None:
        faults = read_json(self._lab.faults)
        entries = faults.get(section, {}) | {key: value}
        faults[section] = {key: value for key, value in entries.items() if value is not None}
        write_atomically(self._lab.faults, json.dumps(faults))

    def _pools(self, fleet: Fleet, name: str) -> list[Pool]:
        """Returns the pool of this name, or else all the pools that the entry of this name made with `count`."""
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

    def _machine(self, node: str) -> SimulatedMachine | RealMachine:
        return machine_of(self._api, self._lab, node)

    def _set_taints(self, node: str, wanted: list[tuple[str, str]]) -> None:
        def change(current: Object) -> Object:
            others = [taint for taint in current["spec"].get("taints", []) if taint["key"] not in _OUR_TAINTS]
            ours = [{"key": key, "effect": effect, "timeAdded": now()} for key, effect in wanted]
            return {"spec": {"taints": others + ours}}

        self._api.update("Node", node, change)


def _tolerates_for_ever(pod: Object, key: str) -> bool:
    """Returns whether the pod tolerates the NoExecute taint without a time limit, as DaemonSet pods do."""
    return any(
        each.get("key", key) == key
        and each.get("effect", "NoExecute") == "NoExecute"
        and "tolerationSeconds" not in each
        for each in pod["spec"].get("tolerations", [])
    )
