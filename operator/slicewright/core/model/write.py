"""A write to the API server that a decision asks for."""

from dataclasses import dataclass

from slicewright.api.kinds import Resource
from slicewright.util.objects import Json


@dataclass(frozen=True, kw_only=True)
class Write:
    """A write is a create if it has `body`, a merge patch if it has `patch`, and otherwise a delete."""

    resource: Resource
    name: str
    namespace: str = ""
    body: Json | None = None
    patch: Json | None = None
