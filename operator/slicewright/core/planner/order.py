"""Sorts queued jobs in the order in which Kueue admits them: by priority, and then by age."""

from collections.abc import Iterable, Mapping

from slicewright.api.status import Phase
from slicewright.views.job import JobSummary


def queue_order(jobs: Iterable[JobSummary], priorities: Mapping[str, int]) -> list[JobSummary]:
    """Returns the jobs that are in a queue, with the next to start first."""
    queued = (job for job in jobs if job.progress.phase == Phase.QUEUED and job.progress.chips)
    return sorted(queued, key=lambda job: (-priorities.get(job.priority, 0), job.queued_at, job.created))
