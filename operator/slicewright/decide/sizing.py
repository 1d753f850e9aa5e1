"""Whether a finished pod agrees with its hardware and fits on it."""

from collections import Counter

from slicewright import catalog
from slicewright.decide import room
from slicewright.manifests.pathways import head_terms
from slicewright.model import labels
from slicewright.model.cluster import Cluster
from slicewright.model.hardware import Kind
from slicewright.model.inventory import Option, Supply
from slicewright.model.refusal import Reason, Refusal, invalid
from slicewright.model.selectors import satisfies, tolerates
from slicewright.model.values import Json, excerpt, quantity


def _requests(template: Json) -> Counter[str]:
    """What the scheduler counts for a pod: its containers and sidecars, or its largest init container."""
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


def conflict(template: Json, option: Option) -> Refusal | None:
    """A podTemplate that undoes the choice of hardware."""
    resource = option.offering.resource
    if not template.get("spec", {}).get("containers"):
        return invalid("podTemplate leaves the pod no container.", "Keep the container main.")
    if resource != "cpu" and (asked := _requests(template)[resource]) != option.chips_per_host:
        problem = (
            f"With podTemplate the pod asks for {asked:g} {resource}, and the hardware gives it "
            f"{option.chips_per_host}."
        )
        return invalid(problem, "Leave the chips to accelerator, topology and gpusPerNode.")
    for key, value in template["spec"].get("nodeSelector", {}).items():
        if option.selector.get(key, value) != value:
            return Refusal(
                reason=Reason.NO_MATCHING_HARDWARE,
                problem=(
                    f"podTemplate selects {key}={excerpt(str(value), 63)}, and the hardware has {option.selector[key]}."
                ),
                remedy="Remove that selector.",
            )
    return None


def too_large(template: Json, option: Option, cluster: Cluster) -> Refusal | None:
    limits = cluster.memo.get(("largest", option), lambda: _largest(option))
    for name, asked in sorted(_requests(template).items()):
        # Of a host that does not exist yet, only the CPUs and memory are known.
        limit = limits.get(name, 0 if option.hosts and "/" in name else asked)
        if asked > limit and name != labels.TPU_RESOURCE and name != labels.GPU_RESOURCE:
            return Refusal(
                reason=Reason.POD_TOO_LARGE,
                problem=(
                    f"Each pod asks for {_amount(name, asked)} of {excerpt(name, 63)}, and a "
                    f"{option.machine_type or room.name(option)} host has {_amount(name, limit)}."
                ),
                remedy="Lower spec.resources.",
            )
    return None


def _largest(option: Option) -> dict[str, float]:
    limits: dict[str, float] = {}
    for node in option.hosts:
        for name, amount in node.allocatable.items():
            limits[name] = max(limits.get(name, 0), amount)
    return limits if option.hosts else _size_of(option.machine_type)


def _amount(name: str, amount: float) -> str:
    return (
        f"{amount / 2**30:.5g}Gi"
        if name == "memory" or name.endswith("storage") or "hugepages" in name
        else f"{amount:g}"
    )


def no_room_for_head(template: Json, option: Option, cluster: Cluster) -> Refusal | None:
    """The head of a Pathways job needs a CPU node, and without one the job would hold its TPUs idle."""
    asked, spec = _requests(template), template["spec"]
    if asked[labels.TPU_RESOURCE] or asked[labels.GPU_RESOURCE]:
        return invalid("podTemplate gives chips to the Pathways head.", "Leave the chips to accelerator and topology.")
    stocks = cluster.inventory.stocks.values()
    if any(stock.offering.supply == Supply.PROVISIONED for stock in stocks):
        return None
    wanted, terms = spec.get("nodeSelector", {}), head_terms(option)
    sizes = [
        node.allocatable if node in stock.hosts else _size_of(stock.offering.machine_type)
        for stock in stocks
        if stock.offering.kind == Kind.CPU
        for node in (*stock.hosts, *stock.examples)
        if wanted.items() <= node.labels.items() and satisfies(node.labels, terms)
        if node.usable and all(tolerates(spec["tolerations"], taint) for taint in node.taints)
    ]
    if any(all(asked[name] <= size.get(name, asked[name]) for name in ("cpu", "memory")) for size in sizes):
        return None
    need = f"{asked['cpu']:g} CPUs and {_amount('memory', asked['memory'])} of memory"
    if sizes:
        problem = f"The Pathways head asks for {need}, more than any CPU node has."
        remedy = "Add a larger CPU pool, or lower its containers' resources."
        return Refusal(reason=Reason.POD_TOO_LARGE, problem=problem, remedy=remedy)
    return Refusal(
        reason=Reason.NO_MATCHING_HARDWARE,
        problem=f"The Pathways head needs a CPU node with {need}, and the cluster has none that it may use.",
        remedy="Add a CPU pool, or check zones, tolerations and pathways.headNodeSelector.",
    )


def _size_of(machine_type: str) -> dict[str, float]:
    machine = catalog.machine(machine_type)
    sizes = {"cpu": machine.cpus, "memory": machine.memory_gib * 2**30} if machine else {}
    return {name: amount for name, amount in sizes.items() if amount}
