"""Describes a kind that is watched, and an object of it that could not be read."""

from collections.abc import Callable
from dataclasses import dataclass

from slicewright.api.kinds import Resource
from slicewright.util.objects import Json


@dataclass(frozen=True, eq=False)
class WatchedKind[V]:
    """A watched kind. `read` keeps only what decisions need, so that any other change wakes nothing."""

    resource: Resource
    read: Callable[[Json], V | None]
    labels: str = ""
    fields: str = ""


def exists(_: Json) -> bool:
    return True
