"""Seeded traces on a mixed fleet, under our queues and under one stripped flavor for each accelerator."""

import random
import re
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import product

from slicewright.lab.api import condition, in_parallel, wait_until
from tests.bench.rig import V6E, fresh_lab, plain_jobset
from tests.support.checks import EXCLUSIVE, GKE, all_active, priority_class
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4, jobset, tpu_queue

FLEET = [
    V6E_2X2 | {"nodes": 4},
    V6E_4X4 | {"count": 2},
    V6E_4X4 | {"name": "v6e-4x8", "topology": "4x8"},
    A3_HIGH | {"nodes": 2},
]
CHIPS = {"google.com/tpu": 80, "nvidia.com/gpu": 16}
H100 = {GKE + "gke-accelerator": "nvidia-h100-80gb"}
# Shape, hosts in a slice, slices, chips on a host, and weight in the draw.
KINDS = [
    ("2x2", 1, 1, 4, 5),
    ("4x4", 4, 1, 4, 4),
    ("4x4", 4, 2, 4, 1),
    ("4x8", 8, 1, 4, 2),
    ("", 1, 1, 2, 2),
    ("", 1, 1, 6, 1),
    ("", 1, 1, 8, 1),
]
JOBS = 30
LONGEST = 600
STRANDED = 4  # seconds admitted without every pod running


@dataclass
class Job:
    name: str
    shape: str
    hosts: int
    slices: int
    chips: int
    arrives: float
    seconds: float
    priority: str
    submitted: bool = False
    admitted: float | None = None
    running: float | None = None
    first_ran: float | None = None
    done: float | None = None
    stranded: bool = False


def run(seeds=(1, 2), stretches=(1, 3)):
    """Each trace is also replayed stretched in time, where the second or two that a start takes count for less."""
    result = {}
    for seed, stretch, name in product(seeds, stretches, ("slicewright", "one flavor")):
        title = f"seed {seed}, x{stretch}, {name}"
        result[title] = _replay(trace(seed, stretch), ours=name == "slicewright")
        print(title, result[title], file=sys.stderr, flush=True)
    return result


def trace(seed, stretch):
    chance, jobs = random.Random(seed), []
    for n, kind in enumerate(chance.choices(KINDS, [kind[-1] for kind in KINDS], k=JOBS)):
        arrives, seconds = stretch * chance.uniform(0, 25), stretch * chance.uniform(4, 10)
        jobs.append(Job(f"job-{n}", *kind[:-1], arrives, seconds, chance.choice(["low"] * 4 + ["high"])))
    return jobs


def _one_flavor_each(cluster):
    for name, marks, resource in (("tpu", V6E, "google.com/tpu"), ("gpu", H100, "nvidia.com/gpu")):
        flavor, queue, local = tpu_queue(name, CHIPS[resource], node_labels=marks)
        (group,) = queue["spec"]["resourceGroups"]
        group["coveredResources"][0] = group["flavors"][0]["resources"][0]["name"] = resource
        queue["spec"]["preemption"] = {"withinClusterQueue": "LowerPriority"}
        for obj in (flavor, queue, local):
            cluster.create(obj)


def _submit(cluster, job, ours):
    if ours:
        size = {"topology": job.shape, "slices": job.slices} if job.shape else {"gpusPerNode": job.chips}
        return cluster.submit(job.name, accelerator="v6e" if job.shape else "h100-80gb", priority=job.priority, **size)
    gpus = {"resources": {"limits": {"nvidia.com/gpu": job.chips}}}
    body = (
        plain_jobset(job.name, "tpu", job.hosts, job.shape)
        if job.shape
        else jobset(job.name, 1, queue="gpu", container=gpus)
    )
    body["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = job.priority
    # Only where it helps: on every job, as gcluster has it, it would make this side look worse.
    body["metadata"]["annotations"] = {EXCLUSIVE: GKE + "gke-nodepool"} if job.hosts > 1 else {}
    body["spec"]["replicatedJobs"][0]["replicas"] = job.slices
    return cluster.create(body)


def _replay(jobs, ours):
    """A job ends when all its pods have run together for its seconds. A preempted one starts over."""
    by_name, preemptions = {job.name: job for job in jobs}, set()
    with fresh_lab() as cluster:
        cluster.add_pools(*FLEET)
        priority_class(cluster, "low", 1)
        priority_class(cluster, "high", 2)
        if ours:
            cluster.plane.start_operator()
            wait_until(lambda: len(cluster.list("ClusterQueue")) == 2 and all_active(cluster), 60, "the queues")
        else:
            _one_flavor_each(cluster)
        began, owners = time.monotonic(), {}
        while (clock := time.monotonic() - began) < LONGEST and not all(job.done for job in jobs):
            for job in jobs:
                if not job.submitted and job.arrives <= clock:
                    job.submitted = bool(_submit(cluster, job, ours))
            pods = [
                pod
                for pod in cluster.list("Pod", fields="status.phase=Running")
                if "deletionTimestamp" not in pod["metadata"]
            ]
            up = Counter(pod["metadata"]["labels"]["slicewright.dev/job"] for pod in pods)
            for workload in cluster.list("Workload"):
                job = by_name[workload["spec"]["podSets"][0]["template"]["metadata"]["labels"]["slicewright.dev/job"]]
                owners[workload["metadata"]["uid"]] = job
                if by := re.search(
                    r"UID: ([-\w]+)", (preempted := condition(workload, "Preempted")).get("message", "")
                ):
                    preemptions |= {(job.name, by[1])} if preempted["status"] == "True" else set()
                if not job.done and _observe(job, workload, up[job.name], clock):
                    names = [
                        pod["metadata"]["name"]
                        for pod in pods
                        if pod["metadata"]["labels"]["slicewright.dev/job"] == job.name
                    ]
                    in_parallel(lambda name: cluster.faults.end_pod(name, 0), names)
            time.sleep(0.2)
    finished = [job for job in jobs if job.done]

    def mean_wait(among):
        return round(statistics.mean((job.first_ran or clock) - job.arrives for job in among), 1)

    useful = sum(job.hosts * job.slices * job.chips * job.seconds for job in finished)
    return {
        "finished": len(finished),
        "s to the end": round(clock),
        "% of chip time busy": round(100 * useful / (sum(CHIPS.values()) * clock)),
        "mean wait s": mean_wait(jobs),
        "mean wait s, high priority": mean_wait(job for job in jobs if job.priority == "high"),
        "admitted and could not start": sum(job.stranded for job in jobs),
        "preemptions": len(preemptions),
        # Evicting a job from one shape frees nothing for a job of another.
        "needless preemptions": sum(
            by in owners and by_name[victim].shape != owners[by].shape for victim, by in preemptions
        ),
    }


def _observe(job, workload, pods_up, clock):
    """Returns whether the job has now run its time."""
    admitted = (
        condition(workload, "Admitted").get("status") == "True"
        and condition(workload, "Evicted").get("status") != "True"
    )
    job.admitted = (job.admitted or clock) if admitted else None
    job.running = (job.running or clock) if admitted and pods_up == job.hosts * job.slices else None
    job.first_ran = job.first_ran or job.running
    job.stranded |= bool(job.admitted and not job.running and clock - job.admitted > STRANDED)
    job.done = clock if job.running and clock - job.running >= job.seconds else None
    return bool(job.done)
