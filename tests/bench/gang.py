"""A job of 1,024 hosts beside the same JobSet submitted by hand, and its restart."""

import asyncio
import statistics
import sys
import time
from functools import partial

import uvloop

from slicewright.lab.api import wait_until
from tests.bench.rig import accelerator_job, client, fresh_lab, settle
from tests.support.checks import all_active

HOSTS = 1024
POOLS = {"name": "v6e", "machineType": "ct6e-standard-4t", "topology": "16x16", "count": HOSTS // 64}
JOB = accelerator_job("big", accelerator="v6e-256", slices=HOSTS // 64, retry={"maxFailures": 1, "backoffSeconds": 0})


def run(rounds=5):
    ours, by_hand = [], []
    for _ in range(rounds):
        result, jobset = _through_the_operator(restarts=not ours)
        ours.append(result)
        by_hand.append(_by_hand(jobset))
        print(result, "by hand:", by_hand[-1], file=sys.stderr, flush=True)
    running = statistics.median(each["s to Running"] for each in ours)
    return ours[0] | {"s to Running": running, "s to running pods, by hand": statistics.median(by_hand)}


def _prepare(cluster):
    cluster.add_pools(POOLS)
    cluster.plane.start_operator()
    wait_until(lambda: all_active(cluster), 60, "the queue")
    settle(cluster)


async def _seconds(cluster, act, kind, count, **filters):
    """Both sides are timed by a watch, since polling would take a share of the cores."""
    async with asyncio.timeout(900), client(cluster) as api:
        began = time.monotonic()
        act()
        return round(await api.until(kind, count, **filters) - began, 1)


def _to_running(cluster, act, **counts):
    wanted = ({"phase": "Running"} | counts).items()
    return uvloop.run(_seconds(cluster, act, "AcceleratorJob", 1, test=lambda job: wanted <= job["status"].items()))


def _through_the_operator(restarts):
    with fresh_lab() as cluster:
        _prepare(cluster)
        result = {"s to Running": _to_running(cluster, partial(cluster.create, JOB))}
        (jobset,) = cluster.jobsets("big")
        if restarts:
            for name, fault, counter in (
                ("an eviction", cluster.faults.evict_pod, "disruptions"),
                ("a failure", cluster.faults.end_pod, "failures"),
            ):
                settle(cluster)
                strike = partial(fault, cluster.pods("big")[0]["metadata"]["name"])
                result[f"s from {name} to Running again"] = _to_running(cluster, strike, **{counter: 1})
        return result, jobset


def _by_hand(jobset):
    """What Kueue added at admission is taken off again."""
    queue = jobset["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]
    pod = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    del pod["spec"]["schedulingGates"], pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"]
    pod["metadata"]["labels"] = {key: value for key, value in pod["metadata"]["labels"].items() if "kueue" not in key}
    metadata = {"name": "big", "labels": {"kueue.x-k8s.io/queue-name": queue}}
    with fresh_lab() as cluster:
        _prepare(cluster)
        cluster.plane.kill("operator")
        cluster.create({"kind": "LocalQueue", "metadata": {"name": queue}, "spec": {"clusterQueue": queue}})
        create = partial(cluster.create, {"kind": "JobSet", "metadata": metadata, "spec": jobset["spec"]})
        return uvloop.run(_seconds(cluster, create, "Pod", HOSTS, fields="status.phase=Running"))
