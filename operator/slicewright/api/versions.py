"""Fingerprints a spec, so that an edit of the work can be told from any other edit."""

from contextlib import suppress
from typing import Any

from slicewright.api.names import MAIN
from slicewright.util.objects import Json, digest
from slicewright.util.quantities import quantity

_PLACE = ("queue", "capacity", "reservation", "zones", "fallbacks")
_IMPLIED = (("slices", 1), ("nodes", 1))
_POLICY = frozenset(
    {"suspend", "priority", "retry", "updatePolicy", "fallbackAfterSeconds"}
    | {"startDeadlineSeconds", "activeDeadlineSeconds", "ttlSecondsAfterFinished"}
)
# These mean nothing when they are empty, unlike `emptyDir: {}`.
_OPTIONAL = frozenset(
    {"metadata", "labels", "annotations", "spec", "nodeSelector", "affinity", "tolerations", "securityContext"}
    | {"containers", "initContainers", "env", "envFrom", "value", "ports", "resources", "requests", "limits"}
    | {"volumes", "volumeMounts", "imagePullSecrets"}
)
_FREE_TEXT = ("labels", "annotations", "nodeSelector", "volumeAttributes")
_BINARY_UNITS = [(1024**power, f"{letter}i") for power, letter in enumerate("KMGTPE", 1)]


def versions(spec: Json) -> tuple[str, str]:
    """Returns hashes of what the job runs and of where. Defaults are left out, so new fields change neither."""
    fields = {name: value for name, value in spec.items() if value and name not in _POLICY}
    place = {name: fields.pop(name) for name in _PLACE if name in fields}
    return digest({name: value for name, value in fields.items() if (name, value) not in _IMPLIED}), digest(place)


def respelled(value: Any, field: str = "") -> Any:
    """Returns the spec with one spelling for each meaning."""
    match value:
        case dict() if field in ("requests", "limits"):
            return {name: _amount(amount) for name, amount in value.items()}
        case dict() if field not in _FREE_TEXT:
            items = ((name, respelled(each, name)) for name, each in value.items())
            return {name: each for name, each in items if name not in _OPTIONAL or each not in ({}, [], "")}
        case list() if field == "zones":
            return sorted(set(map(str, value)))
        case list():
            items_left = [respelled(each) for each in value]
            return [] if field == "containers" and items_left == [{"name": MAIN}] else items_left
    return _amount(value) if field in ("size", "sizeLimit") else value


def _amount(value: object) -> object:
    with suppress(ValueError):
        number = quantity(value)
        if number % 1:
            return f"{number * 1000:.12g}m"
        size, unit = next((each for each in reversed(_BINARY_UNITS) if number and not number % each[0]), (1, ""))
        return f"{int(number) // size}{unit}"
    return value
