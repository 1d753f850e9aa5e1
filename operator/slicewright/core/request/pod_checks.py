"""Finds mistakes in the fields that describe the pod, before anything is created."""

from collections.abc import Iterator

from slicewright.api import labels
from slicewright.api.reasons import Refusal, invalid
from slicewright.api.spec import JobSpec
from slicewright.core.model.request import HardwareRequest
from slicewright.core.request.pod_shape import shape_faults
from slicewright.core.request.training_checks import check_training
from slicewright.util.quantities import LARGEST, quantity
from slicewright.util.text import excerpt

_CHIPS = (labels.TPU_RESOURCE, labels.GPU_RESOURCE)


def check_pod(spec: JobSpec, requests: tuple[HardwareRequest, ...]) -> Iterator[Refusal]:
    if not spec.image:
        yield invalid("image is blank.", "Name the image to run.")
    if faults := shape_faults(spec.pod_template):
        yield from faults
        return
    if unknown := sorted(spec.pod_template.keys() - {"metadata", "spec"}):
        yield invalid(
            f"podTemplate has no field {excerpt(unknown[0], 40)}.", "Put a pod's fields under podTemplate.spec."
        )
    pod = spec.pod_template.get("spec") or {}
    if any(each.get("key") in (None, "", labels.OFFERING) for each in pod.get("tolerations") or ()):
        problem = f"A toleration with no key, or of {labels.OFFERING}, would charge the job to other hardware's quota."
        yield invalid(problem, "Name each taint that the job tolerates.")
    if pod.get("nodeName"):
        yield invalid("podTemplate.spec.nodeName would bypass the queue.", f"Select {labels.HOSTNAME} instead.")
    if pod.get("restartPolicy") not in (None, "Never"):
        yield invalid("podTemplate.spec.restartPolicy must be Never: pods restart as a gang.", "Use retry instead.")
    containers = [*(pod.get("containers") or ()), *(pod.get("initContainers") or ())]
    if any(not each.get("name") for each in containers if "$patch" not in each):
        yield invalid("A container in podTemplate has no name.", "Call it main to change the job's own container.")
    if spec.resources.requests.keys() & _CHIPS or spec.resources.limits.keys() & _CHIPS:
        yield invalid("resources names chips, which are added for you.", "Use accelerator, topology or gpusPerNode.")
    for resources in (spec.resources.dump(), *(each.get("resources") or {} for each in containers)):
        for name, amount in [*(resources.get("requests") or {}).items(), *(resources.get("limits") or {}).items()]:
            if amount is not None and not _is_amount(amount):
                problem = f"{excerpt(repr(amount), 40)} is no amount of {excerpt(name, 63)}."
                yield invalid(problem, "Write it as in a pod: 500m, 8 or 64Gi.")
    yield from check_training(spec, requests)


def _is_amount(value: object) -> bool:
    try:
        return 0 <= quantity(value) < LARGEST
    except ValueError:
        return False
