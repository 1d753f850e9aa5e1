"""Mistakes in the fields that describe the pod, found before anything is created."""

from collections.abc import Iterator
from typing import Any

from slicewright.api import labels
from slicewright.api.reasons import Refusal, invalid
from slicewright.api.spec import JobSpec
from slicewright.core.model.request import HardwareRequest
from slicewright.core.request.training_checks import check_training
from slicewright.util.quantities import quantity
from slicewright.util.text import excerpt

_CHIPS = (labels.TPU_RESOURCE, labels.GPU_RESOURCE)
_CONTAINER = {"name": str, "resources": {"requests": dict, "limits": dict}, "env": [dict], "volumeMounts": [dict]}
_NODE_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [dict]}]}
}
# Only the parts that we read. The API server checks the rest.
_TEMPLATE = {
    "metadata": {"labels": dict, "annotations": dict},
    "spec": {
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "tolerations": [{"key": str}],
        "volumes": [dict],
        "nodeSelector": dict,
        "securityContext": dict,
        "affinity": {"nodeAffinity": _NODE_AFFINITY},
    },
}
_WORDS: dict[type, str] = {str: "text", dict: "a map", list: "a list"}


def check_pod(spec: JobSpec, requests: tuple[HardwareRequest, ...]) -> Iterator[Refusal]:
    if not spec.image:
        yield invalid("image is blank.", "Name the image to run.")
    if faults := list(_misshapen(spec.pod_template, _TEMPLATE, "podTemplate")):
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
        return quantity(value) >= 0
    except ValueError:
        return False


def _misshapen(value: Any, form: Any, path: str) -> Iterator[Refusal]:
    wanted: Any = form if isinstance(form, type) else type(form)
    if not isinstance(value, wanted):
        yield invalid(f"{path} must be {_WORDS[wanted]}.", "Write it as in a pod.")
    elif isinstance(form, list):
        for index, item in enumerate(value):
            yield from _misshapen(item, form[0], f"{path}[{index}]")
    elif isinstance(form, dict):
        for name, part in form.items():
            if value.get(name) is not None:
                yield from _misshapen(value[name], part, f"{path}.{name}")
