"""What Argo CD and Flux see."""

import pytest
import yaml

from slicewright.lab.fleet import DEFAULT_FLEET, load_fleet
from tests.support.argocd import health, kstatus
from tests.support.objects import V6E_2X2
from tests.support.schedules import KIND, miss_ticks, schedule, wait_new_job, wait_result, wait_schedule
from tools.generate import ROOT

EXAMPLES = ROOT / "docs/examples"
WORKING = ("Progressing", "InProgress")


def verdicts(obj):
    return health(obj)[0], kstatus(obj)


def test_a_job_is_healthy_only_when_its_present_spec_has_succeeded(bare_cluster):
    cluster = bare_cluster

    def check(phase, expected, reason=None):
        job = cluster.wait_job("train", phase, reason)
        assert verdicts(job) == expected
        assert health(job)[1] == job["status"]["message"]

    cluster.submit("train", accelerator="v6e-4", retry={"maxFailures": 1, "backoffSeconds": 3})
    unseen = cluster.get("AcceleratorJob", "train")
    assert verdicts(unseen) == WORKING
    assert health({key: value for key, value in unseen.items() if key != "status"})[0] == "Progressing"
    cluster.operator.start()
    check("Pending", WORKING)
    cluster.edit("train", suspend=True)
    check("Suspended", ("Suspended", "InProgress"))
    cluster.add_pools(V6E_2X2)
    cluster.submit("first", accelerator="v6e-4", image="example.com/first")
    cluster.wait_job("first", "Running")
    cluster.edit("train", suspend=False)
    check("Queued", WORKING)
    cluster.faults.refuse_image(image := unseen["spec"]["image"], "not found")
    cluster.finish_pods("first")
    check("Starting", WORKING)
    cluster.faults.allow_image(image)
    check("Running", WORKING)
    cluster.finish_pods("train", 1)
    check("Pending", WORKING, "BackingOff")
    cluster.finish_pods("train", 1)
    check("Failed", ("Degraded", "Failed"))
    assert verdicts(cluster.edit("train", args=["mended"])) == WORKING
    cluster.finish_pods("train")
    check("Succeeded", ("Healthy", "Current"))
    # The reply to an edit holds the status of the spec before it.
    edited = cluster.edit("train", args=["again"])
    assert (edited["status"]["phase"], verdicts(edited)) == ("Succeeded", WORKING)


def test_a_schedule_is_healthy_when_it_can_run(cluster):
    cluster.add_pools(V6E_2X2)
    assert verdicts(schedule(cluster, timeZone="Mars/Olympus")) == WORKING
    assert verdicts(wait_schedule(cluster, reason="InvalidSchedule")) == ("Degraded", "Failed")
    assert verdicts(cluster.patch(KIND, "nightly", {"spec": {"timeZone": None, "suspend": True}})) == WORKING
    assert verdicts(wait_schedule(cluster, reason="Suspended")) == ("Suspended", "Current")
    cluster.patch(KIND, "nightly", {"spec": {"suspend": False}})
    assert verdicts(wait_schedule(cluster)) == ("Healthy", "Current")
    miss_ticks(cluster)
    cluster.finish_pods(job := wait_new_job(cluster), 1)
    wait_result(cluster, job, "Failed")
    status, message = health(cluster.get(KIND, "nightly"))
    assert (status, message.partition(". ")[0]) == ("Healthy", f"Last result: Failed ({job})")


@pytest.mark.parametrize("mode", ["--server-side=false", "--server-side"])
def test_applying_the_examples_again_changes_nothing_and_starts_no_run(cluster, mode):
    found = (each for path in sorted(EXAMPLES.rglob("*.yaml")) for each in yaml.safe_load_all(path.read_text()))
    examples = [each for each in found if isinstance(each, dict) and each.get("kind", "").endswith("AcceleratorJob")]
    for number, each in enumerate(examples):
        each["metadata"]["name"] += f"-{number}"
        each["metadata"].pop("namespace", None)
    text = yaml.safe_dump_all(examples)
    cluster.add_pools(*(pool for pool in load_fleet(DEFAULT_FLEET).to_data()["pools"] if not pool.get("cubes")))

    def objects():
        return cluster.list("AcceleratorJob") + cluster.list(KIND)

    cluster.kubectl("apply", mode, "-f", "-", input=text)
    cluster.wait_for(lambda: all(each["status"]["observedGeneration"] == 1 for each in objects()))
    assert [each["status"]["message"] for each in objects() if kstatus(each) == "Failed"] == []
    assert cluster.kubectl("diff", mode, "-f", "-", input=text).stdout == ""
    said = cluster.kubectl("apply", mode, "-f", "-", input=text).stdout
    assert said.count("serverside-applied" if mode == "--server-side" else "unchanged") == len(examples)
    assert {each["metadata"]["generation"] for each in objects()} == {1}
    cluster.holds(lambda: {job["status"].get("run", 1) for job in cluster.list("AcceleratorJob")} == {1}, 1)
