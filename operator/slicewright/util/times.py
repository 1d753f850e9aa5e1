"""Converts between Kubernetes' timestamps and seconds since the epoch."""

from datetime import UTC, datetime


def seconds(timestamp: str | None) -> float:
    """Returns the timestamp as seconds since the epoch, or 0 if there is none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat().replace("+00:00", "Z")
