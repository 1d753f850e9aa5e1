"""Other people's pods on the few nodes where they keep a job waiting. Watching every pod would cost too much.

Kueue does not look at a waiting job again when such a pod ends, so the hardware would idle. We make it look.
"""

import asyncio
import time
from dataclasses import dataclass

from slicewright.adapters.kube import Kube
from slicewright.manifests.kueue import reminder
from slicewright.model import kinds, labels
from slicewright.model.children import pod_chips
from slicewright.model.cluster import Memo, Write
from slicewright.model.values import Json
from slicewright.reconcile.writes import apply
from slicewright.state.world import World

READ_EVERY = 15
_CHIPS = {labels.TPU_RESOURCE, labels.GPU_RESOURCE}


@dataclass(frozen=True)
class _Reading:
    at: float
    pods: frozenset[str]
    reminded: bool


class Strangers:
    def __init__(self, kube: Kube, world: World) -> None:
        self._kube, self._world = kube, world
        self._readings: dict[str, _Reading] = {}
        self._lock = asyncio.Lock()

    async def read(self, nodes: list[str]) -> None:
        usage = self._world.usage
        async with self._lock:
            now, remind = time.monotonic(), False
            for node in [node for node, old in self._readings.items() if now - old.at > 3 * READ_EVERY]:
                del self._readings[node], usage.strangers[node]
            for node in nodes:
                if (old := self._readings.get(node)) and now - old.at < READ_EVERY - 1:
                    continue
                pods = await self._pods_on(node)
                uids = frozenset(pod["metadata"]["uid"] for pod in pods)
                # A first reading often comes just before Kueue acts by itself.
                remind |= old is not None and not (old.reminded and old.pods <= uids)
                self._readings[node] = _Reading(now, uids, reminded=old is not None)
                usage.strangers[node], usage.memo = sum(map(pod_chips, filter(_has_chips, pods))), Memo()
            if remind:
                body = reminder()
                await apply(
                    Write(resource=kinds.FLAVOR, name=body["metadata"]["name"], body=body), self._kube, self._world
                )

    async def _pods_on(self, node: str) -> list[Json]:
        fields = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        pages = self._kube.pages(kinds.POD, labels=f"!{labels.JOB_UID}", fields=fields)
        return [pod async for page in pages for pod in page["items"]]


def _has_chips(pod: Json) -> bool:
    return any(_CHIPS & each.get("resources", {}).get("requests", {}).keys() for each in pod["spec"]["containers"])
