"""Finds faults in a cluster's set-up, each with its fix. Whatever could not be read counts as unknown, not absent."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from slicewright.api import kinds, labels
from slicewright.api.reasons import Reason
from slicewright.core.inventory.supplies.cubes import slice_check
from slicewright.core.model.snapshot import Snapshot
from slicewright.util.text import count, listed
from slicewright.views.deployments import Deployment, KueueConfig, Lease
from slicewright.views.gke import GkeCluster, GoogleProblem
from slicewright.views.job import JOBS, JobSummary
from slicewright.views.jobsets import JOBSETS
from slicewright.views.kueue import CHECKS, CLUSTER_QUEUES, FLAVORS
from slicewright.views.nodes import NODES

OLDEST = {"Kueue": (0, 17), "JobSet": (0, 11)}
_LOSE_NEW_JOBSETS = ((0, 16, 6), (0, 16, 7), (0, 17, 1), (0, 17, 2))
_SLOW_SECONDS = 30


class Level(StrEnum):
    OK = "ok"
    UNKNOWN = "unknown"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Finding:
    level: Level
    topic: str
    message: str
    fix: str = ""


@dataclass(frozen=True, kw_only=True)
class Facts:
    snapshot: Snapshot
    now: float
    unread: Mapping[str, str] = field(default_factory=dict)  # why each of these kinds could not be read
    jobs: Sequence[JobSummary] = ()
    deployments: Mapping[str, Deployment] = field(default_factory=dict)  # Kueue, JobSet and Operator, where found
    lease: Lease | None = None
    kueue_config: KueueConfig | None = None
    webhook_errors: Mapping[str, str] = field(
        default_factory=dict
    )  # Kueue or JobSet: the error of a call to its webhook
    gke: GkeCluster | GoogleProblem | None = None  # Google's answer to the user's own credentials


def examine(facts: Facts) -> list[Finding]:
    return [
        *_controller("Kueue", facts),
        *_kueue_settings(facts),
        *_controller("JobSet", facts),
        *_operator(facts),
        *_gke(facts),
        *_nodes(facts),
        *_flavors(facts),
        *_bad_objects(facts),
    ]


def _unknown(topic: str, facts: Facts, *needed: str) -> Finding | None:
    kind = next((kind for kind in needed if kind in facts.unread), None)
    return Finding(Level.UNKNOWN, topic, f"Not checked: {facts.unread[kind]}") if kind else None


def _where(deployment: Deployment) -> str:
    return f"-n {deployment.namespace} deploy/{deployment.name}"


def _down(topic: str, deployment: Deployment | None) -> Finding | None:
    if not deployment or deployment.ready:
        return None
    return Finding(Level.ERROR, topic, "None of its pods is ready.", f"See why: kubectl describe {_where(deployment)}")


def _controller(name: str, facts: Facts) -> Iterator[Finding]:
    kind = CLUSTER_QUEUES if name == "Kueue" else JOBSETS
    api, deployment = kind.resource.api_version, facts.deployments.get(name)
    install = f"Install {name} {'.'.join(map(str, OLDEST[name]))} or later."
    version = deployment.version if deployment else ()
    shown = ".".join(map(str, version))
    if unknown := _unknown(name, facts, *(facts.unread if not facts.snapshot.has(kind) else ())):
        yield unknown
    elif not facts.snapshot.has(kind):
        yield Finding(Level.ERROR, name, f"The cluster does not serve {api}.", install)
    elif version and version < OLDEST[name]:
        yield Finding(Level.ERROR, name, f"Version {shown} is too old.", install)
    elif down := _down(name, deployment):
        yield down
    elif name in facts.webhook_errors:
        yield Finding(
            Level.ERROR, name, f"It does not answer: {facts.webhook_errors[name]}", f"Check that {name} is running."
        )
    elif version:
        yield Finding(Level.OK, name, f"Version {shown} serves {api}.")
    else:
        yield Finding(Level.OK, name, f"It serves {api}. No image tag tells its version.")


def _kueue_settings(facts: Facts) -> Iterator[Finding]:
    config, deployment = facts.kueue_config, facts.deployments.get("Kueue")
    if config is None or not deployment:
        if facts.snapshot.has(CLUSTER_QUEUES):
            unknown = _unknown("Kueue", facts, "Deployment", "ConfigMap")
            yield unknown or Finding(Level.UNKNOWN, "Kueue", "Its settings are in no ConfigMap of a Deployment.")
        return
    edit = f"in Kueue's configuration, then: kubectl rollout restart {_where(deployment)}"
    faults = []
    if not config.manages_jobsets:
        problem, fix = "Its JobSet integration is off, so no job starts.", "Add jobset.x-k8s.io/jobset to"
        faults.append(Finding(Level.ERROR, "Kueue", problem, f"{fix} integrations.frameworks {edit}"))
    gate = "TopologyAwareScheduling"
    if not config.topology_aware or any(f"{gate}=false" in arg for arg in deployment.args):
        problem = f"The feature gate {gate} is off, so no job on a fixed pool starts."
        faults.append(Finding(Level.ERROR, "Kueue", problem, f"Turn it on {edit}"))
    if config.deletes_deactivated:
        problem = "It deletes the JobSets that it deactivates, which fails their jobs."
        fix = f"Remove objectRetentionPolicies.workloads.afterDeactivatedByKueue {edit}"
        faults.append(Finding(Level.WARNING, "Kueue", problem, fix))
    if config.blocks_admission:
        problem = "It starts one job at a time, so a slow scale-up holds up every queue."
        faults.append(Finding(Level.WARNING, "Kueue", problem, f"Turn waitForPodsReady.blockAdmission off {edit}"))
    if deployment.version >= (0, 19) and not config.sets_ready_timeout:
        problem = "It takes the hardware from a job whose pods are not all ready for 30 minutes, as in a stock-out."
        faults.append(Finding(Level.WARNING, "Kueue", problem, f"Set a longer waitForPodsReady.timeout {edit}"))
    gate = "FinishOrphanedWorkloads"
    gate_is_on = config.finishes_orphans and not any(f"{gate}=false" in arg for arg in deployment.args)
    if deployment.version in _LOSE_NEW_JOBSETS and gate_is_on:
        problem = "This version can lose track of a new JobSet, whose job then has to queue again."
        fix = f"Upgrade to 0.17.3 or later, or set the feature gate {gate}=false {edit}"
        faults.append(Finding(Level.WARNING, "Kueue", problem, fix))
    yield from faults or [Finding(Level.OK, "Kueue", "Its settings suit Slicewright.")]


def _operator(facts: Facts) -> Iterator[Finding]:
    topic, deployment, snapshot = "Operator", facts.deployments.get("Operator"), facts.snapshot
    log_hint = f"Read its log: kubectl logs {_where(deployment)}" if deployment else "Install the chart, or start it."
    lease = facts.lease
    ignored = [job.name for job in facts.jobs if not job.progress.phase and facts.now - job.created > _SLOW_SECONDS]
    missing = [f"{each.resource.kind} {each.name}" for each in snapshot.quota.writes if each.body and not facts.unread]
    if not snapshot.has(JOBS) and kinds.JOB.kind not in facts.unread:
        yield Finding(Level.ERROR, topic, "The AcceleratorJob CRD is not installed.", "Install the chart.")
    elif down := _down(topic, deployment):
        yield down
    elif deployment and lease and (quiet := facts.now - lease.renewed) > lease.duration + _SLOW_SECONDS:
        yield Finding(Level.ERROR, topic, f"No replica has held its Lease for {quiet:.0f} s.", log_hint)
    elif ignored:
        yield Finding(Level.ERROR, topic, f"It has never looked at {listed(ignored, 3)}.", log_hint)
    elif missing:
        level = Level.WARNING if deployment else Level.ERROR
        yield Finding(level, topic, f"It has not made the {listed(missing, 2)} that the nodes call for.", log_hint)
    elif deployment:
        leader = f", and {lease.holder} leads" if lease and lease.holder else ""
        yield Finding(Level.OK, topic, f"It has {count(deployment.ready, 'pod')} ready{leader}.")
    elif any(flavor.ours for flavor in snapshot[FLAVORS].values()) and not facts.unread:
        yield Finding(Level.OK, topic, "Queues and jobs are up to date. It has no Deployment, so it runs elsewhere.")
    else:
        none = Finding(Level.WARNING, topic, "It has no Deployment, and there is no sign of its work.", log_hint)
        yield _unknown(topic, facts, *facts.unread) or none


def _gke(facts: Facts) -> Iterator[Finding]:
    deployment, known = facts.deployments.get("Operator"), facts.snapshot.inventory.gke
    flags = deployment.args if deployment else ()
    blocked_job = next((job for job in facts.jobs if job.progress.reason == Reason.INVENTORY_UNKNOWN), None)
    if isinstance(facts.gke, GoogleProblem):
        yield Finding(Level.ERROR, "GKE", f"Your credentials cannot read it ({facts.gke.cause}).", facts.gke.message)
    elif facts.gke:
        yield Finding(Level.OK, "GKE", f"Your credentials read {count(len(facts.gke.pools), 'node pool')}.")
    if blocked_job:
        yield Finding(Level.ERROR, "GKE", "The operator cannot read the cluster.", blocked_job.message)
    elif known:
        yield Finding(
            Level.OK, "GKE", f"The operator has read it, and knows {count(len(known.pools), 'pool')} that scale."
        )
    elif any(flag.startswith("--gke-cluster") for flag in flags):
        problem = "The operator is set to read it and has found no pool that scales."
        yield Finding(Level.UNKNOWN, "GKE", problem, "Try the access with: slicewright doctor --gke-cluster PATH")
    elif not facts.gke:
        problem = "Every pool counts as fixed. For pools that scale from zero, give the operator --gke-cluster."
        yield _unknown("GKE", facts, kinds.FLAVOR.kind) or Finding(Level.OK, "GKE", problem)


def _nodes(facts: Facts) -> Iterator[Finding]:
    if unknown := _unknown("Nodes", facts, kinds.NODE.kind):
        yield unknown
        return
    snapshot, faults = facts.snapshot, []
    by_fault = defaultdict(list)
    for node, fault in sorted(snapshot.inventory.unusable_nodes.items()):
        by_fault[fault].append(node)
    for fault, names in by_fault.items():
        key = re.search(r"label (\S+)", fault)
        fix = f"kubectl label node {names[0]} {key[1]}=VALUE --overwrite" if key else "Check its device plugin."
        faults.append(Finding(Level.WARNING, "Nodes", f"No job can use {listed(names, 3)}: {fault}.", fix))
    hosts = [node for supply in snapshot.inventory.supplies.values() for node in supply.hosts]
    if down := [node.name for node in hosts if not node.usable]:
        problem = f"Not ready or cordoned: {listed(down, 3)}."
        faults.append(Finding(Level.WARNING, "Nodes", problem, f"See why: kubectl describe node {down[0]}"))
    cubes = any(labels.CUBE in node.labels for node in snapshot[NODES].values())
    if cubes and snapshot.has(CHECKS) and not slice_check(snapshot[CHECKS]):
        fix = f"Create an AdmissionCheck with the controller {labels.SLICE_CONTROLLER}."
        faults.append(Finding(Level.WARNING, "Nodes", "The cubes cannot be joined into larger slices.", fix))
    if not snapshot.inventory.supplies and not faults:
        faults.append(Finding(Level.WARNING, "Nodes", "There is no node that a job could use.", "Add a node pool."))
    offerings = count(len(snapshot.inventory.supplies), "offering")
    yield from faults or [Finding(Level.OK, "Nodes", f"{count(len(hosts), 'node')} in {offerings}, none mislabelled.")]


def _flavors(facts: Facts) -> Iterator[Finding]:
    snapshot, faults = facts.snapshot, []
    if not snapshot.has(FLAVORS):
        yield from filter(None, [_unknown("Flavors", facts, *facts.unread)])
        return
    for name, flavor in sorted(snapshot[FLAVORS].items()):
        topology_labels = [f"{key}={value}" for key, value in flavor.topology_labels.items()]
        if topology_labels and not flavor.ours:
            fix = f"kubectl label resourceflavor {name} {labels.ADOPT}=true"
            if flavor.topology:
                fix = "Kueue freezes a flavor with a Topology, so replace it with one without that label."
            problem = f"{name} holds {listed(topology_labels, 3)}, which caps its jobs at the nodes with that label."
            faults.append(Finding(Level.WARNING, "Flavors", problem, fix))
    for name, queue in sorted(snapshot[CLUSTER_QUEUES].items()):
        if queue.stopped:
            fix = f"Remove its stopPolicy: kubectl edit clusterqueue {name}"
            faults.append(Finding(Level.WARNING, "Queues", f"{name} is stopped.", fix))
        elif queue.inactive:
            fix = f"Create what it lacks, or: kubectl edit clusterqueue {name}"
            faults.append(Finding(Level.ERROR, "Queues", f"{name} is inactive: {queue.inactive}", fix))
    yield from faults or [
        Finding(Level.OK, "Flavors", f"{count(len(snapshot[FLAVORS]), 'flavor')}, and none caps a job.")
    ]


def _bad_objects(facts: Facts) -> Iterator[Finding]:
    for objects in facts.snapshot.unreadable.values():
        yield from (Finding(Level.WARNING, "Objects", found.message) for found in objects.values())
    if failing := [job for job in facts.jobs if job.progress.reason == Reason.RECONCILE_FAILED]:
        names = listed([job.key for job in failing], 3)
        yield Finding(Level.WARNING, "Jobs", f"The operator cannot work on {names}.", failing[0].message)
