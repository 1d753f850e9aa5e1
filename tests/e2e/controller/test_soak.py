"""Jobs under seeded faults of the API, the operator, pods and nodes, judged by what their programs really did.

`make soak` runs the long form.
"""

import json
import random
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from slicewright.lab.api import ApiError, in_parallel
from slicewright.lab.errors import LabError
from tests.support.checks import CHILDREN, all_active, counts, jobsets_made, lab_pod
from tests.support.cluster import SOAK
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4

SPOT = V6E_2X2 | {"name": "spot", "nodes": 8, "capacity": "Spot"}
CRASH = 5


def api_faults(cluster, chance):
    proxy, plane = cluster.proxy, cluster.plane

    def some():
        return {"method": chance.choice(["WRITE", "WRITE", "GET"]), "times": chance.randint(1, 6)}

    def kind():
        return chance.choice(["acceleratorjobs", "jobsets", "pods", "workloads", "nodes", "clusterqueues", ""])

    def pause():
        cluster.operator.pause()
        cluster.holds(lambda: cluster.operator.running, 1)
        cluster.operator.resume()

    light = [
        lambda: proxy.refuse(429, retry_after=1, **some()),
        lambda: proxy.refuse(500, **some()),
        lambda: proxy.refuse(409, method="WRITE", times=chance.randint(1, 6)),
        lambda: proxy.refuse(401, **some()),
        lambda: proxy.lose_reply(**some()),
        lambda: proxy.drop(**some()),
        lambda: proxy.expire_watches(kind()),
        lambda: proxy.cut_watches(kind()),
        lambda: proxy.silence_watches(kind()),
        cluster.operator.restart,
        pause,
    ]
    return light, [lambda name=name: plane.restart(name) for name in ("apiserver", "kueue", "jobset")]


def hardware_faults(cluster, chance):
    faults = cluster.faults

    def on_a_pod(action, field=("metadata", "name")):
        def fault():
            for pod in chance.sample(pods := cluster.list("Pod", fields="status.phase=Running"), min(len(pods), 2)):
                with suppress(ApiError, LabError):  # the pod may have ended meanwhile
                    action(pod[field[0]][field[1]])

        return fault

    def fill_disk(node):
        faults.fill_disk(node)
        cluster.wait_for(lambda: not cluster.list("Pod", fields=f"spec.nodeName={node},status.phase=Running"))
        faults.repair_node(node)

    def reclaim():
        faults.reclaim_pool("spot")
        faults.restore_pool("spot")

    def unseen(fault):
        def while_away():
            cluster.operator.kill()
            fault()
            cluster.wait_for(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in cluster.list("Pod")))
            cluster.operator.restart()

        return while_away

    node = ("spec", "nodeName")
    watched = [
        on_a_pod(faults.evict_pod),
        on_a_pod(lambda name: cluster.delete("Pod", name)),
        on_a_pod(faults.reboot_node, node),
        on_a_pod(fill_disk, node),
        reclaim,
    ]
    return watched, list(map(unseen, watched))


def truth(cluster):
    """Returns the jobs whose ranks all finished untold, each job's own crashes, and what must never happen."""
    finished, crashes, wrongs = defaultdict(lambda: defaultdict(set)), Counter(), []
    # A pod that is disturbed between its exit and its final phase may look like one that was told to stop.
    told, running, beyond_doubt = set(), {}, defaultdict(lambda: defaultdict(set))
    sizes = {job["metadata"]["name"]: job["status"].get("wantedPods") for job in cluster.list("AcceleratorJob")}
    for line in map(json.loads, cluster.lab.log("programs").read_text().splitlines()):
        pod = line["pod"].partition("/")[2]
        jobset, _, rank = pod.rpartition("-")[0].partition("-worker-")
        job = jobset.rsplit("-", 2)[0]
        if line["step"] == "started":
            wrongs += [f"{pod} ran beside {running[job, rank]}"] if (job, rank) in running else []
            wrongs += [f"{pod} ran finished work"] if sizes[job] in map(len, beyond_doubt[job].values()) else []
            running[job, rank] = pod
            finished[job][jobset].discard(rank)
            beyond_doubt[job][jobset].discard(rank)
        elif line["step"] == "succeeded" and pod not in told:
            beyond_doubt[job][jobset].add(rank)
        elif line["step"] == "signalled":
            told.add(pod)
        elif running.get((job, rank)) == pod:
            del running[job, rank]
            if pod not in told and line.get("code") == 0:
                finished[job][jobset].add(rank)
            crashes[job] += pod not in told and line.get("code") == CRASH
    return {job for job in sizes if sizes[job] in map(len, finished[job].values())}, crashes, wrongs


@pytest.mark.soak
def test_under_seeded_faults_no_job_is_lost_run_twice_or_misjudged(private_lab):
    cluster, chance = private_lab(operator=False), random.Random(9)
    cluster.operator.start("--watch-timeout", "8")
    cluster.add_pools(V6E_2X2 | {"nodes": 16}, SPOT, V6E_4X4 | {"count": 2}, A3_HIGH | {"nodes": 2})
    (light, heavy), (watched, unseen) = api_faults(cluster, chance), hardware_faults(cluster, chance)
    plan = light * 10 + heavy * 3 + watched * 10 + unseen * 6 if SOAK else light[::2] + heavy + watched + unseen[:1]
    chance.shuffle(plan)
    retries = {}
    for fault in plan:
        for _ in range(3 if SOAK else 1):
            name, code = f"job-{len(retries)}", chance.choice([0, 0, 0, CRASH])
            retries[name] = chance.choice([0, 1])
            hardware = chance.choice(["v6e-4"] * 6 + ["v6e-16", "h100-80gb-1", "h100-80gb-2"])
            timing = {"start_seconds": chance.choice([0, 3]), "stop_seconds": chance.choice([0, 3])}
            pod = lab_pod(
                seconds=chance.choice([1, 6]), exit_code=code, stop_exit_code=chance.choice([0, 143]), **timing
            )
            retry = {"maxFailures": retries[name], "backoffSeconds": 1}
            capacity = chance.choice([None, None, "Spot"]) if hardware == "v6e-4" else None
            cluster.submit(name, accelerator=hardware, capacity=capacity, podTemplate=pod, retry=retry)
        fault()
        # Faults overlap with work, but the backlog stays small enough for each to meet jobs in every phase.
        recent = f"job-{max(len(retries) - (9 if SOAK else 2), 0)}"
        cluster.wait_for(lambda recent=recent: cluster.job(recent)["status"].get("attempts"), timeout=240)

    def ended():
        jobs = cluster.list("AcceleratorJob")
        return all(job["status"].get("phase") in ("Succeeded", "Failed") for job in jobs) and jobs

    jobs = {job["metadata"]["name"]: job for job in cluster.wait_for(ended, timeout=1800 if SOAK else 200)}
    finished, crashes, wrongs = truth(cluster)
    for name, job in jobs.items():
        reason, failures = job["status"]["reason"], counts(job)[0]
        blamed = sum(each["reason"] == "ContainerFailed" for each in job["status"]["attempts"])
        right = {
            "Completed": name in finished,
            "ContainerFailed": failures == retries[name] + 1,
            "OutcomeUnknown": True,
        }
        if not right.get(reason) or blamed > crashes[name]:
            wrongs.append(f"{name}: {job['status']['attempts']}")
    reasons, disruptions = (
        Counter(job["status"]["reason"] for job in jobs.values()),
        sum(counts(job)[1] for job in jobs.values()),
    )
    print(
        f"{len(jobs)} jobs, {len(plan)} faults, {disruptions} disruptions, {reasons['OutcomeUnknown']} OutcomeUnknown"
    )
    assert (wrongs, set(jobsets_made(cluster))) == ([], set(retries))
    assert disruptions
    assert reasons["OutcomeUnknown"] <= max(len(jobs) // 20, 2)
    cluster.wait_for(lambda: all_active(cluster))
    in_parallel(lambda name: cluster.delete("AcceleratorJob", name), jobs)
    cluster.wait_for(lambda: not any(cluster.list(kind) for kind in CHILDREN), timeout=900 if SOAK else 120)
