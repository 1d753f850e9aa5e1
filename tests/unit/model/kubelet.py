"""Runs the pods' programs, and keeps the truth about what each of them did."""

from collections import defaultdict
from dataclasses import dataclass, field

from slicewright.api import labels
from slicewright.util.objects import conditions, holds
from slicewright.util.times import stamp
from tests.unit.model.api import is_deleting, name
from tests.unit.model.controllers import is_live, post_event
from tests.unit.scene import condition


@dataclass
class Run:
    """The truth about one start of a gang."""

    work: str
    started: set = field(default_factory=set)
    finished: set = field(default_factory=set)  # ranks that exited 0 without being told to stop
    broken: bool = False  # a rank has left early, so the others can never finish
    crashed: bool = False  # through the program's own fault
    disrupted: bool = False
    given_up: bool = False  # the operator decided to stop it while it still worked


@dataclass
class Process:
    run: Run
    rank: str
    left: int  # seconds of work
    stop: int | None = None  # seconds until it has stopped, once it has been told to
    last_words: dict = field(default_factory=dict)  # what the kubelet adds to the final status
    main: dict | None = None  # its last state


class Kubelet:
    def __init__(self, api, chance, size, on_start):
        self.api, self.chance, self.size, self.on_start = api, chance, size, on_start
        self.saves, self.has_sidecar = chance.random() < 0.6, chance.random() < 0.2
        self.peers_crash, self.stop_seconds = chance.random() < 0.6, chance.choice([0, 1, 5])
        self.processes, self.runs = {}, defaultdict(list)  # by pod name, and by JobSet name
        self._run_of = {}

    def place(self, pod, job):
        api, marks = self.api, pod["metadata"]["labels"]
        taken = {each["spec"]["nodeName"] for each in api["Pod"] if is_live(each)}
        if not (free := [name(node) for node in api["Node"] if name(node) not in taken]):
            return
        (main,) = job["spec"]["template"]["spec"]["containers"]
        containers = [main] + [{"name": "injected"}] * self.has_sidecar
        spec = {"containers": containers, "nodeName": self.chance.choice(free), "terminationGracePeriodSeconds": 8}
        api.create(pod | {"spec": spec, "status": {"phase": "Pending"}})
        key = (marks[labels.JOBSET_NAME], marks[labels.RESTART], job["status"]["startTime"])
        if key not in self._run_of:
            self._run_of[key] = Run(main["image"])
            self.runs[key[0]].append(self._run_of[key])
        rank = name(pod).rpartition("-")[0].partition("-worker-")[2]
        self.processes[name(pod)] = Process(self._run_of[key], rank, self.chance.choice([2, 4, 4, 12]))

    def working(self):
        pods = (pod for pod in self.api["Pod"] if pod["status"]["phase"] == "Running")
        return [pod for pod in pods if not self.processes[name(pod)].main]

    def step(self):
        for pod in self.api["Pod"]:
            process = self.processes[name(pod)]
            if not is_live(pod):
                self._clean_up(pod)
            elif process.stop is not None or is_deleting(pod) or "activeDeadlineSeconds" in pod["spec"]:
                self.stop(pod, {} if is_deleting(pod) else {"phase": "Failed", "reason": "DeadlineExceeded"})
            elif pod["status"]["phase"] == "Pending":
                if self.chance.random() < 0.7:
                    self.on_start(process)
                    process.run.started.add(process.rank)
                    self._report(pod, {"running": {}}, {"running": {}}, {"phase": "Running"})
            elif not process.main:
                self._work(pod, process)

    def _work(self, pod, process):
        run = process.run
        if run.broken:
            if self.peers_crash and self.chance.random() < 0.5:
                self.exit(pod, 1)
        elif len(run.started) == self.size:
            process.left -= 1
            if process.left <= 0:
                run.finished.add(process.rank)
                self.exit(pod, 0)

    def _clean_up(self, pod):
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            self.api.patch(pod, metadata={"deletionTimestamp": stamp(self.api.now), "deletionGracePeriodSeconds": 0})
        elif is_deleting(pod) and not pod["metadata"].get("finalizers"):
            self.api.remove(pod)

    def _ended(self, code, reason="Error"):
        return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": stamp(self.api.now)}}

    def _report(self, pod, main, sidecar, status):
        states = [{"name": "main", "state": main}] + [{"name": "injected", "state": sidecar}] * self.has_sidecar
        self.api.patch(pod, status={"containerStatuses": states} | status)

    def exit(self, pod, code):
        process = self.processes[name(pod)]
        process.run.disrupted |= any(holds(conditions(each), "DisruptionTarget") for each in self.api["Pod"])
        process.main, process.run.broken = self._ended(code), process.run.broken or code != 0
        phase = "Running" if self.has_sidecar else "Failed" if code else "Succeeded"
        self._report(pod, process.main, {"running": {}}, {"phase": phase})

    def stop(self, pod, last_words):
        """Sends SIGTERM, or goes on waiting for the containers to end."""
        process = self.processes[name(pod)]
        if pod["status"]["phase"] == "Pending":
            self.end(pod, last_words | {"phase": "Failed"}, reason="ContainerStatusUnknown")
            return
        if process.stop is None:
            process.stop, process.last_words = self.chance.randint(0, self.stop_seconds) + 1, last_words
            if not process.main:
                process.run.broken = True
                post_event(self.api, "Killing", "Stopping", name=name(pod), fieldPath="spec.containers{main}")
            return
        process.stop -= 1
        if process.stop <= 0:
            process.main = process.main or self._ended(0 if self.saves else 143)
            phase = "Failed" if process.main["terminated"]["exitCode"] else "Succeeded"
            self._report(pod, process.main, self._ended(0), {"phase": phase} | process.last_words)

    def shut_down(self, pod):
        self.stop(pod, condition("DisruptionTarget", reason="TerminationByKubelet", at=self.api.now))

    def end(self, pod, status, code=137, reason=None):
        """Ends a pod at once. Without a reason, nothing is reported of its containers."""
        process = self.processes[name(pod)]
        process.run.broken |= not process.main
        process.main = process.main or self._ended(code, reason)
        if reason:
            self._report(pod, process.main, self._ended(code, reason), status)
        else:
            self.api.patch(pod, status=status)
