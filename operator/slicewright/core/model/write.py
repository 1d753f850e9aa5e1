"""A write to the API server that a decision asks for."""

from dataclasses import KW_ONLY, dataclass

from slicewright.api.kinds import Resource
from slicewright.util.objects import Json


@dataclass(frozen=True)
class Write:
    """A write is a create if it has `body`, a merge patch if it has `patch`, and otherwise a delete."""

    resource: Resource
    name: str
    namespace: str = ""
    _: KW_ONLY
    body: Json | None = None
    patch: Json | None = None
    strategic: bool = False  # the patch merges lists by their keys; only Kubernetes' own kinds allow that
    or_delete: bool = False  # the object is deleted if a policy refuses the patch
    uid: str = ""  # of the object to change, if it is not one that is watched
    cascade: bool = False  # the object is deleted in the foreground, so that it outlasts its pods

    @classmethod
    def create(cls, resource: Resource, body: Json) -> Write:
        return cls(resource, body["metadata"]["name"], body["metadata"].get("namespace", ""), body=body)
