"""Questions that many tests ask of the lab."""

from collections import Counter

from slicewright.lab.api import condition

GKE = "cloud.google.com/"
TOPOLOGY = GKE + "gke-tpu-topology"
OURS = "app.kubernetes.io/managed-by=slicewright"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
CHILDREN = ("JobSet", "Job", "Pod", "Workload", "Service")


def lab_pod(**behaviour):
    """Returns a podTemplate that tells the simulated kubelet how the program behaves."""
    annotations = {f"lab.slicewright.dev/{key.replace('_', '-')}": str(value) for key, value in behaviour.items()}
    return {"metadata": {"annotations": annotations}}


def jobsets_made(cluster):
    """By name, since the proxy never learns the fate of a create whose sender died."""
    posts = [(each.json["metadata"], each.status) for each in cluster.proxy.seen(method="POST", path="jobsets")]
    created = Counter(meta["name"] for meta, status in posts if status == 201)
    assert set(created.values()) == {1}, "a JobSet was made twice"
    return Counter({meta["name"]: meta["labels"]["slicewright.dev/job"] for meta, _ in posts}.values())


def quotas(cluster, resource="google.com/tpu"):
    """Our flavors' quota of the resource, by flavor, without the flavor for helper pods."""
    return {
        flavor["name"]: int(str(quota["nominalQuota"]).replace("k", "000").replace("M", "000000"))
        for queue in cluster.list("ClusterQueue", labels=OURS)
        for group in queue["spec"].get("resourceGroups", [])
        for flavor in group["flavors"]
        for quota in flavor["resources"][:1]
        if quota["name"] == resource and not flavor["name"].startswith("helpers")
    }


def wait_quota(cluster, *expected, resource="google.com/tpu"):
    cluster.wait_for(lambda: sorted(quotas(cluster, resource).values()) == sorted(expected), what=f"quota {expected}")


def all_active(cluster):
    queues = cluster.list("ClusterQueue", labels=OURS)
    return bool(queues) and all(condition(queue, "Active").get("status") == "True" for queue in queues)


def pinning_keys(cluster):
    prefixes = (TOPOLOGY, GKE + "gke-tpu-slice", GKE + "gke-tpu-partition-", GKE + "gke-nodepool")
    flavors = cluster.list("ResourceFlavor", labels=OURS)
    return [key for flavor in flavors for key in flavor["spec"].get("nodeLabels", {}) if key.startswith(prefixes)]


def pools_of(pods):
    return {pod["spec"]["nodeName"].rpartition("-n")[0] for pod in pods}


def running_pools(cluster, job):
    wanted = cluster.wait_job(job, "Running", "Running")["status"]["wantedPods"]
    return pools_of(cluster.wait_pods(job, wanted))


def template(cluster, job):
    """The worker Job's template in the job's JobSet."""
    (jobset,) = cluster.wait_for(lambda: cluster.jobsets(job))
    return jobset["spec"]["replicatedJobs"][-1]["template"]


def outcomes(job):
    return [(each.get("outcome"), each.get("reason")) for each in job["status"].get("attempts", [])]


def counts(job):
    return job["status"].get("failures", 0), job["status"].get("disruptions", 0)


def wait_status(cluster, name, phase="Running", **fields):
    """For a job that passes through the same phase more than once."""

    def reached():
        job = cluster.job(name)
        current = job["status"]["observedGeneration"] == job["metadata"]["generation"]
        return job if current and ({"phase": phase} | fields).items() <= job["status"].items() else None

    return cluster.wait_for(reached, what=f"{name} to be {phase} with {fields}")


def priority_class(cluster, name, value):
    cluster.create({"kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": value})


def assert_consistent(job):
    """What Argo CD, Flux and `kubectl wait` rely on."""
    status = job["status"]
    true = {each["type"] for each in status["conditions"] if each["status"] == "True"}
    assert ("Complete" in true) == (status["phase"] == "Succeeded")
    assert ("Failed" in true) == ("Stalled" in true) == (status["phase"] == "Failed")
    assert ("Reconciling" in true) == (status["phase"] not in ("Succeeded", "Failed"))
    assert ("PodsReady" in true) == (status["phase"] == "Running")
    assert ("Admitted" in true) == (status["phase"] in ("Starting", "Running"))
    assert status["reason"]
    assert status["message"]
