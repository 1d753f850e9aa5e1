"""The spec and status of a CronAcceleratorJob."""

from typing import Annotated, Literal

from pydantic import Field

from slicewright.api.labels import GROUP
from slicewright.api.schema import Model, Time, rules
from slicewright.api.spec import JobSpec
from slicewright.api.status import Condition, Stored

CRON_LABEL = f"{GROUP}/cron"
SCHEDULED_AT = f"{GROUP}/scheduled-at"
LONGEST_NAME = 52  # leaves room for the scheduled time in a job's name

_SCHEDULE_RULE = (
    r"self.matches('^\\s*(@[A-Za-z]+|[^\\s=]+(\\s+\\S+){4})\\s*$')",
    "must be five fields, as in '0 3 * * *', or a macro such as @daily; a time zone goes in timeZone",
)


class Timing(Stored):
    schedule: Annotated[str, Field(max_length=512, json_schema_extra=rules(_SCHEDULE_RULE))]
    """Minute, hour, day of month, month and day of week, as in cron; or @hourly, @daily, @weekly, @monthly, @yearly."""
    time_zone: str = Field("", max_length=64)
    """The zone of the schedule, such as Europe/Berlin. Default: UTC."""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Forbid"
    """While an earlier job is unfinished, a tick waits for it (Forbid, the default), runs too, or deletes it."""
    starting_deadline_seconds: int | None = Field(None, ge=0, le=2**31 - 1)
    """A tick whose job cannot be created within this time is skipped. Default: no limit."""
    suspend: bool = False
    """Creates no jobs until this is unset. Jobs that exist go on."""
    successful_jobs_history_limit: int = Field(3, ge=0, le=2**31 - 1)
    """Succeeded jobs to keep. Default: 3."""
    failed_jobs_history_limit: int = Field(1, ge=0, le=2**31 - 1)
    """Failed jobs to keep. Default: 1."""


class TemplateMetadata(Model):
    labels: dict[str, str] = {}
    """Labels for each job."""
    annotations: dict[str, str] = {}
    """Annotations for each job."""


class JobTemplate(Model):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    """Each job's labels and annotations."""
    spec: JobSpec
    """Each job's spec."""


class CronSpec(Timing):
    """What to run, and when."""

    job_template: JobTemplate
    """The AcceleratorJob that each tick creates: `metadata.labels`, `metadata.annotations` and `spec`."""


class Result(Stored):
    job: str
    """The job's name."""
    scheduled_at: Time
    """Its tick."""
    phase: str
    """Succeeded, Failed, or Cancelled for a job that was deleted before its end."""
    reason: str
    """The job's reason; JobDeleted or Replaced for a cancelled one."""
    message: str = ""
    """The job's message."""
    completion_time: Time | None = None
    """When it ended."""


class CronStatus(Stored):
    """What the schedule has done, and what it does next."""

    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    reason: str = ""
    """A stable word for the state of the schedule."""
    message: str = ""
    """The state in full, and the next step."""
    active: list[str] = []
    """The jobs that have not ended."""
    last_schedule_time: Time | None = None
    """The last tick for which a job was created."""
    last_successful_time: Time | None = None
    """When a job last succeeded."""
    last_result: Result | None = None
    """How the latest job to have ended did."""
    next_schedule_time: Time | None = None
    """The next tick. Unset while the schedule is suspended or invalid."""
    conditions: list[Condition] = Field(
        [], json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """Ready and Stalled, and JobWouldWait while the cluster lacks something that the template needs."""
