"""Faults of the operator and of what it talks to."""

from hypothesis import given, settings

from slicewright.lab.api import ApiError, condition
from tests.support.checks import all_active, counts, jobsets_made, lab_pod, outcomes, quotas, wait_quota
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4
from tests.support.specs import specs


def kill_at_every_write(cluster, done):
    """Each life of the operator is allowed one write, and never learns that it landed. Pods are only dry runs."""
    rule = cluster.proxy.after(
        cluster.operator.kill, method="WRITE", when=lambda each: not each.path.endswith(("events", "pods"))
    )

    def revive():
        if not cluster.operator.running:
            cluster.operator.start(wait=False)
        return done()

    cluster.wait_for(revive, timeout=240)
    rule.remove()
    return rule.hits


def test_a_death_at_every_write_of_a_jobs_life_changes_nothing(cluster):
    cluster.add_pools(V6E_2X2)
    wait_quota(cluster, 4)
    cluster.operator.kill()
    retry = {"maxFailures": 1, "backoffSeconds": 0}
    cluster.submit(
        "train",
        accelerator="v6e-4",
        podTemplate=lab_pod(seconds=1, exit_code=3),
        retry=retry,
        ttlSecondsAfterFinished=0,
    )
    deaths = kill_at_every_write(
        cluster, lambda: cluster.job("train")["status"].get("phase") == "Failed" and not cluster.list("JobSet")
    )
    job = cluster.job("train")
    assert (outcomes(job), counts(job)) == ([("Failed", "ContainerFailed")] * 2, (2, 0))
    assert jobsets_made(cluster) == {"train": 2}
    assert deaths >= 7


def test_a_death_at_every_write_of_a_fleet_change_leaves_no_queue_inactive(cluster):
    cluster.add_pools(V6E_2X2, A3_HIGH)
    cluster.wait_for(lambda: len(cluster.list("ClusterQueue")) == 2 and all_active(cluster))
    cluster.operator.kill()
    cluster.set_fleet(pools=[V6E_2X2, V6E_4X4])
    states = []

    def done():
        active = condition(cluster.get("ClusterQueue", "slicewright-tpu-v6e-slice"), "Active")
        states.append((active["status"], active["lastTransitionTime"]))
        left = [len(cluster.list(kind)) for kind in ("ClusterQueue", "ResourceFlavor", "Topology")]
        return sorted(quotas(cluster).values()) == [4, 16] and left == [1, 2, 2]

    assert kill_at_every_write(cluster, done) >= 5
    assert set(states) == {("True", states[0][1])}


def test_a_token_that_stops_working_is_read_again(bare_cluster):
    cluster, namespace = bare_cluster, "slicewright-system"
    secret = cluster.create({"kind": "Secret", "metadata": {"name": "bound", "namespace": namespace}})
    path = cluster.path("ServiceAccount", "slicewright", namespace) + "/token"
    bound = {
        "boundObjectRef": {"kind": "Secret", "apiVersion": "v1", "name": "bound", "uid": secret["metadata"]["uid"]}
    }
    cluster.operator.use_token(cluster.request("POST", path, {"spec": bound})["status"]["token"])
    cluster.operator.start()
    cluster.operator.use_token(cluster.request("POST", path, {"spec": {}})["status"]["token"])
    cluster.delete("Secret", "bound", namespace)
    cluster.wait_for(
        lambda: cluster.proxy.cut_watches("nodes") >= 0 and any(e.status == 401 for e in cluster.proxy.seen())
    )
    cluster.add_pools(V6E_2X2)
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Running")


def test_whatever_the_crd_accepts_runs_or_gets_a_reason_and_harms_no_other_job(cluster):
    cluster.add_pools(V6E_2X2 | {"nodes": 2}, A3_HIGH)
    drawn = []
    settings(max_examples=60)(given(specs())(lambda spec: drawn.append(spec)))()
    deep = '{"a":' * 3000 + "1" + "}" * 3000
    head = '{"apiVersion":"slicewright.dev/v1alpha1","kind":"AcceleratorJob","metadata":{"name":"deep"},'
    body = head + f'"spec":{{"accelerator":"v6e-4","image":"a","podTemplate":{deep}}}}}'
    accepted = 0
    for n, spec in enumerate(drawn):
        try:
            accepted += bool(cluster.submit(f"job-{n}", **spec))
        except ApiError as error:
            assert error.status in (400, 422)
    assert accepted > 30
    cluster.wait_for(lambda: all(job["status"].get("message") for job in cluster.list("AcceleratorJob")))
    cluster.request("DELETE", cluster.path("AcceleratorJob"))
    cluster.kubectl("create", "--raw", cluster.path("AcceleratorJob"), "-f", "-", input=body)
    try:
        cluster.wait_for(lambda: "InvalidSpec" in cluster.kubectl("get", "ajob", "deep").stdout)
        cluster.operator.restart()
        cluster.submit("good", accelerator="v6e-4")
        cluster.wait_job("good", "Running")
    finally:
        cluster.kubectl("delete", "ajob", "deep")
    assert "Traceback" not in cluster.operator.log()
