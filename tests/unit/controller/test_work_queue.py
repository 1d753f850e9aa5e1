"""Which key is worked on next. Each test waits for the passes that it expects, and never for a length of time."""

import asyncio
import functools

import pytest

from slicewright.controller.work_queue import WorkQueue


class Work:
    """Reports each pass as it begins. A pass can be held open, or made to raise."""

    def __init__(self):
        self.queue, self.begun = WorkQueue(self._work), asyncio.Queue()
        self.gates, self.errors, self._tasks = {}, [], []

    async def _work(self, key):
        self.begun.put_nowait(key)
        if gate := self.gates.pop(key, None):
            await gate.wait()
        if self.errors:
            raise self.errors.pop(0)

    def start(self, urgent=1, low_priority=0):
        self._tasks.append(asyncio.create_task(self.queue.run(urgent, low_priority)))

    def wake(self, *keys, urgent=True):
        for key in keys:
            self.queue.wake(key, urgent=urgent)

    def hold(self, key):
        return self.gates.setdefault(key, asyncio.Event())

    async def next(self, count=1):
        return [await asyncio.wait_for(self.begun.get(), 5) for _ in range(count)]


def in_a_loop(test):
    @functools.wraps(test)
    def run(**arguments):
        asyncio.run(test(**arguments))

    return run


ORDERS = {
    "keys go in the order of their waking": (["a/2", "a/1", "a/3"], ["a/2", "a/1", "a/3"]),
    "a key that is woken twice runs once, in its first place": (["a/1", "a/2", "a/1"], ["a/1", "a/2"]),
    "namespaces take turns": (["a/1", "a/2", "a/3", "b/1", "c/1", "b/2"], ["a/1", "b/1", "c/1", "a/2", "b/2", "a/3"]),
}


@pytest.mark.parametrize(("woken", "expected"), ORDERS.values(), ids=list(ORDERS))
@in_a_loop
async def test_order(woken, expected):
    work = Work()
    work.wake(*woken)
    assert len(work.queue) == len(expected)
    work.start()
    assert await work.next(len(expected)) == expected


@in_a_loop
async def test_a_key_that_is_woken_during_its_pass_runs_once_more_and_never_twice_at_once():
    work = Work()
    gate = work.hold("a/1")
    work.wake("a/1")
    work.start(urgent=3)
    await work.next()
    work.wake("a/1", "a/1", "a/2")
    assert await work.next() == ["a/2"]
    gate.set()
    assert await work.next() == ["a/1"]
    assert len(work.queue) == 0


@in_a_loop
async def test_an_urgent_waking_during_a_pass_stays_urgent():
    work = Work()
    gate = work.hold("a/1")
    work.wake("a/1")
    work.start(urgent=1, low_priority=0)
    await work.next()
    work.wake("a/1")
    work.wake("a/1", urgent=False)
    gate.set()
    assert await work.next() == ["a/1"]


@in_a_loop
async def test_urgent_keys_do_not_wait_for_the_others():
    work = Work()
    work.hold("a/slow")
    work.wake("a/slow", "a/behind", urgent=False)
    work.start(urgent=1, low_priority=1)
    await work.next()
    work.wake("a/urgent")
    assert await work.next() == ["a/urgent"]


@in_a_loop
async def test_one_pass_serves_both_priorities():
    work = Work()
    work.wake("a/1", urgent=False)
    work.wake("a/1")
    work.start()
    await work.next()
    assert len(work.queue) == 0


@in_a_loop
async def test_during_a_burst_only_one_low_priority_worker_goes_on():
    work = Work()
    work.hold("a/1")
    work.queue.note_burst()
    work.wake("a/1", "a/2", urgent=False)
    work.start(urgent=1, low_priority=3)
    assert await work.next() == ["a/1"]
    work.wake("a/urgent")
    assert await work.next(2) == ["a/urgent", "a/2"]


@pytest.mark.parametrize("delays", [(0, 3600), (3600, 0)])
@in_a_loop
async def test_the_earliest_timer_wins(delays):
    work = Work()
    work.start()
    for delay in delays:
        work.queue.wake_in("a/1", delay)
    assert await work.next() == ["a/1"]
    work.queue.wake_in("a/1", 0)
    assert await work.next() == ["a/1"]


@in_a_loop
async def test_a_forgotten_key_loses_its_timer():
    work = Work()
    work.start()
    work.queue.wake_in("a/forgotten", 0)
    work.queue.wake_in("a/kept", 0.01)
    work.queue.forget("a/forgotten")
    assert await work.next() == ["a/kept"]


@in_a_loop
async def test_a_failing_key_is_tried_again_after_the_others_and_logged_once(caplog):
    work, seen = Work(), []
    work.errors = [RuntimeError("It broke."), RuntimeError("It broke.")]
    work.queue.observers.append(lambda _seconds, failed: seen.append((failed, work.queue.failures("a/1"))))
    work.wake("a/1")
    work.start()
    assert await work.next(2) == ["a/1", "a/1"]
    work.wake("a/2")
    assert await work.next(2) == ["a/2", "a/1"]
    assert seen == [(True, 1), (True, 2), (False, 2), (False, 0)]
    assert caplog.messages == ["Could not reconcile a/1: RuntimeError('It broke.')"]
