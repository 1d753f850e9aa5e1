"""The order in which queued jobs stand, as Kueue sorts them: by priority, then by age."""

from collections.abc import Iterable, Mapping

from slicewright.api.status import Phase, chips_in
from slicewright.util.objects import Json, key_of


def lines(jobs: Iterable[Json], priorities: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """By offering: each queued job and its chips, the next to start first."""

    def turn(job: Json) -> tuple[object, ...]:
        since = (job["status"].get("attempts") or [{}])[-1].get("queuedAt", "")
        return -priorities.get(job["spec"].get("priority", ""), 0), since, job["metadata"]["creationTimestamp"]

    queued = (job for job in jobs if job.get("status", {}).get("phase") == Phase.QUEUED and "resolved" in job["status"])
    found: dict[str, dict[str, int]] = {}
    for job in sorted(queued, key=turn):
        given = job["status"]["resolved"]
        found.setdefault(given.get("offering", ""), {})[key_of(job)] = chips_in(given)
    return found
