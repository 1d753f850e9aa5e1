"""A fresh lab for each measurement, and a client quick enough not to be what is measured."""

import asyncio
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import orjson
import psutil

from slicewright.lab.fleet import Fleet
from slicewright.lab.layout import LabDir
from slicewright.lab.plane import ControlPlane, Options
from tests.support.cluster import IMAGE, Cluster
from tests.support.objects import jobset
from tests.support.operator import Operator

CONNECTIONS = 16
V6E = {"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"}
# What is timed is the controllers' work, so pods and nodes take no time of their own.
_BARE = Fleet(system_pods=False, pod_start_seconds=0, pod_stop_seconds=0, boot_seconds=0)
_METADATA = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


@contextmanager
def fresh_lab(**options):
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        plane = ControlPlane(LabDir(Path(folder)), Options(fleet=_BARE, **options))
        plane.start()
        operator = Operator(plane.dir)
        try:
            yield Cluster(plane.dir, operator, plane)
        finally:
            operator.close()
            plane.stop()


def megabytes(process):
    """Resident memory now and at its peak."""
    fields = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return tuple(round(int(fields[name].split()[0]) / 1024) for name in ("VmRSS", "VmHWM"))


def cpu_seconds(cluster):
    found = {
        name: psutil.Process(each.pid).cpu_times() for name, each in cluster.plane.processes.items() if each.running
    }
    return {name: times.user + times.system for name, times in found.items()}


def settle(cluster, timeout=600):
    """Returns when the lab's programs together use under a fifth of a core."""
    deadline, before = time.monotonic() + timeout, sum(cpu_seconds(cluster).values())
    while time.monotonic() < deadline:
        time.sleep(1)
        now = sum(cpu_seconds(cluster).values())
        if now - before < 0.2:
            return
        before = now


def accelerator_job(name, **spec):
    head = {"apiVersion": "slicewright.dev/v1alpha1", "kind": "AcceleratorJob", "metadata": {"name": name}}
    return head | {"spec": {"accelerator": "v6e-16", "image": IMAGE, "command": ["python", "train.py"]} | spec}


def plain_jobset(name, queue, hosts=4, topology="4x4"):
    """The least that a person would write for one slice."""
    selector = V6E | {"cloud.google.com/gke-tpu-topology": topology}
    body = jobset(
        name, hosts, queue=queue, tpus=4, nodeSelector=selector, container={"command": ["python", "train.py"]}
    )
    return body | {"apiVersion": "jobset.x-k8s.io/v1alpha2"}


class Client:
    def __init__(self, cluster, session):
        self._cluster, self._session = cluster, session

    async def create(self, obj, namespace=None):
        path = self._cluster.path(obj["kind"], namespace=namespace)
        async with self._session.post(path, data=orjson.dumps(obj), headers=_METADATA) as reply:
            body = await reply.read()
            assert reply.status == 201, body

    async def create_all(self, objects, namespace=None):
        rest = iter(objects)

        async def connection():
            for obj in rest:
                await self.create(obj, namespace)

        await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))

    async def watch(self, kind, namespace=None, *, whole=False, fields=""):
        """Starts with what exists. The API server may drop a slow watcher, so events can repeat."""
        path = self._cluster.path(kind, namespace=namespace)
        while True:
            async with self._session.get(
                path, params={"watch": "1", "fieldSelector": fields}, headers={} if whole else _METADATA
            ) as reply:
                async for line in reply.content:
                    event = orjson.loads(line)
                    if event["type"] in ("ADDED", "MODIFIED"):
                        yield event["object"]

    async def until(self, kind, count, namespace=None, test=None, fields=""):
        """The moment at which this many objects have been seen, of those that pass the test."""
        seen = set()
        async for obj in self.watch(kind, namespace, whole=test is not None, fields=fields):
            if not test or test(obj):
                seen.add(obj["metadata"]["name"])
            if len(seen) >= count:
                return time.monotonic()


@asynccontextmanager
async def client(cluster):
    connection = cluster.connection
    async with aiohttp.ClientSession(
        connection.server,
        connector=aiohttp.TCPConnector(ssl=connection.ssl_context(), limit=0),
        headers={"Authorization": f"Bearer {connection.token}", "Content-Type": "application/json"},
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=2**22,
    ) as session:
        yield Client(cluster, session)


def is_queued(job):
    return job["status"].get("phase") == "Queued"
