"""Describes the kinds that the operator watches, and objects of those kinds that cannot be read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from slicewright.api.kinds import Resource
from slicewright.util.objects import Json, key_of
from slicewright.util.text import excerpt


@dataclass(frozen=True, eq=False)
class WatchedKind[V]:
    """`read` returns an object's view, or None to skip it. Changes to fields outside the view trigger no reconcile."""

    resource: Resource
    read: Callable[[Json], V | None]
    labels: str = ""
    fields: str = ""

    def view(self, obj: Json) -> V | Unreadable | None:
        try:
            return self.read(obj)
        # Anyone may write an object, so an error in reading one must not affect the others.
        except Exception as error:
            return _unreadable(self.resource, obj, error)

    def readable(self, objects: Iterable[Json]) -> dict[str, V]:
        """Returns the views of those objects that can be read, by key."""
        views = ((key_of(obj), self.view(obj)) for obj in objects)
        return {key: view for key, view in views if view is not None and not isinstance(view, Unreadable)}


@dataclass(frozen=True, kw_only=True, slots=True)
class Unreadable:
    """Describes an object that exists but cannot be parsed. Its metadata still identifies its owner."""

    resource: Resource
    key: str
    uid: str
    labels: Mapping[str, str]
    owners: tuple[str, ...]  # uids
    problem: str

    @property
    def message(self) -> str:
        return f"The {self.resource.kind} {self.key} cannot be read: {self.problem}. Repair it or delete it."


class UnreadableObject(Exception):
    """A decision depends on an object that cannot be read, so it cannot be made."""

    def __init__(self, found: Unreadable) -> None:
        super().__init__(found.message)


class DamagedObject(ValueError):
    """A `read` function raises this to say what is wrong with an object, in a message meant for the object's owner."""


def _unreadable(resource: Resource, obj: Json, error: Exception) -> Unreadable:
    meta = obj["metadata"]
    # An error's own text may quote the object, and with it a job's environment, so only field names are passed on.
    match error:
        case DamagedObject():
            problem = str(error)
        case ValidationError():
            problem = f"its field {'.'.join(map(str, error.errors()[0]['loc']))} is not valid"
        case KeyError():
            problem = f"it lacks the field {error}"
        case _:
            problem = f"a field has an unexpected form ({type(error).__name__})"
    return Unreadable(
        resource=resource,
        key=key_of(obj),
        uid=meta.get("uid", ""),
        labels=meta.get("labels") or {},
        owners=tuple(each["uid"] for each in meta.get("ownerReferences") or ()),
        problem=excerpt(problem, 200),
    )


def exists(_: Json) -> bool:
    """Serves as the `read` function of a kind for which only the objects' names matter."""
    return True
