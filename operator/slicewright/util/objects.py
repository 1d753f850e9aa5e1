"""Small conversions of the values in Kubernetes objects."""

import hashlib
import json
from typing import Any

type Json = dict[str, Any]


def digest(value: object, length: int = 12) -> str:
    """Returns a short hash of the value. Such hashes are stored in the cluster, so the algorithm must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:length]


def key_of(obj: Json) -> str:
    """Returns `namespace/name`, or the name alone for a cluster-scoped object."""
    meta = obj["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else str(meta["name"])


def conditions(obj: Json) -> dict[str, Json]:
    return {condition["type"]: condition for condition in (obj.get("status") or {}).get("conditions") or ()}


def holds(found: dict[str, Json], name: str) -> bool:
    return name in found and found[name].get("status") == "True"


def version_of(obj: Json) -> int:
    """Returns the resource version. An object from a file may have none."""
    return int(obj["metadata"].get("resourceVersion") or 1)


def compact(encoded: bytes) -> bytes:
    """Returns a copy of the bytes without the unused memory that orjson allocates after its output."""
    return bytes(memoryview(encoded))
