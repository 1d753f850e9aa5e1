"""Checks that a fully built pod agrees with its hardware and fits on it."""

from collections import Counter

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Kind
from slicewright.api.reasons import Reason, Refusal, invalid
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate, PodConstraints
from slicewright.core.workload.pod import required_terms
from slicewright.core.workload.roles import Role
from slicewright.util.objects import Json
from slicewright.util.quantities import quantity
from slicewright.util.selectors import tolerates
from slicewright.util.text import excerpt


def check_role(role: Role, snapshot: Snapshot) -> Refusal | None:
    """Returns why the role's pods could not run on their hardware, if they could not."""
    if not role.hardware:
        return _no_cpu_node(role, snapshot)
    return _conflict(role.template, role.hardware) or _too_large(role.template, role.hardware, snapshot)


def _requests(template: Json) -> Counter[str]:
    """Returns the pod's requests: the sum of its containers and sidecars, or its largest init container if more."""
    running: Counter[str] = Counter()
    before: Counter[str] = Counter()
    spec = template.get("spec", {})
    for field in ("containers", "initContainers"):
        for container in spec.get(field, ()):
            resources = container.get("resources", {})
            amounts = resources.get("limits", {}) | resources.get("requests", {})
            asked = Counter({name: quantity(amount) for name, amount in amounts.items()})
            if field == "containers" or container.get("restartPolicy") == "Always":
                running += asked
            else:
                before |= asked
    return running | before


def _conflict(template: Json, candidate: Candidate) -> Refusal | None:
    """Returns a refusal if podTemplate contradicts the chosen hardware or leaves the pod no container."""
    resource = candidate.offering.resource
    if not template.get("spec", {}).get("containers"):
        return invalid("podTemplate leaves the pod no container.", "Keep the container main.")
    if resource != "cpu" and (asked := _requests(template)[resource]) != candidate.chips_per_host:
        problem = (
            f"With podTemplate the pod asks for {asked:g} {resource}, and the hardware gives it "
            f"{candidate.chips_per_host}."
        )
        return invalid(problem, "Leave the chips to accelerator, topology and gpusPerNode.")
    for key, value in template["spec"].get("nodeSelector", {}).items():
        if candidate.constraints.selector.get(key, value) != value:
            return Refusal(
                Reason.NO_MATCHING_HARDWARE,
                f"podTemplate selects {key}={excerpt(str(value), 63)}, "
                f"and the hardware has {candidate.constraints.selector[key]}.",
                "Remove that selector.",
            )
    return None


def _too_large(template: Json, candidate: Candidate, snapshot: Snapshot) -> Refusal | None:
    limits = snapshot.memo.get(("largest", candidate), lambda: _largest(candidate))
    for name, asked in sorted(_requests(template).items()):
        # For a host that does not exist yet, only the CPUs and memory are known.
        limit = limits.get(name, 0 if candidate.hosts and "/" in name else asked)
        if asked > limit and name != labels.TPU_RESOURCE and name != labels.GPU_RESOURCE:
            return Refusal(
                Reason.POD_TOO_LARGE,
                f"Each pod asks for {_amount(name, asked)} of {excerpt(name, 63)}, and a "
                f"{candidate.machine_type or candidate.hardware_name} host has {_amount(name, limit)}.",
                "Lower spec.resources.",
            )
    return None


def _largest(candidate: Candidate) -> dict[str, float]:
    limits: dict[str, float] = {}
    for node in candidate.hosts:
        for name, amount in node.allocatable.items():
            limits[name] = max(limits.get(name, 0), amount)
    return limits if candidate.hosts else _size_of(candidate.machine_type)


def _amount(name: str, amount: float) -> str:
    return (
        f"{amount / 2**30:.5g}Gi"
        if name == "memory" or name.endswith("storage") or "hugepages" in name
        else f"{amount:g}"
    )


def _no_cpu_node(role: Role, snapshot: Snapshot) -> Refusal | None:
    """Returns a refusal if no CPU node can run the role, since the job would then hold its accelerators idle."""
    asked, spec = _requests(role.template), role.template["spec"]
    if asked[labels.TPU_RESOURCE] or asked[labels.GPU_RESOURCE]:
        return invalid(f"podTemplate gives chips to the {role.title}.", "Leave the chips to accelerator and topology.")
    supplies = snapshot.inventory.supplies.values()
    if any(supply.creates_pools for supply in supplies):
        return None
    selector = spec.get("nodeSelector", {})
    either = [PodConstraints(selector, each.get("matchExpressions", ())) for each in required_terms(role.template)]
    sizes = [
        node.allocatable if node in supply.hosts else _size_of(supply.offering.machine_type)
        for supply in supplies
        if supply.offering.kind == Kind.CPU
        for node in (*supply.hosts, *supply.templates)
        if any(each.allows(node) for each in either)
        if node.usable and all(tolerates(spec["tolerations"], taint) for taint in node.taints)
    ]
    if any(all(asked[name] <= size.get(name, asked[name]) for name in ("cpu", "memory")) for size in sizes):
        return None
    need = f"{asked['cpu']:g} CPUs and {_amount('memory', asked['memory'])} of memory"
    if sizes:
        problem = f"The {role.title} asks for {need}, more than any CPU node has."
        remedy = "Add a larger CPU pool, or lower its containers' resources."
        return Refusal(Reason.POD_TOO_LARGE, problem, remedy)
    return Refusal(
        Reason.NO_MATCHING_HARDWARE,
        f"The {role.title} needs a CPU node with {need}, and the cluster has none that it may use.",
        f"Add a CPU pool, or check zones, tolerations and {role.selector_field}.",
    )


def _size_of(machine_type: str) -> dict[str, float]:
    machine = catalog.machine(machine_type)
    sizes = {"cpu": machine.cpus, "memory": machine.memory_gib * 2**30} if machine else {}
    return {name: amount for name, amount in sizes.items() if amount}
