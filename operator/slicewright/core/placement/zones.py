"""Checks whether the zones that a job names offer its machine type at all."""

from slicewright import catalog
from slicewright.api.hardware import Kind
from slicewright.api.reasons import Reason, Refusal
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.placement.candidates import candidates_for
from slicewright.util.text import listed
from slicewright.views.gke import GoogleProblem


def machine_types(request: HardwareRequest, snapshot: Snapshot) -> list[str]:
    """Returns the machine types to ask Compute Engine about, or none if a pool in the zones already has them."""
    candidates = candidates_for(request, snapshot) if request.zones else ()
    if not request.zones or (
        isinstance(candidates, tuple) and any(each.hosts or not each.supply.creates_pools for each in candidates)
    ):
        return []
    named = request.named
    if named.machine_type:
        return [named.machine_type]
    shape = request.shape or (catalog.default_shape(named.accelerator, named.chips) if named.kind == Kind.TPU else ())
    machines = catalog.slice_machines(named.accelerator, shape) if shape else catalog.machines(named.accelerator)
    return [machine.name for machine in machines if machine.chips >= request.per_host]


def check_zones(request: HardwareRequest, snapshot: Snapshot) -> Refusal | str:
    """Returns a refusal if the job cannot go on, why the check could not be made, or "" if the zones are fine."""
    types = machine_types(request, snapshot)
    if not types or snapshot.zones is None:
        return "The operator runs without --gke-cluster." if types else ""
    answers = [snapshot.zones.get(name) for name in types]
    offered = {zone for answer in answers if isinstance(answer, frozenset) for zone in answer}
    if offered & set(request.zones):
        return ""
    if None in answers:
        problem = f"Asking Compute Engine whether {listed(list(request.zones))} offers {listed(types, 3)}."
        return Refusal(Reason.CHECKING_ZONES, problem, "This takes a few seconds at most.")
    if problems := [answer.message for answer in answers if isinstance(answer, GoogleProblem)]:
        return problems[0]
    there = f"It is offered in {listed(sorted(offered), 12)}" if offered else "No zone offers it to this project"
    return Refusal(
        Reason.MACHINE_TYPE_NOT_IN_ZONES,
        f"{listed(types, 3)} is not offered in {listed(list(request.zones))}.",
        f'{there}; see: gcloud compute machine-types list --filter="name={types[0]}"',
        final=True,
    )
