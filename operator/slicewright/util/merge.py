"""Merges and patches Kubernetes objects."""

from typing import Any

from slicewright.util.objects import Json

# The lists of a pod that kubectl merges, and the field by which it pairs their items. Others are replaced.
_MERGE_KEYS = dict.fromkeys(
    ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "schedulingGates", "resourceClaims"), "name"
) | {
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}


def overlay(base: Any, patch: Any, field: str = "") -> Any:
    """Returns a strategic merge of pod templates, with `null` and `$patch` as in kubectl. Neither argument changes."""
    if isinstance(patch, dict):
        kept = dict(base) if isinstance(base, dict) and patch.get("$patch") != "replace" else {}
        for key, value in patch.items():
            if value is None or _directs(value, "delete"):
                kept.pop(key, None)
            elif key != "$patch":
                kept[key] = overlay(kept.get(key), value, key)
        return kept
    key = _MERGE_KEYS.get(field, "")
    if not key or not isinstance(patch, list) or not all(isinstance(item, dict) for item in patch):
        return patch
    replaced = any(item == {"$patch": "replace"} for item in patch)
    items = {repr(item.get(key)): item for item in base} if isinstance(base, list) and not replaced else {}
    for item in patch:
        name = repr(item.get(key))
        if _directs(item, "delete"):
            items.pop(name, None)
        elif item != {"$patch": "replace"}:
            # A volume has one source and a variable has one value, so a different one replaces the old entry.
            whole = field in ("volumes", "env") and not item.keys() <= items.get(name, {}).keys()
            items[name] = overlay(None if whole else items.get(name), item)
    return list(items.values())


def _directs(value: object, directive: str) -> bool:
    return isinstance(value, dict) and value.get("$patch") == directive


def replacing(old: Json | None, new: Json) -> Json:
    """Returns a merge patch that turns the flat map `old` into `new`."""
    return dict.fromkeys(old or ()) | new
