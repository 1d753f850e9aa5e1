"""When schedules tick."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicewright.core.cron.times import Schedule, read_schedule
from slicewright.util.times import seconds, stamp

NOW = seconds("2027-01-01T00:00:30Z")  # a Friday
BERLIN = "Europe/Berlin"  # its clocks skip 02:00-03:00 on 28 March 2027, and repeat them on 31 October

TICKS = {
    "UTC by default": ("0 3 * * *", "", "01-01T00:00", ["01-01T03:00", "01-02T03:00"]),
    "in a zone": ("0 3 * * *", "Asia/Kolkata", "01-01T00:00", ["01-01T21:30"]),
    "as typed": ("  0  3 ? * mon ", " europe/berlin ", "01-01T00:00", ["01-04T02:00"]),
    "a macro": ("@Weekly", "", "01-01T00:00", ["01-03T00:00", "01-10T00:00"]),
    "either day field": ("0 0 5 * sat", "", "01-01T00:00", ["01-02T00:00", "01-05T00:00"]),
    "either, also when stepped": ("0 0 */10 * sat", "", "01-01T00:00", ["01-02T00:00", "01-09T00:00", "01-11T00:00"]),
    "a stepped week ends on Saturday": ("0 0 * * 1/2", "", "01-01T00:00", ["01-04T00:00", "01-06T00:00"]),
    "a stepped range": ("0 0 * * 1-5/2", "", "01-01T00:00", ["01-04T00:00", "01-06T00:00", "01-08T00:00"]),
    "a skipped time runs once": ("30 2 * * *", BERLIN, "03-27T12:00", ["03-28T01:00", "03-29T00:30"]),
    "a repeated time runs once": ("30 2 * * *", BERLIN, "10-30T12:00", ["10-31T00:30", "11-01T01:30"]),
    "also seen from the repeat": ("30 2 * * *", BERLIN, "10-31T01:10", ["11-01T01:30"]),
    "hourly stays hourly": ("@hourly", BERLIN, "10-30T23:30", ["10-31T00:00", "10-31T01:00", "10-31T02:00"]),
}


@pytest.mark.parametrize(("text", "zone", "start", "expected"), TICKS.values(), ids=list(TICKS))
def test_ticks(text, zone, start, expected):
    schedule, moment, found = read_schedule(text, zone, NOW), seconds(f"2027-{start}:00Z"), []
    for _ in expected:
        found.append(stamp(moment := schedule.after(moment))[5:16])
    assert found == expected


MISTAKES = {
    "minute": ("61 * * * *", "", "bad minute"),
    "seconds": ("0 0 3 * * *", "", "Write minute, hour"),
    "interval": ("@every 1h", "", "@hourly"),
    "impossible day": ("0 0 30 2 *", "", "bad day-of-month"),
    "misspelt zone": ("@daily", "Europe/Berln", "Did you mean Europe/Berlin?"),
    "city alone": ("@daily", "New York", "Did you mean America/New_York?"),
    "the machine's zone": ("@daily", "localtime", "is no time zone"),
    "a path": ("@daily", "../UTC", "is no time zone"),
}


@pytest.mark.parametrize(("text", "zone", "words"), MISTAKES.values(), ids=list(MISTAKES))
def test_mistakes_are_named(text, zone, words):
    assert words in read_schedule(text, zone, NOW)


@given(st.lists(st.text("0123456789*/,-?#LW", min_size=1, max_size=5) | st.just("*"), min_size=5, max_size=5))
def test_any_text_is_a_schedule_or_a_message(fields):
    result = read_schedule(" ".join(fields), "", NOW)
    assert result.after(NOW) > NOW if isinstance(result, Schedule) else result.endswith(".")


CHANGES = [
    (BERLIN, "2027-03-28T01:00Z"),
    (BERLIN, "2027-10-31T01:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),  # at midnight
    ("America/Santiago", "2027-04-04T03:00Z"),
]


@given(
    st.sampled_from(CHANGES),
    st.integers(0, 59),
    st.sampled_from([23, 0, 1, 2, 3]),
    st.lists(st.floats(-3 * 3600, 3 * 3600), max_size=20),
)
def test_a_daily_schedule_runs_once_a_day_whenever_it_is_looked_at(change, minute, hour, offsets):
    zone, middle = change[0], seconds(change[1])
    schedule, last, runs = read_schedule(f"{minute} {hour} * * *", zone, NOW), middle - 48 * 3600, []
    for now in sorted(middle + offset for offset in [*offsets, *range(-48 * 3600, 48 * 3600, 6 * 3600)]):
        if tick := schedule.latest(last, now):
            assert last < tick <= now < schedule.after(tick)
            runs.append(datetime.fromtimestamp(last := tick, schedule.zone).toordinal())
    assert runs == list(range(runs[0], runs[0] + len(runs)))
    assert len(runs) >= 3


def test_years_of_downtime_give_only_the_newest_tick():
    schedule = read_schedule("* * * * *", BERLIN, NOW)
    assert stamp(schedule.latest(seconds("2001-01-01T00:00:00Z"), NOW)) == "2027-01-01T00:00:00Z"
    assert schedule.latest(NOW - 30, NOW) is None
