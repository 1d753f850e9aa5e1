"""One pass over one schedule."""

import time
from collections.abc import Callable
from dataclasses import replace

from slicewright.adapters.kube import ApiError, Kube
from slicewright.decide.cron import BROKEN, CANCELLED, CronStep, State, advance_cron, rehearse
from slicewright.decide.lifecycle import Step
from slicewright.manifests.cron import scheduled_job
from slicewright.model import kinds
from slicewright.model.cron import CRON, CRON_LABEL, CRONS, Cron, CronStatus
from slicewright.model.job import JOBS, Job
from slicewright.model.refusal import Reason
from slicewright.model.status import Phase
from slicewright.model.values import seconds
from slicewright.reconcile.events import Events, Note
from slicewright.reconcile.queue import WorkQueue
from slicewright.reconcile.writes import put_status, refresh
from slicewright.state.children import Index
from slicewright.state.world import SETUP, World

# Timers do not follow the wall clock, which may be set or may run on while the machine sleeps.
_LONGEST_SLEEP = 60
_RETRY_SECONDS = 10
_SETTLE_SECONDS = 2
_DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict"}


class Schedules:
    def __init__(self, kube: Kube, world: World, events: Events) -> None:
        self._kube, self._world, self._events = kube, world, events
        self._jobs_of = Index()  # by the owner's uid
        self._checked: dict[str, tuple[tuple[str, int, bool], str]] = {}  # what was tried, and the server's objection
        self.queue = WorkQueue(self._reconcile)
        self.ask_zones: Callable[[str], None] = lambda _: None
        world[CRONS].listeners.append(lambda key, *_: self.queue.wake(key))
        world[JOBS].listeners.append(self._on_job)
        for source in SETUP:
            world[source].listeners.append(self._on_cluster)
        for key, job in world[JOBS].views.items():
            self._jobs_of.move(key, "", job.owner)
        for key in world[CRONS].views:
            self.queue.wake(key)

    def _on_job(self, key: str, old: Job | None, new: Job | None) -> None:
        before, after = old.owner if old else "", new.owner if new else ""
        if before or after:
            self._jobs_of.move(key, before, after)
            if (schedule := key.rpartition("-")[0]) in self._world[CRONS].views:
                self.queue.wake(schedule)

    def _on_cluster(self, *_: object) -> None:
        for key in self._world[CRONS].views:
            self.queue.wake_in(key, _SETTLE_SECONDS)

    async def _reconcile(self, key: str) -> None:
        cron = self._world[CRONS].views.get(key)
        if not cron or cron.sample.deleting:
            self._checked.pop(key, None)
            self.queue.forget(key)
            return
        rehearsal = rehearse(cron, self._world.snapshot(), time.time())
        for machine_type in rehearsal.ask_zones:
            self.ask_zones(machine_type)
        rejected = await self._objection(cron, rehearsal)

        def decide(refused: str = "") -> CronStep:
            views, sample = self._world[JOBS].views, cron.sample
            jobs = [views[each] for each in self._jobs_of[sample.uid] if views[each].namespace == sample.namespace]
            return advance_cron(cron, jobs, rehearsal.status, time.time(), rejected=rejected, refused=refused)

        step = decide()
        if step.grave:
            await self._confirm(cron)
            step = decide()
        if self._world[CRONS].views.get(key) != cron:
            return  # the change has woken it again
        if refused := await self._start(cron, step):
            step = decide(refused)
        if await self._write_status(cron, step.status):
            for job in step.prune:
                await self._delete(job)
        soon = refused or rehearsal.status.reason == Reason.CHECKING_ZONES
        until_tick = (seconds(step.status.next_schedule_time) or float("inf")) - time.time()
        self.queue.wake_in(key, min(until_tick, _RETRY_SECONDS if soon else _LONGEST_SLEEP))

    async def _objection(self, cron: Cron, rehearsal: Step) -> str:
        """Dry runs of the job and its JobSet find what only the API server can: bad labels and misspelt pod fields."""
        sample = cron.sample
        tried = (sample.uid, sample.generation, bool(rehearsal.launch))
        if (known := self._checked.get(sample.key)) and known[0] == tried:
            return known[1]
        bodies = {kinds.JOB: scheduled_job(cron, 0)} if rehearsal.status.phase != Phase.FAILED else {}
        bodies |= {write.resource: write.body for write in rehearsal.launch[-1:] if write.body}
        objection = ""
        for resource, body in bodies.items():
            try:
                await self._kube.request("POST", resource.path(sample.namespace), body, query=_DRY_RUN)
            except ApiError as error:
                # Any other answer is about the cluster as it is now, and may have changed by the tick.
                objection = objection or (error.message if error.status in (400, 422) else "")
        self._checked[sample.key] = (tried, objection)
        return objection

    async def _confirm(self, cron: Cron) -> None:
        """Reads the schedule's jobs and then the schedule from the API server, since the watches may be behind."""
        sample, jobs = cron.sample, self._world[JOBS]
        listed: set[str] = set()
        async for page in self._kube.pages(kinds.JOB, sample.namespace, f"{CRON_LABEL}={sample.name}"):
            listed.update(jobs.take_page(page))
        for key in set(self._jobs_of[sample.uid]) - listed:
            await refresh(jobs, key, self._kube)
        await refresh(self._world[CRONS], sample.key, self._kube)

    async def _start(self, cron: Cron, step: CronStep) -> str:
        """Returns why the job was refused, if it was."""
        if not step.create:
            return ""
        for job in step.replace:
            await self._delete(job)
        try:
            self._world[JOBS].put(await self._kube.create(kinds.JOB, step.create))
        except ApiError as error:
            return error.message
        self._post(cron, "JobCreated", f"Created the job {step.create['metadata']['name']}.", warning=False)
        return ""

    async def _delete(self, job: Job) -> None:
        """In the foreground, so that the job is gone only when its pods are."""
        options = {"propagationPolicy": "Foreground", "preconditions": {"uid": job.uid}}
        if left := await self._kube.delete(kinds.JOB, job.namespace, job.name, **options):
            self._world[JOBS].put(left)

    async def _write_status(self, cron: Cron, status: CronStatus) -> bool:
        """Whether the status now stored is this one."""
        store, sample, before = self._world[CRONS], cron.sample, cron.status
        if store.views.get(sample.key) != cron:
            return False
        if status.dump() == before.dump():
            return True
        if not (version := await put_status(store, sample.key, status.dump(), self._kube)):
            self.queue.wake(sample.key)
            return False
        store.set(sample.key, replace(cron, status=status), version)
        if (result := status.last_result) and result != before.last_result:
            told = result.phase not in (Phase.SUCCEEDED, CANCELLED)
            self._post(cron, f"Job{result.phase}", f"{result.job}: {result.message}", warning=told)
        if status.reason not in (before.reason, State.SCHEDULED) or (
            status.reason in BROKEN and status.message != before.message
        ):
            self._post(cron, status.reason, status.message, warning=status.reason != State.SUSPENDED)
        return True

    def _post(self, cron: Cron, reason: str, message: str, *, warning: bool) -> None:
        sample = cron.sample
        self._events.post(Note(CRON, sample.namespace, sample.name, sample.uid, reason, message, warning))
