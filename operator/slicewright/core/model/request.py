"""The hardware that a job asks for."""

from dataclasses import dataclass

from slicewright.api import labels
from slicewright.api.hardware import Capacity, Named, Shape
from slicewright.util.objects import Json
from slicewright.util.selectors import term


@dataclass(frozen=True, kw_only=True)
class HardwareRequest:
    """A job's own hardware or one of its fallbacks, parsed but not yet matched against the cluster."""

    text: str
    named: Named
    shape: Shape = ()
    count: int = 1  # slices, or GPU and CPU hosts
    per_host: int = 0  # GPUs or CPUs; 0 for the whole host
    share: str = ""
    capacity: Capacity | None = None
    reservation: tuple[tuple[str, str], ...] = ()  # as labels
    zones: tuple[str, ...] = ()

    @property
    def zone_terms(self) -> list[Json]:
        return [term(labels.ZONE, "In", self.zones)] if self.zones else []
