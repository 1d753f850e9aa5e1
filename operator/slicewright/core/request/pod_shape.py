"""Checks that the parts of podTemplate which Slicewright reads have the right types. The API server checks the rest."""

from typing import Any, TypedDict

from pydantic import TypeAdapter, ValidationError

from slicewright.api.reasons import Refusal, invalid
from slicewright.util.objects import Json
from slicewright.util.text import field_path

type _Map = dict[str, Any] | None
type _Maps = list[dict[str, Any]] | None


class _Resources(TypedDict, total=False):
    requests: _Map
    limits: _Map


class _Container(TypedDict, total=False):
    name: str | None
    resources: _Resources | None
    env: _Maps
    volumeMounts: _Maps


class _Toleration(TypedDict, total=False):
    key: str | None


class _Term(TypedDict, total=False):
    matchExpressions: _Maps


class _NodeSelector(TypedDict, total=False):
    nodeSelectorTerms: list[_Term] | None


class _NodeAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: _NodeSelector | None


class _Affinity(TypedDict, total=False):
    nodeAffinity: _NodeAffinity | None


class _Spec(TypedDict, total=False):
    containers: list[_Container] | None
    initContainers: list[_Container] | None
    tolerations: list[_Toleration] | None
    volumes: _Maps
    nodeSelector: _Map
    securityContext: _Map
    affinity: _Affinity | None


class _Metadata(TypedDict, total=False):
    labels: _Map
    annotations: _Map


class _Template(TypedDict, total=False):
    metadata: _Metadata | None
    spec: _Spec | None


_TEMPLATE = TypeAdapter(_Template)
_WORDS = {"string_type": "text", "dict_type": "a map", "list_type": "a list"}


def shape_faults(template: Json) -> list[Refusal]:
    try:
        _TEMPLATE.validate_python(template, strict=True)
    except ValidationError as error:
        return [
            invalid(
                f"{field_path('podTemplate', each['loc'])} must be {_WORDS[each['type']]}.", "Write it as in a pod."
            )
            for each in error.errors()
        ]
    return []
