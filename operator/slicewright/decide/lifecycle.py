"""The next step in a job's life.

Two orders make it safe for the process to die between any two writes. A JobSet is created before status
mentions it, and carries what status will need. A JobSet is deleted only after status says why it ended.
"""

from dataclasses import dataclass, field

from slicewright.decide.attempt import Follower, Unsure
from slicewright.decide.ledger import Ledger
from slicewright.decide.verdict import stuck
from slicewright.decide.waiting import Claim, Waiter, reprioritise
from slicewright.decide.why_starting import OWN_FAULTS
from slicewright.decide.wishes import wishes_of
from slicewright.model.children import JOBSETS, Children, JobSet, Pod
from slicewright.model.cluster import Cluster, Write
from slicewright.model.inventory import Wish
from slicewright.model.job import Job
from slicewright.model.kueue import PRIORITY_CLASSES
from slicewright.model.nodes import NODES
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.status import JobStatus, Outcome, Phase, Ticket


@dataclass(kw_only=True)
class Step:
    status: JobStatus
    confirm: bool = False  # read the children from the API server and decide again; the rest is void
    launch: tuple[Write, ...] = ()  # a new JobSet and what it needs, in place of writing status
    upkeep: tuple[Write, ...] = ()  # these and the next two follow the status
    delete: JobSet | None = None
    force_out: list[Pod] = field(default_factory=list)
    spent: bool = False  # the job's stopped pods have been accounted for
    claim: Claim | None = None
    ask_zones: list[str] = field(default_factory=list)
    ask_hosts: list[str] = field(default_factory=list)  # read the pods on these nodes for a better message
    wake_at: float | None = None


def advance(job: Job, children: Children, cluster: Cluster, now: float, refused: Refusal | None = None) -> Step:
    """`refused` is why the last create failed, for as long as it is not to be tried again."""
    try:
        return _Life(Ledger(job, job.status(), now), children, cluster, refused).advance()
    except Unsure:
        return Step(status=job.status(), confirm=True)


class _Life:
    def __init__(self, ledger: Ledger, children: Children, cluster: Cluster, refused: Refusal | None) -> None:
        self.ledger, self.children, self.cluster, self.refused = ledger, children, cluster, refused
        self.job, self.jobset = ledger.job, children.jobset
        self.ticket = Ticket.model_validate_json(self.jobset.ticket) if self.jobset else None
        self.step = Step(status=ledger.status)
        self.follower: Follower | None = None

    def advance(self) -> Step:
        ledger, step = self.ledger, self.step
        stored = (ledger.status.run or 1, ledger.record.choice, ledger.open is not None)
        self._adopt()
        if ledger.open:
            self._follow()
        self._edits()
        if not ledger.final:
            self._go_on()
        self._tidy()
        if not ledger.final:
            ledger.status.message += "".join(
                f" {text}" for _, text in ledger.warnings.values() if text not in ledger.status.message
            )
        if step.launch:
            ledger.say(Phase.PENDING, Reason.WAITING_FOR_KUEUE, "The job is about to join a queue.")
            # What led to a new JobSet is stored first, unless deciding again would lead there too.
            if stored != (ledger.status.run, ledger.record.choice, False):
                step.launch = ()
                ledger.due(ledger.now, 0.001)
            elif ledger.record.serial and not self.children.confirmed:
                raise Unsure
        step.status, step.wake_at = ledger.close_books(), ledger.wake_at
        return step

    def _adopt(self) -> None:
        """Takes up a JobSet that status does not mention yet."""
        ledger, jobset, ticket = self.ledger, self.jobset, self.ticket
        if not ledger.status.run:
            ledger.start_run(
                *((ticket.work, ticket.place) if ticket else (self.job.parsed.work, self.job.parsed.place))
            )
        if not jobset or not ticket:
            return
        status, record, last = ledger.status, ledger.record, ledger.last
        if ticket.serial > record.serial:
            record.serial, record.restarts, record.evictions, record.retry_at = ticket.serial, 0, 0, None
            # It was made for an older spec, by a pass that died before it could say so.
            if ticket.work == record.work and not ledger.final:
                ledger.begin(jobset.name, ticket, jobset.created)
                status.resolved, status.hardware, status.job_set = ticket.resolved, ticket.hardware, jobset.name
                status.wanted_pods = ticket.pods
        elif last and last.job_set == jobset.name and not (ledger.open or ledger.final or jobset.deleting):
            # It was admitted, or it finished, between our deciding to release it and deleting it.
            admitted = last.reason == Reason.MOVED and not (jobset.suspended or last.admitted_at or jobset.result)
            if admitted or (last.outcome == Outcome.RELEASED and jobset.result == "Completed"):
                last.outcome, last.ended_at, last.reason, last.message = None, None, "", ""

    def _follow(self) -> None:
        ledger, jobset, attempt = self.ledger, self.jobset, self.ledger.open
        assert attempt
        if (
            jobset
            and self.ticket
            and jobset.name == attempt.job_set
            and (jobset.result == "Completed" or not jobset.deleting)
        ):
            self.follower = Follower(ledger, self.children, self.cluster, jobset, self.ticket)
            self.follower.follow()
            self.step.spent = self.follower.spent
            if not ledger.final:
                ledger.warnings |= self.ticket.warnings
        elif not jobset and not self.children.confirmed and self.cluster.has(JOBSETS):
            raise Unsure
        elif attempt.admitted_at or any(
            pod.jobset == attempt.job_set for pod in self.children.pods + self.children.gone
        ):
            # It may have finished its work, so it is not run again unasked.
            message = f"Someone deleted the JobSet {attempt.job_set} after it was admitted."
            ledger.fail(Reason.JOBSET_DELETED, f"{message} To run the job again, delete it and apply it again.")
        else:
            ledger.release(Reason.JOBSET_DELETED, f"Someone deleted the JobSet {attempt.job_set} while it waited.")

    def _working(self) -> bool:
        """Whether pods are doing the job's work. Some pods of a gang that cannot start are not."""
        attempt = self.ledger.open
        if not attempt or not attempt.admitted_at:
            return False
        begun = self.ledger.status.ready_pods > 0 and self.ledger.status.reason == Reason.PODS_STARTING
        return bool(attempt.started_at) or begun

    def _edits(self) -> None:
        ledger, parsed = self.ledger, self.job.parsed
        record, phase = ledger.record, ledger.status.phase
        if record.work != parsed.work:
            if self._working() and not parsed.spec.suspend and (note := self._edit_waits()):
                ledger.warnings["UpdatePending"] = note
                return
            ledger.release(Reason.EDITED, "The job's work was edited.")
            ledger.start_run(parsed.work, parsed.place)
        elif record.place != parsed.place and phase == Phase.FAILED:
            ledger.start_run(parsed.work, parsed.place)
        elif record.place != parsed.place:
            record.place, record.choice, record.retry_at = parsed.place, 0, None
            ledger.rewind()

    def _edit_waits(self) -> tuple[str, str] | None:
        if isinstance(fault := wishes_of(self.job, self.cluster), Refusal):
            return fault.reason, f"An edit cannot work, so these pods run on: {fault.message}"
        if self.job.spec.update_policy == "Restart":
            return None
        return "WaitForCompletion", "An edit waits for these pods to end; updatePolicy: Restart would stop them."

    def _go_on(self) -> None:
        ledger, spec = self.ledger, self.job.spec
        if spec.suspend:
            ledger.release(Reason.SUSPENDED, "The job was suspended.")
        elif ledger.open and self.jobset and spec.priority in self.cluster[PRIORITY_CLASSES]:
            self.step.upkeep += reprioritise(self.job.namespace, self.jobset, spec.priority)
        attempt = ledger.open
        stranded = ledger.status.reason in (Reason.WAITING_FOR_NODES, *OWN_FAULTS)
        if attempt and attempt.admitted_at and (self._working() or not stranded):
            return
        wishes = wishes_of(self.job, self.cluster)
        if isinstance(wishes, Refusal):
            ledger.release(Reason.MOVED, wishes.problem)
            ledger.explain(Phase.PENDING, self._unless_seen_before(wishes))
        elif spec.suspend:
            ledger.rewind()
            ledger.say(
                Phase.SUSPENDED,
                Reason.SUSPENDED,
                "The job is suspended and holds no hardware. Unset spec.suspend to queue it again.",
            )
        else:
            self._wait(wishes)

    def _unless_seen_before(self, fault: Refusal) -> Refusal:
        """Hardware that only its nodes vouched for does not become impossible when they go."""
        unknown = fault.reason in (Reason.UNKNOWN_ACCELERATOR, Reason.INVALID_TOPOLOGY)
        if not (unknown and self.ledger.last) or fault.problem.startswith("fallbacks["):
            return fault
        problem = f"The cluster no longer has the {self.job.spec.accelerator} nodes that the job was to run on."
        return Refusal(reason=Reason.NO_MATCHING_HARDWARE, problem=problem, remedy="It goes on when they return.")

    def _wait(self, wishes: tuple[Wish, ...]) -> None:
        ledger, step, attempt = self.ledger, self.step, self.ledger.open
        waiter = Waiter(ledger, self.cluster, wishes)
        if attempt and self.jobset and self.ticket:
            # Other hardware would not cure a bad image, but an edit of where the job runs still moves it.
            blocked = attempt.admitted_at and ledger.status.reason in OWN_FAULTS
            if not blocked or self.ticket.place != ledger.record.place:
                waiter.wait(self.jobset, self.ticket, self.children.workload, admitted=bool(attempt.admitted_at))
                step.upkeep += waiter.writes
        if not ledger.open and not self._held_back():
            waiter.start()
            if waiter.writes and self.refused:
                ledger.explain(Phase.PENDING, self.refused)
                waiter.claim = None
            else:
                step.launch = waiter.writes
        step.claim, step.ask_zones, step.ask_hosts = waiter.claim, waiter.ask_zones, waiter.ask_hosts

    def _held_back(self) -> bool:
        """Whether the last attempt stands in the way of the next, by its back-off or its pods."""
        ledger, last = self.ledger, self.ledger.last
        before = f"{last.message} " if last else ""
        pods = [pod for pod in self.children.pods if pod.live]
        if pod := min(stuck(pods, self.cluster[NODES]), key=lambda pod: pod.name, default=None):
            problem = (
                f"Pod {pod.name} cannot be stopped, as node {pod.node} does not answer, and the job waits so as "
                "not to run twice."
            )
            ledger.say(
                Phase.PENDING,
                Reason.POD_STUCK_ON_NODE,
                f"{problem} Delete the node, or set retry.forceDeleteAfterSeconds.",
            )
        elif ledger.record.retry_at and not ledger.due(ledger.record.retry_at, 0):
            ledger.say(Phase.PENDING, Reason.BACKING_OFF, f"{before}The next attempt is at {ledger.record.retry_at}.")
        elif self.jobset or pods:
            ledger.say(
                Phase.PENDING,
                Reason.WAITING_FOR_OLD_PODS,
                f"{before}The next attempt follows when the last one's JobSet and pods are gone.",
            )
        else:
            return False
        return True

    def _tidy(self) -> None:
        """Removes the JobSet of an attempt that has ended. One that holds nothing stays a while, for its logs."""
        ledger, jobset, spec = self.ledger, self.jobset, self.job.spec
        if (wait := spec.retry.force_delete_after_seconds) is not None:
            pods = stuck(self.children.pods, self.cluster[NODES])
            self.step.force_out = [pod for pod in pods if ledger.due(pod.deleted, wait)]
        if not jobset or jobset.deleting or ledger.open:
            return
        ttl = spec.ttl_seconds_after_finished
        if jobset.result and ledger.final and ledger.status.job_set == jobset.name:
            keep = ttl is None or not ledger.due(ledger.status.completion_time, ttl + bool(ttl))
        else:
            keep = bool(jobset.result) and ledger.status.reason == Reason.BACKING_OFF
        if not keep:
            self.step.delete = jobset
