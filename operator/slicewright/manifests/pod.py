"""The pod template of a job: the user's container, pinned to an offering."""

from collections.abc import Container, Mapping

from slicewright import catalog
from slicewright.manifests.kueue import offering_taint
from slicewright.manifests.merge import overlay
from slicewright.model import labels
from slicewright.model.hardware import Capacity, Kind
from slicewright.model.inventory import Option, Placement, Supply
from slicewright.model.selectors import term
from slicewright.model.spec import JobSpec
from slicewright.model.values import Json

MAIN = "main"
OWN_PREFIX = "slicewright-"  # of the volumes that we add
PODSET_PREFIX = "kueue.x-k8s.io/podset-"
SIDECAR = {"restartPolicy": "Always"}  # on an init container, which then cannot outlive the program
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


def completed(template: Json, *, restricted: bool) -> Json:
    """Fills in what the user's podTemplate and the namespace call for, where the user has set nothing."""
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


def chips_of(option: Option) -> Json:
    return {option.offering.resource: str(option.chips_per_host)}


def tolerations(option: Option) -> list[Json]:
    """The taints that GKE puts on such nodes. Those that an administrator adds are the user's to tolerate."""
    machine = catalog.machine(option.machine_type)
    keys = [*_CAPACITY_TAINTS[option.capacity], *([labels.ARCH] if machine and machine.arm else [])]
    if option.offering.kind != Kind.CPU:
        keys.insert(0, option.offering.resource)
    own = offering_taint(option.offering.id) | {"operator": "Equal"}
    return [*({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys), own]


def pinned(template: Json, placement: Placement, within: str = "") -> Json:
    """Applied after the user's podTemplate, which can narrow the choice of nodes and never widen it.

    `within` is a level that must hold all the pods.
    """
    option, spec = placement.option, template.get("spec", {})
    terms = [*option.terms, *([term(labels.HOSTNAME, "NotIn", placement.avoid)] if placement.avoid else [])]
    theirs = spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    either = [each | {"matchExpressions": [*(each.get("matchExpressions") or ()), *terms]} for each in theirs]
    patch = {
        "nodeSelector": dict(option.selector),
        "tolerations": [*spec.get("tolerations", ()), *tolerations(option)],
    } | ({"affinity": node_affinity(either)} if terms else {})
    own = template.get("metadata", {}).get("annotations", {})
    hints = {labels.REQUIRED_TOPOLOGY: within} if within else _packing(placement)
    if option.offering.kind != Kind.TPU and any(key.startswith(PODSET_PREFIX) for key in own):
        hints = {}
    result: Json = overlay(template, {"metadata": {"annotations": hints}, "spec": patch})
    return result


def _packing(placement: Placement) -> dict[str, str]:
    """Annotations that tell Kueue which pods belong together."""
    option, levels = placement.option, placement.route.levels
    hints = {}
    if labels.level_shape(option.level):
        hints[labels.SLICE_TOPOLOGY] = option.topology
    if option.level and option.level in levels:
        size = min(option.hosts_per_slice, 16) if option.level == labels.CUBE else option.hosts_per_slice
        hints |= {labels.SLICE_LEVEL: option.level, labels.SLICE_SIZE: str(size)}
        if option.offering.supply == Supply.CUBES and labels.BLOCK in levels:
            hints[labels.REQUIRED_TOPOLOGY] = labels.BLOCK
        elif option.slices == 1 and option.level != labels.CUBE:
            hints = hints | {labels.REQUIRED_TOPOLOGY: option.level}
    elif len(levels) > 1 and option.pods > 1 and not option.level:
        # Kueue starts from the narrowest level, and widens only as far as it must.
        hints[labels.PREFERRED_TOPOLOGY] = levels[-2]
    elif levels:
        hints[labels.ANY_TOPOLOGY] = "true"
    return hints


def exclusive(placement: Placement) -> bool:
    """Whether JobSet must give each slice a pool, because Kueue cannot. Anywhere else it would waste or cap."""
    return placement.option.level == labels.POOL and not placement.route.levels
