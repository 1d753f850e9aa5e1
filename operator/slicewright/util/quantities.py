"""Reads Kubernetes' resource quantities."""

import re
from decimal import Decimal

from slicewright.util.text import excerpt

_QUANTITY = re.compile(r"([+-]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][+-]?\d{1,5})?)([KMGTPE]i|[numkMGTPE])?")
LARGEST = 2.0**63  # Kubernetes accepts larger quantities, and counts them as this
_UNITS = {unit + "i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)} | {
    unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)
}


def quantity(value: object) -> float:
    """Returns a resource quantity as a number. Raises ValueError if the value is not a quantity."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{excerpt(repr(value), 40)} is not a quantity")
    return max(-LARGEST, min(float(Decimal(match[1]) * _UNITS[match[2] or " "]), LARGEST))
