"""One look at a whole cluster, live or saved, through the operator's own views."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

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
from slicewright.util.objects import Json, key_of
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
_MOST_PASSES = 8


@dataclass
class Survey:
    cache: ClusterCache
    jobs: list[JobSummary] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # by kind: why
    saved: bool = False
    assumed: list[str] = field(default_factory=list)  # what a saved cluster cannot tell
    _made: dict[tuple[str, str], Json] = field(default_factory=dict)  # by kind and name: what the operator would make
    _version: int = 2**62

    @property
    def snapshot(self) -> Snapshot:
        return self.cache.snapshot(exact=True)

    @property
    def gap(self) -> str:
        """What could not be read, in a sentence."""
        if not self.unread:
            return ""
        return f"Could not read {listed(list(self.unread), 3)}: {next(iter(self.unread.values()))}"

    def plan(self, manifest: Json) -> tuple[Plan, list[Json]]:
        """Also the objects that would be made. The job then stands in line before the next one planned."""
        job = read_job(manifest)
        self._settle()
        if self.saved:
            self._assume(job)
        try:
            found = plan(job, self.snapshot, self.gap)
        except UnreadableObject as error:
            found = Plan(fit=Fit.UNKNOWN, reason=Reason.RECONCILE_FAILED, message=str(error))
        if not found.placement:
            return found, []
        candidate = found.placement.candidate
        self.cache.usage.pending.update(job.key, QueueEntry(candidate.offering.id, candidate.chips))
        shared = [] if self.unread else self._shared(found.placement.assignment.cluster_queue)
        return found, shared + [write.body for write in found.writes if write.body]

    def _imagine(self, obj: Json) -> None:
        """Stores an object as it would be once Kueue has taken it up."""
        self._version += 1
        meta = obj["metadata"] | {"resourceVersion": self._version, "finalizers": ["kueue"]}
        store = self.cache.store_for(obj["kind"])
        assert store
        store.put(obj | {"metadata": meta, "status": _ACTIVE})

    def _settle(self) -> None:
        """Carries out, in the views alone, what the operator has yet to do for the fleet."""
        for _ in range(_MOST_PASSES):
            before = self._version
            for write in self.snapshot.quota.writes:
                key = (write.resource.kind, write.name)
                body = write.body or (self._made[key] | write.patch if write.patch and key in self._made else None)
                if body and body != self._made.get(key):
                    self._made[key] = body
                    self._imagine(body)
            if before == self._version:
                return

    def _shared(self, name: str) -> list[Json]:
        """Those of the operator's future objects that this ClusterQueue needs."""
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
        """A file of nodes says nothing of the queues and classes that a job names, so they are taken to exist."""
        spec, cache = job.spec, self.cache
        if spec.priority and not cache[kueue.PRIORITY_CLASSES].views.get(spec.priority):
            self._imagine(kinds.PRIORITY_CLASS.new(spec.priority) | {"value": 0})
            self.assumed.append(f"WorkloadPriorityClass {spec.priority}")
        if spec.queue and f"{job.namespace}/{spec.queue}" not in cache[kueue.LOCAL_QUEUES].views:
            bare = kinds.JOB.new(job.name, job.namespace) | {"spec": spec.model_copy(update={"queue": None}).dump()}
            if placement := plan(read_job(bare), self.snapshot).placement:
                self._imagine(manifests.local_queue(spec.queue, job.namespace, placement.assignment.cluster_queue))
                self.assumed.append(f"LocalQueue {spec.queue}")

    def unreadable_nodes(self) -> list[str]:
        return sorted(self.cache[NODES].unreadable)

    def imagine_slice_controller(self) -> None:
        cubes = any(labels.CUBE in node.labels for node in self.cache[NODES].views.values())
        if cubes and not self.cache[kueue.CHECKS].views:
            self._imagine(kinds.CHECK.new("slice-controller") | {"spec": {"controllerName": labels.SLICE_CONTROLLER}})
            self.assumed.append("GKE's slice controller")


def _survey(found: dict[WatchedKind[Any], list[Json]]) -> Survey:
    # The operator's namespace selector shows on its queues, and what it knows of GKE on its flavors.
    ours = (queue for queue in found.get(kueue.CLUSTER_QUEUES, ()) if kinds.is_ours(queue))
    cache = ClusterCache(Settings(namespaces=next((each["spec"].get("namespaceSelector") or {} for each in ours), {})))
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
    """An idle cluster with these nodes, and whichever of its queues, flavors and so on were saved with them."""
    found: dict[WatchedKind[Any], list[Json]] = {kind: [] for kind in (*KUEUE, NODES, JOBS, JOBSETS, WORKLOADS)}
    by_kind = {kind.resource.kind: kind for kind in SETUP}
    for obj in {(obj.get("kind"), key_of(obj)): obj for obj in objects}.values():
        if kind := by_kind.get(obj.get("kind", "")):
            found.setdefault(kind, []).append(obj)
    survey = _survey(found)
    survey.saved = True
    survey.imagine_slice_controller()
    return survey


async def place_in_queue(session: Session, job: Submitted) -> str:
    """Among the jobs that wait for the same offering, as far as this user may see them."""
    scope, priorities = "", {}
    try:
        jobs = await session.listing(kinds.JOB)
    except Forbidden:
        jobs, scope = await session.listing(kinds.JOB, job.namespace), " in this namespace"
    try:
        priorities = {key_of(each): each["value"] for each in (await session.listing(kinds.PRIORITY_CLASS))["items"]}
    except Forbidden, NotInstalled:
        scope += ", by age" if any("priority" in each["spec"] for each in jobs["items"]) else ""
    key, ordered = key_of(job.raw), queue_order(map(read_summary, jobs["items"]), priorities)
    offering = next((each.progress.offering for each in ordered if each.key == key), None)
    same = [each.key for each in ordered if each.progress.offering == offering]
    return f"place {same.index(key) + 1} of {len(same)} for this hardware{scope}" if same else ""
