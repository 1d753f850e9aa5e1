"""Reconciles AcceleratorJobs: it takes a snapshot, has `core.job` decide, and carries out the result."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from slicewright.api import kinds, labels
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import JobStatus, Outcome, Phase
from slicewright.cache.cluster import ClusterCache
from slicewright.controller.dry_runs import DryRuns
from slicewright.controller.events import Event, Events
from slicewright.controller.live_reads import read_children, read_jobs_and_events
from slicewright.controller.unmanaged_pods import READ_EVERY, UnmanagedPods
from slicewright.controller.work_queue import WorkQueue
from slicewright.controller.writes import apply, put_status
from slicewright.core.job.errors import PassError, with_error
from slicewright.core.job.lifecycle import Step, advance
from slicewright.kube.connection import Kube, NotLeader
from slicewright.kube.wire import FAILURES, ApiError, decode
from slicewright.util.objects import Json, version_of
from slicewright.views.history import History
from slicewright.views.job import JOBS, Job, encode_status
from slicewright.views.jobsets import JOBSETS
from slicewright.views.nodes import NAMESPACES
from slicewright.views.watched import UnreadableObject

_REFUSALS_BEFORE_SHOWN = 6  # the back-off has then lasted about 12 s
_ROUTINE = (Reason.WAITING_FOR_KUEUE, Reason.WAITING_FOR_OLD_PODS, Reason.STOPPING, Reason.CHECKING_ZONES)
_NO_WARNING = (
    *(Reason.HARDWARE_BUSY, Reason.QUEUE_STOPPED, Reason.QUEUE_NOT_READY, Reason.ADMISSION_CHECK_PENDING),
    *(Reason.WAITING_FOR_NODES, Reason.PODS_STARTING, Reason.RUNNING, Reason.COMPLETED, Reason.SUSPENDED),
)


class _Inputs(NamedTuple):
    """A create that was refused is tried again at once if one of these changes."""

    uid: str
    generation: int
    namespace_labels: str


@dataclass(frozen=True)
class _Refused:
    tried: _Inputs
    why: Refusal
    wait: float
    until: float


class JobReconciler:
    def __init__(self, kube: Kube, cache: ClusterCache, events: Events) -> None:
        self._kube, self._cache, self._events = kube, cache, events
        self._refused: dict[str, _Refused] = {}
        self._errors: dict[str, PassError] = {}  # those that jobs show, until one of their passes succeeds
        self._unmanaged = UnmanagedPods(kube, cache)
        self._dry_runs = DryRuns(kube)
        self.queue = WorkQueue(self._reconcile)
        self.ask_zones: Callable[[str], None] = lambda _: None
        self.observers: list[Callable[[Job, JobStatus, JobStatus], None]] = []  # told each status: before and after

    async def _reconcile(self, key: str) -> None:
        try:
            await self._pass(key)
        except Exception as error:
            with suppress(*FAILURES, NotLeader):
                await self._show_error(key, error)
            raise
        if self._errors.pop(key, None):
            self.queue.wake(key, urgent=False)

    async def _show_error(self, key: str, error: Exception) -> None:
        job, message = self._cache[JOBS].views.get(key), _describe(error, self.queue.failures(key))
        if not job or not message:
            return
        before = self._errors.get(key)
        shown = PassError(job.uid, message, before.since if before and before.uid == job.uid else time.time())
        if await self._put_status(job, with_error(decode(job.status_json), job, shown)):
            self._errors[key] = shown
            if not before or before.message != message:
                self._post(job, Reason.RECONCILE_FAILED, message, warning=True)

    async def _pass(self, key: str) -> None:
        cache, read_live, history = self._cache, False, None
        step = self._decide(key)
        for _ in range(2):  # a live read may show that the history is needed too
            if step and step[1].needs_live_read:
                await read_children(step[0], self._kube, cache)
                history = await read_jobs_and_events(step[0], self._kube, cache) if step[1].needs_history else None
                read_live = True
                step = self._decide(key, read_live=True, history=history)
        if step and step[1].ask_hosts:
            await self._unmanaged.read(step[1].ask_hosts)
            self.queue.wake_in(key, READ_EVERY)
            step = self._decide(key, read_live=read_live, history=history)
        if not step:
            self._refused.pop(key, None)
            self.queue.forget(key)
            self._wake_at_low_priority(cache.usage.pending.update(key, None))
            return
        job, decided = step
        if decided.needs_live_read:
            self.queue.wake(key)
            return
        # The job's entry is set before any write, so that the next job's decision sees it.
        self._wake_at_low_priority(cache.usage.pending.update(key, decided.entry))
        for machine_type in decided.ask_zones:
            self.ask_zones(machine_type)
        if decided.launch:
            await self._launch(job, decided)
            return
        jobset_version = cache[JOBSETS].versions.get(f"{job.namespace}/{decided.delete.name}") if decided.delete else 0
        job, unmarked = await self._mark_ended(job, decided.ended)
        if cache[JOBS].views.get(key) is not job:
            self.queue.wake(key)
            return
        if not await self._write_status(job, decided.status):
            return
        if decided.wake_at is not None:
            self.queue.wake_in(key, decided.wake_at - time.time())
        for write in decided.upkeep:
            await apply(write, self._kube, cache)
        if decided.delete:
            await self._delete_jobset(job, decided.delete.name, jobset_version or 0)
        for pod in decided.force_delete:
            await self._kube.delete(
                kinds.POD, job.namespace, pod.name, gracePeriodSeconds=0, preconditions={"uid": pod.uid}
            )
        if unmarked:
            raise unmarked

    async def _mark_ended(self, job: Job, ended: str) -> tuple[Job, ApiError | None]:
        """Writes the annotation first, so that no backup shows the end without it. A refusal holds up nothing else."""
        store = self._cache[JOBS]
        if ended == job.ended:
            return job, None
        metadata = {"resourceVersion": str(store.versions[job.key]), "annotations": {labels.ENDED: ended or None}}
        try:
            reply = await self._kube.patch(kinds.JOB, job.namespace, job.name, {"metadata": metadata})
        except ApiError as error:
            return job, error
        store.set(job.key, marked := replace(job, ended=ended), version_of(reply))
        return marked, None

    def _wake_at_low_priority(self, keys: list[str]) -> None:
        for key in keys:
            self.queue.wake(key, urgent=False)

    def _decide(self, key: str, *, read_live: bool = False, history: History | None = None) -> tuple[Job, Step] | None:
        job = self._cache[JOBS].views.get(key)
        if not job or job.deleting:
            return None
        if found := self._cache[JOBS].unreadable.get(key):
            raise UnreadableObject(found)
        refused, now = self._refused.get(key), time.time()
        why = refused.why if refused and refused.tried == self._inputs(job) and now < refused.until else None
        if refused and why:
            self.queue.wake_in(key, refused.until - now)
        children = self._cache.owners.of(job, read_live=read_live, history=history)
        return job, advance(job, children, self._cache.snapshot(), now, why)

    def _inputs(self, job: Job) -> _Inputs:
        return _Inputs(job.uid, job.generation, repr(self._cache[NAMESPACES].views.get(job.namespace)))

    async def _launch(self, job: Job, step: Step) -> None:
        *before, last = step.launch
        assert last.body
        spec, inputs = job.spec, self._inputs(job)
        self.queue.note_burst()
        try:
            fresh = bool(step.status.attempts) and step.status.attempts[-1].reason == Reason.PODS_NOT_CREATED
            if refusal := await self._dry_runs.refusal(last.body, inputs.namespace_labels, fresh=fresh):
                self._refuse(job, inputs, refusal)
                return
            for write in before:
                await apply(write, self._kube, self._cache)
            # Only what the user wrote free-form can hold a misspelt field.
            strict = bool(spec.pod_template or spec.env_from or any(each.value_from for each in spec.env))
            created = await self._kube.create(kinds.JOBSET, last.body, strict=strict, brief=True)
            self._cache[JOBSETS].put(last.body | {"metadata": created["metadata"]})
            self._refused.pop(job.key, None)
            self.queue.wake(job.key, urgent=False)
        except ApiError as error:
            if error.status == 409:
                await read_children(job, self._kube, self._cache)
            self.queue.wake(job.key)
            if not self._cache.owners.of(job).jobset:
                problem = f"The API server refuses the job's objects: {error.message.removesuffix('.')}."
                remedy = "Correct the job or the cluster; it is tried again at least once a minute."
                self._refuse(job, inputs, Refusal(Reason.CREATE_REFUSED, problem, remedy))

    def _refuse(self, job: Job, inputs: _Inputs, why: Refusal) -> None:
        old = self._refused.get(job.key)
        wait = min(old.wait * 2, 60) if old and old.tried == inputs else 1
        self._refused[job.key] = _Refused(inputs, why, wait, time.time() + wait)
        self.queue.wake(job.key)

    async def _write_status(self, job: Job, status: JobStatus) -> bool:
        """Returns whether the status that is now stored is this one."""
        body, error = status.dump(), self._errors.get(job.key)
        # The error stays until the whole pass has succeeded. Otherwise each retry would write the status twice.
        if not await self._put_status(job, with_error(body, job, error) if error and error.uid == job.uid else body):
            return False
        if self._cache[JOBS].views.get(job.key) is not job:
            before = job.status()
            self._announce(job, before, status)
            for observer in self.observers:
                observer(job, before, status)
        return True

    async def _put_status(self, job: Job, body: Json) -> bool:
        store, encoded = self._cache[JOBS], encode_status(body)
        if encoded == job.status_json:
            return True
        if not (version := await put_status(store, job.key, body, self._kube)):
            self.queue.wake(job.key)
            return False
        store.set(job.key, replace(job, status_json=encoded), version)
        return True

    def _post(self, job: Job, reason: str, message: str, warning: bool) -> None:
        self._events.post(Event(kinds.JOB, job.namespace, job.name, job.uid, reason, message, warning))

    def _announce(self, job: Job, before: JobStatus, after: JobStatus) -> None:
        post = partial(self._post, job)
        known = max((each.number for each in before.attempts if each.outcome), default=0)
        for attempt in after.attempts:
            if attempt.outcome and attempt.number > known and attempt.reason != after.reason:
                post(attempt.reason, attempt.message, attempt.outcome in (Outcome.FAILED, Outcome.DISRUPTED))
        if before.phase == after.phase and before.reason == Reason.RECONCILE_FAILED:
            return  # the reason that the error hid has been announced already
        if before.phase != after.phase and after.phase == Phase.QUEUED and after.reason in _ROUTINE:
            post(Phase.QUEUED, after.message, False)
        elif (before.phase, before.reason) != (after.phase, after.reason) and after.reason not in _ROUTINE:
            post(after.reason, after.message, after.reason not in _NO_WARNING)

    async def _delete_jobset(self, job: Job, name: str, version: int) -> None:
        """Deletes the JobSet only if it is unchanged, and in the foreground, so that it outlasts its pods."""
        store = self._cache[JOBSETS]
        options = {"propagationPolicy": "Foreground", "preconditions": {"resourceVersion": str(version)}}
        try:
            left = await self._kube.delete(kinds.JOBSET, job.namespace, name, **options)
        except ApiError as error:
            if error.status != 409:
                raise
            left = await self._kube.get(kinds.JOBSET, job.namespace, name)
            self.queue.wake(job.key)
        if left:
            store.put(left)
        else:
            store.drop(f"{job.namespace}/{name}", version)


def _describe(error: Exception, earlier_failures: int) -> str:
    """Returns the message for a job whose pass raised this, or nothing if the error is likely to pass by itself."""
    if isinstance(error, UnreadableObject):
        return f"{error} Until then Slicewright leaves this job and its pods as they are."
    if isinstance(error, ApiError) and earlier_failures >= _REFUSALS_BEFORE_SHOWN:
        words = error.message.removesuffix(".")
        return f"The API server refuses a request for this job: {words}. Slicewright keeps trying."
    if isinstance(error, (*FAILURES, NotLeader)):
        return ""
    # The error's own text may quote the job's environment, so it stays in the operator's log.
    return (
        f"Slicewright failed on this job with an internal error ({type(error).__name__}), and keeps trying. "
        "Please report it, with the traceback from the operator's log."
    )
