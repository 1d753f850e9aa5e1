"""The rate at which jobs become JobSets, and the time for one, beside Kubeflow Trainer and the floor."""

import asyncio
import statistics
import sys
import time

import uvloop

from tests.bench import peer
from tests.bench.rig import (
    V6E,
    accelerator_job,
    client,
    cpu_seconds,
    fresh_lab,
    is_queued,
    megabytes,
    plain_jobset,
    settle,
)
from tests.support.objects import V6E_4X4, tpu_queue
from tests.support.snapshots import cache_of, first_step

QUEUE = "held"
SINGLES = 30


def _our_jobset():
    """The JobSet that the operator would make, with no owner."""
    flavor, queue, local = tpu_queue(QUEUE, 16, node_labels=V6E)
    cache = cache_of(V6E_4X4, objects=[flavor, queue, local | {"metadata": {"name": QUEUE, "namespace": "team"}}])
    body = first_step(cache, **accelerator_job("job", queue=QUEUE)["spec"]).launch[-1].body
    return body | {"metadata": {key: body["metadata"][key] for key in ("labels", "annotations")}}


_OURS = _our_jobset()
MAKERS = {
    "floor": lambda name: _OURS | {"metadata": _OURS["metadata"] | {"name": name}},
    "minimal JobSet": lambda name: plain_jobset(name, QUEUE),
    "trainer": peer.train_job,
    "slicewright": lambda name: accelerator_job(name, queue=QUEUE),
}


def run(sizes=(500, 5000), rounds=3, contestants=tuple(MAKERS)):
    """Medians of the rounds. The contestants take turns, so that a slow minute of the machine hits all alike."""
    found = {name: [] for name in contestants}
    for _ in range(rounds):
        for name in contestants:
            found[name].append(_round(name, sizes))
            print(name, found[name][-1], file=sys.stderr, flush=True)
    return {
        name: {key: round(statistics.median(each[key] for each in results), 1) for key in results[0]}
        for name, results in found.items()
    }


def _round(name, sizes):
    with fresh_lab() as cluster:
        cluster.add_pools(V6E_4X4)
        flavor, queue, local = tpu_queue(QUEUE, 16, node_labels=V6E)
        queue["spec"]["stopPolicy"] = "Hold"
        for obj in (flavor, queue, local):
            cluster.create(obj)
        if name == "trainer":
            peer.start(cluster, QUEUE)
        elif name == "slicewright":
            cluster.plane.start_operator()
        result = {"single ms": uvloop.run(_singles(cluster, MAKERS[name]))}
        for size in sizes:
            cluster.namespace = cluster.new_namespace()
            cluster.create(local | {"metadata": {"name": QUEUE}})
            settle(cluster)
            before = cpu_seconds(cluster)
            result |= uvloop.run(_burst(cluster, name, size))
            spent = {key: round((value - before[key]) / size * 1000, 1) for key, value in cpu_seconds(cluster).items()}
            print(f"  {name}, {size} jobs, CPU ms a job: {spent}", file=sys.stderr)
            assert not cluster.list("Pod")
        if process := cluster.plane.processes.get("operator" if name == "slicewright" else name):
            result["MB"], result["peak MB"] = megabytes(process)
        return result


async def _singles(cluster, make):
    times = []
    async with client(cluster) as api:
        events = api.watch("JobSet")
        for n in range(SINGLES + 3):
            name = f"single-{n}x"
            arrival = asyncio.create_task(_arrival(events, name))
            await asyncio.sleep(0.3)  # lets the cluster go quiet again
            began = time.monotonic()
            await api.create(make(name))
            times.append(await arrival - began)
    return round(statistics.median(times[3:]) * 1000, 1)


async def _arrival(events, name):
    async for jobset in events:
        if jobset["metadata"]["name"].startswith(name):
            return time.monotonic()


async def _burst(cluster, name, size):
    async with client(cluster) as api:
        last = asyncio.create_task(api.until("JobSet", size))
        jobs = [MAKERS[name](f"job-{n}") for n in range(size)]
        await asyncio.sleep(0.2)
        began = time.monotonic()
        await api.create_all(jobs)
        result = {f"jobs/s of {size}": round(size / (await last - began), 1)}
        if name == "slicewright":
            result[f"s to Queued of {size}"] = round(await api.until("AcceleratorJob", size, test=is_queued) - began, 1)
    return result
