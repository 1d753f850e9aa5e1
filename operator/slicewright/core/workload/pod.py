"""Builds a job's pod template, which runs the user's container on the nodes of one offering."""

from collections.abc import Container, Mapping

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Capacity, Kind
from slicewright.api.names import MAIN, OWN_PREFIX
from slicewright.api.spec import JobSpec
from slicewright.core.model.placement import Placement
from slicewright.core.model.supply import CUBE_HOSTS, Candidate
from slicewright.core.quota.manifests import offering_taint
from slicewright.util.merge import overlay
from slicewright.util.objects import Json
from slicewright.util.selectors import term

PODSET_PREFIX = "kueue.x-k8s.io/podset-"
SIDECAR = {"restartPolicy": "Always"}  # makes an init container a sidecar, which stops with the program
SHM_MOUNT = {"name": OWN_PREFIX + "shm", "mountPath": "/dev/shm"}
_RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
_RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CAPACITY_TAINTS = {
    Capacity.SPOT: (labels.SPOT, labels.PREEMPTIBLE, labels.PROVISIONING),
    Capacity.FLEX_START: (labels.FLEX_START, labels.QUEUED, labels.PROVISIONING),
    Capacity.RESERVATION: (labels.RESERVATION,),
    Capacity.ON_DEMAND: (),
}


def from_pod(annotation: str) -> Json:
    return {"fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}


def variables(values: Mapping[str, object], but: Container[str] = ()) -> list[Json]:
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in values.items()
        if name not in but
    ]


def main_container(spec: JobSpec, chips: Json) -> Json:
    # Amounts may be numbers in the job, and are text in a pod.
    requests, limits = (
        {name: str(amount).strip() for name, amount in each.items()}
        for each in (spec.resources.requests, spec.resources.limits)
    )
    container = {
        "name": MAIN,
        "image": spec.image,
        "command": spec.command,
        "args": spec.args,
        "env": [variable.dump() for variable in spec.env],
        "envFrom": spec.env_from,
        "resources": {"requests": chips | requests, "limits": limits | {k: v for k, v in chips.items() if k != "cpu"}},
        "volumeMounts": [SHM_MOUNT],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {key: value for key, value in container.items() if value}


def plain_pod(spec: JobSpec, containers: list[Json]) -> Json:
    pod = {
        "restartPolicy": "Never",
        "containers": containers,
        # With no sizeLimit it can grow to the pod's memory limit. The default is 64 MiB.
        "volumes": [{"name": SHM_MOUNT["name"], "emptyDir": {"medium": "Memory"}}],
        "serviceAccountName": spec.service_account_name,
        "imagePullSecrets": [secret.dump() for secret in spec.image_pull_secrets],
    }
    return {"metadata": {}, "spec": {key: value for key, value in pod.items() if value}}


def with_defaults(template: Json, *, restricted: bool) -> Json:
    """Adds the defaults that hostNetwork and a restricted namespace need, where the user has set nothing."""
    spec = template["spec"]
    if spec.get("hostNetwork"):
        # Otherwise the pods cannot resolve each other's names.
        spec = {"dnsPolicy": "ClusterFirstWithHostNet"} | spec
    if restricted:
        spec = overlay({"securityContext": _RESTRICTED_POD}, spec)
        for field in spec.keys() & {"containers", "initContainers"}:
            spec[field] = [overlay({"securityContext": _RESTRICTED_CONTAINER}, each) for each in spec[field]]
    return template | {"spec": spec}


def node_affinity(either: list[Json]) -> Json:
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": either}}}


def required_terms(template: Json) -> list[Json]:
    """Returns the pod's required node selector terms, of which a node must match one."""
    affinity = template.get("spec", {}).get("affinity", {})
    return affinity.get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]


def chip_requests(candidate: Candidate) -> Json:
    return {candidate.offering.resource: str(candidate.chips_per_host)}


def tolerations(candidate: Candidate) -> list[Json]:
    """Returns tolerations for the taints that GKE puts on such nodes. Users must tolerate any other taint."""
    machine = catalog.machine(candidate.machine_type)
    keys = [*_CAPACITY_TAINTS[candidate.capacity], *([labels.ARCH] if machine and machine.arm else [])]
    if candidate.offering.kind != Kind.CPU:
        keys.insert(0, candidate.offering.resource)
    own = offering_taint(candidate.offering.id) | {"operator": "Equal"}
    return [*({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys), own]


def with_placement(template: Json, placement: Placement, within: str = "") -> Json:
    """Restricts the pod to the placement's nodes. It runs after podTemplate, which can thus only narrow the choice.

    `within` is a topology level that all the pods must share.
    """
    candidate, spec = placement.candidate, template.get("spec", {})
    terms = [
        *candidate.constraints.terms,
        *([term(labels.HOSTNAME, "NotIn", placement.avoid)] if placement.avoid else []),
    ]
    theirs = required_terms(template)
    either = [each | {"matchExpressions": [*(each.get("matchExpressions") or ()), *terms]} for each in theirs]
    patch = {
        "nodeSelector": dict(candidate.constraints.selector),
        "tolerations": [*spec.get("tolerations", ()), *tolerations(candidate)],
    } | ({"affinity": node_affinity(either)} if terms else {})
    own = template.get("metadata", {}).get("annotations", {})
    hints = {labels.REQUIRED_TOPOLOGY: within} if within else _packing(placement)
    if candidate.offering.kind != Kind.TPU and any(key.startswith(PODSET_PREFIX) for key in own):
        hints = {}
    result: Json = overlay(template, {"metadata": {"annotations": hints}, "spec": patch})
    return result


def _packing(placement: Placement) -> dict[str, str]:
    """Returns the annotations that tell Kueue which pods to place together."""
    candidate, levels = placement.candidate, placement.assignment.levels
    hints = {}
    if labels.level_shape(candidate.level):
        hints[labels.SLICE_TOPOLOGY] = candidate.topology
    if candidate.level and candidate.level in levels:
        size = (
            min(candidate.hosts_per_slice, CUBE_HOSTS) if candidate.level == labels.CUBE else candidate.hosts_per_slice
        )
        hints |= {labels.SLICE_LEVEL: candidate.level, labels.SLICE_SIZE: str(size)}
        if candidate.supply.required_level in levels:
            hints[labels.REQUIRED_TOPOLOGY] = candidate.supply.required_level
        elif candidate.slices == 1 and candidate.level != labels.CUBE:
            hints = hints | {labels.REQUIRED_TOPOLOGY: candidate.level}
    elif len(levels) > 1 and candidate.pods > 1 and not candidate.level:
        # Kueue starts from the narrowest level, and widens only as far as it must.
        hints[labels.PREFERRED_TOPOLOGY] = levels[-2]
    elif levels:
        hints[labels.ANY_TOPOLOGY] = "true"
    return hints


def needs_exclusive_pool(placement: Placement) -> bool:
    """Returns whether JobSet must give each slice a pool because Kueue cannot. Elsewhere that wastes or caps hosts."""
    return placement.candidate.level == labels.POOL and not placement.assignment.levels
