"""The next step in a job's life.

Two orders make it safe for the process to die between any two writes. A JobSet is created before status
mentions it, and carries what status will need. A JobSet is deleted only after status says why it ended.
"""

from dataclasses import dataclass, field

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.reasons import Reason, Refusal
from slicewright.api.status import JobStatus, Outcome, Phase
from slicewright.core.job.attempt import AttemptTracker, NeedsLiveRead
from slicewright.core.job.failures import stuck
from slicewright.core.job.queued import Waiter, reprioritise
from slicewright.core.job.status import StatusBuilder
from slicewright.core.job.why_starting import OWN_FAULTS
from slicewright.core.model.children import Children
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.planner.pending import QueueEntry
from slicewright.core.request.hardware import hardware_requests
from slicewright.views.job import Job
from slicewright.views.jobsets import JOBSETS, JobSet
from slicewright.views.kueue import PRIORITY_CLASSES
from slicewright.views.nodes import NODES
from slicewright.views.pods import Pod


@dataclass(kw_only=True)
class Step:
    status: JobStatus
    needs_live_read: bool = False  # read the children from the API server and decide again; the rest is void
    launch: tuple[Write, ...] = ()  # a new JobSet and what it needs, in place of writing status
    upkeep: tuple[Write, ...] = ()  # these and the next two follow the status
    delete: JobSet | None = None
    force_out: list[Pod] = field(default_factory=list)
    accounted: bool = False  # the job's stopped pods have been accounted for
    entry: QueueEntry | None = None
    ask_zones: list[str] = field(default_factory=list)
    ask_hosts: list[str] = field(default_factory=list)  # read the pods on these nodes for a better message
    wake_at: float | None = None


def advance(job: Job, children: Children, snapshot: Snapshot, now: float, refused: Refusal | None = None) -> Step:
    """`refused` is why the last create failed, for as long as it is not to be tried again."""
    try:
        return _Life(StatusBuilder(job, job.status(), now), children, snapshot, refused).advance()
    except NeedsLiveRead:
        return Step(status=job.status(), needs_live_read=True)


class _Life:
    def __init__(self, builder: StatusBuilder, children: Children, snapshot: Snapshot, refused: Refusal | None) -> None:
        self.builder, self.children, self.snapshot, self.refused = builder, children, snapshot, refused
        self.job, self.jobset = builder.job, children.jobset
        self.attempt_spec = AttemptSpec.model_validate_json(self.jobset.attempt_spec) if self.jobset else None
        self.step = Step(status=builder.status)
        self.tracker: AttemptTracker | None = None

    def advance(self) -> Step:
        builder, step = self.builder, self.step
        stored = (builder.status.run or 1, builder.bookkeeping.choice, builder.open is not None)
        self._adopt()
        if builder.open:
            self._follow()
        self._edits()
        if not builder.final:
            self._go_on()
        self._tidy()
        if not builder.final:
            builder.status.message += "".join(
                f" {text}" for _, text in builder.warnings.values() if text not in builder.status.message
            )
        if step.launch:
            builder.say(Phase.PENDING, Reason.WAITING_FOR_KUEUE, "The job is about to join a queue.")
            # What led to a new JobSet is stored first, unless deciding again would lead there too.
            if stored != (builder.status.run, builder.bookkeeping.choice, False):
                step.launch = ()
                builder.due(builder.now, 0.001)
            elif builder.bookkeeping.serial and not self.children.read_live:
                raise NeedsLiveRead
        step.status, step.wake_at = builder.finish(), builder.wake_at
        return step

    def _adopt(self) -> None:
        """Takes up a JobSet that status does not mention yet."""
        builder, jobset, attempt_spec = self.builder, self.jobset, self.attempt_spec
        if not builder.status.run:
            builder.start_run(
                *(
                    (attempt_spec.work, attempt_spec.place)
                    if attempt_spec
                    else (self.job.parsed.work, self.job.parsed.place)
                )
            )
        if not jobset or not attempt_spec:
            return
        status, bookkeeping, last = builder.status, builder.bookkeeping, builder.last
        if attempt_spec.serial > bookkeeping.serial:
            bookkeeping.serial, bookkeeping.restarts, bookkeeping.evictions, bookkeeping.retry_at = (
                attempt_spec.serial,
                0,
                0,
                None,
            )
            # It was made for an older spec, by a pass that died before it could say so.
            if attempt_spec.work == bookkeeping.work and not builder.final:
                builder.begin(jobset.name, attempt_spec, jobset.created)
                status.resolved, status.hardware, status.job_set = (
                    attempt_spec.resolved,
                    attempt_spec.hardware,
                    jobset.name,
                )
                status.wanted_pods = attempt_spec.pods
        elif last and last.job_set == jobset.name and not (builder.open or builder.final or jobset.deleting):
            # It was admitted, or it finished, between our deciding to release it and deleting it.
            admitted = last.reason == Reason.MOVED and not (jobset.suspended or last.admitted_at or jobset.result)
            if admitted or (last.outcome == Outcome.RELEASED and jobset.result == "Completed"):
                last.outcome, last.ended_at, last.reason, last.message = None, None, "", ""

    def _follow(self) -> None:
        builder, jobset, attempt = self.builder, self.jobset, self.builder.open
        assert attempt
        if (
            jobset
            and self.attempt_spec
            and jobset.name == attempt.job_set
            and (jobset.result == "Completed" or not jobset.deleting)
        ):
            self.tracker = AttemptTracker(builder, self.children, self.snapshot, jobset, self.attempt_spec)
            self.tracker.follow()
            self.step.accounted = self.tracker.accounted
            if not builder.final:
                builder.warnings |= self.attempt_spec.warnings
        elif not jobset and not self.children.read_live and self.snapshot.has(JOBSETS):
            raise NeedsLiveRead
        elif attempt.admitted_at or any(
            pod.jobset == attempt.job_set for pod in self.children.pods + self.children.gone
        ):
            # It may have finished its work, so it is not run again unasked.
            message = f"Someone deleted the JobSet {attempt.job_set} after it was admitted."
            builder.fail(Reason.JOBSET_DELETED, f"{message} To run the job again, delete it and apply it again.")
        else:
            builder.release(Reason.JOBSET_DELETED, f"Someone deleted the JobSet {attempt.job_set} while it waited.")

    def _working(self) -> bool:
        """Whether pods are doing the job's work. Some pods of a gang that cannot start are not."""
        attempt = self.builder.open
        if not attempt or not attempt.admitted_at:
            return False
        begun = self.builder.status.ready_pods > 0 and self.builder.status.reason == Reason.PODS_STARTING
        return bool(attempt.started_at) or begun

    def _edits(self) -> None:
        builder, parsed = self.builder, self.job.parsed
        bookkeeping, phase = builder.bookkeeping, builder.status.phase
        if bookkeeping.work != parsed.work:
            if self._working() and not parsed.spec.suspend and (event := self._edit_waits()):
                builder.warnings["UpdatePending"] = event
                return
            builder.release(Reason.EDITED, "The job's work was edited.")
            builder.start_run(parsed.work, parsed.place)
        elif bookkeeping.place != parsed.place and phase == Phase.FAILED:
            builder.start_run(parsed.work, parsed.place)
        elif bookkeeping.place != parsed.place:
            bookkeeping.place, bookkeeping.choice, bookkeeping.retry_at = parsed.place, 0, None
            builder.rewind()

    def _edit_waits(self) -> tuple[str, str] | None:
        if isinstance(fault := hardware_requests(self.job, self.snapshot), Refusal):
            return fault.reason, f"An edit cannot work, so these pods run on: {fault.message}"
        if self.job.spec.update_policy == "Restart":
            return None
        return "WaitForCompletion", "An edit waits for these pods to end; updatePolicy: Restart would stop them."

    def _go_on(self) -> None:
        builder, spec = self.builder, self.job.spec
        if spec.suspend:
            builder.release(Reason.SUSPENDED, "The job was suspended.")
        elif builder.open and self.jobset and spec.priority in self.snapshot[PRIORITY_CLASSES]:
            self.step.upkeep += reprioritise(self.job.namespace, self.jobset, spec.priority)
        attempt = builder.open
        stranded = builder.status.reason in (Reason.WAITING_FOR_NODES, *OWN_FAULTS)
        if attempt and attempt.admitted_at and (self._working() or not stranded):
            return
        requests = hardware_requests(self.job, self.snapshot)
        if isinstance(requests, Refusal):
            builder.release(Reason.MOVED, requests.problem)
            builder.explain(Phase.PENDING, self._unless_seen_before(requests))
        elif spec.suspend:
            builder.rewind()
            builder.say(
                Phase.SUSPENDED,
                Reason.SUSPENDED,
                "The job is suspended and holds no hardware. Unset spec.suspend to queue it again.",
            )
        else:
            self._wait(requests)

    def _unless_seen_before(self, fault: Refusal) -> Refusal:
        """Hardware that only its nodes vouched for does not become impossible when they go."""
        unknown = fault.reason in (Reason.UNKNOWN_ACCELERATOR, Reason.INVALID_TOPOLOGY)
        if not (unknown and self.builder.last) or fault.problem.startswith("fallbacks["):
            return fault
        problem = f"The cluster no longer has the {self.job.spec.accelerator} nodes that the job was to run on."
        return Refusal(reason=Reason.NO_MATCHING_HARDWARE, problem=problem, remedy="It goes on when they return.")

    def _wait(self, requests: tuple[HardwareRequest, ...]) -> None:
        builder, step, attempt = self.builder, self.step, self.builder.open
        waiter = Waiter(builder, self.snapshot, requests)
        if attempt and self.jobset and self.attempt_spec:
            # Other hardware would not cure a bad image, but an edit of where the job runs still moves it.
            blocked = attempt.admitted_at and builder.status.reason in OWN_FAULTS
            if not blocked or self.attempt_spec.place != builder.bookkeeping.place:
                waiter.wait(self.jobset, self.attempt_spec, self.children.workload, admitted=bool(attempt.admitted_at))
                step.upkeep += waiter.writes
        if not builder.open and not self._held_back():
            waiter.start()
            if waiter.writes and self.refused:
                builder.explain(Phase.PENDING, self.refused)
                waiter.entry = None
            else:
                step.launch = waiter.writes
        step.entry, step.ask_zones, step.ask_hosts = waiter.entry, waiter.ask_zones, waiter.ask_hosts

    def _held_back(self) -> bool:
        """Whether the last attempt stands in the way of the next, by its back-off or its pods."""
        builder, last = self.builder, self.builder.last
        before = f"{last.message} " if last else ""
        pods = [pod for pod in self.children.pods if pod.live]
        if pod := min(stuck(pods, self.snapshot[NODES]), key=lambda pod: pod.name, default=None):
            problem = (
                f"Pod {pod.name} cannot be stopped, as node {pod.node} does not answer, and the job waits so as "
                "not to run twice."
            )
            builder.say(
                Phase.PENDING,
                Reason.POD_STUCK_ON_NODE,
                f"{problem} Delete the node, or set retry.forceDeleteAfterSeconds.",
            )
        elif builder.bookkeeping.retry_at and not builder.due(builder.bookkeeping.retry_at, 0):
            builder.say(
                Phase.PENDING, Reason.BACKING_OFF, f"{before}The next attempt is at {builder.bookkeeping.retry_at}."
            )
        elif self.jobset or pods:
            builder.say(
                Phase.PENDING,
                Reason.WAITING_FOR_OLD_PODS,
                f"{before}The next attempt follows when the last one's JobSet and pods are gone.",
            )
        else:
            return False
        return True

    def _tidy(self) -> None:
        """Removes the JobSet of an attempt that has ended. One that holds nothing stays a while, for its logs."""
        builder, jobset, spec = self.builder, self.jobset, self.job.spec
        if (wait := spec.retry.force_delete_after_seconds) is not None:
            pods = stuck(self.children.pods, self.snapshot[NODES])
            self.step.force_out = [pod for pod in pods if builder.due(pod.deleted, wait)]
        if not jobset or jobset.deleting or builder.open:
            return
        ttl = spec.ttl_seconds_after_finished
        if jobset.result and builder.final and builder.status.job_set == jobset.name:
            keep = ttl is None or not builder.due(builder.status.completion_time, ttl + bool(ttl))
        else:
            keep = bool(jobset.result) and builder.status.reason == Reason.BACKING_OFF
        if not keep:
            self.step.delete = jobset
