"""Faults of the operator and of what it talks to. `make soak` runs the long form."""

import random
import re
import signal
from collections import Counter

import pytest
from hypothesis import given, settings

from slicewright.lab.api import ApiError, condition, in_parallel
from tests.support.checks import all_active, counts, outcomes, quotas, wait_quota
from tests.support.cluster import SOAK
from tests.support.objects import A3_HIGH, V6E_2X2, V6E_4X4
from tests.support.specs import specs
from tools.generate import ROOT

CHILDREN = ("JobSet", "Job", "Pod", "Workload", "Service")


def ending(code):
    return {
        "metadata": {"annotations": {"lab.slicewright.dev/seconds": "1", "lab.slicewright.dev/exit-code": str(code)}}
    }


def jobsets_made(cluster):
    """By name, since the proxy never learns the fate of a create whose sender died."""
    posts = [(each.json["metadata"], each.status) for each in cluster.proxy.seen(method="POST", path="jobsets")]
    created = Counter(meta["name"] for meta, status in posts if status == 201)
    assert set(created.values()) == {1}, "a JobSet was made twice"
    return Counter({meta["name"]: meta["labels"]["slicewright.dev/job"] for meta, _ in posts}.values())


def kill_at_every_write(cluster, done):
    """Each life of the operator is allowed one write, and never learns that it landed."""
    rule = cluster.proxy.after(
        cluster.operator.kill, method="WRITE", when=lambda each: not each.path.endswith("events")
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
    cluster.submit("train", accelerator="v6e-4", podTemplate=ending(3), retry=retry, ttlSecondsAfterFinished=0)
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


def faults(cluster, chance):
    proxy, plane = cluster.proxy, cluster.plane

    def some():
        return {"method": chance.choice(["WRITE", "WRITE", "GET"]), "times": chance.randint(1, 6)}

    def kind():
        return chance.choice(["acceleratorjobs", "jobsets", "pods", "workloads", "nodes", "clusterqueues", ""])

    def pause():
        cluster.operator.pause()
        cluster.holds(lambda: cluster.operator.running, 1)
        cluster.operator.resume()

    light = [
        lambda: proxy.refuse(429, retry_after=1, **some()),
        lambda: proxy.refuse(500, **some()),
        lambda: proxy.refuse(409, method="WRITE", times=chance.randint(1, 6)),
        lambda: proxy.refuse(401, **some()),
        lambda: proxy.lose_reply(**some()),
        lambda: proxy.drop(**some()),
        lambda: proxy.expire_watches(kind()),
        lambda: proxy.cut_watches(kind()),
        lambda: proxy.silence_watches(kind()),
        cluster.operator.restart,
        pause,
    ]
    return light, [lambda name=name: plane.restart(name) for name in ("apiserver", "kueue", "jobset")]


@pytest.mark.soak
def test_under_seeded_faults_no_job_is_lost_run_twice_or_misjudged(private_lab):
    cluster, chance = private_lab(operator=False), random.Random(9)
    cluster.operator.start("--watch-timeout", "8")
    cluster.add_pools(V6E_2X2 | {"nodes": 24}, V6E_4X4 | {"count": 2}, A3_HIGH | {"nodes": 2})
    light, heavy = faults(cluster, chance)
    plan = light * 18 + heavy * 4 if SOAK else light + heavy
    chance.shuffle(plan)
    expected = {}
    for fault in plan:
        for _ in range(5 if SOAK else 3):
            name, code, retries = f"job-{len(expected)}", chance.choice([0, 0, 0, 5]), chance.choice([0, 1])
            hardware = chance.choice(["v6e-4"] * 6 + ["v6e-16", "h100-80gb-1", "h100-80gb-2"])
            retry = {"maxFailures": retries, "backoffSeconds": 1}
            cluster.submit(name, accelerator=hardware, podTemplate=ending(code), retry=retry)
            expected[name] = ("Failed", 1 + retries, (1 + retries, 0)) if code else ("Succeeded", 1, (0, 0))
        fault()
        # Faults overlap with work, but the backlog stays small enough for each to meet jobs in every phase.
        recent = f"job-{max(len(expected) - 25, 0)}"
        cluster.wait_for(lambda recent=recent: cluster.job(recent)["status"].get("phase"), timeout=240)

    def ended():
        jobs = cluster.list("AcceleratorJob")
        return all(job["status"].get("phase") in ("Succeeded", "Failed") for job in jobs) and jobs

    jobs, made = cluster.wait_for(ended, timeout=1800 if SOAK else 200), jobsets_made(cluster)
    found = {(name := job["metadata"]["name"]): (job["status"]["phase"], made[name], counts(job)) for job in jobs}
    assert {name: (found.get(name), each) for name, each in expected.items() if found.get(name) != each} == {}
    cluster.wait_for(lambda: all_active(cluster))
    in_parallel(lambda name: cluster.delete("AcceleratorJob", name), expected)
    cluster.wait_for(lambda: not any(cluster.list(kind) for kind in CHILDREN), timeout=900 if SOAK else 120)
    print(f"{len(expected)} jobs, {len(plan)} faults")


def heap_bytes(cluster):
    def readings():
        return re.findall(r"Heap: (\d+) bytes", cluster.operator.log())

    known = len(readings())
    cluster.operator.process.signal(signal.SIGUSR1)
    return int(cluster.wait_for(lambda: readings()[known:])[0])


@pytest.mark.soak
def test_memory_levels_off_over_waves_of_jobs(bare_cluster):
    cluster, size, used = bare_cluster, 400 if SOAK else 25, []
    cluster.operator.start(env={"PYTHONPATH": str(ROOT / "tests/support/heap")})
    cluster.add_pools(V6E_2X2 | {"nodes": 50})
    for wave in range(5 if SOAK else 3):
        names = [f"wave-{wave}-{n}" for n in range(size)]
        in_parallel(lambda name: cluster.submit(name, accelerator="v6e-4", podTemplate=ending(0)), names)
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
