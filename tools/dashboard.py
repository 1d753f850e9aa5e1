"""The Grafana dashboard, as a table of panels."""

from typing import NamedTuple

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_WIDTH, _HEIGHT, _COLUMNS = 8, 8, 3


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]  # by legend


def _quantiles(metric: str, by: str, window: str) -> dict[str, str]:
    buckets = f"sum by (le, {by}) (rate(slicewright_{metric}_bucket[{window}]))"
    return {f"{{{{{by}}}}} p{share}": f"histogram_quantile({share / 100}, {buckets})" for share in (50, 95)}


def _by(label: str, expression: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"sum by ({label}) ({expression})"}


_CHIPS = {"total": "offering", "admitted": "admitted", "running": "running"}
_IN_USE = "sum by (offering) (slicewright_running_chips) / (sum by (offering) (slicewright_offering_chips) > 0)"
PANELS = (
    Panel("Jobs by phase", "short", _by("phase", "slicewright_jobs")),
    Panel("Why jobs wait", "short", _by("reason", 'slicewright_jobs{phase=~"Pending|Queued|Starting"}')),
    Panel("Runs ended per hour", "short", _by("phase", "increase(slicewright_jobs_finished_total[1h])")),
    Panel(
        "Chips by offering",
        "short",
        {f"{{{{offering}}}} {word}": f"sum by (offering) (slicewright_{name}_chips)" for word, name in _CHIPS.items()},
    ),
    Panel("Share of chips running", "percentunit", {"{{offering}}": _IN_USE}),
    Panel("Chips waited for", "short", _by("offering", "slicewright_queued_chips")),
    Panel("Time to admission", "s", _quantiles("time_to_admission_seconds", "accelerator", "1h")),
    Panel("Time to running", "s", _quantiles("time_to_running_seconds", "accelerator", "1h")),
    Panel("Chip-hours per day", "short", _by("namespace", "increase(slicewright_chip_seconds_total[1d]) / 3600")),
    Panel("Disruptions per hour", "short", _by("reason", "increase(slicewright_disruptions_total[1h])")),
    Panel("Schedules by last result", "short", _by("last_result", "slicewright_schedules")),
    Panel(
        "Operator",
        "short",
        {"leaders": "sum(slicewright_leader)", "dead watches": "sum(slicewright_dead_watches)"},
    ),
    Panel("Reconcile time", "s", _quantiles("reconcile_seconds", "controller", "$__rate_interval")),
    Panel("Reconcile errors", "ops", _by("controller", "rate(slicewright_reconcile_errors_total[$__rate_interval])")),
    Panel("Reconcile backlog", "short", _by("controller", "slicewright_reconcile_backlog")),
)


def dashboard() -> dict[str, object]:
    return {
        "uid": "slicewright",
        "title": "Slicewright",
        "schemaVersion": 39,
        "refresh": "1m",
        "time": {"from": "now-24h", "to": "now"},
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}]},
        "panels": [_panel(number, panel) for number, panel in enumerate(PANELS)],
    }


def _panel(number: int, panel: Panel) -> dict[str, object]:
    row, column = divmod(number, _COLUMNS)
    return {
        "id": number + 1,
        "type": "timeseries",
        "title": panel.title,
        "datasource": _SOURCE,
        "gridPos": {"x": column * _WIDTH, "y": row * _HEIGHT, "w": _WIDTH, "h": _HEIGHT},
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": [
            {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend}
            for index, (legend, query) in enumerate(panel.queries.items())
        ],
    }
