"""Finds each job's JobSet, Workload, pods and warning Events, and remembers how its pods ended."""

from collections import defaultdict
from dataclasses import replace

from slicewright.api import labels
from slicewright.cache.index import Index
from slicewright.cache.store import Store
from slicewright.core.model.children import Children
from slicewright.views.events import WarningEvent
from slicewright.views.job import Job
from slicewright.views.jobsets import JobSet
from slicewright.views.pods import Pod
from slicewright.views.watched import Unreadable
from slicewright.views.workloads import Workload


class OwnerIndex:
    def __init__(
        self,
        jobsets: Store[JobSet],
        workloads: Store[Workload],
        pods: Store[Pod],
        warning_events: Store[WarningEvent],
    ) -> None:
        self.jobsets, self.workloads, self.pods, self.warning_events = (
            jobsets,
            workloads,
            pods,
            warning_events,
        )
        self.jobsets_of = Index()  # by job uid
        self.pods_of = Index()  # by job uid
        self.pods_on = Index()  # by node
        self.owner_of: dict[str, str] = {}  # JobSet uid to job uid
        self._workloads_of = Index()  # by JobSet uid
        self._events_of = Index()  # by JobSet key
        self._gone: dict[str, list[Pod]] = defaultdict(list)  # by job uid
        self._succeeding: set[str] = set()  # keys of the JobSets with a pod that finished its work
        pods.refine = self._record_order_of_ends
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
        events = self._events_of[prefix + jobset.name] if jobset else ()
        return Children(
            jobset=jobset,
            workload=max(workloads, key=lambda each: each.created, default=None),
            pods=tuple(self.pods.views[key] for key in self.pods_of[job.uid] if key.startswith(prefix)),
            gone=tuple(pod for pod in self._gone.get(job.uid, ()) if pod.namespace == job.namespace),
            warning_events=tuple(self.warning_events.views[key] for key in events),
            unreadable=tuple(
                each
                for store in (self.jobsets, self.workloads, self.pods)
                for each in store.unreadable.values()
                if each.key.startswith(prefix) and self.job_uid_of(each) == job.uid
            ),
            read_live=read_live,
        )

    def job_uid_of(self, found: Unreadable) -> str:
        """JobSets and pods have their job's uid as a label. A Workload is owned by its JobSet."""
        by_owner = (self.owner_of[uid] for uid in found.owners if uid in self.owner_of)
        return found.labels.get(labels.JOB_UID) or next(by_owner, "")

    def mark_accounted(self, owner: str) -> None:
        """Marks the job's stopped pods, so that they do not count against its next attempt."""
        self._gone.pop(owner, None)
        for key in self.pods_of[owner]:
            if (pod := self.pods.views[key]).stopped:
                self.pods.views[key] = replace(pod, accounted=True)

    def forget(self, owner: str, *, keep: tuple[str, int] | None = None) -> None:
        """Forgets the job's deleted pods. `keep` names a JobSet and the first of its restarts whose pods stay."""
        if owner in self._gone:
            kept = [pod for pod in self._gone.pop(owner) if keep and pod.jobset == keep[0] and pod.restart >= keep[1]]
            self._gone.update({owner: kept} if kept else {})

    def _record_order_of_ends(self, old: Pod | None, new: Pod, version: int, watched: bool) -> Pod:
        old = old if old and old.uid == new.uid else None
        failed = version if new.exit or new.phase == "Failed" else 0
        # Only a watch shows when a deletion came, and only for a pod that was seen before it.
        deleted = version if watched and old and new.deleted and not old.deleted else 0
        working = new.live or bool(deleted and old and old.live)
        # A head that finishes has its workers deleted, which interrupts no work.
        told_to_stop = bool(new.disruption) or bool(deleted and f"{new.namespace}/{new.jobset}" not in self._succeeding)
        return replace(
            new,
            failed_version=(old and old.failed_version) or failed,
            deleted_version=(old and old.deleted_version) or deleted,
            interrupted=bool(old and old.interrupted) or (working and told_to_stop and not new.main_done),
            accounted=bool(old and old.accounted),
        )

    def _on_jobset(self, key: str, old: JobSet | None, new: JobSet | None) -> None:
        self.jobsets_of.move(key, old.owner if old else "", new.owner if new else "")
        if old:
            self.owner_of.pop(old.uid, None)
            if not new:
                self._succeeding.discard(key)
        if new:
            self.owner_of[new.uid] = new.owner

    def _on_workload(self, key: str, old: Workload | None, new: Workload | None) -> None:
        self._workloads_of.move(key, old.jobset if old else "", new.jobset if new else "")

    def _on_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        self.pods_of.move(key, old.owner if old else "", new.owner if new else "")
        self.pods_on.move(key, old.node if old else "", new.node if new else "")
        jobset = f"{new.namespace}/{new.jobset}" if new else ""
        if new and new.phase == "Succeeded" and not new.interrupted and jobset in self.jobsets_of[new.owner]:
            self._succeeding.add(jobset)
        if old and not new and not old.accounted and self.jobsets_of.size(old.owner):
            # A pod that vanished unseen was deleted at an unknown time. One that had failed stays a failure.
            self._gone[old.owner].append(replace(old, deleted=old.deleted or float(old.live)))
