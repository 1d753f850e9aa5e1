"""Parses and evaluates label selectors, node affinity terms and tolerations."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from slicewright.util.objects import Json

_KEY = r"\s*([\w./-]+)\s*"
_FORMS = {
    "In": re.compile(rf"{_KEY}(?:==?\s*([\w.-]*)|\sin\s*\(([\w.,\s-]+)\))\s*"),
    "NotIn": re.compile(rf"{_KEY}(?:!=\s*([\w.-]*)|\snotin\s*\(([\w.,\s-]+)\))\s*"),
    "Exists": re.compile(_KEY),
    "DoesNotExist": re.compile(rf"\s*!{_KEY}"),
}


def term(key: str, operator: str, values: Iterable[str] = ()) -> Json:
    return {"key": key, "operator": operator} | ({"values": sorted(values)} if operator.endswith("In") else {})


def parse_selector(text: str) -> Json:
    """Converts a selector in kubectl's syntax to a LabelSelector. Raises ValueError if it is malformed."""
    terms = []
    for part in re.split(r",(?![^(]*\))", text) if text.strip() else ():
        found = [(operator, match) for operator, form in _FORMS.items() if (match := form.fullmatch(part))]
        if not found:
            raise ValueError(f"{part.strip()!r} is not a label selector")
        operator, match = found[0]
        values = "".join(group or "" for group in match.groups()[1:]).split(",")
        terms.append(term(match[1], operator, (value.strip() for value in values)))
    return {"matchExpressions": terms} if terms else {}


def satisfies(labels: Mapping[str, str], terms: Iterable[Json]) -> bool:
    def met(each: Json) -> bool:
        value, operator = labels.get(each["key"]), each["operator"]
        found = value in each.get("values", ()) if operator.endswith("In") else value is not None
        return found == (operator in ("In", "Exists"))

    return all(map(met, terms))


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """Returns whether the selector matches the labels. As in Kueue, a missing selector matches nothing."""
    if selector is None:
        return False
    wanted = selector.get("matchLabels") or {}
    return wanted.items() <= labels.items() and satisfies(labels, selector.get("matchExpressions") or ())


def tolerates(tolerations: Iterable[Json], taint: Taint) -> bool:
    return any(
        each.get("key", "") in ("", taint.key)
        and each.get("effect", "") in ("", taint.effect)
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.value)
        for each in tolerations
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"
