"""Updates status conditions, in the same way for jobs and schedules."""

from collections.abc import Mapping, Sequence

from slicewright.api.status import Condition
from slicewright.util.times import stamp


def updated_conditions(
    old: Sequence[Condition], wanted: Mapping[str, tuple[bool, str, str]], generation: int, now: float
) -> list[Condition]:
    """Builds conditions from `wanted`: status, reason and message by type. Only a new status gets a new time."""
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
