"""Keeps count of who holds the hardware and who waits for it. Nothing else changes these counts."""

from collections import ChainMap, Counter
from collections.abc import Mapping

from slicewright.cache.store import Store
from slicewright.core.model.usage import Usage
from slicewright.core.planner.pending import PendingQueue
from slicewright.views.pods import Pod
from slicewright.views.workloads import Workload


class UsageIndex:
    def __init__(self, workloads: Store[Workload], pods: Store[Pod]) -> None:
        self.pending = PendingQueue()
        self._reserved: Counter[str] = Counter()
        self._busy: Counter[str] = Counter()
        self._holders: dict[str, dict[str, float]] = {}
        self._unmanaged: dict[str, int] = {}
        self._stopping: Counter[str] = Counter()
        self._stopping_unmanaged: dict[str, int] = {}
        self.view = Usage(
            reserved=self._reserved,
            busy=self._busy,
            holders=self._holders,
            pending=self.pending.by_offering,
            unmanaged=self._unmanaged,
            stopping=ChainMap(self._stopping_unmanaged, self._stopping),
        )
        workloads.listeners.append(self._on_workload)
        pods.listeners.append(self._on_pod)

    def set_unmanaged(self, node: str, chips: int, stopping: int = 0) -> None:
        """Records the chips that other people's pods hold on a node, and how many of those pods are being deleted."""
        for counts, number in ((self._unmanaged, chips), (self._stopping_unmanaged, stopping)):
            counts.pop(node, None)
            counts.update({node: number} if number else {})
        self.view.memo.clear()

    def _on_workload(self, key: str, old: Workload | None, new: Workload | None) -> None:
        before, after = old.usage if old else {}, new.usage if new else {}
        if before != after:
            _move(self._reserved, before, after)
            self.view.memo.clear()
            for flavor in before:
                del self._holders[flavor][key]
            for flavor in after:
                self._holders.setdefault(flavor, {})[key] = new.created if new else 0

    def _on_pod(self, _: str, old: Pod | None, new: Pod | None) -> None:
        before, after = ({pod.node: pod.chips} if pod and pod.node and pod.live else {} for pod in (old, new))
        if before != after:
            _move(self._busy, before, after)
            self.view.memo.clear()
        before, after = ({pod.node: 1} if pod and pod.node and pod.is_leaving else {} for pod in (old, new))
        if before != after:
            _move(self._stopping, before, after)


def _move(counts: Counter[str], before: Mapping[str, int], after: Mapping[str, int]) -> None:
    counts.subtract(before)
    counts.update(after)
    for name in before:
        if not counts[name]:
            del counts[name]
