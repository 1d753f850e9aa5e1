"""Pods that are ready to train: rendezvous, fast networks and Pathways."""

import yaml

from slicewright.lab.api import condition
from tests.support.checks import counts, pools_of
from tests.support.objects import A3_MEGA, CPU, V6E_2X2, V6E_4X4
from tests.support.training import FLEET, VPCS, add_claim, address, container, disk, environment, networks
from tools.generate import ROOT

SCRATCH = {"scratchLocation": "gs://acme/tmp"}
EXAMPLES = ("jax-*", "torchrun-*", "hyperdisk-*", "shared-storage*", "pathways*")


def test_the_examples_run(cluster):
    cluster.set_fleet(
        **FLEET | {"pools": [V6E_4X4 | {"count": 7} if p["name"] == "v6e-4x4" else p for p in FLEET["pools"]]}
    )
    add_claim(cluster, "results", "ReadWriteMany")
    paths = [path for pattern in EXAMPLES for path in (ROOT / "docs/examples").glob(pattern)]
    assert len(paths) == 10
    cluster.kubectl("apply", *(f"--filename={path}" for path in paths))
    for path in paths:
        assert not condition(cluster.wait_job(path.stem, "Running", timeout=120), "SlowNetwork")

    pods = cluster.pods("jax-multislice")
    envs = {address(pod): environment(pod) for pod in pods}
    (coordinator,) = {env["MASTER_ADDR"] for env in envs.values()}
    assert (envs[coordinator]["SLICE_INDEX"], envs[coordinator]["HOST_INDEX"]) == ("0", "0")
    assert len({(env["SLICE_INDEX"], env["HOST_INDEX"]) for env in envs.values()}) == 8
    assert cluster.get("Service", pods[0]["spec"]["subdomain"])["spec"]["publishNotReadyAddresses"]

    assert networks(cluster.pods("torchrun-tcpx")[0]) == VPCS[:4]
    assert len(networks(cluster.pods("torchrun-rdma")[0])) == 8
    nodes = [cluster.get("Node", pod["spec"]["nodeName"]) for pod in cluster.pods("torchrun-nvlink")]
    assert len({node["metadata"]["labels"]["cloud.google.com/gce-topology-subblock"] for node in nodes}) == 1
    devices = [len(claim["status"]["allocation"]["devices"]["results"]) for claim in cluster.list("ResourceClaim")]
    assert sorted(devices) == [1, 1, 4, 4]

    # The sidecar does not keep the job alive.
    assert container(cluster.pods("torchrun-tcpxo")[0], "tcpxo-daemon")["restartPolicy"] == "Always"
    cluster.finish_pods("torchrun-tcpxo")
    cluster.wait_job("torchrun-tcpxo", "Succeeded")
    cluster.delete("AcceleratorJob", "torchrun-nvlink")
    cluster.wait_for(lambda: not cluster.list("ComputeDomain") and not cluster.list("ResourceClaimTemplate"))


def test_the_api_server_accepts_the_golden_manifests(bare_cluster):
    paths = sorted((ROOT / "tests/unit/core/workload/manifests").glob("*.yaml"))
    assert paths
    objects = [obj for path in paths for obj in yaml.safe_load_all(path.read_text())]
    # JobSet's webhook does not look into its templates.
    for job in [each["template"] for obj in objects for each in obj.get("spec", {}).get("replicatedJobs", ())]:
        for kind, body in (("Job", job), ("Pod", job["spec"]["template"])):
            objects.append(body | {"kind": kind, "metadata": body["metadata"] | {"name": "x", "namespace": "default"}})
    for obj in objects:
        path = bare_cluster.path(obj["kind"], namespace=obj["metadata"].get("namespace"))
        version = {"Job": "batch/v1", "Pod": "v1"}.get(obj["kind"])
        bare_cluster.request("POST", path, {"apiVersion": version} | obj, dryRun="All", fieldValidation="Strict")


def test_a_job_runs_on_the_slow_network_and_one_that_waits_gets_the_fast_one(cluster):
    cluster.add_pools(A3_MEGA | {"nodes": 2})
    cluster.submit("slow", accelerator="h100-mega-80gb-8", nodes=2)
    job = cluster.wait_job("slow", "Running", message="slow network: TCPXO needs 8 Device Networks")
    assert condition(job, "SlowNetwork")["status"] == "True"
    cluster.submit("fast", accelerator="h100-mega-80gb-8", nodes=2)
    cluster.wait_job("fast", "Queued")

    cluster.set_fleet(networks=VPCS)
    cluster.wait_for(lambda: "tcpxo-daemon" in str(cluster.jobsets("fast")))
    assert cluster.job("slow")["status"]["jobSet"] == job["status"]["jobSet"]
    cluster.finish_pods("slow")
    assert not condition(cluster.wait_job("fast", "Running"), "SlowNetwork")
    assert networks(cluster.pods("fast")[0]) == VPCS


def test_jobs_run_in_a_restricted_namespace(cluster):
    cluster.set_fleet(pools=[CPU, V6E_2X2 | {"nodes": 2}, A3_MEGA | {"nodes": 2}], networks=VPCS)
    namespace = cluster.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    helper = {"spec": {"initContainers": [{"name": "setup", "image": "example.com/setup"}]}}
    bucket = {"name": "corpus", "mountPath": "/corpus", "bucket": "gs://acme"}
    jobs = {
        "disks": {"accelerator": "v6e-4", "volumes": [disk(), bucket], "podTemplate": helper},
        "pathways": {"accelerator": "v6e-4", "pathways": SCRATCH},
        "gpus": {"accelerator": "h100-mega-80gb-8", "nodes": 2},
    }
    for name, spec in jobs.items():
        cluster.submit(name, metadata={"namespace": namespace}, **spec)
    messages = [cluster.wait_job(name, "Running", namespace=namespace)["status"]["message"] for name in jobs]
    assert "Pod Security level restricted" in messages[-1]


def test_pathways_waits_for_a_cpu_node_outlives_a_worker_and_ends_with_its_head(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 2})
    retry = {"maxFailures": 1, "backoffSeconds": 0}
    cluster.submit("train", accelerator="v6e-4", slices=2, pathways=SCRATCH | {"elasticSlices": 1}, retry=retry)
    cluster.wait_job("train", "Pending", "NoMatchingHardware", message="head needs a CPU node")
    assert not cluster.jobsets("train")
    cluster.add_pools(CPU)

    def running():
        cluster.wait_job("train", "Running", "Running")
        return sorted(cluster.wait_pods("train", 3), key=lambda pod: pod["metadata"]["name"])

    head, worker, _ = running()
    assert pools_of([head]) == {"cpu-np"}
    assert environment(head)["JAX_BACKEND_TARGET"] == f"grpc://{address(head)}:29000"
    assert environment(worker, "pathways-worker")["PATHWAYS_HEAD"] == address(head)
    assert "--instance_type=tpuv6e:2x2" in container(head, "pathways-rm")["args"]

    cluster.faults.end_pod(head["metadata"]["name"], 3)
    cluster.wait_gone("Pod", head["metadata"]["name"])
    head, worker, _ = running()
    cluster.faults.evict_pod(worker["metadata"]["name"])
    cluster.wait_gone("Pod", worker["metadata"]["name"])
    assert running()[0]["metadata"]["uid"] == head["metadata"]["uid"]

    cluster.faults.end_pod(head["metadata"]["name"], 0)
    assert counts(cluster.wait_job("train", "Succeeded")) == (1, 0)
    cluster.wait_pods("train", 0)
