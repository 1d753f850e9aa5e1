"""Tracks the jobs that wait for each offering, in the order in which they were queued."""

from dataclasses import dataclass
from itertools import islice

# In a longer queue a job keeps its message until its reason changes, so that one admission rewrites few jobs.
SHORT_QUEUE = 20


@dataclass(frozen=True)
class QueueEntry:
    offering: str
    chips: int
    alternatives: tuple[str, ...] = ()  # other offerings to which the job would move


class PendingQueue:
    def __init__(self) -> None:
        self.by_offering: dict[str, dict[str, int]] = {}  # each waiting job's chips
        self._entries: dict[str, QueueEntry] = {}
        self._would_move_to: dict[str, dict[str, None]] = {}  # by offering: jobs that wait for another one

    def offering_of(self, key: str) -> str:
        return entry.offering if (entry := self._entries.get(key)) else ""

    def update(self, key: str, entry: QueueEntry | None) -> list[str]:
        """Sets or removes a job's entry. If that empties an offering's queue, returns the jobs that may move there."""
        old = self._entries.pop(key, None)
        if entry:
            self._entries[key] = old if old == entry else entry
            self.by_offering.setdefault(entry.offering, {})[key] = entry.chips
            for offering in entry.alternatives:
                self._would_move_to.setdefault(offering, {})[key] = None
        if not old:
            return []
        for offering in set(old.alternatives).difference(entry.alternatives if entry else ()):
            _leave(self._would_move_to, offering, key)
        if entry and entry.offering == old.offering:
            return []
        _leave(self.by_offering, old.offering, key)
        return [] if old.offering in self.by_offering else self.affected_by(old.offering)

    def affected_by(self, offering: str) -> list[str]:
        """Returns the few jobs whose message or choice depends on how much of the offering is free."""
        waiting = self.by_offering.get(offering, {})
        if not waiting:
            return list(islice(self._would_move_to.get(offering, ()), SHORT_QUEUE))
        return list(waiting) if len(waiting) <= SHORT_QUEUE else []


def _leave[V](groups: dict[str, dict[str, V]], offering: str, key: str) -> None:
    del groups[offering][key]
    if not groups[offering]:
        del groups[offering]
