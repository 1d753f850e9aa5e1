"""One job in a real cache. The test plays Kueue, JobSet and the kubelets, by putting raw objects into the stores."""

import itertools

from slicewright.api import labels
from slicewright.core.job.lifecycle import advance
from slicewright.util.objects import key_of
from slicewright.util.times import stamp
from slicewright.views.history import read_history
from slicewright.views.job import JOBS
from tests.support.objects import V6E_4X4, tpu_queue
from tests.support.snapshots import NOW, cache_of, next_version, nodes_of, put, remove

_suffixes = itertools.count()


def merged(old, patch):
    """Applies a merge patch, except that conditions are merged by their type."""
    result = dict(old)
    for key, value in patch.items():
        if key == "conditions":
            result[key] = list({each["type"]: each for each in [*old.get(key, ()), *value]}.values())
        else:
            result[key] = merged(old.get(key) or {}, value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


def condition(kind, true=True, reason="", message="", at=NOW):
    """Returns a status that holds this one condition."""
    fields = {"type": kind, "status": str(true), "reason": reason, "message": message, "lastTransitionTime": stamp(at)}
    return {"conditions": [fields]}


def node(index=0, pool=V6E_4X4, **patch):
    return merged({"kind": "Node"} | nodes_of(pool)[index], patch)


def their_queue(chips=16, *, node_labels=None, **patch):
    """Returns an administrator's flavor, ClusterQueue and LocalQueue `theirs`. The patch is for the ClusterQueue."""
    flavor, queue, local = tpu_queue("theirs", chips, node_labels=node_labels)
    return [flavor, merged(queue, patch), merged(local, {"metadata": {"namespace": "team"}})]


def priority_class(name, value=1):
    return {"kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": value}


def described(writes):
    return [f"{'create' if each.body else 'patch' if each.patch else 'delete'} {each.resource.kind}" for each in writes]


class Scene:
    """Methods that change something return the scene, so that a table can chain them."""

    def __init__(self, *pools, objects=(), gke=None, cache=None, name="train", namespace="team", **spec):
        self.cache = cache or cache_of(*(pools or [V6E_4X4] * (gke is None)), objects=objects, gke=gke)
        self.key, self.now, self.refused = f"{namespace}/{name}", NOW, None
        self.jobset, self.workload, self.pods = None, None, []
        self.events, self.completed = [], ""  # what the JobSet's Job and the Events remember
        metadata = {"name": name, "namespace": namespace, "uid": f"uid-of-{namespace}-{name}", "generation": 1}
        self.raw_job = {
            "kind": "AcceleratorJob",
            "metadata": metadata | {"creationTimestamp": stamp(NOW)},
            "spec": {"accelerator": "v6e-16", "image": "example.com/train:v1"} | spec,
        }
        self.put(self.raw_job)

    @property
    def job(self):
        return self.cache[JOBS].views[self.key]

    @property
    def status(self):
        return self.job.status()

    @property
    def snapshot(self):
        return self.cache.snapshot(exact=True)

    @property
    def children(self):
        return self.cache.owners.of(self.job)

    def put(self, *objects):
        for obj in objects:
            put(self.cache, obj)
        return self

    def remove(self, *objects):
        for obj in objects:
            remove(self.cache, obj)
        return self

    def wait(self, seconds):
        self.now += seconds
        return self

    def edit(self, **spec):
        generation = self.raw_job["metadata"]["generation"] + 1
        self.raw_job = merged(self.raw_job, {"metadata": {"generation": generation}, "spec": spec})
        return self.put(self.raw_job)

    def add(self, *pools):
        """Adds node pools, with the flavors and the quota that they call for."""
        self.put(*({"kind": "Node"} | each for each in nodes_of(*pools)))
        for _ in range(3):
            self.put(*(write.body for write in self.snapshot.quota.writes if write.body))
        return self

    def uninstall(self, kind):
        self.cache.store_for(kind).set_listed(False)
        return self

    # The operator's part.

    def decide(self):
        """Returns the next step without taking it. The stores are never behind, so a live read finds nothing new."""
        history = None
        for read_live in (False, True, True):
            children = self.cache.owners.of(self.job, read_live=read_live, history=history)
            step = advance(self.job, children, self.snapshot, self.now, self.refused)
            if not step.needs_live_read:
                return step
            history = self.history() if step.needs_history else None
        raise AssertionError("The decision asks for live reads without end.")

    def history(self):
        jobset = self.children.jobset
        marks = {labels.RESTART: str(jobset.restarts), labels.REPLICATED_JOB: "worker", labels.JOB_INDEX: "0"}
        metadata = {"name": f"{jobset.name}-worker-0", "uid": "job", "ownerReferences": [{"uid": jobset.uid}]}
        status = {"startTime": stamp(NOW - 1), "completedIndexes": self.completed}
        return read_history(jobset, [{"metadata": metadata | {"labels": marks}, "status": status}], self.events)

    def restart_operator(self, *, without_jobset=False):
        """Forgets what the watches have shown, and keeps what a listing would."""
        for obj in filter(None, [self.jobset, self.workload, *self.pods]):
            self.cache.store_for(obj["kind"]).drop(key_of(obj), next_version())
        if without_jobset:
            self.jobset, self.workload, self.pods = None, None, []
        return self.put(*filter(None, [self.jobset, self.workload, *self.pods]))

    def launch(self, step):
        *before, last = step.launch
        self.put(*(write.body for write in before))
        created = {"creationTimestamp": stamp(self.now)}
        self.jobset = merged(last.body, {"metadata": created})
        owners = [{"kind": "JobSet", "uid": last.name}]
        metadata = {"name": f"jobset-{last.name}", "namespace": last.namespace, "ownerReferences": owners}
        self.workload = {"kind": "Workload", "metadata": metadata | created, "spec": {}}
        self.put(self.jobset, self.workload)

    def write_status(self, step):
        """Returns whether the status changed."""
        marked = merged(self.raw_job, {"metadata": {"annotations": {labels.ENDED: step.ended or None}}})
        before, self.raw_job = self.raw_job, marked | {"status": step.status.dump()}
        if before != self.raw_job:
            self.put(self.raw_job)
        return before != self.raw_job

    def delete_jobset(self):
        return self.patch_jobset(metadata={"deletionTimestamp": stamp(self.now)})

    def reconcile(self):
        """Takes one step as the controller does, and returns whether anything was written."""
        step = self.decide()
        self.cache.usage.pending.update(self.key, step.entry)
        if step.launch:
            self.launch(step)
            return True
        changed = self.write_status(step)
        if step.delete:
            self.delete_jobset()
        return changed or bool(step.delete)

    def settle(self):
        for _ in range(20):
            if not self.reconcile():
                return self
        raise AssertionError(f"The job never settles: {self.status}")

    # The part of Kueue and JobSet.

    def patch_jobset(self, **patch):
        self.jobset = merged(self.jobset, patch)
        return self.put(self.jobset)

    def patch_workload(self, **patch):
        self.workload = merged(self.workload, patch)
        return self.put(self.workload)

    def turn_down(self, words):
        return self.patch_workload(status=condition("QuotaReserved", False, "Pending", words))

    def reserve(self, **status):
        resolved = self.children.jobset.spec.resolved
        chips = resolved.slices * resolved.hosts_per_slice * resolved.chips_per_host
        resource = labels.TPU_RESOURCE if resolved.topology else labels.GPU_RESOURCE
        assignment = {"flavors": {resource: resolved.flavor}, "resourceUsage": {resource: chips}}
        admission = {"admission": {"podSetAssignments": [assignment]}}
        return self.patch_workload(status=admission | condition("Evicted", False) | status)

    def admit(self):
        self.reserve().patch_workload(status=condition("Admitted", at=self.now))
        return self.patch_jobset(spec={"suspend": False})

    def evict(self, reason):
        history = self.workload["status"].get("schedulingStats", {}).get("evictions", [])
        stats = {"schedulingStats": {"evictions": [*history, {"reason": reason, "count": 1}]}}
        return self.patch_workload(status=condition("Evicted", reason=reason) | stats)

    def requeue(self):
        """Ends an eviction as Kueue does, once the pods have been told to stop."""
        self.patch_jobset(spec={"suspend": True}).stop_pods()
        self.patch_workload(status=condition("Admitted", False) | {"admission": None})
        return self.patch_workload(status=condition("Evicted", False))

    def end_jobset(self, result):
        return self.patch_jobset(status={"terminalState": result} | condition(result, at=self.now))

    def collect(self):
        """Removes the JobSet with its Workload and its pods, as the garbage collector does."""
        self.stop_pods().remove(*self.pods, self.workload, self.jobset)
        self.jobset, self.workload, self.pods = None, None, []
        return self

    def warning(self, reason, message, about=None):
        target = {"namespace": self.job.namespace, "name": about or self.jobset["metadata"]["name"]}
        metadata = {"name": reason.lower(), "namespace": self.job.namespace, "creationTimestamp": stamp(self.now)}
        return {"kind": "Event", "metadata": metadata, "involvedObject": target, "reason": reason, "message": message}

    def warn(self, reason, message, about=None):
        return self.put(self.warning(reason, message, about))

    # The part of the scheduler and the kubelets.

    def create_pods(self, phase="Running", *, bound=True, **status):
        """Creates the workers, and then any head."""
        jobset, snapshot, self.pods = self.children.jobset, self.snapshot, []
        supply = snapshot.inventory.supplies[jobset.spec.resolved.offering]
        hosts = sorted(supply.hosts, key=lambda host: snapshot.usage.busy[host.name])
        for role in reversed(self.jobset["spec"]["replicatedJobs"]):
            job = role["template"]["spec"]
            marks = job["template"]["metadata"]["labels"] | {labels.JOBSET_NAME: jobset.name}
            marks |= {labels.RESTART: str(jobset.restarts), labels.REPLICATED_JOB: role["name"]}
            metadata = {"namespace": self.job.namespace, "labels": marks, "creationTimestamp": stamp(self.now)}
            metadata["ownerReferences"] = [{"kind": "Job", "uid": "job"}]
            for rank in range(role["replicas"] * job["completions"]):
                index, host = divmod(rank, job["completions"])
                name = f"{jobset.name}-{role['name']}-{index}-{host}-{next(_suffixes):05x}"
                spec = {
                    "containers": job["template"]["spec"]["containers"],
                    "nodeName": hosts[rank].name if bound else "",
                }
                pod = {"kind": "Pod", "metadata": metadata | {"name": name}, "spec": spec}
                self.pods.append(pod | {"status": {"phase": phase} | status})
        return self.put(*self.pods)

    def create_unschedulable_pods(self, words="0/4 nodes are available."):
        status = condition("PodScheduled", False, "Unschedulable", words)
        return self.create_pods("Pending", bound=False, **status)

    def create_waiting_pods(self, reason, message=""):
        state = {"waiting": {"reason": reason, "message": message}}
        return self.create_pods("Pending", containerStatuses=[{"name": "main", "image": "train:v1", "state": state}])

    def patch_pod(self, rank, **patch):
        self.pods[rank] = merged(self.pods[rank], patch)
        return self.put(self.pods[rank])

    def exit(self, rank, code, reason="Error"):
        state = {"terminated": {"exitCode": code, "reason": reason, "finishedAt": stamp(self.now)}}
        first = self.pods[rank]["spec"]["containers"][0]["name"]
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [{"name": first, "state": state}]}
        return self.patch_pod(rank, status=status)

    def delete_pod(self, rank):
        grace = 30 if self.pods[rank]["status"]["phase"] in ("Pending", "Running") else 0
        deletion = {"deletionTimestamp": stamp(self.now + grace), "deletionGracePeriodSeconds": grace}
        return self.patch_pod(rank, metadata=deletion)

    def remove_pod(self, rank):
        return self.remove(self.pods.pop(rank))

    def signal(self, rank):
        """Posts the kubelet's Event that it is stopping the program."""
        target = {"name": self.pods[rank]["metadata"]["name"], "fieldPath": "spec.containers{main}"}
        self.events.append({"involvedObject": target, "reason": "Killing", "lastTimestamp": stamp(self.now)})
        return self

    def evict_pod(self, rank):
        return self.patch_pod(rank, status=condition("DisruptionTarget", reason="EvictionByEvictionAPI")).delete_pod(
            rank
        )

    def stop_pods(self):
        """Ends the pods that still run, and removes every pod that was deleted."""
        for rank, pod in enumerate(self.pods):
            if pod["status"]["phase"] in ("Pending", "Running"):
                self.delete_pod(rank).exit(rank, 143)
        deleted = [pod for pod in self.pods if "deletionTimestamp" in pod["metadata"]]
        self.pods = [pod for pod in self.pods if pod not in deleted]
        return self.remove(*deleted)

    # Common beginnings and ends.

    def admitted(self):
        return self.settle().admit().settle()

    def running(self):
        return self.admitted().create_pods().settle()

    def fail_jobset(self):
        return self.stop_pods().end_jobset("Failed")

    def crash(self):
        return self.exit(0, 1).fail_jobset()

    def finish(self):
        for rank in range(len(self.pods)):
            self.exit(rank, 0)
        return self.end_jobset("Completed")
