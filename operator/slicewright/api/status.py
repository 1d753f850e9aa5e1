"""The status of an AcceleratorJob. The operator stores nothing else about a job's history."""

from enum import StrEnum

from pydantic import ConfigDict, Field

from slicewright.api.schema import Model, Time

KEPT_ATTEMPTS = 10


class Phase(StrEnum):
    PENDING = "Pending"
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


FINAL = (Phase.SUCCEEDED, Phase.FAILED)


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    DISRUPTED = "Disrupted"
    RELEASED = "Released"


class Stored(Model):
    # A later release may have stored fields that this one does not know.
    model_config = ConfigDict(extra="ignore")


class Condition(Stored):
    type: str
    """What the condition is about."""
    status: str
    """True or False."""
    reason: str
    """A stable word for the cause."""
    message: str = ""
    """The cause in full."""
    last_transition_time: Time
    """When the status last changed."""
    observed_generation: int = 0
    """The generation that the condition describes."""


class Resolved(Stored):
    accelerator: str = ""
    """The GKE label value."""
    machine_type: str = ""
    """The hosts' machine type."""
    topology: str = ""
    """The shape of each TPU slice."""
    slices: int
    """The number of slices; 1 for GPU and CPU jobs."""
    hosts_per_slice: int
    """Pods in each slice."""
    chips_per_host: int
    """Chips, GPUs or CPUs for each pod."""
    capacity: str
    """OnDemand, Spot, Reservation or FlexStart."""
    reservation: str = ""
    """The reservation in use."""
    zones: list[str] = []
    """The zones to which the job is confined."""
    queue: str = ""
    """The LocalQueue."""
    flavor: str = ""
    """The ResourceFlavor."""
    offering: str = ""
    """The offering to which the JobSet is pinned."""


class Attempt(Stored):
    number: int
    """Counts up over the life of the job."""
    run: int
    """The run to which the attempt belongs."""
    job_set: str
    """Its JobSet."""
    hardware: str
    """The hardware it asked for."""
    queued_at: Time
    """When it joined the queue."""
    admitted_at: Time | None = None
    """When it was given hardware."""
    started_at: Time | None = None
    """When every pod ran."""
    ended_at: Time | None = None
    """When it ended."""
    outcome: Outcome | None = None
    """How it ended. Released means that Slicewright ended it, for a move, an edit or a suspension."""
    reason: str = ""
    """A stable word for the cause."""
    message: str = ""
    """The cause in full."""
    pod: str = ""
    """The pod that ended first."""
    node: str = ""
    """That pod's node."""
    exit_code: int | None = None
    """That pod's exit code."""


class Cause(Stored):
    reason: str
    """A stable word for why the attempt ends."""
    message: str
    """The cause in full."""
    disruption: bool = True
    """False if it is the job's own fault."""
    may_be_done: bool = False
    """Whether the work may have finished after all, so that not even a retry may repeat it."""
    pod: str = ""
    """The pod that ended first."""
    node: str = ""
    """That pod's node."""
    node_at_fault: bool = False
    """Whether that node is likely to end the job's next pod too."""
    exit_code: int | None = None
    """That pod's exit code."""


class Bookkeeping(Stored):
    work: str = ""
    """Fingerprint of the fields that define this run."""
    place: str = ""
    """Fingerprint of the fields that say where it runs."""
    serial: int = 0
    """The number of the newest JobSet."""
    restarts: int = 0
    """That JobSet's restarts which have been accounted for."""
    evictions: int = 0
    """Its Workload's evictions which have been accounted for."""
    past_seconds: int = 0
    """How long that Workload had been admitted before its last admission that has been accounted for."""
    choice: int = 0
    """0 for the job's own hardware, else the position of the fallback in use."""
    choice_since: Time | None = None
    """Since when the job has waited on that choice."""
    passed: list[str] = []
    """Offerings of that choice which did not deliver."""
    phase_since: Time | None = None
    """When the phase last changed."""
    blocked_since: Time | None = None
    """Since when the time has counted towards the start deadline."""
    blocked_seconds: int = 0
    """The time that counted towards it before that."""
    held_since: Time | None = None
    """Since when something has held up the start that other hardware may not have."""
    newest_pod_at: Time | None = None
    """When the last of the open attempt's pods was created, once they have all run."""
    finished: str = ""
    """The ranks of the newest JobSet that have finished their work, as in 0-3,7."""
    cause: Cause | None = None
    """Why the open attempt is ending, kept because the pod that showed it may go."""
    previous: str = ""
    """How the last run ended, until this one is admitted."""
    retry_at: Time | None = None
    """When the back-off ends."""
    node_failures: dict[str, int] = Field({}, alias="strikes")
    """How often each node has failed the job's pods."""


class JobStatus(Stored):
    """What is happening to the job, and why."""

    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    phase: Phase | None = None
    """Pending, Queued, Starting, Running, Suspended, Succeeded or Failed."""
    reason: str = ""
    """A stable word for why the job is in this phase."""
    message: str = ""
    """The numbers and the next step."""
    resolved: Resolved | None = None
    """The hardware and the queue that the job was given."""
    hardware: str = ""
    """The same in a few words."""
    job_set: str = ""
    """The name of the JobSet."""
    ready_pods: int = 0
    """Pods that run or have succeeded."""
    wanted_pods: int = 0
    """Pods that the job needs."""
    pods: str = ""
    """Ready and wanted pods, as 3/4."""
    run: int = 0
    """Counts the versions of the job that have been tried."""
    failures: int = 0
    """Attempts of this run that failed through the job's own fault."""
    disruptions: int = 0
    """Attempts of this run that the infrastructure ended."""
    start_time: Time | None = None
    """When every pod of this run first ran."""
    completion_time: Time | None = None
    """When the job succeeded or failed."""
    queued_seconds: int = 0
    """Time that this run spent Pending or Queued, up to the last change of phase."""
    starting_seconds: int = 0
    """Time that it spent Starting, likewise."""
    running_seconds: int = 0
    """Time that it spent Running, likewise."""
    attempts: list[Attempt] = []
    """The last 10 attempts, oldest first."""
    conditions: list[Condition] = Field(
        [], json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """Resolved, Admitted, PodsReady, Complete, Failed, Reconciling and Stalled, and others while they apply."""
    record: Bookkeeping = Field(default_factory=Bookkeeping)
    """The operator's own notes, which let it restart at any moment. Not for programs to read."""
