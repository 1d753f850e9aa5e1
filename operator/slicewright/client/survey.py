"""Reads a whole cluster, live or from saved objects, into the same views that the operator uses."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson

from slicewright.api import kinds, labels
from slicewright.api.reasons import Reason
from slicewright.cache.cluster import KUEUE, SETUP, WATCHED_KINDS, ClusterCache
from slicewright.client.errors import Forbidden, NotInstalled, SlicewrightError, Unreachable
from slicewright.client.job import Job as Submitted
from slicewright.client.session import Session
from slicewright.core.model.snapshot import Settings, Snapshot
from slicewright.core.planner.order import queue_order
from slicewright.core.planner.pending import QueueEntry
from slicewright.core.quota import manifests
from slicewright.core.quota.flavors import stored_gke_answer
from slicewright.diagnostics.plan import Fit, Plan, plan
from slicewright.util.objects import Json, compact, key_of
from slicewright.util.text import listed
from slicewright.views import kueue
from slicewright.views.events import WARNING_EVENTS
from slicewright.views.job import JOBS, Job, JobSummary, read_job, read_summary
from slicewright.views.jobsets import JOBSETS
from slicewright.views.nodes import NODES
from slicewright.views.pods import PODS
from slicewright.views.watched import UnreadableObject, WatchedKind
from slicewright.views.workloads import WORKLOADS

_ACTIVE = {"conditions": [{"type": "Active", "status": "True"}]}
_MAX_PASSES = 8


@dataclass
class Survey:
    cache: ClusterCache
    jobs: list[JobSummary] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # why each of these kinds could not be read
    saved: bool = False
    assumed: list[str] = field(default_factory=list)  # objects that are assumed to exist in a saved cluster
    _made: dict[tuple[str, str], Json] = field(default_factory=dict)  # by kind and name: what the operator would make
    _version: int = 2**62

    @property
    def snapshot(self) -> Snapshot:
        return self.cache.snapshot(exact=True)

    @property
    def unread_message(self) -> str:
        """Returns a sentence that says which kinds could not be read, or an empty string if all were read."""
        if not self.unread:
            return ""
        return f"Could not read {listed(list(self.unread), 3)}: {next(iter(self.unread.values()))}"

    def plan(self, manifest: Json) -> tuple[Plan, list[Json]]:
        """Returns the job's plan and the objects it would create. Jobs that are planned later queue behind this one."""
        job = read_job(manifest)
        self._apply_quota_plan()
        if self.saved:
            self._assume(job)
        try:
            found = plan(job, self.snapshot, self.unread_message)
        except UnreadableObject as error:
            found = Plan(fit=Fit.UNKNOWN, reason=Reason.RECONCILE_FAILED, message=str(error))
        if not found.placement:
            return found, []
        candidate = found.placement.candidate
        self.cache.usage.pending.update(job.key, QueueEntry(candidate.offering.id, candidate.chips))
        shared = [] if self.unread else self._shared(found.placement.assignment.cluster_queue)
        return found, shared + [write.body for write in found.writes if write.body]

    def _simulate(self, obj: Json) -> None:
        """Adds an object to the cache only, in the state that it would have once Kueue has reconciled it."""
        self._version += 1
        meta = obj["metadata"] | {"resourceVersion": self._version, "finalizers": ["kueue"]}
        store = self.cache.store_for(obj["kind"])
        assert store
        store.put(obj | {"metadata": meta, "status": _ACTIVE})

    def _apply_quota_plan(self) -> None:
        """Applies the operator's outstanding writes for the quota plan to the cache, without changing the cluster."""
        for _ in range(_MAX_PASSES):
            before = self._version
            for write in self.snapshot.quota.writes:
                key = (write.resource.kind, write.name)
                body = write.body or (self._made[key] | write.patch if write.patch and key in self._made else None)
                if body and body != self._made.get(key):
                    self._made[key] = body
                    self._simulate(body)
            if before == self._version:
                return

    def _shared(self, name: str) -> list[Json]:
        """Returns the objects that this ClusterQueue needs and that the operator has yet to create."""
        snapshot = self.snapshot
        queue = snapshot[kueue.CLUSTER_QUEUES].get(name)
        if not queue:
            return []
        topologies = (
            snapshot[kueue.FLAVORS][each].topology for each in queue.quotas if each in snapshot[kueue.FLAVORS]
        )
        wanted = {name, *queue.quotas, *queue.checks, *topologies}
        return [obj for (_, each), obj in self._made.items() if each in wanted]

    def _assume(self, job: Job) -> None:
        """Assumes that the job's LocalQueue and priority class exist, since a file of nodes says nothing about them."""
        spec, cache = job.spec, self.cache
        if spec.priority and not cache[kueue.PRIORITY_CLASSES].views.get(spec.priority):
            self._simulate(kinds.PRIORITY_CLASS.new(spec.priority) | {"value": 0})
            self.assumed.append(f"WorkloadPriorityClass {spec.priority}")
        if spec.queue and f"{job.namespace}/{spec.queue}" not in cache[kueue.LOCAL_QUEUES].views:
            bare = kinds.JOB.new(job.name, job.namespace) | {"spec": spec.model_copy(update={"queue": None}).dump()}
            if placement := plan(read_job(bare), self.snapshot).placement:
                self._simulate(manifests.local_queue(spec.queue, job.namespace, placement.assignment.cluster_queue))
                self.assumed.append(f"LocalQueue {spec.queue}")

    def unreadable_nodes(self) -> list[str]:
        return sorted(self.cache[NODES].unreadable)

    def assume_slice_controller(self) -> None:
        cubes = any(labels.CUBE in node.labels for node in self.cache[NODES].views.values())
        if cubes and not self.cache[kueue.CHECKS].views:
            self._simulate(kinds.CHECK.new("slice-controller") | {"spec": {"controllerName": labels.SLICE_CONTROLLER}})
            self.assumed.append("GKE's slice controller")


def _survey(found: dict[WatchedKind[Any], list[Json]]) -> Survey:
    # The operator's namespace selector is read from its ClusterQueues, and its last GKE answer from its flavors.
    queues = kueue.CLUSTER_QUEUES.readable(found.get(kueue.CLUSTER_QUEUES, ())).values()
    cache = ClusterCache(Settings(namespaces=next((each.namespaces or {} for each in queues if each.ours), {})))
    for kind, items in found.items():
        cache[kind].put_all([] if kind is JOBS else items)
        cache[kind].set_listed(True)
    cache.gke_wanted = stored_gke_answer(cache[kueue.FLAVORS].views) is not None
    jobs = list(map(read_summary, found.get(JOBS, ())))
    for job in queue_order(jobs, cache[kueue.PRIORITY_CLASSES].views):
        cache.usage.pending.update(job.key, QueueEntry(job.progress.offering, job.progress.chips))
    return Survey(cache, jobs)


async def live(session: Session) -> Survey:
    found: dict[WatchedKind[Any], list[Json]] = {}
    unread: dict[WatchedKind[Any], str] = {}

    async def read(kind: WatchedKind[Any]) -> None:
        fields = "status.phase!=Succeeded,status.phase!=Failed" if kind is PODS else kind.fields
        try:
            if kind is JOBSETS:
                # Only whether they are served matters here.
                if await session.call(lambda kube: kube.serves(kinds.JOBSET)):
                    found[kind] = []
            else:
                found[kind] = (await session.listing(kind.resource, "", kind.labels, fields))["items"]
        except NotInstalled:
            pass
        except SlicewrightError as error:
            if (isinstance(error, Unreachable) and not error.status) or error.status == 401:
                raise
            unread[kind] = str(error)

    await asyncio.gather(*(read(kind) for kind in WATCHED_KINDS if kind is not WARNING_EVENTS))
    survey = _survey(found)
    survey.unread = {kind.resource.kind: unread[kind] for kind in WATCHED_KINDS if kind in unread}
    return survey


def saved(objects: Iterable[Json]) -> Survey:
    """Returns the survey of an idle cluster with the saved nodes, and any queues, flavors and so on saved with them."""
    found: dict[WatchedKind[Any], list[Json]] = {kind: [] for kind in (*KUEUE, NODES, JOBS, JOBSETS, WORKLOADS)}
    by_kind = {kind.resource.kind: kind for kind in SETUP}
    # The last of two objects with one name counts. They wait as JSON, which is a tenth of their size.
    latest = {(obj["kind"], key_of(obj)): compact(orjson.dumps(obj)) for obj in objects if obj["kind"] in by_kind}
    for (kind, _), encoded in latest.items():
        if by_kind[kind] is not NODES:
            found.setdefault(by_kind[kind], []).append(orjson.loads(encoded))
    survey = _survey(found)
    for (kind, _), encoded in latest.items():
        if by_kind[kind] is NODES:
            survey.cache[NODES].put(orjson.loads(encoded))
    survey.saved = True
    survey.assume_slice_controller()
    return survey


async def place_in_queue(session: Session, job: Submitted) -> str:
    """Describes the job's position among the jobs that wait for the same offering and that this user may see."""
    scope, priorities = "", {}
    try:
        jobs = await session.listing(kinds.JOB)
    except Forbidden:
        jobs, scope = await session.listing(kinds.JOB, job.namespace), " in this namespace"
    try:
        priorities = kueue.PRIORITY_CLASSES.readable((await session.listing(kinds.PRIORITY_CLASS))["items"])
    except Forbidden, NotInstalled:
        scope += ", by age" if any("priority" in each["spec"] for each in jobs["items"]) else ""
    key, ordered = key_of(job.raw), queue_order(map(read_summary, jobs["items"]), priorities)
    offering = next((each.progress.offering for each in ordered if each.key == key), None)
    same = [each.key for each in ordered if each.progress.offering == offering]
    return f"place {same.index(key) + 1} of {len(same)} for this hardware{scope}" if same else ""
