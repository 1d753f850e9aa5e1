"""Asks the API server whether it would accept a job's pods, so that a job that cannot start takes no hardware."""

import time

from slicewright.api import kinds
from slicewright.api.reasons import Refusal
from slicewright.core.job.dry_run import pod_refusal, sample_pods, shape_of
from slicewright.kube.connection import Kube
from slicewright.kube.wire import ApiError
from slicewright.util.objects import Json

_TRUSTED_SECONDS = 60


class DryRuns:
    """Only acceptance is remembered, since the fault behind a refusal may be that of one job alone."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._accepted: dict[tuple[int, str], float] = {}  # until when each shape is trusted, the earliest first

    async def refusal(self, jobset: Json, namespace_labels: str, *, fresh: bool) -> Refusal | None:
        while self._accepted and self._accepted[oldest := next(iter(self._accepted))] < time.monotonic():
            del self._accepted[oldest]
        for pod in sample_pods(jobset):
            if (shape := (shape_of(pod), namespace_labels)) in self._accepted and not fresh:
                continue
            self._accepted.pop(shape, None)
            try:
                await self._kube.create(kinds.POD, pod, brief=True, dry_run=True)
            except ApiError as error:
                if error.status in (401, 429) or (error.status >= 500 and "webhook" not in error.message):
                    raise
                if refusal := pod_refusal(error.status, error.message):
                    return refusal
            self._accepted[shape] = time.monotonic() + _TRUSTED_SECONDS
        return None
