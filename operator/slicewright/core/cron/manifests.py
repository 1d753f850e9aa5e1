"""Builds the AcceleratorJob that a schedule creates for one tick, which is one scheduled time."""

import orjson

from slicewright.api import kinds
from slicewright.api.cron import CRON_LABEL, SCHEDULED_AT
from slicewright.api.kinds import CRON
from slicewright.util.objects import Json
from slicewright.util.times import stamp
from slicewright.views.cron import Cron


def job_name(cron: Cron, tick: int) -> str:
    """Returns a name that depends on the tick, so that the API server refuses a second job for the same tick."""
    return f"{cron.template_job.name}-{tick // 60}"


def tick_of(cron: Cron, name: str) -> int | None:
    stem, _, minutes = name.rpartition("-")
    return int(minutes) * 60 if stem == cron.template_job.name and minutes.isdecimal() and len(minutes) < 10 else None


def scheduled_job(cron: Cron, tick: int) -> Json:
    template_job = cron.template_job
    head = kinds.JOB.new(
        job_name(cron, tick),
        template_job.namespace,
        labels=cron.template_metadata["labels"] | {CRON_LABEL: template_job.name},
        annotations=cron.template_metadata["annotations"] | {SCHEDULED_AT: stamp(tick)},
        ownerReferences=[CRON.as_controller(template_job.name, template_job.uid)],
    )
    return head | {"spec": orjson.loads(template_job.spec_json)}
