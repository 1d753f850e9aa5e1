"""Turns the pydantic models into CustomResourceDefinitions."""

from typing import Any

from pydantic import BaseModel

from slicewright.api.cron import LONGEST_NAME, CronSpec, CronStatus
from slicewright.api.kinds import CRON
from slicewright.api.labels import GROUP
from slicewright.api.schema import rules
from slicewright.api.spec import JobSpec
from slicewright.api.status import JobStatus
from slicewright.util.objects import Json

VERSION = "v1alpha1"
# These annotations stop tools from deleting an object on uninstall or prune. Deleting a CRD deletes all its jobs.
KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def schema_of(model: type[BaseModel]) -> Json:
    """Returns a structural schema. It has no references or nulls, and no defaults, which Argo CD would see as drift."""
    root = model.model_json_schema()
    definitions = root.pop("$defs", {})

    def structural(node: Json) -> Json:
        node = dict(node)
        if "anyOf" in node:
            (only,) = (option for option in node.pop("anyOf") if option != {"type": "null"})
            return structural(only | node)
        if "$ref" in node:
            return structural(definitions[node.pop("$ref").rpartition("/")[2]] | node)
        result: dict[str, Any] = {}
        for key, value in node.items():
            if key == "properties":
                result[key] = {name: structural(child) for name, child in value.items()}
            elif key in ("items", "additionalProperties"):
                if isinstance(value, dict):
                    result[key] = structural(value)
            elif key == "description":
                result[key] = " ".join(value.split())
            elif key not in ("title", "default"):
                result[key] = value
        return result

    return structural(root)


def definition(
    kind: str,
    short_name: str,
    description: str,
    spec: type[BaseModel],
    status: type[BaseModel],
    columns: list[Json],
    longest_name: int = 63,
) -> Json:
    plural = kind.lower() + "s"
    schema = {
        "type": "object",
        "description": description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": schema_of(spec),
            # kstatus would treat an object with an empty status as fully reconciled.
            "status": schema_of(status) | {"default": {"observedGeneration": -1}},
        },
    } | rules((f"size(self.metadata.name) <= {longest_name}", f"the name may have at most {longest_name} characters"))
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}", "annotations": dict(KEEP)},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower(), "shortNames": [short_name]},
            "versions": [version],
        },
    }


def column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def crds() -> list[Json]:
    age = column("Age", ".metadata.creationTimestamp", "date")
    job_columns = [column(name, f".status.{name.lower()}") for name in ("Phase", "Hardware", "Pods", "Reason")]
    job_columns += [age, column("Message", ".status.message", wide=True)]
    about_job = "A job for TPUs or GPUs, run as a JobSet through Kueue."
    cron_columns = [
        column("Schedule", ".spec.schedule"),
        column("Timezone", ".spec.timeZone"),
        column("Reason", ".status.reason"),
        column("Last Run", ".status.lastScheduleTime", "date"),
        column("Last Result", ".status.lastResult.phase"),
        column("Next Run", ".status.nextScheduleTime"),  # as a date, kubectl would show a negative age
        age,
        column("Message", ".status.message", wide=True),
    ]
    about_cron = "Creates AcceleratorJobs on a schedule."
    return [
        definition("AcceleratorJob", "ajob", about_job, JobSpec, JobStatus, job_columns),
        definition(CRON.kind, "cajob", about_cron, CronSpec, CronStatus, cron_columns, LONGEST_NAME),
    ]
