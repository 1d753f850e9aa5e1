"""Who waits for which offering, and who should look again when room appears on one."""

from dataclasses import dataclass
from itertools import islice

from slicewright.core.model.snapshot import Usage


class PendingQueue:
    def __init__(self, usage: Usage) -> None:
        self._lines = usage.lines
        self._claims: dict[str, QueueEntry] = {}
        self._willing: dict[str, dict[str, None]] = {}  # by offering: jobs that wait elsewhere and would move to it

    def offering_of(self, key: str) -> str:
        return entry.offering if (entry := self._claims.get(key)) else ""

    def update(self, key: str, entry: QueueEntry | None) -> list[str]:
        """Returns the jobs that may now move, if this one was the last in its line."""
        old = self._claims.pop(key, None)
        if entry:
            self._claims[key] = old if old == entry else entry
            self._lines.setdefault(entry.offering, {})[key] = entry.chips
            for offering in entry.others:
                self._willing.setdefault(offering, {})[key] = None
        if not old:
            return []
        for offering in set(old.others).difference(entry.others if entry else ()):
            _leave(self._willing, offering, key)
        if entry and entry.offering == old.offering:
            return []
        _leave(self._lines, old.offering, key)
        return [] if old.offering in self._lines else self.concerned(old.offering)

    def concerned(self, offering: str) -> list[str]:
        """The few jobs whose message or choice depends on how much of the offering is free."""
        line = self._lines.get(offering, {})
        if not line:
            return list(islice(self._willing.get(offering, ()), SHORT_QUEUE))
        return list(line) if len(line) <= SHORT_QUEUE else []


def _leave(groups: dict[str, dict[str, int]] | dict[str, dict[str, None]], offering: str, key: str) -> None:
    del groups[offering][key]
    if not groups[offering]:
        del groups[offering]


# In a longer line a job keeps its message until its reason changes, so that one admission rewrites few jobs.
SHORT_QUEUE = 20


@dataclass(frozen=True)
class QueueEntry:
    """A place in the line for an offering."""

    offering: str
    chips: int
    others: tuple[str, ...] = ()  # offerings to which the job would move
