"""An API server in memory, and an operator whose watches lag, drop events and restart."""

import itertools
from collections import defaultdict, deque

from slicewright.api import labels
from slicewright.core.job.lifecycle import advance
from slicewright.util.times import stamp
from slicewright.views.history import read_history
from slicewright.views.job import JOBS
from tests.support.snapshots import NOW, cache_of
from tests.unit.scene import merged

KEY = "team/train"
WATCHED = ("AcceleratorJob", "JobSet", "Workload", "Pod", "Node")


def name(obj):
    return obj["metadata"]["name"]


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


class Api:
    def __init__(self):
        self.now = NOW
        self.objects = defaultdict(dict)
        self.changes = defaultdict(deque)  # by kind: what the operator's watch has yet to deliver
        self._numbers = itertools.count(10**9)

    def __getitem__(self, kind):
        return list(self.objects[kind].values())

    def get(self, kind, called):
        return self.objects[kind].get(called)

    def number(self):
        return next(self._numbers)

    def create(self, obj):
        scope = {} if obj["kind"] == "Node" else {"namespace": "team"}
        born = {"uid": f"uid-{self.number()}", "creationTimestamp": stamp(self.now), "generation": 1}
        return self._store({"status": {}} | merged(obj, {"metadata": scope | born}))

    def patch(self, obj, **patch):
        old = self.objects[obj["kind"]][name(obj)]
        return old if (new := merged(old, patch)) == old else self._store(new)

    def replace(self, obj, **fields):
        return self._store(self.objects[obj["kind"]][name(obj)] | fields)

    def mark_deleted(self, obj):
        if not is_deleting(self.get(obj["kind"], name(obj))):
            self.patch(obj, metadata={"deletionTimestamp": stamp(self.now)})

    def remove(self, obj):
        self._store(self.objects[obj["kind"]][name(obj)], deleted=True)
        del self.objects[obj["kind"]][name(obj)]

    def _store(self, obj, *, deleted=False):
        obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": self.number()}}
        self.objects[obj["kind"]][name(obj)] = obj
        self.changes[obj["kind"]].append((obj, deleted))
        return obj


class Operator:
    """Does what the controller does with each step, and may die before any write."""

    def __init__(self, api, pool, on_status):
        self.api, self.on_status, self.cache = api, on_status, cache_of(pool)
        for kind in WATCHED:
            self.list_again(kind)

    def _read(self, kind):
        store = self.cache.store_for(kind)
        store.sweep(list(store.versions), store.put_all(self.api[kind]), self.api.number())

    def list_again(self, kind):
        self.api.changes[kind].clear()
        self._read(kind)

    def watch(self, kind):
        store, changes = self.cache.store_for(kind), self.api.changes[kind]
        while changes:
            obj, deleted = changes.popleft()
            store.delete(obj) if deleted else store.put(obj, watched=True)

    def _decide(self, job):
        owners, read_live, history = self.cache.owners, False, None
        for _ in range(3):
            children = owners.of(job, read_live=read_live, history=history)
            step = advance(job, children, self.cache.snapshot(exact=True), self.api.now)
            if not step.needs_live_read:
                return step
            self._read("Pod")
            self._read("JobSet")
            read_live, jobset = True, owners.of(job).jobset
            if step.needs_history and jobset:
                history = read_history(jobset, self.api["Job"], self.api["Event"])
        raise AssertionError("The decision asks for live reads without end.")

    def writes(self):
        """Runs one pass, and yields before each of its writes."""
        api, jobs, jobsets = self.api, self.cache[JOBS], self.cache.store_for("JobSet")
        step = self._decide(job := jobs.views[KEY])
        if step.launch:
            yield
            *before, last = step.launch
            for write in before:
                self.cache.store_for(write.resource.kind).put(api.create(write.body))
            jobsets.put(api.get("JobSet", last.name) or api.create(last.body))
            return
        (stored,) = api["AcceleratorJob"]
        if step.ended != job.ended or step.status != job.status():
            if stored["metadata"]["resourceVersion"] != jobs.versions[KEY]:
                jobs.put(stored)
                return
            yield
            jobs.put(api.patch(stored, metadata={"annotations": {labels.ENDED: step.ended or None}}))
            yield
            jobs.put(api.replace(stored, status=step.status.dump()))
            self.on_status(step.status)
        for write in step.upkeep:
            yield
            self._apply(write)
        if step.delete and (found := api.get("JobSet", step.delete.name)):
            yield
            if found["metadata"]["resourceVersion"] == jobsets.versions[f"team/{name(found)}"]:
                api.mark_deleted(found)
            jobsets.put(api.get("JobSet", name(found)))

    def _apply(self, write):
        if not (found := self.api.get(write.resource.kind, write.name)):
            return
        if not write.patch:
            self.api.mark_deleted(found)
        elif added := write.patch["metadata"].get("ownerReferences"):
            owners = {each["uid"]: each for each in [*found["metadata"]["ownerReferences"], *added]}
            self.api.patch(found, metadata={"ownerReferences": list(owners.values())})
        else:
            self.api.patch(found, **write.patch)
