"""One pass over the fleet: flavors, queues, quota and disks."""

import logging
from functools import partial
from typing import Any

from slicewright.adapters.kube import ApiError, Kube
from slicewright.decide.disks import has_disks, plan_classes, plan_retained
from slicewright.decide.scratch import plan_scratch
from slicewright.model import kinds, labels
from slicewright.model.children import JOBSETS, PODS, WORKLOADS, JobSet, Pod, Workload
from slicewright.model.cluster import Cluster
from slicewright.model.facilities import is_scratch
from slicewright.model.job import JOBS, Job
from slicewright.model.kinds import Source
from slicewright.model.kueue import FLAVORS
from slicewright.model.nodes import NAMESPACES, NODES
from slicewright.reconcile.events import Events, Note
from slicewright.reconcile.queue import WorkQueue
from slicewright.reconcile.triggers import Triggers
from slicewright.reconcile.writes import apply
from slicewright.state.world import SETUP, World

log = logging.getLogger(__name__)
_KEY = "fleet"


class FleetKeeper:
    def __init__(self, kube: Kube, world: World, events: Events, triggers: Triggers) -> None:
        self._kube, self._world, self._events, self._triggers = kube, world, events, triggers
        self._last = Cluster()
        self._namespaces: set[str] = set()  # whose jobs should look again; the empty name stands for all
        self._reported: set[Note] = set()
        self.queue = WorkQueue(self._reconcile)
        for source in SETUP:
            world[source].listeners.append(partial(self._on_change, source))
        world[WORKLOADS].listeners.append(self._on_workload)
        world[JOBS].listeners.append(self._on_job)
        world[JOBSETS].listeners.append(self._on_job)
        world[PODS].listeners.append(self._on_pod)

    def wake(self, namespace: str | None = "") -> None:
        """The namespace's waiting jobs look again too. None leaves that to what the pass finds."""
        self._namespaces |= set() if namespace is None else {namespace}
        # Nodes come and go in pools, so a large fleet is given a moment to settle.
        self.queue.wake_in(_KEY, min(0.01 + len(self._world[NODES].views) / 20_000, 0.25))

    def _on_change(self, source: Source[Any], key: str, old: object, new: object) -> None:
        if source is NODES or all(view is None or is_scratch(view) for view in (old, new)):
            self.wake(None)
        else:
            self.wake(key if source is NAMESPACES else key.rpartition("/")[0])

    def _on_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        """A pod's end may be seen after its JobSet's, and its scratch disks wait for both."""
        if new and not new.live and (not old or old.live):
            jobset = self._world[JOBSETS].views.get(f"{key.partition('/')[0]}/{new.jobset}")
            if not jobset or (jobset.result and has_disks(jobset)):
                self.wake(None)

    def _on_job(self, _: str, old: Job | JobSet | None, new: Job | JobSet | None) -> None:
        if has_disks(old) or has_disks(new):
            self.wake(None)

    def _on_workload(self, _: str, old: Workload | None, _new: Workload | None) -> None:
        flavors = self._world[FLAVORS].views
        if old and any(
            name in self._last.fleet.retired or (name in flavors and flavors[name].deleting) for name in old.usage
        ):
            self._world.touch()
            self.wake()

    async def _reconcile(self, _: str) -> None:
        cluster = self._world.snapshot(exact=True)
        self._wake_jobs(cluster)
        self._report(cluster)
        failure = None
        # One object that Kueue refuses must not hold up the quota of the others.
        for write in (*cluster.fleet.writes, *plan_classes(cluster), *plan_retained(cluster), *plan_scratch(cluster)):
            verb = "Creating" if write.body else "Updating" if write.patch else "Deleting"
            log.info("%s %s %s", verb, write.resource.kind, write.name)
            try:
                await apply(write, self._kube, self._world)
            except ApiError as error:
                failure = failure or error
        trouble = failure.message if failure and failure.status not in (404, 409) else ""
        if trouble != self._world.trouble:
            self._world.trouble = trouble
            self._world.touch()
            self._triggers.wake_waiting()
        if failure:
            raise failure

    def _wake_jobs(self, cluster: Cluster) -> None:
        before, after = self._last.inventory, cluster.inventory
        namespaces, self._namespaces, self._last = self._namespaces, set(), cluster
        for namespace in [""] if "" in namespaces else namespaces:
            self._triggers.wake_waiting(namespace)
        if before is not after and before != after:
            stocks = {**before.stocks, **after.stocks}
            changed = {
                each.offering.accelerator
                for name, each in stocks.items()
                if before.stocks.get(name) != after.stocks.get(name)
            }
            same = frozenset(name for name, stock in stocks.items() if stock.offering.accelerator not in changed)
            self._triggers.wake_waiting(unaffected=same)

    def _report(self, cluster: Cluster) -> None:
        """Says each fault in other people's objects once."""
        notes = {
            Note(kinds.NODE, "", name, name, "NodeSetAside", f"Slicewright does not use this node: {fault}.", True)
            for name, fault in cluster.inventory.set_aside.items()
        }
        frozen = "Kueue freezes the labels of a flavor with a Topology. Replace it with one without: "
        notes |= {
            Note(kinds.FLAVOR, "", flavor.name, flavor.uid, "CannotAdopt", frozen + ", ".join(sorted(pins)), True)
            for flavor in cluster[FLAVORS].values()
            if flavor.adopt and flavor.topology and (pins := list(filter(labels.pins, flavor.node_labels)))
        }
        for note in sorted(notes - self._reported, key=lambda note: note.name):
            log.warning("%s %s: %s", note.resource.kind, note.name, note.message)
            self._events.post(note)
        self._reported = notes
