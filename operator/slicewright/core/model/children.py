"""The objects that exist for one job."""

from dataclasses import dataclass

from slicewright.views.events import WarningEvent
from slicewright.views.jobsets import JobSet
from slicewright.views.pods import Pod
from slicewright.views.watched import Unreadable
from slicewright.views.workloads import Workload


@dataclass(frozen=True, kw_only=True, slots=True)
class Children:
    """The JobSet, Workload, pods and warning events of one job."""

    jobset: JobSet | None = None
    workload: Workload | None = None
    pods: tuple[Pod, ...] = ()
    gone: tuple[Pod, ...] = ()  # deleted pods, as they were last seen
    warning_events: tuple[WarningEvent, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    read_live: bool = False  # the JobSet and pods were just read from the API server
