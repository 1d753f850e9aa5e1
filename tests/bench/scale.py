"""The operator beside 5,000 nodes and 10,000 jobs, and beside a tenth of that."""

import asyncio
import sys
import time

import psutil
import uvloop

from slicewright.lab.api import in_parallel, wait_until
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.nodes import build_node, now, ready_condition
from tests.bench.rig import accelerator_job, client, fresh_lab, is_queued, megabytes, settle
from tests.support.checks import quotas
from tests.support.objects import V6E_4X4
from tests.support.ports import Port

QUEUE = "slicewright-tpu-v6e-slice"
IDLE_SECONDS = 75
_PRESSURES = (
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
    "KernelDeadlock",
    "ReadonlyFilesystem",
)


def run(sizes=((500, 1000), (5000, 10_000))):
    return {f"{nodes} nodes, {jobs} jobs": _measure(nodes, jobs) for nodes, jobs in sizes}


def real_sized(node):
    """About 12 KB, as on GKE: the kubelet lists up to 50 images."""
    names = ([f"example.com/team/image-{n}@sha256:{n:064}", f"example.com/team/image-{n}:v1.{n}"] for n in range(50))
    node["status"]["images"] = [{"names": each, "sizeBytes": 123_456_789} for each in names]
    node["status"]["conditions"] += [
        ready_condition("False", f"No{name}", "all is well") | {"type": name} for name in _PRESSURES
    ]
    return node


def _measure(nodes, jobs):
    result = {}

    def note(name, value):
        result[name] = round(value, 2)
        print(f"  {nodes} nodes, {name}: {result[name]}", file=sys.stderr, flush=True)

    with fresh_lab() as cluster:
        pools = parse_fleet({"pools": [V6E_4X4 | {"count": nodes // 4}]}).node_pools()
        in_parallel(cluster.ensure, [real_sized(build_node(pool, n)) for pool in pools for n in range(4)])
        port = Port()
        cluster.plane.start_operator(port.flags)
        operator = cluster.plane.processes["operator"]
        wait_until(lambda: sum(quotas(cluster).values()) == nodes * 4, 120, "quota")
        cluster.patch("ClusterQueue", QUEUE, {"spec": {"stopPolicy": "Hold"}})
        settle(cluster)
        uvloop.run(_burst(cluster, jobs, note))
        settle(cluster, 1800)
        note("operator CPU s", sum(psutil.Process(operator.pid).cpu_times()[:2]))
        note("MB", megabytes(operator)[1])

        passes = _passes(port)
        beat = {"conditions": [ready_condition() | {"lastHeartbeatTime": now()}]}
        in_parallel(lambda pool: cluster.patch_status("Node", f"{pool.name}-n0", beat), pools[:100])
        settle(cluster)
        note("reconciles after 100 heartbeats", _passes(port) - passes)

        began = time.monotonic()
        cluster.delete("Node", f"{pools[0].name}-n0")
        wait_until(lambda: sum(quotas(cluster).values()) == nodes * 4 - 16, 60, "quota", 0.02)
        note("s from a node's loss to quota", time.monotonic() - began)
        settle(cluster)

        operator.kill()
        note("s from a restart to a new job's JobSet", uvloop.run(_restart(cluster, operator)))
        settle(cluster)
        note("MB after a restart", megabytes(operator)[1])
        operator.kill()

        # Once more through the proxy, which records every request.
        cluster.operator.start(*port.flags, wait=False)
        cluster.operator.wait_ready(300)
        wait_until(lambda: _passes(port) > jobs, 300, "a pass over every job", 1)
        note("writes after a restart", len(cluster.proxy.writes()))
        cluster.proxy.forget()
        time.sleep(IDLE_SECONDS)
        note("idle requests but watches", len(cluster.proxy.seen(watch=False)))
    return result


def _passes(port):
    return port.metric("reconcile_seconds_count")


async def _burst(cluster, jobs, note):
    other = cluster.new_namespace()
    async with client(cluster) as api:
        last = asyncio.create_task(api.until("JobSet", jobs))
        began = time.monotonic()
        await api.create_all(accelerator_job(f"job-{n}") for n in range(jobs))
        # All are submitted, and many still lack a JobSet or a status.
        asked = time.monotonic()
        await api.create(accelerator_job("lone"), other)
        note(
            "s to Queued for a job in another namespace", await api.until("AcceleratorJob", 1, other, is_queued) - asked
        )
        note("s to the last JobSet", await last - began)
        note("s to the last Queued", await api.until("AcceleratorJob", jobs, test=is_queued) - began)


async def _restart(cluster, operator):
    namespace = cluster.new_namespace()
    async with client(cluster) as api:
        began = time.monotonic()
        operator.start()
        await api.create(accelerator_job("new"), namespace)
        return await api.until("JobSet", 1, namespace) - began
