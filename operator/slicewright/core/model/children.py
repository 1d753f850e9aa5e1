"""The objects that exist for one job."""

from dataclasses import dataclass

from slicewright.views.events import WarningEvent
from slicewright.views.history import History
from slicewright.views.jobsets import JobSet
from slicewright.views.pods import Pod
from slicewright.views.watched import Unreadable
from slicewright.views.workloads import Workload


class NeedsLiveRead(Exception):
    """Raised when the cache may be stale and the decision is too risky to make without reading the API server."""


class NeedsHistory(NeedsLiveRead):
    """Raised when the decision depends on what happened to pods that are gone."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Children:
    """The JobSet, Workload, pods and warning events of one job."""

    jobset: JobSet | None = None
    workload: Workload | None = None
    pods: tuple[Pod, ...] = ()
    warning_events: tuple[WarningEvent, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    # These belong to an earlier job of the same name, as after `replace --force` or a restore from backup.
    other_jobsets: tuple[JobSet, ...] = ()
    other_pods: tuple[Pod, ...] = ()
    # These three are known only to a process that was watching. They may settle a doubt, and never change a verdict.
    gone: tuple[Pod, ...] = ()  # deleted pods that had been seen to end
    deleted_jobset: JobSet | None = None  # as it was when it was deleted
    name_reused: bool = False
    read_live: bool = False  # the JobSet and pods were just read from the API server
    history: History | None = None  # read only on demand

    def require_history(self) -> History:
        if self.history is None:
            raise NeedsHistory
        return self.history
