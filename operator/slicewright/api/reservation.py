"""Converts reservation names and paths to node labels, since a label value cannot hold the slashes of a path."""

import re

from slicewright.api import labels

_NAME = r"([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?)"
_PATH = re.compile(
    rf"(?:(?:https://[^/]+/compute/[^/]+/)?projects/{_NAME}/(?:zones/[^/]+/)?reservations/)?{_NAME}"
    rf"(?:/reservationblocks/{_NAME}(?:/reservationsubblocks/{_NAME})?)?/?"
)
_KEYS = (labels.RESERVATION_PROJECT, labels.RESERVATION, labels.RESERVATION_BLOCK, labels.RESERVATION_SUBBLOCK)


def reservation_labels(text: str) -> dict[str, str] | None:
    """Returns the node labels that select a reservation, or None if the text is neither a name nor a path."""
    match = _PATH.fullmatch(text.lower())
    return {key: value for key, value in zip(_KEYS, match.groups(), strict=True) if value} if match else None
