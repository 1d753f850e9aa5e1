"""One store for each kind, and the snapshot that decisions take from them."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from slicewright.cache.owners import OwnerIndex
from slicewright.cache.store import Store
from slicewright.cache.usage import UsageIndex
from slicewright.core.inventory.inventory import take_inventory
from slicewright.core.inventory.supplies.cubes import slice_check
from slicewright.core.model.snapshot import Settings, Snapshot
from slicewright.core.model.supply import Inventory
from slicewright.core.quota.flavors import stored_gke_answer
from slicewright.core.quota.plan import plan_quota
from slicewright.views import kueue
from slicewright.views.cron import CRONS
from slicewright.views.events import WARNING_EVENTS
from slicewright.views.gke import GkeCluster, GoogleProblem
from slicewright.views.job import JOBS
from slicewright.views.jobsets import JOBSETS
from slicewright.views.networks import DEVICE_CLASSES, DEVICE_MODES, INSTALLERS, NETWORKS
from slicewright.views.nodes import NAMESPACES, NODES
from slicewright.views.pods import PODS
from slicewright.views.storage import CLAIMS, CSI_DRIVERS, DISKS, STORAGE_CLASSES
from slicewright.views.watched import WatchedKind
from slicewright.views.workloads import WORKLOADS

KUEUE: tuple[WatchedKind[Any], ...] = (
    kueue.FLAVORS,
    kueue.CLUSTER_QUEUES,
    kueue.LOCAL_QUEUES,
    kueue.TOPOLOGIES,
    kueue.CHECKS,
    kueue.PROVISIONING_CONFIGS,
    kueue.PRIORITY_CLASSES,
)
_STORAGE = (CLAIMS, DISKS, STORAGE_CLASSES, CSI_DRIVERS)
_NETWORKS = (DEVICE_CLASSES, INSTALLERS, NETWORKS, DEVICE_MODES)
SETUP: tuple[WatchedKind[Any], ...] = (NODES, NAMESPACES, *KUEUE, *_STORAGE, *_NETWORKS)
WATCHED_KINDS: tuple[WatchedKind[Any], ...] = (*SETUP, JOBS, JOBSETS, WORKLOADS, PODS, WARNING_EVENTS)


class ClusterCache:
    def __init__(self, settings: Settings, *, gke_wanted: bool = False) -> None:
        self.stores: dict[WatchedKind[Any], Store[Any]] = {kind: Store(kind) for kind in (*WATCHED_KINDS, CRONS)}
        self.usage = UsageIndex(self[WORKLOADS], self[PODS])
        self.owners = OwnerIndex(self[JOBS], self[JOBSETS], self[WORKLOADS], self[PODS], self[WARNING_EVENTS])
        self.gke_wanted = gke_wanted
        self.gke: GkeCluster | None = None
        self.gke_problem = ""
        self.zones: dict[str, frozenset[str] | GoogleProblem] = {}
        self.quota_error = ""
        self._snapshot = Snapshot(
            settings=settings,
            unreadable={kind: store.unreadable for kind, store in self.stores.items()},
            usage=self.usage.view,
            zones=self.zones if gke_wanted else None,
        )
        self._stale = self._hardware_stale = True
        self._rested_at = 0.0
        for kind in SETUP:
            self[kind].listeners.append(partial(self._on_change, kind))
            self[kind].unreadable_listeners.append(partial(self._on_change, kind))
        for store in self.stores.values():
            store.listed_listeners.append(partial(self.touch, hardware=True))

    def __getitem__[V](self, kind: WatchedKind[V]) -> Store[V]:
        return self.stores[kind]

    def store_for(self, kind: str) -> Store[Any] | None:
        """Finds a store by the name of its kind, such as `Node`."""
        return next((store for each, store in self.stores.items() if each.resource.kind == kind), None)

    def _on_change(self, kind: WatchedKind[Any], *_: object) -> None:
        self.touch(hardware=kind in (NODES, kueue.CHECKS))

    def touch(self, *, hardware: bool = False) -> None:
        """Has the next snapshot plan the quota again, and with `hardware` take the inventory again."""
        self._stale = True
        self._hardware_stale |= hardware

    def snapshot(self, *, exact: bool = False) -> Snapshot:
        """Unless `exact` is set, at most a fifth of the time goes into snapshots of a large, changing cluster."""
        if self._stale and (exact or time.monotonic() >= self._rested_at):
            began = time.monotonic()
            self._snapshot = self._take()
            self._stale = self._hardware_stale = False
            took = time.monotonic() - began
            self._rested_at = began + 5 * took if took > 0.01 else 0
        return self._snapshot

    def _take(self) -> Snapshot:
        # With only some of Kueue's kinds listed, an administrator's queue could be taken for absent.
        whole = all(self[kind].listed for kind in (*KUEUE, WORKLOADS))
        views = {
            kind: store.views for kind, store in self.stores.items() if store.listed and (whole or kind not in KUEUE)
        }
        snapshot = replace(self._snapshot, views=views, quota_error=self.quota_error)
        if self._hardware_stale:
            snapshot = replace(snapshot, inventory=self._inventory(snapshot))
        quota = plan_quota(snapshot)
        holders = (key for flavor in quota.retired for key in snapshot.usage.holders.get(flavor, ()))
        retired_hosts = frozenset(host for key in holders for host in self[WORKLOADS].views[key].hosts)
        return replace(snapshot, quota=quota, retired_hosts=retired_hosts)

    def _inventory(self, snapshot: Snapshot) -> Inventory:
        if self.gke_wanted and self.gke is None:
            self.gke = stored_gke_answer(snapshot[kueue.FLAVORS])
        joinable = slice_check(snapshot[kueue.CHECKS]) is not None
        inventory = take_inventory(snapshot[NODES].values(), self.gke, joinable=joinable)
        return replace(inventory, gke_wanted=self.gke_wanted, gke_problem=self.gke_problem)
