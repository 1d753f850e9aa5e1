"""Boots simulated nodes, and taints every node as its conditions demand, as the node lifecycle controller would."""

import json
import time
from collections.abc import Callable

from slicewright.lab.api import Object, condition
from slicewright.lab.fleet import Fleet
from slicewright.lab.nodes import (
    BOOTING,
    LOOPBACK,
    condition_taints,
    is_booting,
    is_broken,
    is_real,
    now,
    ready_condition,
)
from slicewright.lab.simulated.status import with_conditions
from slicewright.lab.standins.kube import NODES, Kube, Worker, path_of
from slicewright.util.objects import key_of

_READY_AFTER = 2 / 3
"""A node is Ready after this fraction of its boot. Its chips appear at the end, when their plugin has started."""


class NodeKeeper:
    def __init__(self, kube: Kube, fleet: Callable[[], Fleet]) -> None:
        self._kube = kube
        self._fleet = fleet
        self._nodes = kube.watch(NODES)
        # These are by the node's uid.
        self._boot_started: dict[str, float] = {}
        self._tainted: dict[str, set[str]] = {}
        self._worker = Worker(kube, self._nodes, self._sync, width=8)
        self._nodes.listeners.append(self._forget)

    def _forget(self, node: Object) -> None:
        if key_of(node) not in self._nodes.objects:
            self._boot_started.pop(node["metadata"]["uid"], None)
            self._tainted.pop(node["metadata"]["uid"], None)

    async def _sync(self, node: Object) -> None:
        addresses = node["status"].get("addresses", [])
        if not is_real(node) and not any(address["type"] == "InternalIP" for address in addresses):
            # The API server asks for an address before it fetches a log.
            await self._kube.write_status(NODES, node, {"addresses": addresses + LOOPBACK})
        elif not await self._taint(node) and is_booting(node) and not is_broken(node):
            await self._boot(node)

    async def _taint(self, node: Object) -> bool:
        """Syncs the taints with the node's conditions, keeping those that others set. Returns whether it wrote."""
        uid, old = node["metadata"]["uid"], node["spec"].get("taints", [])
        wanted = condition_taints(node)
        stale = self._tainted.get(uid, set()) - wanted
        kept = [taint for taint in old if taint["key"] not in stale]
        missing = wanted - {taint["key"] for taint in kept if taint["effect"] == "NoSchedule"}
        taints = kept + [{"key": key, "effect": "NoSchedule", "timeAdded": now()} for key in sorted(missing)]
        self._tainted[uid] = wanted | (stale if taints != old else set())
        if taints != old:
            await self._patch(node, {}, spec={"taints": taints})
        return bool(taints != old)

    async def _boot(self, node: Object) -> None:
        uid, seconds = node["metadata"]["uid"], self._fleet().boot_seconds
        chips = json.loads(node["metadata"]["annotations"][BOOTING])
        is_ready = condition(node, "Ready").get("status") == "True"
        due = self._boot_started.setdefault(uid, time.monotonic()) + seconds * (1 if is_ready else _READY_AFTER)
        if (left := due - time.monotonic()) > 0:
            self._worker.wake_after(node, left)
        elif not is_ready:
            conditions = with_conditions(node["status"], {"Ready": ready_condition()})
            await self._kube.write_status(NODES, node, {"conditions": conditions})
        elif await self._patch(node, {BOOTING: None}, "/status", status={"capacity": chips, "allocatable": chips}):
            del self._boot_started[uid]

    async def _patch(self, node: Object, annotations: Object, subresource: str = "", **parts: Object) -> bool:
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": annotations}
        path = path_of(NODES, key_of(node)) + subresource
        return bool(await self._kube.request("PATCH", path, {"metadata": metadata} | parts, ignore=(404, 409)))
