"""Validates a job before it is sent, and describes mistakes in terms of the manifest as it was written."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from slicewright.api import kinds, labels
from slicewright.api.reasons import Refusal
from slicewright.api.schema import DNS_NAME
from slicewright.api.source import portable
from slicewright.api.spec import JobSpec
from slicewright.client.errors import InvalidJob
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.request.hardware import hardware_requests
from slicewright.util.objects import Json
from slicewright.util.text import excerpt, field_path, listed, slug
from slicewright.views.job import read_job

_KEPT_METADATA = ("name", "namespace", "labels", "annotations")
# `kubectl get -o yaml` adds these fields. They are accepted so that a saved job can be submitted again.
_SERVER_METADATA = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences", "finalizers"),
    *("deletionTimestamp", "deletionGracePeriodSeconds", "generateName"),
)
# Whoever submits a saved job wants it to run, so the word that it has ended is dropped.
_NOT_SUBMITTED = ("kubectl.kubernetes.io/last-applied-configuration", labels.ENDED)


def checked_name(name: object, what: str = "job") -> str:
    """Returns the name if it is valid, and raises InvalidJob otherwise. Names end up in URLs and selectors."""
    if not isinstance(name, str) or len(name) > 63 or not re.fullmatch(DNS_NAME, name):
        hint = f", as in {better}" if (better := slug(str(name), 63)) and better != str(name) else ""
        raise InvalidJob(
            f"{excerpt(repr(name), 80)} is no {what} name. Use up to 63 lower-case letters, digits and hyphens{hint}."
        )
    return name


def nearest(word: str, choices: Iterable[str]) -> str:
    known = {choice.lower(): choice for choice in choices}
    return next((known[each] for each in difflib.get_close_matches(word.lower(), known, 1)), "")


def checked_spec(spec: JobSpec | Mapping[str, Any], *, python_names: bool = True) -> Json:
    """Returns the fields of the spec that were set, normalised. Raises InvalidJob if the spec is not valid."""
    given = spec if isinstance(spec, JobSpec) else {key: value for key, value in spec.items() if value is not None}
    try:
        parsed = JobSpec.model_validate(given, by_name=python_names)
    except ValidationError as error:
        found = error.errors()
        # A misspelt field also counts as missing, and is reported only once.
        meant = {_meant(each["loc"]) for each in found if each["type"] == "extra_forbidden"}
        faults = [_fault(each) for each in found if each["type"] != "missing" or each["loc"][-1] not in meant]
        raise InvalidJob(" ".join(faults[:4]) + (f" There are {len(faults) - 4} more." if faults[4:] else "")) from None
    return parsed.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _fields(path: tuple[int | str, ...]) -> Json:
    from slicewright.api.crd import schema_of

    schema = schema_of(JobSpec)
    for step in path:
        schema = schema.get("items", {}) if isinstance(step, int) else schema.get("properties", {}).get(step, {})
    return dict(schema.get("properties", {}))


def _meant(path: tuple[int | str, ...]) -> str:
    return nearest(str(path[-1]), _fields(path[:-1]))


def _fault(error: Mapping[str, Any]) -> str:
    path = error["loc"]
    where = excerpt(field_path("spec", path), 120)
    if error["type"] == "extra_forbidden":
        if meant := _meant(path):
            return f"{where} is no field; did you mean {meant}?"
        return f"{where} is no field; there are {listed(list(_fields(path[:-1])))}."
    if error["type"] == "missing":
        return f"{where} is required."
    words = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    quote = "; put it in quotes" if error["type"] == "string_type" and isinstance(error["input"], int | float) else ""
    return f"{where} is {excerpt(repr(error['input']), 40)}, and {words[0].lower()}{words[1:].rstrip('.')}{quote}."


def checked(document: Json) -> Json:
    """Validates a whole AcceleratorJob manifest, and returns only the fields that a create request sends."""
    _only(document, ("apiVersion", "kind", "metadata", "spec", "status"), "")
    if document.get("apiVersion") != kinds.JOB.api_version:
        raise InvalidJob(f"apiVersion must be {kinds.JOB.api_version}.")
    meta, spec = document.get("metadata"), document.get("spec")
    if not isinstance(meta, dict) or not isinstance(spec, dict):
        raise InvalidJob("A job needs metadata with a name, and spec with an accelerator and an image, indented.")
    _only(meta, (*_KEPT_METADATA, *_SERVER_METADATA), "metadata.")
    if not meta.get("name"):
        raise InvalidJob("metadata.name is required: it is what makes a second submit harmless.")
    metadata = {}
    for part in ("labels", "annotations"):
        given = meta.get(part) or {}
        if not isinstance(given, dict) or not all(isinstance(value, str) for value in given.values()):
            raise InvalidJob(f"metadata.{part} must map names to text; put numbers in quotes.")
        if kept := {key: value for key, value in given.items() if key not in _NOT_SUBMITTED}:
            metadata[part] = kept
    namespace = checked_name(meta["namespace"], "namespace") if meta.get("namespace") else ""
    head = kinds.JOB.new(checked_name(meta["name"]), namespace, **metadata)
    return head | {"spec": checked_spec(spec, python_names=False)}


def _only(given: Json, known: tuple[str, ...], prefix: str) -> None:
    for name in given:
        if name not in known:
            meant = nearest(name, known) or (f"spec.{name}" if name in _fields(()) else "")
            raise InvalidJob(
                f"{prefix}{excerpt(name, 80)} is no field" + (f"; did you mean {meant}?" if meant else ".")
            )


def find_refusal(manifest: Json, snapshot: Snapshot | None = None) -> Refusal | None:
    """Returns the refusal that would make the operator fail the job at once. With no snapshot, the catalog decides."""
    found = hardware_requests(read_job(manifest), snapshot or Snapshot())
    return found if isinstance(found, Refusal) else None


def same_work(one: Json, other: Json) -> bool:
    """Returns whether two specs are equal once they are normalised. `suspend` is ignored."""

    def work(spec: Json) -> Json:
        template = portable(spec.get("podTemplate") or {})
        return JobSpec.model_validate(spec | {"suspend": False, "podTemplate": template}).dump()

    try:
        return work(one) == work(other)
    except ValidationError:
        return False
