"""The operator's picture of the cluster stays true when a watch is down, and when a CRD comes or goes."""

from slicewright.api.crd import crds
from slicewright.lab import addons
from tests.support import schedules
from tests.support.checks import wait_quota
from tests.support.objects import V6E_2X2, V6E_4X4
from tests.support.ports import Port


def test_what_was_deleted_while_its_watch_was_down_is_forgotten(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.add_pools(V6E_2X2, V6E_4X4)
    cluster.operator.start(*port.flags)
    wait_quota(cluster, 4, 16)
    for name in ("deleted", "replaced", "kept"):
        cluster.submit(name, accelerator="v6e-4", suspend=True)
        cluster.wait_job(name, "Suspended")
    with cluster.proxy.watches_down("/(acceleratorjobs|nodes)$"):
        cluster.remove_pools("v6e-4x4")
        for name in ("deleted", "replaced"):
            cluster.delete("AcceleratorJob", name)
        cluster.submit("replaced", accelerator="v6e-4")
        assert port.metric("jobs", phase="Suspended") == 3
    cluster.wait_job("replaced", "Running")
    cluster.wait_for(lambda: port.metric("jobs", phase="Suspended") == 1)
    wait_quota(cluster, 4)


def test_the_operator_is_ready_only_when_it_knows_every_job(bare_cluster):
    cluster, port = bare_cluster, Port()
    cluster.submit("train", accelerator="v6e-4")
    with cluster.proxy.hold(path="/acceleratorjobs$", watch=False, skip=1) as metadata_listing:
        cluster.operator.start(*port.flags, wait=False)
        cluster.wait_for(lambda: metadata_listing.hits)
        cluster.holds(lambda: port.get("/readyz")[0] == 503, 0.5)
    cluster.wait_job("train", "Pending")


def test_crds_can_come_late_go_and_come_again(private_lab):
    cluster, (jobs, crons) = private_lab(operator=False, crds=False), crds()
    cluster.add_pools(V6E_2X2)
    cluster.operator.start(wait=False)
    cluster.wait_for(lambda: "The AcceleratorJob CRD is not installed" in cluster.operator.log())
    addons.install_crds(cluster, [jobs])
    cluster.wait_for(lambda: cluster.submit("train", accelerator="v6e-4"))
    cluster.wait_job("train", "Running")

    def run_a_schedule(name):
        addons.install_crds(cluster, [crons])
        cluster.wait_for(lambda: schedules.schedule(cluster, name))
        schedules.wait_schedule(cluster, name)

    run_a_schedule("first")
    cluster.delete("CustomResourceDefinition", crons["metadata"]["name"])
    cluster.wait_for(lambda: cluster.operator.log().count("The CronAcceleratorJob CRD is not installed") >= 3)
    cluster.finish_pods("train")
    cluster.wait_job("train", "Succeeded")
    run_a_schedule("second")

    def serve_jobs(served):
        patch = [{"op": "replace", "path": "/spec/versions/0/served", "value": served}]
        cluster.patch("CustomResourceDefinition", jobs["metadata"]["name"], patch)

    # A job that has not changed meanwhile is taken up again.
    cluster.submit("lasting", accelerator="v6e-4")
    cluster.wait_job("lasting", "Running", "Running")
    missed = cluster.operator.log().count("The AcceleratorJob CRD is not installed")
    serve_jobs(False)
    cluster.wait_for(
        lambda: (
            cluster.proxy.cut_watches("/acceleratorjobs$") >= 0
            and cluster.operator.log().count("The AcceleratorJob CRD is not installed") > missed
        )
    )
    serve_jobs(True)
    cluster.finish_pods("lasting")
    cluster.wait_job("lasting", "Succeeded")


def test_sigterm_stops_the_operator_after_kopf_has_been_started_again(cluster):
    cluster.proxy.refuse(400, path="/acceleratorjobs$", watch=True, times=1)
    cluster.wait_for(lambda: cluster.proxy.expire_watches("/acceleratorjobs$"))
    cluster.wait_for(lambda: "are starting again" in cluster.operator.log())
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Pending")
    assert cluster.operator.stop() == 0
