"""Reservation names and paths, as the node labels that stand for them."""

import re

from slicewright.api import labels

_NAME = r"([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?)"
_PATH = re.compile(
    rf"(?:(?:https://[^/]+/compute/[^/]+/)?projects/{_NAME}/(?:zones/[^/]+/)?reservations/)?{_NAME}"
    rf"(?:/reservationblocks/{_NAME}(?:/reservationsubblocks/{_NAME})?)?/?"
)
_KEYS = (labels.RESERVATION_PROJECT, labels.RESERVATION, labels.RESERVATION_BLOCK, labels.RESERVATION_SUBBLOCK)


def reservation_labels(text: str) -> dict[str, str] | None:
    """None if the text is neither a name nor a path. Label values cannot hold the slashes of a path."""
    match = _PATH.fullmatch(text.lower())
    return {key: value for key, value in zip(_KEYS, match.groups(), strict=True) if value} if match else None
