"""The life cycle under random orders of events.

Raw objects go through the real stores and indexes. What Kueue and JobSet really do is tested on the lab; here their
effects arrive in any order, and the operator may die before any write.
"""

import random
from collections import Counter
from functools import cache
from itertools import pairwise

import pytest

from slicewright.api.hardware import Capacity
from slicewright.api.status import FINAL, KEPT_ATTEMPTS
from slicewright.core.job.states import JobState
from tests.support.objects import V6E_4X4
from tests.support.snapshots import autoscaled, gke_of
from tests.unit.scene import Scene, condition

SEEDS = range(45)
SPOT = V6E_4X4 | {"name": "spot", "capacity": "Spot"}
GKE = gke_of(autoscaled("spot", capacity=Capacity.SPOT))

# Where a handler can take a job within one pass.
WITHIN_A_PASS = {
    "Waiting": "Failed",
    "Queued": "Draining BackingOff Failed",
    "Provisioning": "Draining BackingOff Failed",
    "Starting": "Draining BackingOff Failed",
    "Running": "Failed",
    "Stopping": "Failed",
    "BackingOff": "Failed",
    "Draining": "Failed",
    "Suspended": "Failed",
}
# Where the next pass can find it. The operator may have missed states that an attempt went through meanwhile.
ATTEMPT_ENDS = "Stopping BackingOff Draining Suspended Succeeded Failed"
BETWEEN_PASSES = {
    "Waiting": "Queued Provisioning Starting Running Draining Suspended",
    "Queued": f"Provisioning Starting Running {ATTEMPT_ENDS}",
    "Provisioning": f"Queued Starting Running {ATTEMPT_ENDS}",
    "Starting": f"Queued Provisioning Running {ATTEMPT_ENDS}",
    "Running": f"Queued Starting {ATTEMPT_ENDS}",
    "Stopping": f"Queued Provisioning Starting Running {ATTEMPT_ENDS}",
    "BackingOff": "Draining Waiting Suspended",
    # An attempt that was released for a move is opened again if its JobSet turns out not to be suspended.
    "Draining": "Waiting Suspended Queued",
    "Suspended": "BackingOff Draining Waiting",
    "Succeeded": "Draining Waiting Suspended",
    "Failed": "Draining Waiting Suspended",
}


class Life(Scene):
    def __init__(self, seed):
        self.random = random.Random(seed)
        super().__init__(V6E_4X4, SPOT, gke=GKE, retry={"maxFailures": self.random.randint(0, 3), "backoffSeconds": 2})
        self.names, self.passes, self.outcomes = [], [], Counter()
        self.failures = self.disruptions = 0

    def reconcile(self, *, mortal=False):
        def dies():
            return mortal and self.random.random() < 0.25

        if not mortal and self.jobset and self.is_deleting:
            self.collect()
        step = self.decide()
        if dies():
            return True
        self.passes.append(step.states)
        if step.launch:
            assert not self.jobset, "two JobSets at once"
            assert not self.pods, "runs overlap"
            assert step.launch[-1].name not in self.names, "an attempt was made twice"
            self.names.append(step.launch[-1].name)
            self.launch(step)
            return True
        before, after = self.status, step.status
        if before.phase in FINAL and before.run == after.run:
            kept = {"phase", "reason", "attempts", "failures", "disruptions", "completion_time"}
            assert before.model_dump(include=kept) == after.model_dump(include=kept), "a final state changed"
        assert len(after.attempts) <= KEPT_ATTEMPTS
        assert all(each.outcome for each in after.attempts[:-1])
        changed = self.write_status(step)
        if step.delete and not dies():
            self.delete_jobset()
        return changed or bool(step.delete)

    @property
    def is_deleting(self):
        return "deletionTimestamp" in self.jobset["metadata"]

    def glance(self):
        """The operator looks at a half-finished change, or misses it."""
        self.wait(self.random.choice([0, 0, 1]))
        for _ in range(self.random.choice([0, 1, 3])):
            self.reconcile(mortal=True)
        return self

    def in_any_order(self, *effects):
        for effect in self.random.sample(effects, len(effects)):
            if not self.is_deleting:
                effect()
                self.glance()

    def peers_fail(self):
        for rank in range(1, 4):
            if self.random.random() < 0.5:
                self.exit(rank, 1).glance()

    def jobset_fails(self):
        self.in_any_order(self.stop_pods, lambda: self.end_jobset("Failed"))

    def kueue_evicts(self, why):
        self.in_any_order(lambda: self.evict(why), lambda: self.patch_jobset(spec={"suspend": True}), self.stop_pods)
        self.patch_workload(status=condition("Admitted", False) | {"admission": None})

    def starts(self):
        self.wait(1).reserve().patch_workload(status=condition("Admitted", at=self.now))
        self.glance().remove(*self.pods).patch_jobset(spec={"suspend": False}).glance()
        self.create_unschedulable_pods().glance()
        hosts = self.snapshot.inventory.supplies[self.status.resolved.offering].hosts
        for rank, host in enumerate(hosts):
            self.patch_pod(rank, spec={"nodeName": host.name}, status={"phase": "Running"})
        assert self.settle().status.phase == "Running"

    def succeeds(self):
        for rank in range(4):
            self.exit(rank, 0)
        self.glance().end_jobset("Completed").settle()
        # An edit that waited for the pods starts the next run at once.
        assert [each.outcome for each in self.status.attempts if each.outcome][-1] == "Succeeded"

    def crashes(self):
        self.failures += 1
        self.exit(0, 1).peers_fail()
        self.jobset_fails()

    def loses_a_pod(self):
        self.disruptions += 1
        self.delete_pod(0).peers_fail()
        self.jobset_fails()

    def is_evicted(self):
        self.disruptions += 1
        self.evict_pod(0).peers_fail()
        if self.random.random() < 0.5:
            return self.jobset_fails()
        restarts = {"restarts": self.children.jobset.restarts + 1}
        self.in_any_order(self.stop_pods, lambda: self.patch_jobset(status=restarts))
        self.stop_pods().remove(*self.pods)
        self.pods = []
        if self.random.random() < 0.5:
            self.kueue_evicts("NodeFailures")
        elif not self.is_deleting:
            self.create_pods()

    def is_preempted(self):
        self.disruptions += 1
        self.kueue_evicts("Preempted")

    def is_edited(self):
        policy = self.random.choice(["Restart", "WaitForCompletion"])
        edits = [
            {"suspend": not self.job.spec.suspend},
            {"ttlSecondsAfterFinished": 1},
            {"capacity": self.random.choice(["Spot", "OnDemand"])},
            {"image": f"image:{self.job.generation}", "updatePolicy": policy},
        ]
        self.edit(**self.random.choice(edits)).glance()

    def step(self):
        run, phase = self.status.run, self.status.phase
        if self.random.random() < (0.6 if phase in (*FINAL, "Suspended") else 0.2):
            self.is_edited()
        elif phase == "Queued":
            self.starts()
        elif phase == "Running":
            ends = [self.succeeds, self.crashes, self.loses_a_pod, self.is_evicted, self.is_evicted, self.is_preempted]
            self.random.choice(ends)()
        else:
            self.wait(30)
        if self.settle().status.run != run:
            self.failures = self.disruptions = 0
        self.outcomes[self.status.phase] += self.status.phase != phase


@cache
def lived(seed):
    """Returns the states of each pass that took effect, and how often the job came to rest in each phase."""
    life = Life(seed).settle()
    for _ in range(25):
        life.step()
        status = life.status
        assert (status.failures, status.disruptions) == (life.failures, life.disruptions)
        assert status.phase != "Starting"
        assert status.reason != "Stopping"
        assert status.observed_generation == life.job.generation
    return life.passes, life.outcomes


def illegal(transitions, legal):
    return {(old, new) for old, new in transitions if old != new and new not in legal.get(old, "").split()}


@pytest.mark.parametrize("seed", SEEDS)
def test_final_is_final_runs_never_overlap_and_each_fault_counts_once(seed):
    passes, _ = lived(seed)
    assert not illegal((pair for states in passes for pair in pairwise(states)), WITHIN_A_PASS)
    assert not illegal(((old[-1], new[0]) for old, new in pairwise(passes)), BETWEEN_PASSES)


def test_the_random_lives_run_finish_and_reach_every_state():
    lives = [lived(seed) for seed in SEEDS]
    outcomes = sum((outcomes for _, outcomes in lives), Counter())
    assert outcomes["Running"] >= 3 * len(SEEDS)
    assert outcomes["Succeeded"] >= 15
    assert outcomes["Failed"] >= 5
    assert {state for passes, _ in lives for states in passes for state in states} == set(JobState)
