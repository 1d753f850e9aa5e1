"""What Kueue, JobSet, the Job controller and the garbage collector do, each in one step.

The end-to-end tests check the same faults on the real ones.
"""

from slicewright.api import labels
from slicewright.util.objects import conditions, holds
from slicewright.util.ranges import read_ranges, show_ranges
from slicewright.util.times import stamp
from tests.unit.model.api import is_deleting, name
from tests.unit.scene import condition

TRACKED = {"finalizers": ["batch.kubernetes.io/job-tracking"]}
GRACE = 8


def owned(api, kind, owner):
    uid = owner["metadata"]["uid"]
    return [each for each in api[kind] if any(ref["uid"] == uid for ref in each["metadata"]["ownerReferences"])]


def child_of(owner, kind, called, **metadata):
    owners = [{"kind": owner["kind"], "uid": owner["metadata"]["uid"]}]
    return {"kind": kind, "metadata": {"name": called, "ownerReferences": owners} | metadata, "spec": {}}


def is_live(pod):
    return pod["status"]["phase"] in ("Pending", "Running")


def index_of(pod):
    return int(name(pod).split("-")[-2])


def delete_pod(api, pod):
    grace = GRACE if is_live(pod) else 0
    if not is_deleting(pod):
        api.patch(pod, metadata={"deletionTimestamp": stamp(api.now + grace), "deletionGracePeriodSeconds": grace})


def post_event(api, reason, message, **target):
    event = {"kind": "Event", "metadata": {"name": str(api.number())}, "involvedObject": target}
    api.create(event | {"reason": reason, "message": message})


def is_admitted(workload):
    return holds(conditions(workload), "Admitted") and not holds(conditions(workload), "Finished")


def evict(api, workload, reason):
    if is_admitted(workload) and not holds(conditions(workload), "Evicted"):
        history = workload["status"].get("schedulingStats", {}).get("evictions", [])
        stats = {"schedulingStats": {"evictions": [*history, {"reason": reason, "count": 1}]}}
        api.patch(workload, status=condition("Evicted", reason=reason, at=api.now) | stats)


def kueue(api):
    for jobset in api["JobSet"]:
        if is_deleting(jobset):
            continue
        (workload,) = owned(api, "Workload", jobset) or [api.create(child_of(jobset, "Workload", str(api.number())))]
        found, suspended = conditions(workload), jobset["spec"]["suspend"]
        if jobset["status"].get("terminalState"):
            api.patch(workload, status=condition("Finished"))
        elif holds(found, "Evicted") and not suspended:
            api.patch(jobset, spec={"suspend": True})
        elif holds(found, "Evicted"):
            pods = [pod for job in owned(api, "Job", jobset) for pod in owned(api, "Pod", job)]
            if not any(is_live(pod) and not is_deleting(pod) for pod in pods):
                api.patch(workload, status=condition("Admitted", False, at=api.now))
                api.patch(workload, status=condition("Evicted", False))
        elif not holds(found, "Admitted"):
            api.patch(workload, status=condition("Admitted", at=api.now))
        elif suspended:
            api.patch(jobset, spec={"suspend": False})


def jobset_controller(api):
    for jobset in api["JobSet"]:
        if is_deleting(jobset):
            continue
        (role,), status, jobs = jobset["spec"]["replicatedJobs"], jobset["status"], owned(api, "Job", jobset)
        restart, results = str(status.get("restarts", 0)), [job["status"].get("result") for job in jobs]
        if old := [job for job in jobs if job["metadata"]["labels"][labels.RESTART] != restart]:
            for job in old:
                api.mark_deleted(job)
        elif status.get("terminalState"):
            for job in jobs:
                if not job["status"].get("result"):
                    api.mark_deleted(job)
        elif "PodFailurePolicy" in results:
            api.patch(jobset, status={"restarts": int(restart) + 1})
        elif "BackoffLimitExceeded" in results or results == ["Complete"] * role["replicas"]:
            end = "Failed" if "BackoffLimitExceeded" in results else "Completed"
            api.patch(jobset, status={"terminalState": end} | condition(end, at=api.now))
        else:
            for index in range(role["replicas"]):
                marks = {labels.JOBSET_NAME: name(jobset), labels.RESTART: restart, labels.JOB_INDEX: str(index)}
                new = child_of(jobset, "Job", f"{name(jobset)}-worker-{index}", labels=marks)
                new["metadata"]["labels"][labels.REPLICATED_JOB] = "worker"
                job = api.get("Job", name(new)) or api.create(new | {"spec": role["template"]["spec"]})
                if job["spec"].get("suspend") != (suspended := jobset["spec"]["suspend"]):
                    api.patch(job, spec={"suspend": suspended}, status={"startTime": stamp(api.now)})


def job_controller(api, place):
    """`place` gives a new pod its node and its containers."""
    for job in api["Job"]:
        status, spec, pods = job["status"], job["spec"], owned(api, "Pod", job)
        if status.get("result") or is_deleting(job):
            continue
        done, failure = read_ranges(status.get("completedIndexes", "")), status.get("failure")
        counted = [pod for pod in pods if pod["metadata"].get("finalizers") and not is_live(pod)]
        done |= {index_of(pod) for pod in counted if pod["status"]["phase"] == "Succeeded"}
        if failed := [pod for pod in counted if pod["status"]["phase"] == "Failed"]:
            signs = [each["type"] for each in spec["podFailurePolicy"]["rules"][0]["onPodConditions"]]
            matched = any(holds(conditions(pod), sign) for pod in failed for sign in signs)
            failure = failure or ("PodFailurePolicy" if matched else "BackoffLimitExceeded")
        api.patch(job, status={"completedIndexes": show_ranges(done), "failure": failure})
        active = [pod for pod in pods if is_live(pod) and not is_deleting(pod)]
        for pod in pods if failure else counted + active * spec["suspend"]:
            api.patch(pod, metadata={"finalizers": None})
        for pod in active if failure or spec["suspend"] else ():
            delete_pod(api, pod)
            post_event(api, "SuccessfulDelete", f"Deleted pod: {name(pod)}", name=name(job))
        if (failure or len(done) == spec["completions"]) and not any(map(is_live, pods)):
            api.patch(job, status={"result": failure or "Complete"})
        elif not failure and not spec["suspend"]:
            for index in set(range(spec["completions"])) - done - {index_of(pod) for pod in pods if is_live(pod)}:
                marks = spec["template"]["metadata"]["labels"] | job["metadata"]["labels"]
                place(child_of(job, "Pod", f"{name(job)}-{index}-{api.number():x}", labels=marks, **TRACKED), job)


def garbage_collector(api):
    kinds = ("AcceleratorJob", "JobSet", "Workload", "Job", "Pod")
    solid = {each["metadata"]["uid"] for kind in kinds for each in api[kind] if not is_deleting(each)}
    for kind in kinds[1:]:
        for obj in api[kind]:
            owners = obj["metadata"]["ownerReferences"]
            left = [each for each in owners if each["uid"] in solid]
            if kind == "Pod" and not any(each["kind"] == "Job" for each in left):
                api.patch(obj, metadata={"finalizers": None})
            if left or not owners:
                api.patch(obj, metadata={"ownerReferences": left})
            elif kind == "Pod":
                delete_pod(api, obj)
            else:
                api.mark_deleted(obj)
            if kind != "Pod" and is_deleting(obj) and not any(owned(api, each, obj) for each in kinds[2:]):
                api.remove(obj)
