"""Reconciles what jobs share: flavors, queues, quota, StorageClasses and disks."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from slicewright.api import kinds
from slicewright.cache.cluster import SETUP, ClusterCache
from slicewright.controller.events import Event, Events
from slicewright.controller.triggers import Triggers
from slicewright.controller.work_queue import WorkQueue
from slicewright.controller.writes import apply
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.storage.classes import has_disks, plan_classes
from slicewright.core.storage.retained import plan_retained
from slicewright.core.storage.scratch import plan_scratch
from slicewright.kube.connection import Kube
from slicewright.kube.wire import ApiError
from slicewright.views.job import JOBS, Job
from slicewright.views.jobsets import JOBSETS, JobSet
from slicewright.views.kueue import FLAVORS
from slicewright.views.nodes import NAMESPACES, NODES
from slicewright.views.pods import PODS, Pod
from slicewright.views.storage import is_scratch
from slicewright.views.watched import WatchedKind
from slicewright.views.workloads import WORKLOADS, Workload

log = logging.getLogger(__name__)
_KEY = "fleet"  # as it appears in the log


class QuotaReconciler:
    def __init__(self, kube: Kube, cache: ClusterCache, events: Events, triggers: Triggers) -> None:
        self._kube, self._cache, self._events, self._triggers = kube, cache, events, triggers
        self._last = Snapshot()
        self._namespaces: set[str] = set()  # whose waiting jobs to wake; the empty name stands for all
        self._reported: set[Event] = set()
        self.queue = WorkQueue(self._reconcile)
        for kind in SETUP:
            cache[kind].listeners.append(partial(self._on_change, kind))
            cache[kind].unreadable_listeners.append(lambda *_: self.wake())
        for store in cache.stores.values():
            store.listed_listeners.append(self.wake)
        cache[WORKLOADS].listeners.append(self._on_workload)
        cache[JOBS].listeners.append(self._on_job)
        cache[JOBSETS].listeners.append(self._on_job)
        cache[PODS].listeners.append(self._on_pod)

    def wake(self, namespace: str | None = "") -> None:
        """Asks for a pass, which also wakes the namespace's waiting jobs. None wakes only those that it affects."""
        self._namespaces |= set() if namespace is None else {namespace}
        # Nodes come and go in pools, so a large cluster is given a moment to settle.
        self.queue.wake_in(_KEY, min(0.01 + len(self._cache[NODES].views) / 20_000, 0.25))

    def _on_change(self, kind: WatchedKind[Any], key: str, old: object, new: object) -> None:
        if kind is NODES or all(view is None or is_scratch(view) for view in (old, new)):
            self.wake(None)
        else:
            self.wake(key if kind is NAMESPACES else key.rpartition("/")[0])

    def _on_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        """A pod's end may be seen after its JobSet's, and its scratch disks wait for both."""
        if new and not new.live and (not old or old.live):
            jobset = self._cache[JOBSETS].views.get(f"{key.partition('/')[0]}/{new.jobset}")
            if not jobset or (jobset.result and has_disks(jobset)):
                self.wake(None)

    def _on_job(self, _: str, old: Job | JobSet | None, new: Job | JobSet | None) -> None:
        if has_disks(old) or has_disks(new):
            self.wake(None)

    def _on_workload(self, _: str, old: Workload | None, _new: Workload | None) -> None:
        flavors = self._cache[FLAVORS].views
        if old and any(
            name in self._last.quota.retired or (name in flavors and flavors[name].deleting) for name in old.usage
        ):
            self._cache.touch()
            self.wake()

    async def _reconcile(self, _: str) -> None:
        snapshot = self._cache.snapshot(exact=True)
        self._wake_jobs(snapshot)
        self._report(snapshot)
        failures = await self._apply(snapshot.quota.writes)
        # Each plan is made only now, so that a bug in one for storage cannot hold up the quota.
        for plan in (plan_classes, plan_retained, plan_scratch):
            failures += await self._apply(list(plan(snapshot)))
        failure = next(iter(failures), None)
        quota_error = failure.message if failure and failure.status not in (404, 409) else ""
        if quota_error != self._cache.quota_error:
            self._cache.quota_error = quota_error
            self._cache.touch()
            self._triggers.wake_waiting()
        if failure:
            raise failure

    async def _apply(self, writes: Sequence[Write]) -> list[ApiError]:
        """Returns the refusals. One object that the API server refuses does not hold up the others."""
        failures = []
        for write in writes:
            verb = "Creating" if write.body else "Updating" if write.patch else "Deleting"
            log.info("%s %s %s", verb, write.resource.kind, write.name)
            try:
                await apply(write, self._kube, self._cache)
            except ApiError as error:
                failures.append(error)
        return failures

    def _wake_jobs(self, snapshot: Snapshot) -> None:
        before, after = self._last.inventory, snapshot.inventory
        namespaces, self._namespaces, self._last = self._namespaces, set(), snapshot
        for namespace in [""] if "" in namespaces else namespaces:
            self._triggers.wake_waiting(namespace)
        if before is not after and before != after:
            supplies = {**before.supplies, **after.supplies}
            changed = {
                each.offering.accelerator
                for name, each in supplies.items()
                if before.supplies.get(name) != after.supplies.get(name)
            }
            same = frozenset(name for name, supply in supplies.items() if supply.offering.accelerator not in changed)
            self._triggers.wake_waiting(unaffected=same)

    def _report(self, snapshot: Snapshot) -> None:
        """Reports each fault in other people's nodes and flavors once."""
        events = {
            Event(kinds.NODE, "", name, name, "NodeSetAside", f"Slicewright does not use this node: {fault}.", True)
            for name, fault in snapshot.inventory.unusable_nodes.items()
        }
        frozen = "Kueue freezes the labels of a flavor with a Topology. Replace it with one without: "
        events |= {
            Event(
                kinds.FLAVOR,
                "",
                flavor.name,
                flavor.uid,
                "CannotAdopt",
                frozen + ", ".join(flavor.topology_labels),
                True,
            )
            for flavor in snapshot[FLAVORS].values()
            if flavor.adopt and flavor.topology and flavor.topology_labels
        }
        for event in sorted(events - self._reported, key=lambda event: event.name):
            log.warning("%s %s: %s", event.resource.kind, event.name, event.message)
            self._events.post(event)
        self._reported = events
