"""Which jobs a change in the cache wakes, and how urgently."""

import asyncio

import pytest

from slicewright.api import labels
from slicewright.controller.triggers import Triggers
from slicewright.controller.work_queue import WorkQueue
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.unit.scene import Scene, condition, merged, node

END = "end/end"


class Cluster:
    """The job `running` holds the only 4x4 slice, for which `queued` waits. The job `small` waits for a 2x2 slice."""

    def __init__(self):
        self.running = Scene(V6E_4X4, V6E_2X2, name="running").running()
        self.cache = self.running.cache
        self.queued = Scene(cache=self.cache, name="queued").settle()
        self.small = Scene(cache=self.cache, name="small", namespace="other", accelerator="v6e-4").settle()
        self._passes = asyncio.Queue()
        self.queue = WorkQueue(self._passes.put)
        self.triggers = Triggers(self.cache, self.queue)

    async def _drain(self, *, urgent, timers):
        """Serves one priority until a marker that goes in last comes out alone."""
        workers, names = asyncio.create_task(self.queue.run(int(urgent), int(not urgent))), []
        if timers:
            self.queue.wake_in(END, 0.15)  # rings after the timers that the triggers set
        else:
            self.queue.wake(END, urgent=urgent)
        while True:
            keys = []
            while (key := await asyncio.wait_for(self._passes.get(), 5)) != END:
                keys.append(key)
            if not keys:
                workers.cancel()
                await asyncio.wait([workers])
                return sorted(names)
            names += [key.partition("/")[2] for key in keys]
            self.queue.wake(END, urgent=urgent)

    async def woken(self, *, timers=False):
        """Returns the names of the jobs that were woken urgently, and of those that were woken at low priority."""
        return await self._drain(urgent=True, timers=timers), await self._drain(urgent=False, timers=False)


def woken_by(change, *, timers=False):
    async def run():
        cluster = Cluster()
        cluster.triggers.begin()
        await cluster.woken()
        change(cluster)
        return await cluster.woken(timers=timers)

    return asyncio.run(run())


DAMAGE = {"annotations": {labels.ATTEMPT_SPEC: "{"}}
AT_ONCE = {
    "a new job": (lambda c: Scene(cache=c.cache, name="new"), ["new"], []),
    "an edit": (lambda c: c.queued.edit(priority="high"), ["queued"], []),
    "a change of status": (
        lambda c: c.queued.put(merged(c.queued.raw_job, {"status": {"message": "x"}})),
        [],
        ["queued"],
    ),
    "a job that is gone": (lambda c: c.queued.remove(c.queued.raw_job), [], ["queued"]),
    "a JobSet that changes": (lambda c: c.running.end_jobset("Failed"), ["running"], []),
    "a JobSet that is gone": (lambda c: c.queued.remove(c.queued.jobset), ["queued"], []),
    "a JobSet that becomes unreadable": (lambda c: c.running.patch_jobset(metadata=DAMAGE), ["running"], []),
    "a change that no view shows": (lambda c: c.running.patch_jobset(metadata={"labels": {"a": "b"}}), [], []),
    "Kueue's reason for a wait": (lambda c: c.queued.turn_down("There is no quota."), [], ["queued"]),
    "an admission": (lambda c: c.small.reserve(), ["small"], []),
    "quota that is freed concerns the jobs that wait for it": (
        lambda c: c.running.patch_workload(status=condition("Finished")),
        ["running"],
        ["queued"],
    ),
    "a node concerns the jobs that run on it": (
        lambda c: c.running.put(node(status=condition("Ready", False))),
        ["running"],
        [],
    ),
    "an idle node concerns none": (lambda c: c.small.put(node(pool=V6E_2X2, spec={"unschedulable": True})), [], []),
    "a change of set-up concerns waiting jobs": (lambda c: c.triggers.wake_waiting(), [], ["queued", "small"]),
    "or those of one namespace": (lambda c: c.triggers.wake_waiting("other"), [], ["small"]),
    "or those of some offerings": (
        lambda c: c.triggers.wake_waiting(unaffected=frozenset({c.small.status.resolved.offering})),
        [],
        ["queued"],
    ),
}


@pytest.mark.parametrize(("change", "urgent", "low_priority"), AT_ONCE.values(), ids=list(AT_ONCE))
def test_what_wakes_jobs_at_once(change, urgent, low_priority):
    assert woken_by(change) == (urgent, low_priority)


AFTER_A_MOMENT = {
    "a gang's pods bring one pass": (lambda c: c.running.delete_pod(0).delete_pod(1), ["running"], []),
    "a pod that frees its node concerns the jobs that wait": (lambda c: c.running.exit(0, 0), ["running"], ["queued"]),
    "a warning about a JobSet": (lambda c: c.queued.warn("FailedCreate", "It is forbidden."), ["queued"], []),
}


@pytest.mark.parametrize(("change", "urgent", "low_priority"), AFTER_A_MOMENT.values(), ids=list(AFTER_A_MOMENT))
def test_what_wakes_jobs_after_a_moment(change, urgent, low_priority):
    assert woken_by(change, timers=True) == (urgent, low_priority)


def test_a_new_leader_restores_the_pending_queue_and_looks_first_at_running_and_edited_jobs():
    async def run():
        cluster = Cluster()
        cluster.small.edit(priority="high")
        await cluster.woken()
        pending = cluster.cache.usage.pending
        for scene in (cluster.queued, cluster.small):
            pending.update(scene.key, None)
        cluster.triggers.begin()
        assert list(pending.by_offering.values()) == [{"team/queued": 16}, {"other/small": 4}]
        assert await cluster.woken() == (["running", "small"], ["queued"])

    asyncio.run(run())
