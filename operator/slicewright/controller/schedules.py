"""Reconciles CronAcceleratorJobs: it creates each tick's job, writes the status, and deletes old jobs."""

import time
from collections.abc import Callable
from dataclasses import replace

from slicewright.api import kinds
from slicewright.api.cron import CRON_LABEL, CronStatus
from slicewright.api.kinds import CRON
from slicewright.api.reasons import Reason
from slicewright.api.status import Phase
from slicewright.cache.cluster import SETUP, ClusterCache
from slicewright.cache.index import Index
from slicewright.controller.events import Event, Events
from slicewright.controller.work_queue import WorkQueue
from slicewright.controller.writes import put_status, refresh
from slicewright.core.cron.manifests import scheduled_job
from slicewright.core.cron.step import BROKEN, CANCELLED, CronStep, State, advance_cron, dry_run
from slicewright.core.job.lifecycle import Step
from slicewright.kube.connection import Kube
from slicewright.kube.wire import ApiError
from slicewright.util.times import seconds
from slicewright.views.cron import CRONS, Cron
from slicewright.views.job import JOBS, Job

# Timers do not follow the wall clock, which may be set or may run on while the machine sleeps.
_LONGEST_SLEEP = 60
_RETRY_SECONDS = 10
_SETTLE_SECONDS = 2
_DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict"}


class ScheduleReconciler:
    def __init__(self, kube: Kube, cache: ClusterCache, events: Events) -> None:
        self._kube, self._cache, self._events = kube, cache, events
        self._jobs_of = Index()  # by the owner's uid
        self._checked: dict[str, tuple[tuple[str, int, bool], str]] = {}  # what was tried, and the server's objection
        self.queue = WorkQueue(self._reconcile)
        self.ask_zones: Callable[[str], None] = lambda _: None
        cache[CRONS].listeners.append(lambda key, *_: self.queue.wake(key))
        cache[CRONS].unreadable_listeners.append(lambda old, _: self.queue.wake(old.key) if old else None)
        cache[JOBS].listeners.append(self._on_job)
        for kind in SETUP:
            cache[kind].listeners.append(self._on_cluster)
        for key, job in cache[JOBS].views.items():
            self._jobs_of.move(key, "", job.owner)
        for key in cache[CRONS].views:
            self.queue.wake(key)

    def _on_job(self, key: str, old: Job | None, new: Job | None) -> None:
        before, after = old.owner if old else "", new.owner if new else ""
        if before or after:
            self._jobs_of.move(key, before, after)
            if (schedule := key.rpartition("-")[0]) in self._cache[CRONS].views:
                self.queue.wake(schedule)

    def _on_cluster(self, *_: object) -> None:
        for key in self._cache[CRONS].views:
            self.queue.wake_in(key, _SETTLE_SECONDS)

    async def _reconcile(self, key: str) -> None:
        cron = self._cache[CRONS].views.get(key)
        if not cron or cron.template_job.deleting or key in self._cache[CRONS].unreadable:
            self._checked.pop(key, None)
            self.queue.forget(key)
            return
        trial = dry_run(cron, self._cache.snapshot(), time.time())
        for machine_type in trial.ask_zones:
            self.ask_zones(machine_type)
        rejected = await self._objection(cron, trial)

        def decide(refused: str = "") -> CronStep:
            views, template_job = self._cache[JOBS].views, cron.template_job
            jobs = [
                views[each]
                for each in self._jobs_of[template_job.uid]
                if views[each].namespace == template_job.namespace
            ]
            return advance_cron(cron, jobs, trial.status, time.time(), rejected=rejected, refused=refused)

        step = decide()
        if step.needs_live_read:
            await self._read_live(cron)
            step = decide()
        if self._cache[CRONS].views.get(key) != cron:
            return  # the change has woken it again
        if refused := await self._start(cron, step):
            step = decide(refused)
        if await self._write_status(cron, step.status):
            for job in step.prune:
                await self._delete(job)
        soon = refused or trial.status.reason == Reason.CHECKING_ZONES
        until_tick = (seconds(step.status.next_schedule_time) or float("inf")) - time.time()
        self.queue.wake_in(key, min(until_tick, _RETRY_SECONDS if soon else _LONGEST_SLEEP))

    async def _objection(self, cron: Cron, trial: Step) -> str:
        """Returns the API server's objection to a dry run of the job and its JobSet, such as a misspelt pod field."""
        template_job = cron.template_job
        tried = (template_job.uid, template_job.generation, bool(trial.launch))
        if (known := self._checked.get(template_job.key)) and known[0] == tried:
            return known[1]
        bodies = {kinds.JOB: scheduled_job(cron, 0)} if trial.status.phase != Phase.FAILED else {}
        bodies |= {write.resource: write.body for write in trial.launch[-1:] if write.body}
        objection = ""
        for resource, body in bodies.items():
            try:
                await self._kube.request("POST", resource.path(template_job.namespace), body, query=_DRY_RUN)
            except ApiError as error:
                # Any other answer is about the cluster as it is now, and may have changed by the tick.
                objection = objection or (error.message if error.status in (400, 422) else "")
        self._checked[template_job.key] = (tried, objection)
        return objection

    async def _read_live(self, cron: Cron) -> None:
        """Reads the schedule's jobs and then the schedule from the API server, since the watches may be behind."""
        template_job, jobs = cron.template_job, self._cache[JOBS]
        listed: set[str] = set()
        async for page in self._kube.pages(kinds.JOB, template_job.namespace, f"{CRON_LABEL}={template_job.name}"):
            listed.update(jobs.put_all(page["items"]))
        for key in set(self._jobs_of[template_job.uid]) - listed:
            await refresh(jobs, key, self._kube)
        await refresh(self._cache[CRONS], template_job.key, self._kube)

    async def _start(self, cron: Cron, step: CronStep) -> str:
        """Creates the tick's job, if one is due. Returns why the API server refused it, if it did."""
        if not step.create:
            return ""
        for job in step.replace:
            await self._delete(job)
        try:
            self._cache[JOBS].put(await self._kube.create(kinds.JOB, step.create))
        except ApiError as error:
            return error.message
        self._post(cron, "JobCreated", f"Created the job {step.create['metadata']['name']}.", warning=False)
        return ""

    async def _delete(self, job: Job) -> None:
        """Deletes the job in the foreground, so that it is gone only when its pods are."""
        options = {"propagationPolicy": "Foreground", "preconditions": {"uid": job.uid}}
        if left := await self._kube.delete(kinds.JOB, job.namespace, job.name, **options):
            self._cache[JOBS].put(left)

    async def _write_status(self, cron: Cron, status: CronStatus) -> bool:
        """Returns whether the status that is now stored is this one."""
        store, template_job, before = self._cache[CRONS], cron.template_job, cron.status
        if store.views.get(template_job.key) != cron:
            return False
        if status.dump() == before.dump():
            return True
        if not (version := await put_status(store, template_job.key, status.dump(), self._kube)):
            self.queue.wake(template_job.key)
            return False
        store.set(template_job.key, replace(cron, status=status), version)
        if (result := status.last_result) and result != before.last_result:
            warning = result.phase not in (Phase.SUCCEEDED, CANCELLED)
            self._post(cron, f"Job{result.phase}", f"{result.job}: {result.message}", warning=warning)
        if status.reason not in (before.reason, State.SCHEDULED) or (
            status.reason in BROKEN and status.message != before.message
        ):
            self._post(cron, status.reason, status.message, warning=status.reason != State.SUSPENDED)
        return True

    def _post(self, cron: Cron, reason: str, message: str, *, warning: bool) -> None:
        template_job = cron.template_job
        self._events.post(
            Event(CRON, template_job.namespace, template_job.name, template_job.uid, reason, message, warning)
        )
