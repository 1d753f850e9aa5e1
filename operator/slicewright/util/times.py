"""Converts between Kubernetes' timestamps and seconds since the epoch."""

from datetime import UTC, datetime


def seconds(timestamp: str | None) -> float:
    """Seconds since the epoch; 0 for no time."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat().replace("+00:00", "Z")
