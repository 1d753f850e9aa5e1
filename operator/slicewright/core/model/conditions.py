"""Status conditions, which jobs and schedules keep in the same way."""

from collections.abc import Mapping, Sequence

from slicewright.api.status import Condition
from slicewright.util.times import stamp


def updated_conditions(
    old: Sequence[Condition], wanted: Mapping[str, tuple[bool, str, str]], generation: int, now: float
) -> list[Condition]:
    """`wanted` gives each type's truth, reason and message. A condition keeps its time for as long as its truth."""
    since = {(each.type, each.status): each.last_transition_time for each in old}
    return [
        Condition(
            type=name,
            status=str(true),
            reason=reason,
            message=message,
            last_transition_time=since.get((name, str(true))) or stamp(now),
            observed_generation=generation,
        )
        for name, (true, reason, message) in wanted.items()
    ]
