"""Looks at other people's pods on a few nodes, when that explains a wait. Watching every pod would cost too much."""

import asyncio
import time

from slicewright.adapters.kube import Kube
from slicewright.model import kinds, labels
from slicewright.model.children import pod_chips
from slicewright.model.cluster import Usage

_FRESH_SECONDS = 60
_CHIPS = (labels.TPU_RESOURCE, labels.GPU_RESOURCE)


class Strangers:
    def __init__(self, kube: Kube, usage: Usage) -> None:
        self._kube, self._chips = kube, usage.strangers
        self._read_at: dict[str, float] = {}
        self._lock = asyncio.Lock()

    async def read(self, nodes: list[str]) -> bool:
        """Whether there is anything to go by."""
        if not nodes:
            return False
        async with self._lock:
            for node in [node for node, at in self._read_at.items() if time.monotonic() - at > _FRESH_SECONDS]:
                del self._read_at[node], self._chips[node]
            for node in set(nodes) - set(self._read_at):
                self._chips[node], self._read_at[node] = await self._count(node), time.monotonic()
        return True

    async def _count(self, node: str) -> int:
        fields = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        return sum(
            [
                pod_chips(pod)
                async for page in self._kube.pages(kinds.POD, labels=f"!{labels.JOB_UID}", fields=fields)
                for pod in page["items"]
                if any(
                    name in each.get("resources", {}).get("requests", ())
                    for each in pod["spec"]["containers"]
                    for name in _CHIPS
                )
            ]
        )
