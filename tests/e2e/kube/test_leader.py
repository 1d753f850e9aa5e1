"""One replica acts at a time."""

import pytest

from tests.support.checks import counts, outcomes, priority_class, wait_status
from tests.support.objects import V6E_2X2
from tests.support.ports import Port
from tests.support.schedules import jobs_of, miss_ticks, schedule, wait_new_job, wait_result

SYSTEM = "slicewright-system"


def holder(cluster):
    return cluster.get("Lease", "slicewright", SYSTEM)["spec"].get("holderIdentity")


def work(operator):
    return [each for each in operator.proxy.writes() if "/leases" not in each.path]


@pytest.fixture
def pair(bare_cluster):
    """The cluster, whose operator leads, and a standby with its port."""
    cluster, standby, port = bare_cluster, bare_cluster.second_operator(), Port()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start("--leader-elect")
    standby.start("--leader-elect", *port.flags, wait=False)
    cluster.wait_for(lambda: f"Standing by: {holder(cluster)} leads" in standby.log())
    return cluster, standby, port


def test_a_clean_shutdown_releases_the_lease_and_the_standby_counts_nothing_twice(pair):
    cluster, standby, port = pair
    priority_class(cluster, "urgent", 100)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Running")
    cluster.submit("urgent", accelerator="v6e-4", priority="urgent")
    cluster.finish_pods("urgent")
    wait_status(cluster, "train", reason="Running", disruptions=1)
    assert (port.get("/readyz")[0], port.metric("leader"), port.metric("jobs")) == (200, 0, None)
    assert not standby.proxy.writes()

    assert cluster.operator.stop() == 0
    assert "holderIdentity" not in cluster.proxy.writes("/leases")[-1].json["spec"]
    standby.proxy.forget()
    standby.wait_ready()
    assert (port.metric("leader"), port.metric("jobs", phase="Running")) == (1, 1)
    cluster.holds(lambda: not work(standby))
    assert all("/leases" in each.path for each in standby.proxy.seen(watch=False)), "its views were warm"
    cluster.finish_pods("train")
    assert counts(cluster.wait_job("train", "Succeeded")) == (0, 1)


def test_a_crash_hands_over_whatever_other_operators_peer_and_no_tick_repeats(pair):
    cluster, standby, _ = pair
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "kopf.dev", "scope": "Cluster", "names": {"kind": "ClusterKopfPeering"}}
    spec["names"]["plural"] = "clusterkopfpeerings"
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    cluster.create(
        {"kind": "CustomResourceDefinition", "metadata": {"name": "clusterkopfpeerings.kopf.dev"}, "spec": spec}
    )
    cluster.wait_for(lambda: cluster.serves("ClusterKopfPeering"))
    peer = {"priority": 999, "lifetime": 3600, "lastseen": "2999-01-01T00:00:00+00:00"}
    cluster.create({"kind": "ClusterKopfPeering", "metadata": {"name": "default"}, "status": {"stranger": peer}})

    cluster.proxy.after(cluster.operator.kill, method="POST", path="jobsets", when=lambda each: each.write)
    schedule(cluster)
    miss_ticks(cluster)
    name = wait_new_job(cluster)
    cluster.wait_for(lambda: not cluster.operator.running)
    assert not standby.proxy.writes()
    cluster.wait_job(name, "Running")
    cluster.finish_pods(name)
    wait_result(cluster, name, "Succeeded")
    assert outcomes(cluster.job(name)) == [("Succeeded", "Completed")]
    assert jobs_of(cluster) == [name]
    assert not standby.proxy.writes("jobsets$|/acceleratorjobs$")
    assert not standby.proxy.seen(path="kopfpeerings")


def test_a_leader_that_wakes_after_losing_the_lease_writes_nothing_and_exits(pair):
    cluster, standby, _ = pair
    cluster.operator.pause()
    standby.wait_ready()
    cluster.proxy.forget()
    successor = holder(cluster)
    # The old leader is to see work before it sees who leads.
    with standby.proxy.hold(method="POST", path="jobsets"), cluster.proxy.hold(path="/leases"):
        cluster.submit("train", accelerator="v6e-4")
        cluster.operator.resume()
        cluster.wait_for(lambda: "NotLeader" in cluster.operator.log())
    cluster.wait_for(lambda: cluster.operator.process.exit_code == 1)
    assert not work(cluster.operator)
    assert holder(cluster) == successor
    cluster.wait_job("train", "Running")


def test_a_leader_that_cannot_renew_stops_writing_and_goes_on_when_it_can(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start("--leader-elect", *port.flags)
    with cluster.proxy.drop(path="/leases", times=1), cluster.proxy.hold(path="/leases"):
        cluster.wait_for(lambda: port.metric("leader") == 0)
        cluster.proxy.forget()
        cluster.submit("train", accelerator="v6e-4")
        cluster.wait_for(lambda: "NotLeader" in cluster.operator.log())
        assert not work(cluster.operator)
    cluster.wait_job("train", "Running")
