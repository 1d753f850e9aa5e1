"""A job's choices are its own hardware and then its fallbacks. It tries them in turn, and then starts over."""

from dataclasses import dataclass

from slicewright.api.reasons import Refusal
from slicewright.core.job.status import StatusBuilder
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.placement.zones import check_zones
from slicewright.core.request.hardware import describe
from slicewright.util.times import stamp


@dataclass(frozen=True)
class Choices:
    requests: tuple[HardwareRequest, ...]
    builder: StatusBuilder

    @property
    def current(self) -> HardwareRequest:
        return self.requests[self.builder.bookkeeping.choice % len(self.requests)]

    @property
    def has_fallbacks(self) -> bool:
        return len(self.requests) > 1

    def is_overdue(self) -> bool:
        """Returns whether the job has waited fallbackAfterSeconds for this choice. The first call starts the clock."""
        builder, bookkeeping = self.builder, self.builder.bookkeeping
        bookkeeping.choice_since = bookkeeping.choice_since or stamp(builder.now)
        return builder.is_due(bookkeeping.choice_since, builder.job.spec.fallback_after_seconds + 1)

    def skip(self) -> None:
        bookkeeping = self.builder.bookkeeping
        bookkeeping.choice = (bookkeeping.choice + 1) % len(self.requests)

    def restart_round(self) -> None:
        """Restarts the wait for the current choice, and lets the job try all of that choice's offerings again."""
        bookkeeping = self.builder.bookkeeping
        bookkeeping.choice_since, bookkeeping.passed = stamp(self.builder.now), []

    def advance(self) -> None:
        self.skip()
        self.restart_round()

    def mention_next(self) -> None:
        builder = self.builder
        if self.has_fallbacks and not builder.final:
            following = self.requests[(builder.bookkeeping.choice + 1) % len(self.requests)]
            builder.status.message += (
                f" After {builder.job.spec.fallback_after_seconds} s it tries {describe(following)}."
            )
            self.is_overdue()  # sets the timer

    def check_zones(self, snapshot: Snapshot) -> Refusal | None:
        """Returns why the current choice's zones rule it out. A check that could not be made becomes a warning."""
        result = check_zones(self.current, snapshot)
        if isinstance(result, Refusal):
            return result
        if result:
            self.builder.warnings["ZonesUnchecked"] = ("CheckFailed", f"The zones were not checked. {result}")
        return None
