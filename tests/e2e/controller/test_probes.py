"""The operator either follows the cluster or says that it does not."""

import pytest

from tests.support.cluster import SOAK
from tests.support.objects import V6E_2X2
from tests.support.ports import Port

TIMEOUT = () if SOAK else ("--watch-timeout=3",)
JOBS = "/acceleratorjobs$"


def test_ready_means_that_the_cluster_has_been_read(bare_cluster):
    cluster, port = bare_cluster, Port()
    with cluster.proxy.hold(path="/nodes$"):
        cluster.operator.start(*port.flags, wait=False)
        cluster.wait_for(lambda: port.get("/healthz") == (200, "ok\n"))
        assert port.get("/readyz") == (503, "The cluster has not been read yet.\n")
    cluster.wait_for(lambda: port.get("/readyz") == (200, "ok\n"))
    second = cluster.cli("operator", *port.flags, check=False)
    assert second.returncode == 1
    assert second.stderr.startswith(f"Error: Cannot listen on {port.address}")


@pytest.mark.soak
def test_a_watch_that_goes_silent_is_reopened(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start(*port.flags, *TIMEOUT)
    cluster.wait_for(lambda: cluster.proxy.silence_watches(JOBS))
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Running", timeout=120)
    assert port.get("/healthz")[0] == 200


@pytest.mark.soak
def test_liveness_fails_while_a_watch_is_refused_and_work_resumes_after(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start(*port.flags, *TIMEOUT)
    cluster.wait_for(lambda: cluster.proxy.seen(path=JOBS, watch=True))
    forbidden = cluster.proxy.refuse(403, method="GET", path=JOBS)
    with cluster.proxy.refuse(429, retry_after=1, method="GET", path=JOBS) as throttled:
        cluster.proxy.cut_watches(JOBS)
        cluster.submit("train", accelerator="v6e-4")
        dead = (503, "These watches are down: acceleratorjobs.\n")
        cluster.wait_for(lambda: port.get("/healthz") == dead, timeout=120)
        forbidden.remove()
        cluster.wait_for(lambda: throttled.hits)
        cluster.holds(lambda: port.get("/healthz")[0] == port.get("/readyz")[0] == 503, 60 if SOAK else 2)
        assert port.metric("dead_watches") >= 1
    cluster.wait_job("train", "Running")
    cluster.wait_for(lambda: port.get("/healthz")[0] == 200)
