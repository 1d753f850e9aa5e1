"""Reads other people's pods on the few nodes where they keep a job waiting. Watching every pod would cost too much.

Kueue does not look at a waiting job again when such a pod ends, so the hardware would idle. A requeue trigger
makes it look.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass

from slicewright.api import kinds, labels
from slicewright.cache.cluster import ClusterCache
from slicewright.controller.writes import apply
from slicewright.core.model.write import Write
from slicewright.core.quota.manifests import requeue_trigger
from slicewright.kube.connection import Kube
from slicewright.util.objects import Json
from slicewright.views.pods import accelerator_chips

READ_EVERY = 15


@dataclass(frozen=True)
class _Reading:
    at: float
    pods: frozenset[str]
    requeued: bool


class UnmanagedPods:
    def __init__(self, kube: Kube, cache: ClusterCache) -> None:
        self._kube, self._cache = kube, cache
        self._readings: dict[str, _Reading] = {}
        self._lock = asyncio.Lock()

    async def read(self, nodes: Iterable[str]) -> None:
        usage = self._cache.usage
        async with self._lock:
            now, requeue = time.monotonic(), False
            for node in [node for node, old in self._readings.items() if now - old.at > 3 * READ_EVERY]:
                del self._readings[node]
                usage.set_unmanaged(node, 0)
            for node in nodes:
                if (old := self._readings.get(node)) and now - old.at < READ_EVERY - 1:
                    continue
                pods = await self._pods_on(node)
                uids = frozenset(pod["metadata"]["uid"] for pod in pods)
                # A first reading often comes just before Kueue acts by itself.
                requeue |= old is not None and not (old.requeued and old.pods <= uids)
                self._readings[node] = _Reading(now, uids, requeued=old is not None)
                stopping = sum("deletionTimestamp" in pod["metadata"] for pod in pods)
                usage.set_unmanaged(node, sum(map(accelerator_chips, pods)), stopping)
            if requeue:
                await apply(Write.create(kinds.FLAVOR, requeue_trigger()), self._kube, self._cache)

    async def _pods_on(self, node: str) -> list[Json]:
        fields = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        pages = self._kube.pages(kinds.POD, labels=f"!{labels.JOB_UID}", fields=fields)
        return [pod async for page in pages for pod in page["items"]]
