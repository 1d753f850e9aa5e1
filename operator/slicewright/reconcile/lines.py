"""Who waits for which offering, and who should look again when room appears on one."""

from itertools import islice

from slicewright.decide.waiting import SHORT_LINE, Claim
from slicewright.model.cluster import Usage


class Lines:
    def __init__(self, usage: Usage) -> None:
        self._lines = usage.lines
        self._claims: dict[str, Claim] = {}
        self._willing: dict[str, dict[str, None]] = {}  # by offering: jobs that wait elsewhere and would move to it

    def offering_of(self, key: str) -> str:
        return claim.offering if (claim := self._claims.get(key)) else ""

    def update(self, key: str, claim: Claim | None) -> list[str]:
        """Returns the jobs that may now move, if this one was the last in its line."""
        old = self._claims.pop(key, None)
        if claim:
            self._claims[key] = old if old == claim else claim
            self._lines.setdefault(claim.offering, {})[key] = claim.chips
            for offering in claim.others:
                self._willing.setdefault(offering, {})[key] = None
        if not old:
            return []
        for offering in set(old.others).difference(claim.others if claim else ()):
            _leave(self._willing, offering, key)
        if claim and claim.offering == old.offering:
            return []
        _leave(self._lines, old.offering, key)
        return [] if old.offering in self._lines else self.concerned(old.offering)

    def concerned(self, offering: str) -> list[str]:
        """The few jobs whose message or choice depends on how much of the offering is free."""
        line = self._lines.get(offering, {})
        if not line:
            return list(islice(self._willing.get(offering, ()), SHORT_LINE))
        return list(line) if len(line) <= SHORT_LINE else []


def _leave(groups: dict[str, dict[str, int]] | dict[str, dict[str, None]], offering: str, key: str) -> None:
    del groups[offering][key]
    if not groups[offering]:
        del groups[offering]
