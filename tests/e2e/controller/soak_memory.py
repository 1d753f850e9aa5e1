"""The operator's memory over thousands of jobs. Only `make soak` runs it, since a short run would measure noise."""

import re
import signal

import pytest

from slicewright.lab.api import in_parallel
from tests.support.checks import CHILDREN, lab_pod
from tests.support.objects import V6E_2X2
from tools.generate import ROOT


def heap_bytes(cluster):
    def readings():
        return re.findall(r"Heap: (\d+) bytes", cluster.operator.log())

    known = len(readings())
    cluster.operator.process.signal(signal.SIGUSR1)
    return int(cluster.wait_for(lambda: readings()[known:])[0])


@pytest.mark.soak
def test_memory_levels_off_over_waves_of_jobs(bare_cluster):
    cluster, size, used = bare_cluster, 400, []
    cluster.operator.start(env={"PYTHONPATH": str(ROOT / "tests/support/heap")})
    cluster.add_pools(V6E_2X2 | {"nodes": 50})
    for wave in range(5):
        names = [f"wave-{wave}-{n}" for n in range(size)]
        in_parallel(lambda name: cluster.submit(name, accelerator="v6e-4", podTemplate=lab_pod(seconds=1)), names)
        cluster.wait_for(
            lambda: {job["status"].get("phase") for job in cluster.list("AcceleratorJob")} == {"Succeeded"}, 600
        )
        in_parallel(lambda name: cluster.delete("AcceleratorJob", name), names)
        cluster.wait_for(lambda: not any(cluster.list(kind) for kind in CHILDREN), 300)
        used.append(heap_bytes(cluster))
    # The first two waves fill the caches and the pool of connections.
    per_job = (used[-1] - used[1]) / (size * len(used[2:]))
    print(f"Bytes after each wave: {used}, or {per_job:.0f} for each job")
    assert per_job < 5000  # caches of URLs and of deleted keys take about 2,000, until they are full
