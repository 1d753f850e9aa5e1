"""When a schedule ticks."""

import difflib
import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from slicewright.util.text import excerpt

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FORM = f"Write minute, hour, day of month, month and day of week, as in '0 3 * * *', or one of {', '.join(_MACROS)}."


@dataclass(frozen=True)
class Schedule:
    """A fixed time of day ticks once on the day that clocks skip or repeat it. Wildcards follow real time."""

    expression: str
    zone: tzinfo

    def after(self, moment: float) -> int:
        ticks = (int(each.timestamp()) for each in CronSim(self.expression, datetime.fromtimestamp(moment, self.zone)))
        # From the second pass through a repeated hour, cronsim offers the first pass again.
        return next(tick for tick in ticks if tick > moment)

    def latest(self, since: float, now: float) -> int | None:
        """The newest tick after `since` that is due. Bisecting makes years of downtime cost no more than a day."""
        if self.after(since) > now:
            return None
        moments = range(int(since), int(now) + 1)
        return moments[bisect_left(moments, True, key=lambda moment: self.after(moment) > now)]


def read_schedule(text: str, zone: str, now: float) -> Schedule | str:
    """The schedule, or what is wrong with it."""
    zone = zone.strip()
    if zone and zone.lower() not in _zones():
        like = difflib.get_close_matches(zone.lower(), _zones(), 1)
        like = like or [each for each in _zones() if each.endswith("/" + zone.lower().replace(" ", "_"))]
        hint = f"Did you mean {_zones()[like[0]]}?" if like else "Give a name such as Europe/Berlin."
        return f"{excerpt(zone)!r} is no time zone. {hint}"
    fields = _MACROS.get(text.strip().lower(), text).replace("?", "*").split()
    if len(fields) != 5:
        return f"{excerpt(text, 80)!r} is no schedule. {_FORM}"
    # A CronJob takes a stepped day for a restriction, so that either day field may match, and ends its week at 6.
    fields[2] = re.sub(r"^\*/(?!1$)", "1-31/", fields[2])
    fields[4] = re.sub(r"(?<![^,])(\w+)/", r"\1-6/", re.sub(r"^\*/(?!1$)", "0/", fields[4]))
    schedule = Schedule(" ".join(fields), ZoneInfo(_zones()[zone.lower()]) if zone else UTC)
    try:
        schedule.after(now)
    except CronSimError as error:
        return f"{excerpt(text, 80)!r} is no schedule: {str(error).lower()}. {_FORM}"
    except StopIteration:
        return f"{excerpt(text, 80)!r} never comes. Correct its day or month."
    return schedule


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
