"""Every view, and the snapshot that decisions take from them."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from slicewright.decide.flavors import remembered
from slicewright.decide.fleet import plan_fleet
from slicewright.decide.inventory import slice_check, take_inventory
from slicewright.model import kueue
from slicewright.model.children import JOBSETS, NOTICES, PODS, WORKLOADS
from slicewright.model.cluster import Cluster, Settings, Usage
from slicewright.model.facilities import FACILITIES
from slicewright.model.gke import GkeCluster, GoogleProblem
from slicewright.model.inventory import Inventory
from slicewright.model.job import JOBS
from slicewright.model.kinds import Source
from slicewright.model.nodes import NAMESPACES, NODES
from slicewright.state.children import Family
from slicewright.state.store import Store

KUEUE: tuple[Source[Any], ...] = (
    kueue.FLAVORS,
    kueue.CLUSTER_QUEUES,
    kueue.LOCAL_QUEUES,
    kueue.TOPOLOGIES,
    kueue.CHECKS,
    kueue.PROVISIONING_CONFIGS,
    kueue.PRIORITY_CLASSES,
)
SETUP: tuple[Source[Any], ...] = (NODES, NAMESPACES, *KUEUE, *FACILITIES)
SOURCES: tuple[Source[Any], ...] = (*SETUP, JOBS, JOBSETS, WORKLOADS, PODS, NOTICES)


class World:
    def __init__(self, settings: Settings, *, gke_wanted: bool = False) -> None:
        self.stores: dict[Source[Any], Store[Any]] = {source: Store(source) for source in SOURCES}
        self.usage = Usage()
        self.family = Family(self[JOBSETS], self[WORKLOADS], self[PODS], self[NOTICES], self.usage)
        self.gke_wanted = gke_wanted
        self.gke: GkeCluster | None = None
        self.gke_problem = ""
        self.zones: dict[str, frozenset[str] | GoogleProblem] = {}
        self.trouble = ""
        self._cluster = Cluster(settings=settings, usage=self.usage, zones=self.zones if gke_wanted else None)
        self._stale = self._hardware_stale = True
        self._rested_at = 0.0
        for source in SETUP:
            self[source].listeners.append(partial(self._on_change, source))

    def __getitem__[V](self, source: Source[V]) -> Store[V]:
        """A kind that is first asked for here, before the watches start, is watched too."""
        if source not in self.stores:
            self.stores[source] = Store(source)
        return self.stores[source]

    def _on_change(self, source: Source[Any], *_: object) -> None:
        self.touch(hardware=source in (NODES, kueue.CHECKS))

    def touch(self, *, hardware: bool = False) -> None:
        self._stale = True
        self._hardware_stale |= hardware

    def snapshot(self, *, exact: bool = False) -> Cluster:
        """Unless `exact`, a large fleet that keeps changing is counted only a fifth of the time."""
        if self._stale and (exact or time.monotonic() >= self._rested_at):
            began = time.monotonic()
            self._cluster = self._take()
            self._stale = self._hardware_stale = False
            took = time.monotonic() - began
            self._rested_at = began + 5 * took if took > 0.01 else 0
        return self._cluster

    def _take(self) -> Cluster:
        # With only some of Kueue's kinds read, an administrator's queue could be taken for absent.
        whole = all(self[source].listed for source in (*KUEUE, WORKLOADS))
        views = {
            source: store.views
            for source, store in self.stores.items()
            if store.listed and (whole or source not in KUEUE)
        }
        cluster = replace(self._cluster, views=views, trouble=self.trouble)
        if self._hardware_stale:
            cluster = replace(cluster, inventory=self._inventory(cluster))
        cluster = replace(cluster, fleet=plan_fleet(cluster))
        self.usage.leftover = self._hosts_of(cluster.fleet.retired)
        return cluster

    def _inventory(self, cluster: Cluster) -> Inventory:
        if self.gke_wanted and self.gke is None:
            self.gke = remembered(cluster[kueue.FLAVORS])
        joinable = slice_check(cluster[kueue.CHECKS]) is not None
        inventory = take_inventory(cluster[NODES].values(), self.gke, joinable=joinable)
        return replace(inventory, gke_wanted=self.gke_wanted, gke_problem=self.gke_problem)

    def _hosts_of(self, flavors: tuple[str, ...]) -> frozenset[str]:
        holders = (key for flavor in flavors for key in self.usage.holders.get(flavor, ()))
        return frozenset(host for key in holders for host in self[WORKLOADS].views[key].hosts)
