"""Reads and edits the parts of a job's spec that refer to the code that was shipped with it."""

import re
from dataclasses import dataclass

from slicewright.api.labels import GROUP
from slicewright.util.objects import Json

VOLUME = "slicewright-source"
# This annotates the pod template of a submitted job, since a fetched spec does not otherwise say where its code is.
HOME = f"{GROUP}/source-namespace"


@dataclass(frozen=True, kw_only=True, slots=True)
class Shipped:
    job: str  # the job for which the code was stored
    digest: str
    namespace: str = ""  # empty if the spec does not say

    @property
    def config_map(self) -> str:
        return f"{self.job}-source-{self.digest}"


def shipped(template: Json) -> Shipped | None:
    """Returns the shipped code that a podTemplate mounts, if any. The template is unvalidated and may hold anything."""
    match template:
        case {"metadata": {"annotations": dict(annotations)}}:
            home = annotations.get(HOME)
        case _:
            home = None
    match template:
        case {"spec": {"volumes": list(volumes)}} if all(isinstance(each, dict) for each in volumes):
            names = (name for each in volumes if (name := _config_map(each)))
            if found := re.fullmatch(r"([-.a-z0-9]+)-source-([0-9a-f]{12})", next(names, "")):
                return Shipped(job=found[1], digest=found[2], namespace=home if isinstance(home, str) else "")
    return None


def _config_map(volume: object) -> str:
    match volume:
        case {"name": str(own), "configMap": {"name": str(name)}} if own == VOLUME:
            return name
    return ""


def without_home(template: Json) -> Json:
    """Returns the template without the annotation in which `submit` records the namespace of the code."""
    match template:
        case {"metadata": {"annotations": dict(annotations)} as metadata} if HOME in annotations:
            rest = {key: value for key, value in annotations.items() if key != HOME}
            return _with(template, "metadata", _with(dict(metadata), "annotations", rest))
    return template


def portable(template: Json) -> Json:
    """Returns the template with its code named by digest alone, so that copies of the same code compare equal."""
    template = without_home(template)
    if not (code := shipped(template)):
        return template
    volumes = [
        each | {"configMap": each["configMap"] | {"name": code.digest}} if _config_map(each) else each
        for each in template["spec"]["volumes"]
    ]
    return template | {"spec": template["spec"] | {"volumes": volumes}}


def _with(fields: Json, name: str, value: Json) -> Json:
    return fields | {name: value} if value else {key: each for key, each in fields.items() if key != name}
