"""The simulated kubelet and slice controller, against the real Job, JobSet and Kueue controllers."""

from slicewright.lab.api import Object, condition
from tests.support.cluster import Cluster
from tests.support.objects import A3_HIGH, CPU, CUBES, jobset, pod, tpu_queue


def state(cluster: Cluster, name: str) -> Object:
    return dict(cluster.get("Pod", name)["status"]["containerStatuses"][0]["state"])


def test_a_jobset_passes_the_slice_check_runs_and_completes(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(CUBES | {"count": 2})
    for obj in tpu_queue("cubes", 128, check="slice-controller"):
        cluster.create(obj)
    cluster.create(jobset("train", 32, queue="cubes", tpus=4))

    pods = cluster.wait_pods("train", 32)
    assert len({pod["spec"]["nodeName"] for pod in pods}) == 32
    assert cluster.list("Workload")[0]["status"]["admissionChecks"][0]["state"] == "Ready"
    cluster.finish_pods("train")
    cluster.kubectl("wait", "jobset/train", "--for=condition=Completed", "--timeout=60s")


def test_annotations_set_when_and_how_a_pod_ends(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(CPU)
    cluster.create(pod("short", {"lab.slicewright.dev/seconds": "0.2", "lab.slicewright.dev/exit-code": "7"}))
    cluster.create(pod("endless"))

    cluster.wait_for(lambda: cluster.get("Pod", "short")["status"]["phase"] == "Failed")
    assert state(cluster, "short")["terminated"]["exitCode"] == 7
    assert condition(cluster.get("Pod", "endless"), "Ready")["status"] == "True"


def test_a_deleted_pod_on_a_hand_made_node_ends_with_143_and_goes(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.create({"kind": "Node", "metadata": {"name": "mine"}, "status": {"allocatable": {"pods": "1"}}})
    cluster.create(pod("victim"))
    cluster.wait_for(lambda: state(cluster, "victim")["running"])
    cluster.patch("Pod", "victim", {"metadata": {"finalizers": ["example.com/keep"]}})

    cluster.delete("Pod", "victim")
    assert cluster.wait_for(lambda: state(cluster, "victim")["terminated"])["exitCode"] == 143
    cluster.patch("Pod", "victim", {"metadata": {"finalizers": None}})
    cluster.wait_gone("Pod", "victim")


def test_a_status_that_somebody_else_writes_is_taken_up(bare_cluster):
    cluster = bare_cluster
    cluster.add_pools(CPU)
    train = pod("train")
    train["spec"]["containers"].append({"name": "beside", "image": "other"})
    cluster.create(train)
    cluster.wait_for(lambda: state(cluster, "train")["running"])

    main, beside = cluster.get("Pod", "train")["status"]["containerStatuses"]
    ended = main | {"state": {"terminated": {"exitCode": 5}}}
    cluster.patch_status("Pod", "train", {"containerStatuses": [ended, beside]})
    cluster.holds(lambda: cluster.get("Pod", "train")["status"]["phase"] == "Running", 0.6)
    cluster.faults.end_pod("train", 0, container="beside")
    cluster.wait_for(lambda: cluster.get("Pod", "train")["status"]["phase"] == "Failed")
    assert state(cluster, "train") == {"terminated": {"exitCode": 5, "startedAt": None, "finishedAt": None}}


def test_nodes_have_the_pods_of_daemon_sets_unless_the_fleet_says_otherwise(bare_cluster):
    cluster = bare_cluster

    def running():
        pods = cluster.list("Pod", "kube-system", labels="name", fields="status.phase=Running")
        return sorted((pod["spec"]["nodeName"], pod["metadata"]["labels"]["name"]) for pod in pods)

    cluster.set_fleet(pools=[CPU, A3_HIGH], daemonSets=["device-injector"])
    expected = [("a3-high-n0", "device-injector"), ("a3-high-n0", "node-agent"), ("cpu-np-n0", "node-agent")]
    cluster.wait_for(lambda: running() == expected)
    cluster.set_fleet(systemPods=False)
    cluster.wait_for(lambda: running() == [])


def test_a_pod_waits_for_its_secret(bare_cluster: Cluster) -> None:
    cluster = bare_cluster
    cluster.add_pools(CPU)
    cluster.create(pod("needy", container={"envFrom": [{"secretRef": {"name": "token"}}]}))

    waiting = {"reason": "CreateContainerConfigError", "message": 'secret "token" not found'}
    cluster.wait_for(lambda: state(cluster, "needy") == {"waiting": waiting})
    cluster.create({"kind": "Secret", "metadata": {"name": "token"}})
    cluster.wait_for(lambda: state(cluster, "needy")["running"])
