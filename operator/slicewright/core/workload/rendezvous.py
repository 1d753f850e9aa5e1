"""Sets the variables by which a job's processes find each other. GKE adds the TPU_ and MEGASCALE_ ones itself."""

from collections.abc import Mapping

from slicewright.api import labels
from slicewright.api.hardware import Kind
from slicewright.api.names import MAIN, WORKER
from slicewright.core.model.supply import Candidate
from slicewright.core.workload.jobset import first_host
from slicewright.core.workload.pod import from_pod, variables
from slicewright.util.objects import Json

_TORCH_PORT, _JAX_PORT = "29500", "6002"
# torchrun reads each of its flags from a variable with the prefix PET_.
_TORCHRUN = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NPROC_PER_NODE", "NODE_RANK")


def rendezvous(jobset: str, candidate: Candidate, theirs: set[str]) -> tuple[Json, Json]:
    """Returns the variables that go before the user's, and those that go after because they refer to the user's."""
    slice_index = from_pod(labels.JOB_INDEX) if candidate.slices > 1 else "0"
    host_index = from_pod(labels.POD_INDEX) if candidate.hosts_per_slice > 1 else "0"
    first: Json = {
        "MASTER_ADDR": first_host(jobset, WORKER),
        "MASTER_PORT": _TORCH_PORT,
        "NNODES": str(candidate.pods),
        "NPROC_PER_NODE": str(candidate.chips_per_host if candidate.offering.kind == Kind.GPU else 1),
        "NUM_SLICES": str(candidate.slices),
        "HOSTS_PER_SLICE": str(candidate.hosts_per_slice),
        "SLICE_INDEX": slice_index,
        "HOST_INDEX": host_index,
    }
    # Kubernetes cannot multiply, so there is a global rank only when one of the two indexes is enough.
    if candidate.slices == 1 or candidate.hosts_per_slice == 1:
        first["NODE_RANK"] = host_index if candidate.slices == 1 else slice_index
    value = first | {name: f"$({name})" for name in _TORCHRUN if name in theirs}
    derived = {f"PET_{name}": value[name] for name in _TORCHRUN if name in value}
    derived["JAX_COORDINATOR_ADDRESS"] = f"{value['MASTER_ADDR']}:{_JAX_PORT}"
    if "NODE_RANK" not in value and "PET_NODE_RANK" not in theirs:
        # This backend hands out the ranks itself.
        derived |= {"PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": f"{value['MASTER_ADDR']}:{value['MASTER_PORT']}"}
    last = {name: each for name, each in derived.items() if "$(" in each}
    return first | {name: each for name, each in derived.items() if name not in last}, last


def with_rendezvous(template: Json, jobset: str, candidate: Candidate, more: Mapping[str, str]) -> Json:
    """Adds the variables to the training containers. The user's podTemplate must already have been applied."""

    def equipped(container: Json) -> Json:
        theirs = {str(each.get("name")) for each in container.get("env", ())}
        first, last = rendezvous(jobset, candidate, theirs)
        env = [*variables(first | dict(more), but=theirs), *container.get("env", ()), *variables(last, but=theirs)]
        return container | {"env": env}

    def trains(container: Json) -> bool:
        resources = container.get("resources", {})
        chips = resources.get("limits", {}).keys() & {labels.TPU_RESOURCE, labels.GPU_RESOURCE}
        return container.get("name") == MAIN or bool(chips)

    containers = [equipped(each) if trains(each) else each for each in template["spec"]["containers"]]
    return template | {"spec": template["spec"] | {"containers": containers}}
