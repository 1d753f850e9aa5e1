"""Sets up the process's log, as text for people or as JSON for collectors."""

import logging

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter


def configure(level: str, *, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_json() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # Libraries quote whole objects at their lower levels, and with them jobs' environments.
    logging.basicConfig(level=max(logging.WARNING, logging.getLevelNamesMapping()[level]), handlers=[handler])
    logging.getLogger("slicewright").setLevel(level)
    # It logs a traceback for each race that it loses. Its elector says in one line what failed.
    logging.getLogger("kubernetes.aio.leaderelection.resourcelock").setLevel(logging.CRITICAL)
    logging.captureWarnings(True)


def _json() -> logging.Formatter:
    """Returns a formatter with the field names that Cloud Logging knows."""
    return JsonFormatter(
        ["levelname", "name", "message"],
        rename_fields={"levelname": "severity", "name": "logger", "exc_info": "stack_trace"},
        reserved_attrs=[*RESERVED_ATTRS, "settings", "k8s_skip"],  # kopf adds these two
        timestamp="time",
    )
