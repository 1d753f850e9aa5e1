"""Finds each job's JobSet, Workload, pods and warning Events, and remembers what the watches showed of their ends."""

from dataclasses import replace
from sys import intern

from slicewright.api import labels
from slicewright.api.names import is_named_for
from slicewright.cache.index import Index
from slicewright.cache.store import Store
from slicewright.core.model.children import Children
from slicewright.views.events import WarningEvent
from slicewright.views.history import History
from slicewright.views.job import Job
from slicewright.views.jobsets import JobSet
from slicewright.views.pod_ends import BY_KUBELET, End
from slicewright.views.pods import Pod, Rank
from slicewright.views.watched import Unreadable
from slicewright.views.workloads import Workload

_REMEMBERED_NAMES = 2048


class OwnerIndex:
    """Children are found by their job's namespace and name, since anyone may label an object with a job's uid."""

    def __init__(
        self,
        jobs: Store[Job],
        jobsets: Store[JobSet],
        workloads: Store[Workload],
        pods: Store[Pod],
        warning_events: Store[WarningEvent],
    ) -> None:
        self._jobs, self._jobsets, self._workloads = jobs, jobsets, workloads
        self._pods, self._warning_events = pods, warning_events
        self.jobsets_of = Index()  # by job key
        self.pods_of = Index()  # by job key
        self.pods_on = Index()  # by node
        self.job_of: dict[str, str] = {}  # JobSet uid to job key
        self._workloads_of = Index()  # by JobSet uid
        self._events_of = Index()  # by JobSet key
        self._gone: dict[str, dict[tuple[Rank, bool], Pod]] = {}  # by JobSet key
        self._deleted_jobsets: dict[str, JobSet] = {}  # by job key
        self._freed_names: dict[str, None] = {}  # the keys of the jobs that were deleted last
        pods.refine = _keep_first_end
        jobsets.on_last_view = self._on_jobset_deleted
        jobs.listeners.append(self._on_job)
        jobsets.listeners.append(self._on_jobset)
        workloads.listeners.append(self._on_workload)
        pods.listeners.append(self._on_pod)
        warning_events.listeners.append(
            lambda key, old, new: self._events_of.move(key, old.jobset if old else "", new.jobset if new else "")
        )

    def of(self, job: Job, *, read_live: bool = False, history: History | None = None) -> Children:
        prefix = job.namespace + "/"
        jobsets = [self._jobsets.views[key] for key in self.jobsets_of[job.key]]
        labelled = (self._pods.views[key] for key in self.pods_of[job.key])
        pods = [pod for pod in labelled if is_named_for(pod.owner, pod.jobset)]
        own = (each for each in jobsets if each.owner == job.uid)
        jobset = max(own, key=lambda each: (len(each.name), each.name), default=None)
        jobset_key, workloads = (prefix + jobset.name, self._workloads_of[jobset.uid]) if jobset else ("", ())
        return Children(
            jobset=jobset,
            workload=max(
                (self._workloads.views[key] for key in workloads if key.startswith(prefix)),
                key=lambda each: each.created,
                default=None,
            ),
            pods=tuple(pod for pod in pods if pod.owner == job.uid),
            warning_events=tuple(self._warning_events.views[key] for key in self._events_of[jobset_key]),
            unreadable=tuple(
                each
                for store in (self._jobsets, self._workloads, self._pods)
                for each in store.unreadable.values()
                if each.key.startswith(prefix)
                and self.job_key_of(each) == job.key
                and each.labels.get(labels.JOB_UID, job.uid) == job.uid
            ),
            other_jobsets=tuple(each for each in jobsets if each.owner != job.uid),
            other_pods=tuple(pod for pod in pods if pod.owner != job.uid),
            gone=tuple(self._gone.get(jobset_key, {}).values()),
            deleted_jobset=self._deleted_jobsets.get(job.key),
            name_reused=job.key in self._freed_names,
            read_live=read_live,
            history=history,
        )

    def job_key_of(self, found: Unreadable) -> str:
        """JobSets and pods have their job's name as a label. A Workload is owned by its JobSet."""
        if name := found.labels.get(labels.JOB):
            return _sibling(found.key, name)
        return next((self.job_of[uid] for uid in found.owners if uid in self.job_of), "")

    def _on_job(self, key: str, old: Job | None, new: Job | None) -> None:
        if old and (not new or new.uid != old.uid):
            self._deleted_jobsets.pop(key, None)
            self._freed_names[key] = None
            if len(self._freed_names) > _REMEMBERED_NAMES:
                del self._freed_names[next(iter(self._freed_names))]

    def _on_jobset(self, key: str, old: JobSet | None, new: JobSet | None) -> None:
        before, after = (_sibling(key, each.job) if each else "" for each in (old, new))
        self.jobsets_of.move(key, before, after)
        if old:
            self.job_of.pop(old.uid, None)
            if not new or new.uid != old.uid:
                self._gone.pop(key, None)
        if new:
            self.job_of[new.uid] = after

    def _on_jobset_deleted(self, key: str, jobset: JobSet) -> None:
        if (job := self._jobs.views.get(_sibling(key, jobset.job))) and job.uid == jobset.owner:
            self._deleted_jobsets[job.key] = replace(jobset, spec_json="")

    def _on_workload(self, key: str, old: Workload | None, new: Workload | None) -> None:
        self._workloads_of.move(key, old.jobset if old else "", new.jobset if new else "")

    def _on_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        self.pods_of.move(key, old.job_key if old else "", new.job_key if new else "")
        self.pods_on.move(key, old.node if old else "", new.node if new else "")
        if old and not new and _has_ended(old) and (jobset := _sibling(key, old.jobset)) in self._jobsets.views:
            # Two pods of each rank are kept at most: the last, and the last that the infrastructure ended.
            self._gone.setdefault(jobset, {})[old.rank, bool(old.disruption or old.fault)] = old


def _sibling(key: str, name: str) -> str:
    return intern(f"{key.partition('/')[0]}/{name}")


def _has_ended(pod: Pod) -> bool:
    return pod.end not in (None, End.UNCLEAR) and not pod.only_marked


def _keep_first_end(old: Pod | None, new: Pod, version: int, watched: bool) -> Pod:
    """A later version of a pod may show less than an earlier one did, as when it has both ended and been deleted."""
    if not old or old.uid != new.uid:
        return new
    if _has_ended(old):
        if old.end == End.CRASHED:
            new = replace(new, exit=old.exit, ended_at=old.ended_at, reason=old.reason, message=old.message)
        return replace(
            new,
            supervised=old.supervised,
            end=old.end,
            end_version=old.end_version,
            deleted_at=old.deleted_at or new.deleted_at,
        )
    told_through_api = (new.deleted or new.disruption) and not (new.fault or new.disruption == BY_KUBELET)
    if old.exited_0 and not old.end and told_through_api:
        # The exit came before the deletion. Only the kubelet can have stopped it earlier, and its Events would say so.
        return replace(new, end=End.FINISHED, supervised=True)
    return replace(new, end_version=version) if watched and new.end else new
