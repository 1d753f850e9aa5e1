"""Finds each job's JobSet, Workload, pods and warnings, and adds up what they hold."""

from collections import defaultdict
from dataclasses import replace

from slicewright.cache.store import Store
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Usage
from slicewright.util.memo import Memo
from slicewright.views.events import WarningEvent
from slicewright.views.job import Job
from slicewright.views.jobsets import JobSet
from slicewright.views.pods import Pod
from slicewright.views.workloads import Workload


class Index:
    """Keys by group. Most groups have one member, so they are tuples until they grow."""

    def __init__(self) -> None:
        self._groups: dict[str, tuple[str, ...] | set[str]] = {}

    def __getitem__(self, group: str) -> tuple[str, ...]:
        return tuple(self._groups.get(group, ()))

    def size(self, group: str) -> int:
        return len(self._groups.get(group, ()))

    def move(self, key: str, old: str, new: str) -> None:
        if old == new:
            return
        if old and (members := self._groups.get(old)):
            if isinstance(members, set) and len(members) > 1:
                members.discard(key)
            elif key in members:
                del self._groups[old]
        if new:
            members = self._groups.get(new)
            if isinstance(members, set):
                members.add(key)
            else:
                self._groups[new] = {*members, key} if members else (key,)


class OwnerIndex:
    def __init__(
        self,
        jobsets: Store[JobSet],
        workloads: Store[Workload],
        pods: Store[Pod],
        warning_events: Store[WarningEvent],
        usage: Usage,
    ) -> None:
        self.jobsets, self.workloads, self.pods, self.warning_events, self.usage = (
            jobsets,
            workloads,
            pods,
            warning_events,
            usage,
        )
        self.jobsets_of = Index()  # by job uid
        self.pods_of = Index()  # likewise
        self.pods_on = Index()  # by node
        self.owner_of: dict[str, str] = {}  # JobSet uid to job uid
        self._workloads_of = Index()  # by JobSet uid
        self._events_of = Index()  # by JobSet key
        self._gone: dict[str, list[Pod]] = defaultdict(list)  # by job uid
        self._succeeding: set[tuple[str, str]] = set()  # job uid and JobSet with a pod that finished its work
        pods.refine = self._order_ends
        jobsets.listeners.append(self._on_jobset)
        workloads.listeners.append(self._on_workload)
        pods.listeners.append(self._on_pod)
        warning_events.listeners.append(
            lambda key, old, new: self._events_of.move(key, old.jobset if old else "", new.jobset if new else "")
        )

    def of(self, job: Job, *, read_live: bool = False) -> Children:
        # Anyone may label an object of their own with a job's uid, so only the job's namespace counts.
        prefix = job.namespace + "/"
        jobsets = [self.jobsets.views[key] for key in self.jobsets_of[job.uid] if key.startswith(prefix)]
        jobset = max(jobsets, key=lambda each: (len(each.name), each.name), default=None)
        workloads = [self.workloads.views[key] for key in self._workloads_of[jobset.uid]] if jobset else []
        return Children(
            jobset=jobset,
            workload=max(workloads, key=lambda each: each.created, default=None),
            pods=tuple(self.pods.views[key] for key in self.pods_of[job.uid] if key.startswith(prefix)),
            gone=tuple(self._gone.get(job.uid, ())),
            warning_events=tuple(self.warning_events.views[key] for key in self._events_of[prefix + jobset.name])
            if jobset
            else (),
            read_live=read_live,
        )

    def spend(self, owner: str) -> None:
        """The job's pods that have stopped say nothing about its next attempt."""
        self._gone.pop(owner, None)
        for key in self.pods_of[owner]:
            if (pod := self.pods.views[key]).stopped:
                self.pods.views[key] = replace(pod, accounted=True)

    def forget(self, owner: str, *, keep: tuple[str, int] | None = None) -> None:
        """Forgets deleted pods, but those of this JobSet since this restart."""
        if owner in self._gone:
            kept = [pod for pod in self._gone.pop(owner) if keep and pod.jobset == keep[0] and pod.restart >= keep[1]]
            self._gone.update({owner: kept} if kept else {})

    def _order_ends(self, old: Pod | None, new: Pod, version: int, watched: bool) -> Pod:
        old = old if old and old.uid == new.uid else None
        failed = version if new.exit or new.phase == "Failed" else 0
        # Only a watch shows when a deletion came, and only for a pod that was seen before it.
        deleted = version if watched and old and new.deleted and not old.deleted else 0
        working = new.live or bool(deleted and old and old.live)
        # A head that finishes has its workers deleted, which cuts nothing short.
        told = bool(new.disruption) or bool(deleted and (new.owner, new.jobset) not in self._succeeding)
        return replace(
            new,
            failed_version=(old and old.failed_version) or failed,
            deleted_version=(old and old.deleted_version) or deleted,
            interrupted=bool(old and old.interrupted) or (working and told and not new.main_done),
            accounted=bool(old and old.accounted),
        )

    def _on_jobset(self, key: str, old: JobSet | None, new: JobSet | None) -> None:
        self.jobsets_of.move(key, old.owner if old else "", new.owner if new else "")
        if old:
            self.owner_of.pop(old.uid, None)
            if not new:
                self._succeeding.discard((old.owner, old.name))
        if new:
            self.owner_of[new.uid] = new.owner

    def _on_workload(self, key: str, old: Workload | None, new: Workload | None) -> None:
        self._workloads_of.move(key, old.jobset if old else "", new.jobset if new else "")
        before, after = old.usage if old else {}, new.usage if new else {}
        if before != after:
            self.usage.reserved.subtract(before)
            self.usage.reserved.update(after)
            for flavor in before:
                del self.usage.holders[flavor][key]
            for flavor in after:
                self.usage.holders.setdefault(flavor, {})[key] = new.created if new else 0
            self.usage.memo = Memo()

    def _on_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        self.pods_of.move(key, old.owner if old else "", new.owner if new else "")
        self.pods_on.move(key, old.node if old else "", new.node if new else "")
        before, after = ({pod.node: pod.chips} if pod and pod.node and pod.live else {} for pod in (old, new))
        if before != after:
            self.usage.busy.subtract(before)
            self.usage.busy.update(after)
            for node in before.keys() - after.keys():
                if not self.usage.busy[node]:
                    del self.usage.busy[node]
            self.usage.memo = Memo()
        if new and new.phase == "Succeeded" and not new.interrupted and self.jobsets_of.size(new.owner):
            self._succeeding.add((new.owner, new.jobset))
        if old and not new and not old.accounted and self.jobsets_of.size(old.owner):
            # A pod that vanished unseen was deleted at a time unknown; one that had failed before stays a failure.
            self._gone[old.owner].append(replace(old, deleted=old.deleted or float(old.live)))
