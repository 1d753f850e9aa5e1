"""Views of the storage and networks that pods may need."""

from typing import Any

from slicewright.model.kinds import Source

FACILITIES: tuple[Source[Any], ...] = ()
