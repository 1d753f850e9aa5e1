"""Small conversions of the values in Kubernetes objects."""

import hashlib
import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

type Json = dict[str, Any]

_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?")
_UNITS = {unit + "i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)} | {
    unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)
}
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def quantity(value: object) -> float:
    """A resource quantity as a number. Raises ValueError if it is not one."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{excerpt(repr(value), 40)} is not a quantity")
    return float(Decimal(match[1]) * _UNITS[match[2] or " "])


def seconds(timestamp: str | None) -> float:
    """Seconds since the epoch; 0 for no time."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat().replace("+00:00", "Z")


def digest(value: object, length: int = 12) -> str:
    """A hash that is stored in the cluster, so its recipe must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:length]


def excerpt(text: str, limit: int = 300) -> str:
    """Someone else's text as one bounded line that is safe on a terminal."""
    line = _CONTROLS.sub(" ", text[: limit * 4]).strip()
    return line if len(line) <= limit else line[: limit - 3] + "..."


def slug(text: str, limit: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:limit].strip("-")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: list[str], limit: int = 8) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def key_of(obj: Json) -> str:
    """`namespace/name`, or the name alone for a cluster-scoped object."""
    meta = obj["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else str(meta["name"])


def conditions(obj: Json) -> dict[str, Json]:
    return {condition["type"]: condition for condition in (obj.get("status") or {}).get("conditions") or ()}


def holds(found: dict[str, Json], name: str) -> bool:
    return name in found and found[name].get("status") == "True"
