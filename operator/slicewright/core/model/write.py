"""A write to the API server that a decision asks for."""

from dataclasses import dataclass

from slicewright.api.kinds import Resource
from slicewright.util.objects import Json


@dataclass(frozen=True, kw_only=True)
class Write:
    """One request: a create with `body`, a merge patch with `patch`, else a delete."""

    resource: Resource
    name: str
    namespace: str = ""
    body: Json | None = None
    patch: Json | None = None
