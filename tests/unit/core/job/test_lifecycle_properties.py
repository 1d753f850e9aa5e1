"""The life cycle under random orders of events.

The decisions are fed views directly. What Kueue and JobSet really do is tested on the lab; here their effects
arrive in any order, and the operator may die before any write.
"""

import random
from dataclasses import replace

import pytest

from slicewright.api.status import FINAL, KEPT_ATTEMPTS
from slicewright.core.job.lifecycle import advance
from slicewright.core.model.children import Children
from slicewright.views.jobsets import JobSet
from slicewright.views.pods import Exit, Pod
from slicewright.views.workloads import Workload
from tests.support.objects import V6E_4X4
from tests.support.snapshots import NOW, cache_of, job_of

CLUSTER = cache_of(V6E_4X4, V6E_4X4 | {"name": "spot", "capacity": "Spot"}).snapshot(exact=True)


class Life:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.spec = {"accelerator": "v6e-16", "retry": {"maxFailures": self.random.randint(0, 3), "backoffSeconds": 2}}
        self.generation, self.status, self.now = 1, {}, NOW
        self.jobset = self.workload = None
        self.pods, self.gone, self.names, self.turn = [], [], [], 0
        self.failures = self.disruptions = 0
        self.informed = seed % 3 > 0

    def reconcile(self, *, mortal=True):
        """Returns whether anything was written."""

        def dies():
            return mortal and self.random.random() < 0.25

        job = job_of(status=self.status, generation=self.generation, **self.spec)
        children = Children(jobset=self.jobset, workload=self.workload, pods=tuple(self.pods), gone=tuple(self.gone))
        step = advance(job, children, CLUSTER, self.now)
        if step.needs_live_read:
            step = advance(job, replace(children, read_live=True), CLUSTER, self.now)
        assert not step.needs_live_read
        if dies():
            return True
        if step.launch:
            meta = step.launch[-1].body["metadata"]
            assert not self.jobset, "two JobSets at once"
            assert not [pod for pod in self.pods if pod.live], "runs overlap"
            assert meta["name"] not in self.names, "an attempt was made twice"
            self.names.append(meta["name"])
            attempt_spec = meta["annotations"]["slicewright.dev/ticket"]
            self.jobset = JobSet(
                name=meta["name"], uid=meta["name"], owner=job.uid, spec_json=attempt_spec, created=self.now
            )
            self.workload = Workload()
            return True
        before, self.status = self.status, step.status.dump()
        if before.get("phase") in FINAL and before["run"] == self.status["run"]:
            kept = ("phase", "reason", "attempts", "failures", "disruptions", "completionTime")
            assert [before.get(key) for key in kept] == [self.status.get(key) for key in kept], "a final state changed"
        assert len(step.status.attempts) <= KEPT_ATTEMPTS
        assert all(each.outcome for each in step.status.attempts[:-1])
        # A standby that takes over has seen the pods end, but not been told that they were accounted for.
        if step.accounted and self.informed:
            self.pods, self.gone = [replace(pod, accounted=pod.stopped) for pod in self.pods], []
        if step.delete and not dies():
            self.jobset = replace(self.jobset, deleting=True)
        return before != self.status or bool(step.delete)

    def glance(self):
        """The operator looks at a half-finished change, or misses it."""
        self.now += self.random.choice([0, 0, 1])
        for _ in range(self.random.choice([0, 1, 3])):
            self.reconcile()

    def settle(self):
        for _ in range(20):
            if self.jobset and self.jobset.deleting:
                self.stop_pods()
                self.jobset = self.workload = None
                self.pods, self.gone = [], []
            if not self.reconcile(mortal=False):
                return
        pytest.fail(f"it never settles: {self.status}")

    def change(self, index, **fields):
        self.turn += 1
        pod = self.pods[index]
        failed = pod.failed_version or self.turn * ("exit" in fields)
        deleted = pod.deleted_version or self.turn * ("deleted" in fields)
        self.pods[index] = replace(pod, **fields, failed_version=failed, deleted_version=deleted)

    def exit(self, index, code):
        self.change(index, phase="Failed", exit=Exit(container="main", code=code, at=self.now))

    def stop_pods(self):
        for index, pod in enumerate(self.pods):
            if pod.live:
                self.change(index, deleted=pod.deleted or self.now)
                self.exit(index, 143)
        self.gone += [pod for pod in self.pods if pod.deleted and not pod.accounted]
        self.pods = [pod for pod in self.pods if not pod.deleted]

    def peers_fail(self):
        for index in range(1, 4):
            if self.random.random() < 0.5:
                self.exit(index, 1)
                self.glance()

    def in_any_order(self, *effects):
        for effect in self.random.sample(effects, len(effects)):
            if not self.jobset.deleting:
                effect()
                self.glance()

    def set_jobset(self, **fields):
        self.jobset = replace(self.jobset, **fields)

    def start(self):
        self.workload = replace(self.workload, usage={"flavor": 16}, admitted=True, evicted=False)
        self.glance()
        self.set_jobset(suspended=False)
        self.glance()
        self.make_pods()

    def make_pods(self):
        where = {"jobset": self.jobset.name, "restart": self.jobset.restarts}
        self.pods = [Pod(name=f"pod-{n}-{self.turn}", node=f"v6e-4x4-n{n}", **where) for n in range(4)]

    def succeed(self):
        self.pods = [replace(pod, phase="Succeeded") for pod in self.pods]
        self.glance()
        self.set_jobset(result="Completed", ended=self.now)

    def fail_jobset(self):
        self.in_any_order(self.stop_pods, lambda: self.set_jobset(result="Failed", ended=self.now))

    def crash(self):
        self.failures += 1
        self.exit(0, 1)
        self.peers_fail()
        self.fail_jobset()

    def delete_pod(self):
        self.disruptions += 1
        self.change(0, deleted=self.now)
        self.peers_fail()
        self.fail_jobset()

    def evict(self):
        self.disruptions += 1
        self.change(0, disruption="EvictionByEvictionAPI", deleted=self.now)
        self.peers_fail()
        if self.random.random() < 0.5:
            return self.fail_jobset()
        self.in_any_order(self.stop_pods, lambda: self.set_jobset(restarts=self.jobset.restarts + 1))
        self.pods = []
        if self.random.random() < 0.5:
            self.kueue_evicts("NodeFailures")
        else:
            self.make_pods()

    def preempt(self):
        self.disruptions += 1
        self.kueue_evicts("Preempted")

    def kueue_evicts(self, why):
        def mark():
            self.workload = replace(self.workload, evicted=True, eviction=why, evictions=self.workload.evictions + 1)

        self.in_any_order(mark, lambda: self.set_jobset(suspended=True), self.stop_pods)
        self.workload = replace(self.workload, usage={}, admitted=False)

    def edit(self):
        edits = [
            {"suspend": not self.spec.get("suspend")},
            {"ttlSecondsAfterFinished": 1},
            {"capacity": self.random.choice(["Spot", "OnDemand"])},
            {"image": f"image:{self.generation}", "updatePolicy": self.random.choice(["Restart", "WaitForCompletion"])},
        ]
        self.spec |= self.random.choice(edits)
        self.generation += 1
        self.glance()

    def step(self):
        run, phase = self.status.get("run"), self.status.get("phase")
        if self.random.random() < 0.25:
            self.edit()
        elif phase == "Queued":
            self.start()
        elif phase == "Running":
            self.random.choice([self.succeed, self.crash, self.delete_pod, self.evict, self.evict, self.preempt])()
        else:
            self.now += 30
        self.settle()
        if self.status["run"] != run:
            self.failures = self.disruptions = 0


@pytest.mark.parametrize("seed", range(150))
def test_final_is_final_runs_never_overlap_and_each_fault_counts_once(seed):
    life = Life(seed)
    life.settle()
    for _ in range(30):
        life.step()
        assert (life.status.get("failures", 0), life.status.get("disruptions", 0)) == (life.failures, life.disruptions)
        assert life.status["phase"] != "Starting"
        assert life.status["reason"] != "Stopping"
        assert life.status["observedGeneration"] == life.generation
