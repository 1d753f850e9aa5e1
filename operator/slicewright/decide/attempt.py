"""Follows the open attempt through its JobSet, Workload and pods, and accounts for each way it can end.

One fault can show as a JobSet restart, a Kueue eviction and a failed JobSet, in any order. It is counted when the
first of them is seen. Its pods are then spent, so the others find an attempt that never began and count nothing.
"""

from dataclasses import dataclass, replace

from slicewright.decide.ledger import Ledger
from slicewright.decide.placement import STRIKES
from slicewright.decide.verdict import Verdict, judge, lost, stuck
from slicewright.decide.why_starting import OWN_FAULTS, slow_start, why_starting
from slicewright.model.children import Children, JobSet, Pod
from slicewright.model.cluster import Cluster
from slicewright.model.hardware import Capacity
from slicewright.model.nodes import NODES
from slicewright.model.refusal import Reason
from slicewright.model.status import Outcome, Phase, Ticket
from slicewright.model.values import count, stamp

DEFAULT_START_DEADLINE = 600
_SETTLE = 10.0  # seconds for the pods' watch to catch up with a failed JobSet
_SLOW_START = 60
_AFTERSHOCK = 120  # seconds within which a lost worker may be what ended an elastic job
_EVICTIONS = {
    "Preempted": (Reason.PREEMPTED, "Kueue preempted the job for another."),
    "NodeFailures": (Reason.NODE_LOST, "Kueue took the job off a node that failed."),
    "PodsReadyTimeout": (Reason.EVICTED, "Kueue evicted the job, as its pods were not ready in time."),
}


class Unsure(Exception):
    """The views may be behind, and the decision is too grave to rest on them."""


@dataclass
class Follower:
    ledger: Ledger
    children: Children
    cluster: Cluster
    jobset: JobSet
    ticket: Ticket
    spent: bool = False  # the pods that have stopped so far have been accounted for

    def follow(self) -> None:
        """Leaves the attempt ended, or open and either explained (if admitted) or still to be explained."""
        for step in (self._restarts, self._evictions, self._ends, self._refusals, self._progress):
            if self.ledger.open:
                step()

    @property
    def admitted(self) -> bool:
        workload = self.children.workload
        return not self.jobset.suspended and not (workload and workload.evicted)

    def _cohort(self, *, gone: bool = False) -> list[Pod]:
        """The pods of this attempt. Kueue's evictions leave the restart count alone, so older ones may be about."""
        mine = (self.jobset.name, self.ledger.record.restarts)
        pods = (*(self.children.gone if gone else ()), *sorted(self.children.pods, key=lambda pod: not pod.stopped))
        # Of the pods that have held a rank, only the last counts. An elastic job's earlier workers may be its end.
        ranks = {
            pod.name if self.ticket.elastic and pod.worker else pod.name.rpartition("-")[0]: pod
            for pod in pods
            if (pod.jobset, pod.restart) == mine
        }
        return [pod for pod in ranks.values() if not pod.spent and not (self.spent and pod.stopped)]

    def _verdict(self) -> Verdict | None:
        pods = [pod for pod in self._cohort(gone=True) if self._vital(pod)]
        return judge(pods, self.cluster[NODES], spot=self.ticket.resolved.capacity == Capacity.SPOT)

    def _vital(self, pod: Pod) -> bool:
        if not (self.ticket.elastic and pod.worker):
            return True
        # A worker that was replaced long ago is not why the JobSet failed.
        return self.jobset.result == "Failed" and not 0 < pod.deleted < self.jobset.ended - _AFTERSHOCK

    def _is_echo(self, verdict: Verdict | None) -> bool:
        """Whether this is the last disruption showing again."""
        attempt, last = self.ledger.open, self.ledger.last
        follows = last is not None and last.outcome == Outcome.DISRUPTED and last.job_set == self.jobset.name
        own = verdict is not None and verdict.reason != Reason.POD_DELETED
        if not follows or not attempt or attempt.started_at:
            return False
        return not own or not (attempt.admitted_at or self.admitted)

    def _go_on(self, verdict: Verdict, times: int = 1) -> None:
        """A disruption after which the same JobSet carries on, unless it must change."""
        ledger, pod = self.ledger, verdict.pod
        ledger.charge(verdict, times)
        if (
            not ledger.final
            and not ledger.record.retry_at
            and not (pod and ledger.record.strikes.get(pod.node) == STRIKES)
        ):
            ledger.begin(self.jobset.name, self.ticket, ledger.now)

    def _restarts(self) -> None:
        record = self.ledger.record
        if (new := self.jobset.restarts - record.restarts) > 0:
            verdict = self._verdict()
            new -= self._is_echo(verdict)
            record.restarts = self.jobset.restarts
            if not (verdict and verdict.disruption and verdict.reason != Reason.POD_DELETED):
                verdict = Verdict(reason=Reason.EVICTED, message="A pod was evicted, or lost with its node.")
            if new:
                self._go_on(verdict, new)

    def _evictions(self) -> None:
        workload, record, attempt = self.children.workload, self.ledger.record, self.ledger.open
        if not workload or not attempt or workload.evictions == record.evictions:
            return
        new, record.evictions = workload.evictions - record.evictions, workload.evictions
        if new < 0 or not (attempt.admitted_at or workload.eviction == "Preempted"):
            return
        reason, message = _EVICTIONS.get(
            workload.eviction, (Reason.EVICTED, f"Kueue evicted the job ({workload.eviction}).")
        )
        seen = self._verdict()
        if reason == Reason.NODE_LOST and self._is_echo(None):
            attempt.admitted_at = None
        elif reason == Reason.NODE_LOST and seen and seen.disruption and seen.reason != Reason.POD_DELETED:
            self._go_on(seen, new)
        else:
            self._go_on(Verdict(reason=reason, message=message), new)
        self.spent = workload.evicted or self.jobset.suspended

    def _ends(self) -> None:
        ledger, jobset, nodes = self.ledger, self.jobset, self.cluster[NODES]
        if self._saved_and_left():
            return
        if jobset.result == "Completed":
            message = (
                f"All {count(self.ticket.pods, 'pod')} succeeded." if self.ticket.pods > 1 else "The pod succeeded."
            )
            message = "The program succeeded." if self.ticket.elastic else message
            if attempt := ledger.open:
                attempt.admitted_at = attempt.admitted_at or stamp(ledger.now)
            ledger.end(Outcome.SUCCEEDED, Reason.COMPLETED, message)
            ledger.say(Phase.SUCCEEDED, Reason.COMPLETED, message)
            return
        # A Job waits for ever for a pod that no kubelet can stop, so the JobSet would neither fail nor restart.
        jammed = any(map(self._vital, stuck(self.children.pods, nodes)))
        if jobset.result != "Failed" and not jammed:
            return
        verdict = self._verdict()
        behind = not jammed and (not verdict or any(pod.live and not pod.deleted for pod in self._cohort()))
        if behind and not self._is_echo(verdict) and not self.children.confirmed:
            if ledger.due(jobset.ended, _SETTLE):
                raise Unsure
        elif self._is_echo(verdict) and (jammed or not verdict or not self.admitted):
            ledger.release(Reason.MOVED, "The last disruption left the JobSet unable to go on.")
        else:
            gone = Verdict(
                reason=Reason.POD_DELETED, message="The JobSet failed, and the pod that caused it was deleted."
            )
            ledger.charge(verdict or gone)

    def _saved_and_left(self) -> bool:
        """A program that saves a checkpoint on SIGTERM and exits 0 looks to its Job like one that finished."""
        pods = self._cohort(gone=True)
        if not self.admitted or not any(
            pod.cut_short and pod.phase == "Succeeded" and self._vital(pod) for pod in pods
        ):
            return False
        verdict = self._verdict()
        if not verdict or not verdict.disruption or self._is_echo(verdict):
            return False
        if not self.children.confirmed:
            raise Unsure
        self.ledger.charge(verdict)
        return True

    def _refusals(self) -> None:
        workload = self.children.workload
        invalid = [
            each
            for each in self.children.notices
            if each.reason == "JobCreationFailed" and " is invalid: " in each.message
        ]
        if invalid:
            words = invalid[0].message.partition(" is invalid: ")[2]
            self.ledger.fail(
                Reason.INVALID_SPEC,
                f"The API server refuses the job's pods: {words} Correct the job and apply it again.",
            )
        elif workload and workload.refused:
            self.ledger.fail(
                Reason.WORKLOAD_REJECTED,
                f"Kueue cannot start the job: {workload.refused} Remove the conflicting setting.",
            )

    def _progress(self) -> None:
        ledger, attempt, pods = self.ledger, self.ledger.open, self._cohort()
        status, verdict = ledger.status, self._verdict()
        assert attempt
        if not self.admitted and not attempt.admitted_at and not self.jobset.result:
            self.spent = bool(self.children.pods or self.children.gone)
            return
        if not self.admitted and not attempt.started_at and not self.jobset.result and not verdict:
            attempt.admitted_at = None
            return
        if not attempt.admitted_at:
            attempt.admitted_at = stamp(ledger.now)
            # The autoscaler gets the whole of fallbackAfterSeconds, however long the queue took.
            ledger.record.choice_since = ledger.record.choice_since and attempt.admitted_at
        status.ready_pods = sum(pod.phase in ("Running", "Succeeded") and not pod.deleted for pod in pods)
        if not attempt.started_at and status.ready_pods >= self.ticket.pods:
            attempt.started_at = stamp(ledger.now)
            status.start_time = status.start_time or attempt.started_at
            ledger.record.blocked_since = None
            ledger.rewind()
        phase = Phase.RUNNING if attempt.started_at else Phase.STARTING
        if verdict or self.jobset.result or not self.admitted:
            # Kueue's eviction shows first as deleted pods, so a deletion is not named until it is judged.
            cause = (
                verdict.message
                if verdict and verdict.reason != Reason.POD_DELETED
                else "The pods have been told to stop."
            )
            ledger.say(phase, Reason.STOPPING, f"{cause} Waiting for all of them to end.")
        elif attempt.started_at:
            ledger.say(phase, Reason.RUNNING, self._running(pods))
        else:
            self._starting(pods, attempt.admitted_at)
        limit = ledger.job.spec.active_deadline_seconds
        if (
            limit
            and ledger.open
            and attempt.started_at
            and ledger.due(ledger.record.phase_since, limit - status.running_seconds + 1)
        ):
            ledger.fail(
                Reason.ACTIVE_DEADLINE_EXCEEDED,
                f"The job ran for its activeDeadlineSeconds of {limit} and was stopped.",
            )

    def _running(self, pods: list[Pod]) -> str:
        text = f"{count(self.ticket.pods, 'pod')} running on {self.ticket.hardware}."
        if silent := sorted(pod.node for pod in pods if lost(pod, self.cluster[NODES])):
            return f"{text} Node {silent[0]} does not answer; if that lasts, the job restarts."
        if all(pod.main_done for pod in pods) and any(pod.live for pod in pods) and self._has_helpers():
            return (
                f"{text} The container main has ended and another keeps the hardware: make that one a native sidecar."
            )
        return text

    def _has_helpers(self) -> bool:
        containers = (self.ledger.job.spec.pod_template.get("spec") or {}).get("containers")
        return isinstance(containers, list) and any(
            isinstance(each, dict) and each.get("name") != "main" for each in containers
        )

    def _starting(self, pods: list[Pod], admitted_at: str) -> None:
        ledger, cluster, resolved = self.ledger, self.cluster, self.ticket.resolved
        record, stock = ledger.record, cluster.inventory.stocks.get(resolved.offering)
        placed_by_us = stock is not None and not stock.offering.scalable and resolved.offering in cluster.fleet.lanes
        if sent := {pod.sent_to for pod in pods if pod.sent_to and not pod.node and pod.unschedulable}:
            usable = cluster.memo.get(
                "usable", lambda: {node.hostname for node in cluster[NODES].values() if node.usable}
            )
            if broken := sorted(sent - usable):
                ledger.release(Reason.MOVED, f"Node {broken[0]}, which Kueue had chosen, can no longer be used.")
                return
        why = why_starting(self.ticket, pods, self.children.notices, scalable=not placed_by_us)
        if why.reason == Reason.PODS_STARTING and ledger.due(admitted_at, _SLOW_START):
            why = replace(why, remedy=slow_start(self.ticket, pods))
        ledger.explain(Phase.STARTING, why)
        record.blocked_since = (record.blocked_since or stamp(ledger.now)) if why.reason in OWN_FAULTS else None
        limit = ledger.job.spec.start_deadline_seconds
        since = admitted_at if limit else record.blocked_since
        if since and ledger.due(since, (limit or DEFAULT_START_DEADLINE) + 1):
            late = f"The job did not start within {limit or DEFAULT_START_DEADLINE} s."
            ledger.charge(
                Verdict(reason=Reason.START_DEADLINE_EXCEEDED, message=f"{late} {why.message}", disruption=False)
            )
