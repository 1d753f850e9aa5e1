"""Defines the input and the output of a job state's handler."""

from dataclasses import dataclass

from slicewright.api.reasons import Refusal
from slicewright.core.job.attempt import AttemptTracker
from slicewright.core.job.failures import stuck
from slicewright.core.job.status import StatusBuilder
from slicewright.core.model.children import Children
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.planner.pending import QueueEntry
from slicewright.views.job import Job
from slicewright.views.jobsets import JobSet
from slicewright.views.nodes import NODES
from slicewright.views.pods import Pod


@dataclass(frozen=True, kw_only=True)
class JobContext:
    job: Job
    children: Children
    snapshot: Snapshot
    builder: StatusBuilder
    tracker: AttemptTracker | None  # set if the pass began with an open attempt
    create_refused: Refusal | None  # why the last create failed, until it is time to try again

    @property
    def attempt(self) -> AttemptTracker:
        """Returns the tracker. Only the handlers of states with an open attempt may use it."""
        assert self.tracker
        return self.tracker

    @property
    def stuck_pods(self) -> list[Pod]:
        return stuck((*self.children.pods, *self.children.other_pods), self.snapshot[NODES])

    @property
    def has_predecessor(self) -> bool:
        """Returns whether an earlier job of the same name may still run."""
        children = self.children
        return any(not each.result for each in children.other_jobsets) or any(pod.live for pod in children.other_pods)


@dataclass(frozen=True, kw_only=True)
class Effects:
    """The actions that the controller takes for a job, apart from writing its status."""

    launch: tuple[Write, ...] = ()  # a new JobSet and what it needs; the status is then not written
    upkeep: tuple[Write, ...] = ()  # these, then `delete` and `force_delete`, follow the status
    delete: JobSet | None = None
    force_delete: tuple[Pod, ...] = ()
    entry: QueueEntry | None = None  # the job's place in the pending queue
    ask_zones: tuple[str, ...] = ()  # machine types to ask Compute Engine about
    ask_hosts: tuple[str, ...] = ()  # nodes whose other pods may explain the wait
