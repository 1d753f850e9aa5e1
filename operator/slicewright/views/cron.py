"""The view of a CronAcceleratorJob."""

from dataclasses import dataclass

from slicewright.api.cron import CronStatus, Timing
from slicewright.api.kinds import CRON
from slicewright.util.objects import Json
from slicewright.views.job import Job, read_job
from slicewright.views.watched import WatchedKind


@dataclass(frozen=True, kw_only=True, slots=True)
class Cron:
    template_job: Job  # the template's spec with the cron job's own name, so that it can be validated like any job
    timing: Timing
    template_metadata: Json
    status: CronStatus


def read_cron(obj: Json) -> Cron:
    template = obj["spec"]["jobTemplate"]
    metadata = template.get("metadata") or {}
    job_metadata = {name: metadata.get(name) or {} for name in ("labels", "annotations")}
    return Cron(
        template_job=read_job({"metadata": obj["metadata"] | job_metadata, "spec": template["spec"]}),
        timing=Timing.model_validate({name: value for name, value in obj["spec"].items() if name != "jobTemplate"}),
        template_metadata=job_metadata,
        status=CronStatus.model_validate(obj.get("status") or {}),
    )


CRONS = WatchedKind(CRON, read_cron)
