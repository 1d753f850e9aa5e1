"""Builds the JobSet of one attempt."""

from collections.abc import Mapping, Sequence

from slicewright.api import kinds, labels
from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.names import LONG_HASH, SHORT_HASH
from slicewright.core.model.placement import Placement
from slicewright.core.workload.pod import needs_exclusive_pool
from slicewright.core.workload.roles import Role
from slicewright.util.merge import overlay
from slicewright.util.objects import Json, digest
from slicewright.util.text import slug
from slicewright.views.job import Job

# These labels are not copied: the tool that set one would treat the child as its own, and prune it or run it again.
_TRACKING_KEYS = {labels.MANAGED_BY, "app.kubernetes.io/instance", "heritage", "release", "controller-uid", "job-name"}
_TRACKING_DOMAINS = (
    *("argoproj.io", "fluxcd.io", "helm.sh", "applyset.kubernetes.io", "batch.kubernetes.io", "k14s.io"),
    *("kueue.x-k8s.io", "jobset.sigs.k8s.io", "config.k8s.io", "configmanagement.gke.io", "configsync.gke.io"),
    *("skaffold.dev", "cattle.io", labels.GROUP),
)
_DISRUPTIONS = ("DisruptionTarget", "TerminatedByKueue")


def jobset_stem(job: Job) -> str:
    """Returns a prefix of at most 32 characters. If it cannot hold the whole name, more of the hash sets it apart."""
    name = job.name if job.name[0].isalpha() else f"j{job.name}"
    if slug(name, 26) == job.name:
        return f"{name}-{digest(job.uid, SHORT_HASH)}"
    return f"{slug(name, 19)}-{digest(job.uid, LONG_HASH)}"


def jobset_name(job: Job, serial: int) -> str:
    """Returns a name that is fixed per attempt, so a create can be retried, and short enough for every pod's name."""
    return f"{jobset_stem(job)}-{serial}"


def first_host(jobset: str, replicated_job: str) -> str:
    """Returns the first pod's DNS name. JobSet's `coordinator` field would put it in a label, where it is too long."""
    return f"{jobset}-{replicated_job}-0-0.{jobset}"


def child_labels(job: Job) -> dict[str, str]:
    return _copied(job.labels) | labels.OURS | {labels.JOB: job.name, labels.JOB_UID: job.uid}


def _copied(theirs: Mapping[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in theirs.items()
        if key not in _TRACKING_KEYS and not key.rpartition("/")[0].endswith(_TRACKING_DOMAINS)
    }


def owned_by(job: Job) -> list[Json]:
    return [kinds.JOB.as_controller(job.name, job.uid)]


def _replicated_job(job: Job, role: Role, placement: Placement) -> Json:
    template, pods = role.template, role.pods_per_replica
    pod_labels = _copied(job.labels) | template.get("metadata", {}).get("labels", {}) | labels.OURS
    pod_labels |= {labels.JOB: job.name, labels.JOB_UID: job.uid}
    disruptions = [{"type": name, "status": "True"} for name in _DISRUPTIONS]
    spec = {
        "parallelism": pods,
        "completions": pods,
        "completionMode": "Indexed",
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": [{"action": "FailJob", "onPodConditions": disruptions}]},
        "template": overlay(template, {"metadata": {"labels": pod_labels}}),
    }
    if role.pod_restarts is not None:
        spec["backoffLimit"] = role.pod_restarts
        del spec["podFailurePolicy"]  # Kubernetes refuses one for pods that restart in place
    exclusive = role.hardware and needs_exclusive_pool(placement)
    metadata = {"labels": labels.OURS} | ({"annotations": {labels.EXCLUSIVE: labels.POOL}} if exclusive else {})
    return {"name": role.name, "replicas": role.replicas, "template": {"metadata": metadata, "spec": spec}}


def jobset(job: Job, placement: Placement, attempt_spec: AttemptSpec, roles: Sequence[Role]) -> Json:
    jobset_labels = child_labels(job) | {labels.QUEUE_NAME: placement.assignment.local_queue}
    annotations = dict(job.annotations) | {labels.ATTEMPT_SPEC: attempt_spec.model_dump_json(exclude_defaults=True)}
    if job.spec.priority:
        jobset_labels[labels.PRIORITY_CLASS] = annotations[labels.PRIORITY] = job.spec.priority
    # JobSet restarts the gang, keeping its admission, only after a disruption. Slicewright handles other failures.
    restart = {
        "name": "disruption",
        "action": "RestartJobSetAndIgnoreMaxRestarts",
        "onJobFailureReasons": ["PodFailurePolicy"],
    }
    spec = {
        # Without this, the JobSet would run without quota if Kueue did not watch this namespace.
        "suspend": True,
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "failurePolicy": {"maxRestarts": 0, "restartStrategy": "BlockingRecreate", "rules": [restart]},
        "replicatedJobs": [_replicated_job(job, role, placement) for role in roles],
        # These are set even at their defaults: a create takes 10% longer if JobSet's webhook has to patch them in.
        "startupPolicy": {"startupPolicyOrder": "InOrder" if any(role.starts_after for role in roles) else "AnyOrder"},
        "successPolicy": {"operator": "All"},
    }
    if not all(role.decides_success for role in roles):
        spec["successPolicy"] = {
            "operator": "All",
            "targetReplicatedJobs": [role.name for role in roles if role.decides_success],
        }
    name, owners = jobset_name(job, attempt_spec.serial), owned_by(job)
    head = kinds.JOBSET.new(name, job.namespace, labels=jobset_labels, annotations=annotations, ownerReferences=owners)
    return head | {"spec": spec}
