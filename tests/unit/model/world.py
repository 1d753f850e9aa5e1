"""One job's life under random faults, with every verdict checked against the truth."""

import random

from slicewright.api.status import FINAL
from slicewright.util.objects import conditions, holds
from tests.support.snapshots import nodes_of
from tests.unit.model import controllers
from tests.unit.model.api import WATCHED, Api, Operator, is_deleting, name
from tests.unit.model.controllers import delete_pod, is_live
from tests.unit.model.kubelet import Kubelet
from tests.unit.scene import condition

POOL = {"name": "v6e", "machineType": "ct6e-standard-4t", "topology": "2x4", "count": 4}
FAULTS = []


def fault(method):
    FAULTS.append(method.__name__)
    return method


class World:
    def __init__(self, seed, faults=()):
        self.chance = chance = random.Random(seed)
        self.api, self.log, slices = Api(), [], chance.choice([1, 1, 2])
        self.kubelet = Kubelet(self.api, chance, 2 * slices, self.check_start)
        self.retries = chance.choice([0, 0, 1])
        spec = {"accelerator": "v6e-8", "slices": slices, "image": "v0", "resources": {"requests": {"cpu": 8}}}
        spec["retry"] = {"maxFailures": self.retries, "backoffSeconds": 1}
        self.api.create({"kind": "AcceleratorJob", "metadata": {"name": "train"}, "spec": spec})
        for node in nodes_of(POOL):
            self.api.create(node | {"kind": "Node"})
        self.operator = Operator(self.api, POOL, self.check_status)
        self.faults = faults or chance.sample(FAULTS, chance.randint(1, 3))
        self.outages, self.events_expire = chance.choice([0, 0.05, 0.15]), chance.random() < 0.25
        self.missed_events, self.away_for, self.later = False, 0, []
        self.replaced = set()  # the JobSets of unfinished jobs that the user has replaced

    @property
    def job(self):
        return self.api.get("AcceleratorJob", "train")

    @property
    def runs(self):
        return [run for jobset, runs in self.kubelet.runs.items() if jobset not in self.replaced for run in runs]

    # What must always hold.

    def check_start(self, process):
        others = [self.kubelet.processes[name(pod)] for pod in self.kubelet.working()]
        assert all(each.run is process.run or each.rank != process.rank for each in others), "overlap"
        earlier = [run for run in self.runs if run is not process.run and run.work == process.run.work]
        # A restart by JobSet or Kueue needs no operator, so a disruption excuses one.
        certain = [run for run in earlier if not (run.disrupted or (run.given_up and self.missed_events))]
        assert not any(len(run.finished) == self.kubelet.size for run in certain), "second run of finished work"
        assert sum(run.crashed for run in certain) <= self.retries, "second run of a crashed job"

    def check_status(self, status):
        self.log.append(f"{self.api.now % 1000:.0f} status: {status.phase} {status.reason}: {status.message}")
        if status.phase == "Succeeded":
            work = self.job["spec"]["image"]
            ranks = (
                set().union(*(run.finished for run in runs if run.work == work)) for runs in self.kubelet.runs.values()
            )
            assert self.kubelet.size in map(len, ranks), "false Succeeded"
        for attempt in status.attempts:
            for run in self.kubelet.runs[attempt.job_set][-1:] if attempt.outcome else ():
                run.given_up |= len(run.finished) < self.kubelet.size and not run.crashed
            if attempt.reason == "ContainerFailed":
                assert any(run.crashed for run in self.kubelet.runs[attempt.job_set]), "false blame"
            if attempt.outcome == "Disrupted" and not self.missed_events and attempt.reason == "Evicted":
                assert any(run.disrupted for run in self.kubelet.runs[attempt.job_set]), "needless restart"
            assert attempt.reason != "OutcomeUnknown" or self.missed_events, "needless OutcomeUnknown"
        allowed = ("ContainerFailed", "OutcomeUnknown", "JobSetDeleted", "UnknownAccelerator")
        assert status.phase != "Failed" or status.reason in allowed, "false blame"

    def is_over(self):
        status = self.job["status"]
        idle = not any(map(is_live, self.api["Pod"])) and not any(map(controllers.is_admitted, self.api["Workload"]))
        return (
            idle and status.get("phase") in FINAL and status["observedGeneration"] == self.job["metadata"]["generation"]
        )

    # The passing of time.

    def live(self):
        for _ in range(30):
            if self.chance.random() < 0.15:
                self.log.append(f"{self.api.now % 1000:.0f} fault: {(chosen := self.chance.choice(self.faults))}")
                getattr(self, chosen)()
            self.tick(self.outages)
        for _ in range(200):
            self.tick(0)
            if not (self.later or self.away_for) and self.is_over():
                break
        assert self.is_over(), "the job never ends"
        for _ in range(8):
            self.tick(0)
        return self

    def tick(self, outages):
        api, chance = self.api, self.chance
        api.now += 1
        for entry in [each for each in self.later if each[0] <= api.now]:
            self.later.remove(entry)
            entry[1]()
        # A Job sees a pod's end no sooner than a second after it.
        controllers.job_controller(api, self.kubelet.place)
        if any(holds(conditions(each), "Evicted") for each in api["Workload"]):
            for run in self.runs[-1:]:  # pods may yet be made while an eviction is under way
                run.disrupted |= not run.finished and not run.crashed
        for attempt in self.job["status"].get("attempts", [])[-1:]:
            for run in self.kubelet.runs[attempt["jobSet"]] if attempt.get("outcome") == "Released" else ():
                run.given_up |= not run.started  # or while a JobSet that was given up is being deleted
        actors = [controllers.kueue, controllers.jobset_controller, controllers.garbage_collector]
        for actor in chance.sample(actors, len(actors)):
            if chance.random() < 0.8:
                actor(api)
        self.kubelet.step()
        self.operate(outages)

    def operate(self, outages):
        api, chance = self.api, self.chance
        if self.away_for:
            self.away_for -= 1
            if self.away_for:
                return
            self.log.append(f"{api.now % 1000:.0f} the operator is back")
            api.objects["Event"] = {} if self.events_expire else api.objects["Event"]
            self.operator = Operator(api, POOL, self.check_status)
        for kind in WATCHED:
            if chance.random() < outages / 3:
                self.log.append(f"{api.now % 1000:.0f} dropped events of {kind}")
                self.missed_events = True
                self.operator.list_again(kind)
            elif chance.random() < 0.8:
                self.operator.watch(kind)
            elif kind in ("Pod", "JobSet") and api.changes[kind]:
                self.missed_events = True  # a live read may overtake the watch
        for _ in self.operator.writes():
            if chance.random() < outages / 2:
                return self.go_away()
        if chance.random() < outages:
            self.go_away()

    def go_away(self):
        self.log.append(f"{self.api.now % 1000:.0f} the operator goes")
        self.away_for, self.missed_events = self.chance.choice([1, 6, 12, 25]), True

    def after(self, seconds, action):
        self.later.append((self.api.now + seconds, action))

    # The faults.

    def victim(self, phase="Running", *, disrupted=True):
        pods = [pod for pod in self.api["Pod"] if pod["status"]["phase"] == phase and not is_deleting(pod)]
        pods = [pod for pod in pods if self.kubelet.processes[name(pod)].stop is None]
        if pod := self.chance.choice(pods) if pods else None:
            self.kubelet.processes[name(pod)].run.disrupted |= disrupted
        return pod

    def mark(self, pod, kind, reason, true=True):
        if self.api.get("Pod", name(pod)):
            self.api.patch(pod, status=condition(kind, true, reason, at=self.api.now))

    def edit(self, **spec):
        self.api.patch(self.job, spec=spec, metadata={"generation": self.job["metadata"]["generation"] + 1})

    def remove_node(self, called):
        """Its pods go a little later, and then a new node comes."""
        api = self.api
        if not (node := api.get("Node", called)):
            return
        api.remove(node)
        for pod in self._pods_on(called):
            process = self.kubelet.processes[name(pod)]
            process.run.disrupted |= is_live(pod)
            if is_live(pod):
                gone = condition("DisruptionTarget", reason="DeletionByPodGC", at=api.now)
                self.kubelet.end(pod, gone | {"phase": "Failed"})
        self.after(self.chance.choice([1, 4, 9]), lambda: [delete_pod(api, pod) for pod in self._pods_on(called)])
        self.after(10, lambda: api.create(node))

    def _pods_on(self, node):
        return [pod for pod in self.api["Pod"] if pod["spec"]["nodeName"] == node]

    @fault
    def crash(self):
        if (pod := self.victim(disrupted=False)) and not (process := self.kubelet.processes[name(pod)]).main:
            process.run.crashed = True
            # A crash in a gang that came back without some ranks is not the program's fault.
            process.run.disrupted |= len(process.run.started) < self.kubelet.size and len(self.runs) > 1
            self.kubelet.exit(pod, 7)
            if self.chance.random() < 0.5:
                self.after(self.chance.choice([1, 3]), self.chance.choice([self.scale_down, self.suspend]))

    @fault
    def delete(self):
        if pod := self.victim():
            delete_pod(self.api, pod)

    @fault
    def drain(self):
        if pod := self.victim():
            self.mark(pod, "DisruptionTarget", "EvictionByEvictionAPI")
            delete_pod(self.api, pod)

    @fault
    def call_off_an_eviction(self):
        if pod := self.victim(disrupted=False):
            self.kubelet.processes[name(pod)].left += 4
            self.mark(pod, "DisruptionTarget", "EvictionByEvictionAPI")
            self.after(3, lambda: self.mark(pod, "DisruptionTarget", "", true=False))

    @fault
    def reclaim_spot(self):
        if pod := self.victim():
            self.kubelet.shut_down(pod)
            self.after(7, lambda: self.remove_node(pod["spec"]["nodeName"]))

    @fault
    def lose_a_node(self):
        if pod := self.victim():
            self.remove_node(pod["spec"]["nodeName"])

    @fault
    def scale_down(self):
        for node in {pod["spec"]["nodeName"] for pod in self.api["Pod"]}:
            if not any(map(is_live, self._pods_on(node))):
                self.remove_node(node)

    @fault
    def reboot(self):
        if pod := self.victim():
            self.kubelet.end(pod, {"phase": "Failed"}, 255, "Unknown")

    @fault
    def reject(self):
        if pod := self.victim("Pending"):
            message = "Pod was rejected: The node had condition: [DiskPressure]. "
            self.kubelet.end(pod, {"phase": "Failed", "reason": "Evicted", "message": message})

    @fault
    def kueue_fails_a_pod(self):
        if pod := self.victim("Pending"):
            self.kubelet.end(pod, {"phase": "Failed"} | condition("TerminatedByKueue", reason="UnschedulableOnNode"))

    @fault
    def preempt(self):
        for workload in self.api["Workload"]:
            if controllers.is_admitted(workload) and not holds(conditions(workload), "Evicted"):
                controllers.evict(self.api, workload, self.chance.choice(["Preempted", "NodeFailures"]))
                for run in self.runs[-1:]:
                    run.disrupted |= len(run.finished) < self.kubelet.size or self.kubelet.has_sidecar

    @fault
    def suspend(self):
        self.edit(suspend=True)
        self.after(self.chance.choice([1, 5]), lambda: self.edit(suspend=None))

    @fault
    def edit_the_work(self):
        self.edit(image=f"v{self.api.number()}", updatePolicy=self.chance.choice(["Restart", "WaitForCompletion"]))

    @fault
    def mistype_and_revert(self):
        if self.job["status"].get("phase") not in FINAL:
            self.retries += 2  # a new run has all its retries again
        self.edit(accelerator="abacus")
        self.after(self.chance.choice([1, 5]), lambda: self.edit(accelerator="v6e-8"))

    @fault
    def respell(self):
        self.edit(resources={"requests": {"cpu": self.chance.choice(["8", "8000m"])}}, podTemplate={"metadata": {}})

    @fault
    def change_the_hash_recipe(self):
        status = self.job["status"]
        current = status.get("observedGeneration") == self.job["metadata"]["generation"]
        if current and status["phase"] == "Succeeded" and not self.away_for:
            self.api.patch(self.job, status={"record": {"work": "other", "place": "other"}})
            self.operator.list_again("AcceleratorJob")
            for _ in self.operator.writes():
                pass

    @fault
    def delete_the_jobset(self):
        # A JobSet that no status has ever mentioned leaves no trace.
        for jobset in self.api["JobSet"]:
            if name(jobset) == self.job["status"].get("jobSet"):
                self.api.remove(jobset)
                for run in self.kubelet.runs[name(jobset)]:
                    run.disrupted |= run.given_up

    @fault
    def restore_from_backup(self):
        saved = self.job
        if saved["status"].get("reason") not in ("Completed", "ContainerFailed", "OutcomeUnknown"):
            # Whoever replaces a job that has not ended asks for a new run, but not for two at once.
            self.replaced.update(map(name, self.api["JobSet"]), self.kubelet.runs)
        self.api.remove(saved)
        self.api.create(saved | {"status": {}})
