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
    return f"{cron.sample.name}-{tick // 60}"


def tick_of(cron: Cron, name: str) -> int | None:
    stem, _, minutes = name.rpartition("-")
    return int(minutes) * 60 if stem == cron.sample.name and minutes.isdecimal() and len(minutes) < 10 else None


def scheduled_job(cron: Cron, tick: int) -> Json:
    sample = cron.sample
    head = kinds.JOB.new(
        job_name(cron, tick),
        sample.namespace,
        labels=cron.template_metadata["labels"] | {CRON_LABEL: sample.name},
        annotations=cron.template_metadata["annotations"] | {SCHEDULED_AT: stamp(tick)},
        ownerReferences=[CRON.as_controller(sample.name, sample.uid)],
    )
    return head | {"spec": orjson.loads(sample.spec_json)}
