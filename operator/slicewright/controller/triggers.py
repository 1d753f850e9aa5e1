"""Wakes the jobs that a change concerns. Waking too many costs only time, since a pass writes only changes."""

from slicewright.api.status import Phase
from slicewright.cache.cluster import ClusterCache
from slicewright.controller.work_queue import WorkQueue
from slicewright.core.planner.pending import QueueEntry
from slicewright.views.events import WARNING_EVENTS, WarningEvent
from slicewright.views.job import JOBS, Job
from slicewright.views.jobsets import JOBSETS, JobSet
from slicewright.views.nodes import NODES, Node
from slicewright.views.pods import PODS, Pod
from slicewright.views.watched import Unreadable
from slicewright.views.workloads import WORKLOADS, Workload

# No change in the cluster's set-up concerns a job in these phases.
_SETTLED = (Phase.SUCCEEDED, Phase.FAILED, Phase.SUSPENDED, Phase.RUNNING)


class Triggers:
    def __init__(self, cache: ClusterCache, queue: WorkQueue) -> None:
        self._cache, self._pending, self._queue = cache, cache.usage.pending, queue
        self._waiting: dict[str, dict[str, None]] = {}  # by namespace: jobs that a change in the cluster may help
        cache[JOBS].listeners.append(self._on_job)
        cache[JOBSETS].listeners.append(self._on_jobset)
        cache[WORKLOADS].listeners.append(self._on_workload)
        cache[PODS].listeners.append(self._on_pod)
        cache[WARNING_EVENTS].listeners.append(self._on_warning_event)
        cache[NODES].listeners.append(self._on_node)
        for store in (cache[JOBSETS], cache[WORKLOADS], cache[PODS]):
            store.unreadable_listeners.append(self._on_unreadable)

    def begin(self) -> None:
        """Wakes every job once. The pending queue is restored first, so that no job's message changes at a restart."""
        for job in sorted(self._cache[JOBS].views.values(), key=lambda job: job.created):
            progress = job.progress()
            if progress.phase == Phase.QUEUED and progress.chips:
                self._pending.update(job.key, QueueEntry(progress.offering, progress.chips))
            waits = progress.phase in (Phase.QUEUED, Phase.PENDING, Phase.SUCCEEDED, Phase.FAILED)
            self._on_job(job.key, None, job, urgent=not waits or progress.observed_generation != job.generation)

    def wake_waiting(self, namespace: str = "", *, unaffected: frozenset[str] = frozenset()) -> None:
        """Wakes the waiting jobs of one namespace or of all, except those queued for an `unaffected` offering."""
        for keys in [self._waiting.get(namespace, {})] if namespace else self._waiting.values():
            for key in keys:
                if self._pending.offering_of(key) not in unaffected:
                    self._queue.wake(key, urgent=False)

    def _wake_queue(self, offering: str) -> None:
        for key in self._pending.affected_by(offering):
            self._queue.wake(key, urgent=False)

    def _wake(self, key: str, *, urgent: bool = True) -> None:
        if key in self._cache[JOBS].views:
            self._queue.wake(key, urgent=urgent)

    def _on_job(self, key: str, old: Job | None, new: Job | None, *, urgent: bool = True) -> None:
        namespace = key.partition("/")[0]
        if new and new.progress().phase not in _SETTLED:
            self._waiting.setdefault(namespace, {})[key] = None
        elif (keys := self._waiting.get(namespace)) and keys.pop(key, True) is None and not keys:
            del self._waiting[namespace]
        edited = (
            not old or not new or (old.uid, old.generation, old.deleting) != (new.uid, new.generation, new.deleting)
        )
        self._queue.wake(key, urgent=urgent and edited and bool(new))

    def _on_unreadable(self, old: Unreadable | None, new: Unreadable | None) -> None:
        for found in filter(None, (old, new)):
            self._wake(self._cache.owners.job_key_of(found))

    def _on_jobset(self, key: str, old: JobSet | None, new: JobSet | None) -> None:
        if jobset := new or old:
            self._wake(f"{key.partition('/')[0]}/{jobset.job}", urgent=bool(old))

    def _on_workload(self, _: str, old: Workload | None, new: Workload | None) -> None:
        before, after = old.usage if old else {}, new.usage if new else {}
        if workload := new or old:
            self._wake(self._cache.owners.job_of.get(workload.jobset, ""), urgent=bool(before or after))
        if before != after:
            self._wake_queues_of(set(before) | set(after))

    def _wake_queues_of(self, flavors: set[str]) -> None:
        quota = self._cache.snapshot().quota
        for offering in (
            *quota.administered,
            *(name for name, managed_quota in quota.managed.items() if managed_quota.flavor in flavors),
        ):
            self._wake_queue(offering)

    def _on_pod(self, _: str, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if not pod:
            return
        if (key := pod.job_key) in self._cache[JOBS].views:
            # A gang's pods change together, and one pass over all of them is enough.
            self._queue.wake_in(key, min(0.02 + self._cache.owners.pods_of.size(key) / 1000, 0.5))
        if pod.node and (bool(old and old.node and old.live) != bool(new and new.node and new.live)):
            snapshot = self._cache.snapshot()
            offering_of = snapshot.memo.get(
                "offering of each node",
                lambda: {
                    node.name: name for name, supply in snapshot.inventory.supplies.items() for node in supply.hosts
                },
            )
            self._wake_queue(offering_of.get(pod.node, ""))

    def _on_warning_event(self, _: str, _old: WarningEvent | None, new: WarningEvent | None) -> None:
        if new and (jobset := self._cache[JOBSETS].views.get(new.jobset)):
            self._queue.wake_in(self._cache.owners.job_of[jobset.uid], 0.1)

    def _on_node(self, name: str, _old: Node | None, _new: Node | None) -> None:
        for key in self._cache.owners.pods_on[name]:
            self._wake(self._cache[PODS].views[key].job_key)
