"""Measures how long things have lasted for one object. The API's own times have only whole seconds."""

import math


class Timers:
    def __init__(self) -> None:
        self.next_due = math.inf
        """The seconds until the earliest timer expires, among those that were checked since `advance`."""
        self._now = 0.0
        self._started: dict[str, float] = {}

    def advance(self, now: float) -> None:
        self._now, self.next_due = now, math.inf

    def left(self, name: str, seconds: float) -> float:
        """Returns the seconds left on the named timer. The first call with a name starts its timer."""
        return self._started.setdefault(name, self._now) + seconds - self._now

    def passed(self, name: str, seconds: float) -> bool:
        if (left := self.left(name, seconds)) > 1e-6:
            self.next_due = min(self.next_due, left)
            return False
        return True
