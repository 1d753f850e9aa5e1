"""Whether the zones that a job names offer its machine type at all."""

from slicewright import catalog
from slicewright.decide.options import options_for
from slicewright.model.cluster import Cluster
from slicewright.model.gke import GoogleProblem
from slicewright.model.hardware import Kind
from slicewright.model.inventory import Supply, Wish
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.values import listed


def machine_types(wish: Wish, cluster: Cluster) -> list[str]:
    """Those to ask Compute Engine about. A pool in one of the zones is proof enough."""
    options = options_for(wish, cluster) if wish.zones else ()
    if not wish.zones or (
        isinstance(options, tuple) and any(each.hosts or each.offering.supply != Supply.PROVISIONED for each in options)
    ):
        return []
    named = wish.named
    if named.machine_type:
        return [named.machine_type]
    shape = wish.shape or (catalog.default_shape(named.accelerator, named.chips) if named.kind == Kind.TPU else ())
    machines = catalog.slice_machines(named.accelerator, shape) if shape else catalog.machines(named.accelerator)
    return [machine.name for machine in machines if machine.chips >= wish.per_host]


def check_zones(wish: Wish, cluster: Cluster) -> Refusal | str:
    """A refusal, or else why the check could not be made, if it could not."""
    types = machine_types(wish, cluster)
    if not types or cluster.zones is None:
        return "The operator runs without --gke-cluster." if types else ""
    answers = [cluster.zones.get(name) for name in types]
    offered = {zone for answer in answers if isinstance(answer, frozenset) for zone in answer}
    if offered & set(wish.zones):
        return ""
    if None in answers:
        problem = f"Asking Compute Engine whether {listed(list(wish.zones))} offers {listed(types, 3)}."
        return Refusal(reason=Reason.CHECKING_ZONES, problem=problem, remedy="This takes a few seconds at most.")
    if problems := [answer.message for answer in answers if isinstance(answer, GoogleProblem)]:
        return problems[0]
    there = f"It is offered in {listed(sorted(offered), 12)}" if offered else "No zone offers it to this project"
    return Refusal(
        reason=Reason.MACHINE_TYPE_NOT_IN_ZONES,
        problem=f"{listed(types, 3)} is not offered in {listed(list(wish.zones))}.",
        remedy=f'{there}; see: gcloud compute machine-types list --filter="name={types[0]}"',
        final=True,
    )
