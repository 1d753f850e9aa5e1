"""A job as the client returns it."""

from dataclasses import dataclass
from functools import cached_property

from slicewright.api.spec import JobSpec
from slicewright.api.status import FINAL, JobStatus, Phase
from slicewright.util.objects import Json
from slicewright.util.times import seconds


@dataclass(frozen=True, repr=False)
class Job:
    """A snapshot of an AcceleratorJob. `spec` and `status` are parsed on first use, so long lists are cheap."""

    raw: Json

    def __repr__(self) -> str:
        return f"<Job {self.namespace}/{self.name} {self.phase}>"

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.raw["metadata"]["namespace"])

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"]["uid"])

    @property
    def labels(self) -> dict[str, str]:
        return self.raw["metadata"].get("labels") or {}

    @property
    def created(self) -> float:
        """Returns the time of creation, in seconds since the epoch."""
        return seconds(self.raw["metadata"]["creationTimestamp"])

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.model_validate(self.raw["spec"])

    @cached_property
    def status(self) -> JobStatus:
        return JobStatus.model_validate(self.raw.get("status") or {})

    @property
    def phase(self) -> Phase:
        return Phase(self.told("phase") or Phase.PENDING)

    @property
    def reason(self) -> str:
        return self.told("reason")

    @property
    def message(self) -> str:
        return self.told("message") or "The operator has not looked at the job yet."

    @property
    def current(self) -> bool:
        """Returns whether the status describes the current spec, and not the spec before an edit."""
        return self.told("observedGeneration") == str(self.raw["metadata"]["generation"])

    @property
    def done(self) -> bool:
        return self.current and self.phase in FINAL

    @property
    def succeeded(self) -> bool:
        return self.done and self.phase == Phase.SUCCEEDED

    def told(self, field: str) -> str:
        """Returns one field of the status as text, without parsing the rest."""
        return str((self.raw.get("status") or {}).get(field, ""))
