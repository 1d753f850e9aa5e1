"""What `doctor` finds in a cluster that has one fault."""

from dataclasses import replace

import pytest

from slicewright.api import labels
from slicewright.diagnostics.doctor import Facts, examine
from slicewright.views.deployments import Deployment, KueueConfig, Lease
from slicewright.views.gke import GoogleProblem
from slicewright.views.job import read_summary
from tests.support.objects import CUBES, V6E_2X2, V6E_4X4
from tests.support.snapshots import NOW, cache_of
from tests.unit.scene import Scene, condition, node, their_queue

DEPLOYMENTS = {
    program: Deployment(program=program, namespace="system", name=program.lower(), images=(f"x:{tag}",), ready=1)
    for program, tag in (("Kueue", "v0.17.0"), ("JobSet", "v0.11.2"), ("Operator", "1.0.0"))
}
CONFIG = KueueConfig(manages_jobsets=True, topology_aware=True, deletes_deactivated=False, blocks_admission=False)
HEALTHY = Facts(
    snapshot=cache_of(V6E_4X4).snapshot(exact=True),
    now=NOW,
    deployments=DEPLOYMENTS,
    lease=Lease("pod-a", NOW - 45, 15),
    kueue_config=CONFIG,
)


def deployed(program, **fields):
    return {"deployments": DEPLOYMENTS | {program: replace(DEPLOYMENTS[program], **fields)}}


def configured(**fields):
    return {"kueue_config": CONFIG._replace(**fields)}


def cluster(scene):
    return {"snapshot": scene.snapshot}


def with_job(age, **status):
    return {"now": NOW + age, "lease": None, "jobs": [read_summary(Scene().raw_job | {"status": status})]}


def test_a_healthy_cluster():
    assert [(each.level, each.topic, each.message) for each in examine(HEALTHY)] == [
        ("ok", "Kueue", "Version 0.17.0 serves kueue.x-k8s.io/v1beta2."),
        ("ok", "Kueue", "Its settings suit Slicewright."),
        ("ok", "JobSet", "Version 0.11.2 serves jobset.x-k8s.io/v1alpha2."),
        ("ok", "Operator", "It has 1 pod ready, and pod-a leads."),
        ("ok", "GKE", "Every pool counts as fixed. For pools that scale from zero, give the operator --gke-cluster."),
        ("ok", "Nodes", "4 nodes in 1 offering, none mislabelled."),
        ("ok", "Flavors", "1 flavor, and none caps a job."),
    ]


FAULTS = {
    "Kueue is absent": (
        lambda: cluster(Scene().uninstall("ClusterQueue")),
        "error Kueue",
        "Install Kueue 0.17 or later",
    ),
    "JobSet is absent": (
        lambda: cluster(Scene().uninstall("JobSet")),
        "error JobSet",
        "does not serve jobset.x-k8s.io",
    ),
    "JobSet may not be read": (
        lambda: cluster(Scene().uninstall("JobSet")) | {"unread": {"JobSet": "forbidden"}},
        "unknown JobSet",
        "Not checked: forbidden",
    ),
    "versions are compared as numbers": (
        lambda: deployed("Kueue", images=("x:v0.9.1",)),
        "error Kueue",
        "0.9.1 is too old",
    ),
    "a controller is down": (lambda: deployed("JobSet", ready=0), "error JobSet", "describe -n system deploy/jobset"),
    "a webhook is silent": (
        lambda: {"webhook_errors": {"Kueue": "timeout"}},
        "error Kueue",
        "It does not answer: timeout",
    ),
    "Kueue ignores JobSets": (lambda: configured(manages_jobsets=False), "error Kueue", "integrations.frameworks"),
    "Kueue ignores topology": (
        lambda: configured(topology_aware=False),
        "error Kueue",
        "TopologyAwareScheduling is off",
    ),
    "a flag does the same": (
        lambda: deployed("Kueue", args=("--feature-gates=TopologyAwareScheduling=false",)),
        "error Kueue",
        "TopologyAwareScheduling is off",
    ),
    "Kueue deletes JobSets": (lambda: configured(deletes_deactivated=True), "warning Kueue", "afterDeactivatedByKueue"),
    "Kueue admits one at a time": (lambda: configured(blocks_admission=True), "warning Kueue", "blockAdmission off"),
    "Kueue loses new JobSets": (lambda: deployed("Kueue", images=("x:v0.17.1",)), "warning Kueue", "0.17.3 or later"),
    "Kueue evicts slow starters": (lambda: deployed("Kueue", images=("x:v0.19.2",)), "warning Kueue", "30 minutes"),
    "its settings may not be read": (
        lambda: {"kueue_config": None, "unread": {"ConfigMap": "forbidden"}},
        "unknown Kueue",
        "Not checked: forbidden",
    ),
    "our CRD is absent": (
        lambda: cluster(Scene().uninstall("AcceleratorJob")),
        "error Operator",
        "CRD is not installed",
    ),
    "the operator is down": (lambda: deployed("Operator", ready=0), "error Operator", "None of its pods is ready"),
    "nobody leads": (lambda: {"now": NOW + 1}, "error Operator", "No replica has held its Lease for 46 s."),
    "a job is ignored": (lambda: with_job(31), "error Operator", "It has never looked at train."),
    "a flavor is not made": (
        lambda: cluster(Scene().put(node(pool=V6E_2X2))),
        "warning Operator",
        "ResourceFlavor v6e-2x2",
    ),
    "the user cannot read GKE": (
        lambda: {"gke": GoogleProblem(cause="PermissionDenied", message="Grant the role.")},
        "error GKE",
        "(PermissionDenied). Grant the role.",
    ),
    "the operator cannot": (
        lambda: with_job(0, phase="Pending", reason="InventoryUnknown", message="GKE is down."),
        "error GKE",
        "The operator cannot read the cluster. GKE is down.",
    ),
    "a node is mislabelled": (
        lambda: cluster(Scene().put(node(metadata={"labels": {labels.TOPOLOGY: None}}))),
        "warning Nodes",
        "kubectl label node v6e-4x4-n0 cloud.google.com/gke-tpu-topology=VALUE",
    ),
    "a node is cordoned": (
        lambda: cluster(Scene().put(node(1, spec={"unschedulable": True}))),
        "warning Nodes",
        "Not ready or cordoned: v6e-4x4-n1.",
    ),
    "cubes have no controller": (lambda: cluster(Scene(CUBES)), "warning Nodes", "cannot be joined"),
    "there are no nodes": (lambda: cluster(Scene(cache=cache_of())), "warning Nodes", "Add a node pool."),
    "nodes may not be read": (
        lambda: cluster(Scene(cache=cache_of())) | {"unread": {"Node": "forbidden"}},
        "unknown Nodes",
        "Not checked: forbidden",
    ),
    "a flavor caps jobs": (
        lambda: cluster(Scene(objects=their_queue(node_labels={labels.POOL: "v6e-4x4"}))),
        "warning Flavors",
        "kubectl label resourceflavor theirs slicewright.dev/adopt=true",
    ),
    "a queue is stopped": (
        lambda: cluster(Scene(objects=their_queue(spec={"stopPolicy": "Hold"}))),
        "warning Queues",
        "theirs is stopped.",
    ),
    "a queue is inactive": (
        lambda: cluster(Scene(objects=their_queue(status=condition("Active", False, message="No flavor.")))),
        "error Queues",
        "theirs is inactive: No flavor.",
    ),
    "an object is unreadable": (
        lambda: cluster(Scene().put({"kind": "WorkloadPriorityClass", "metadata": {"name": "high"}})),
        "warning Objects",
        "The WorkloadPriorityClass high cannot be read",
    ),
}


@pytest.mark.parametrize(("fault", "heading", "words"), FAULTS.values(), ids=list(FAULTS))
def test_one_fault_gives_one_finding(fault, heading, words):
    (finding,) = (each for each in examine(replace(HEALTHY, **fault())) if each.level != "ok")
    assert f"{finding.level} {finding.topic}" == heading
    assert words in f"{finding.message} {finding.fix}"


def test_a_new_job_is_not_yet_ignored():
    assert {each.level for each in examine(replace(HEALTHY, **with_job(30)))} == {"ok"}


def test_every_fault_is_reported_at_once():
    facts = replace(HEALTHY, **deployed("JobSet", ready=0), **configured(manages_jobsets=False, blocks_admission=True))
    faults = [f"{each.level} {each.topic}" for each in examine(facts) if each.level != "ok"]
    assert faults == ["error Kueue", "warning Kueue", "error JobSet"]
