"""Parses cron expressions and computes their ticks, which are the times at which a job is due."""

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
    """A fixed time of day ticks once, even if daylight saving skips or repeats it. Wildcards follow elapsed time."""

    expression: str
    zone: tzinfo

    def after(self, moment: float) -> int:
        ticks = (int(each.timestamp()) for each in CronSim(self.expression, datetime.fromtimestamp(moment, self.zone)))
        # When an hour repeats and `moment` is in its second occurrence, cronsim yields times from the first.
        return next(tick for tick in ticks if tick > moment)

    def latest(self, since: float, now: float) -> int | None:
        """Returns the newest due tick after `since`. It uses bisection, so it stays fast after years of downtime."""
        if self.after(since) > now:
            return None
        moments = range(int(since), int(now) + 1)
        return moments[bisect_left(moments, True, key=lambda moment: self.after(moment) > now)]


def read_schedule(text: str, zone: str, now: float) -> Schedule | str:
    """Returns the parsed schedule, or a message that says what is wrong with it."""
    zone = zone.strip()
    if zone and zone.lower() not in _zones():
        like = difflib.get_close_matches(zone.lower(), _zones(), 1)
        like = like or [each for each in _zones() if each.endswith("/" + zone.lower().replace(" ", "_"))]
        hint = f"Did you mean {_zones()[like[0]]}?" if like else "Give a name such as Europe/Berlin."
        return f"{excerpt(zone)!r} is no time zone. {hint}"
    fields = _MACROS.get(text.strip().lower(), text).replace("?", "*").split()
    if len(fields) != 5:
        return f"{excerpt(text, 80)!r} is no schedule. {_FORM}"
    # As in a CronJob, a day with a step counts as restricted, so either day field may match, and the week ends at 6.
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
