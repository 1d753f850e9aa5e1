"""Writes down what each simulated pod's program does, so that a test can check a job's verdict against the truth."""

import json
from pathlib import Path

from slicewright.lab.api import Object, condition
from slicewright.lab.simulated.status import containers_of


class Journal:
    """Each line has a pod and a step: `started`, `signalled`, `exited` with a code, `succeeded` or `gone`.

    A pod has `succeeded` if it reached that phase before anything disturbed it.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("a", encoding="utf-8", buffering=1)
        self._states: dict[str, str] = {}  # by the pod's uid

    def observe(self, pod: Object, *, gone: bool) -> None:
        uid, first = pod["metadata"]["uid"], pod["spec"]["containers"][0]["name"]
        state = containers_of(pod)[first]["state"]
        if "running" in state and uid not in self._states:
            self._states[uid] = "running"
            self.write(pod, "started")
        if "terminated" in state and self._states.get(uid) == "running":
            self._states[uid] = "terminated"
            self.write(pod, "exited", code=state["terminated"]["exitCode"])
        disturbed = "deletionTimestamp" in pod["metadata"] or condition(pod, "DisruptionTarget")
        if pod["status"]["phase"] == "Succeeded" and self._states.get(uid) == "terminated" and not disturbed:
            self._states[uid] = "succeeded"
            self.write(pod, "succeeded")
        if gone and self._states.pop(uid, ""):
            self.write(pod, "gone")

    def write(self, pod: Object, step: str, **details: object) -> None:
        meta = pod["metadata"]
        if meta["namespace"] != "kube-system":
            print(json.dumps({"pod": f"{meta['namespace']}/{meta['name']}", "step": step} | details), file=self._file)
