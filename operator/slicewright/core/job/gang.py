"""Works out where each rank of an attempt stands: it has finished, it has a pod, or nothing is left of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from slicewright.api.attempt_spec import AttemptSpec
from slicewright.api.names import HEAD, WORKER
from slicewright.api.status import Bookkeeping
from slicewright.core.model.children import Children
from slicewright.util.ranges import read_ranges, show_ranges
from slicewright.views.events import MAY_KILL
from slicewright.views.jobsets import JobSet
from slicewright.views.pod_ends import End
from slicewright.views.pods import Pod, Rank


@dataclass(frozen=True, kw_only=True)
class Gang:
    spec: AttemptSpec
    pods: tuple[Pod, ...]  # with those that are gone and were seen to end
    finished: frozenset[Rank] = frozenset()  # only ranks that decide success
    has_leftovers: bool = False  # a pod ended before Kueue last took the hardware, and its Job still counts it

    @cached_property
    def deciding(self) -> list[Pod]:
        """Returns the pods that decide how the attempt ends."""
        return [pod for pod in self.pods if not self.spec.restarts_alone(pod.rank.role)]

    @property
    def complete(self) -> bool:
        return len(self.finished) >= (1 if self.spec.workers_restart_alone else self.spec.pods)

    @cached_property
    def missing(self) -> list[Rank]:
        """Returns the deciding ranks of which nothing is known. Their pods are gone, or are yet to be created."""
        known = self.finished.union(pod.rank for pod in self.deciding if pod.end != End.UNCLEAR)
        ranks = [Rank(HEAD, 0, 0)] if self.spec.workers_restart_alone else worker_ranks(self.spec)
        return [rank for rank in ranks if rank not in known]

    @property
    def ready(self) -> int:
        """Returns the number of ranks that run or have finished."""
        up = (pod for pod in self.pods if pod.finished or ((pod.working or pod.phase == "Running") and not pod.deleted))
        return len(self.finished.union(pod.rank for pod in up))

    @property
    def finished_text(self) -> str:
        return show_ranges(rank.slice * self.spec.resolved.hosts_per_slice + rank.host for rank in self.finished)


def worker_ranks(spec: AttemptSpec) -> list[Rank]:
    resolved = spec.resolved
    return [Rank(WORKER, index, host) for index in range(resolved.slices) for host in range(resolved.hosts_per_slice)]


def read_gang(jobset: JobSet, children: Children, bookkeeping: Bookkeeping, restart: int) -> Gang:
    """Returns the gang of one of the JobSet's restarts, with the ranks that the status knows to have finished."""
    spec, workload = jobset.spec, children.workload
    role, hosts = HEAD if spec.workers_restart_alone else WORKER, spec.resolved.hosts_per_slice
    stored = read_ranges(bookkeeping.finished) if restart == bookkeeping.restarts else ()
    finished = {Rank(role, *divmod(number, hosts)) for number in stored}
    pods = [
        pod
        for pod in (*children.gone, *children.pods)
        if (pod.jobset, pod.restart) == (jobset.name, restart) and (pod.in_job or pod.kept)
    ]
    pods = list(_with_silent_kills(pods, finished, children))
    finished.update(pod.rank for pod in pods if pod.finished and pod.rank.role == role)
    # An eviction by Kueue does not change the restart count, so only their age tells the pods that it ended.
    old = []
    if workload and 0 < workload.evictions == bookkeeping.evictions:
        old = [pod for pod in pods if pod.end and (not workload.admitted or pod.created < workload.admitted_at)]
    names = {pod.name for pod in old}
    return Gang(
        spec=spec,
        pods=tuple(pod for pod in pods if pod.name not in names),
        finished=frozenset(finished),
        has_leftovers=any(pod.finished or not (pod.live or pod.deleted) for pod in old),
    )


def _with_silent_kills(pods: list[Pod], finished: set[Rank], children: Children) -> Iterable[Pod]:
    """A program that fails a probe or fills its disk is stopped, and if it exits 0 only Events say so."""
    warnings = {each.about: each.message for each in children.warning_events if each.reason in MAY_KILL}
    for pod in pods:
        if pod.finished and pod.rank not in finished and (pod.supervised or pod.name in warnings):
            signal = children.require_history().signals.get(pod.rank)
            if signal and signal.pod == pod.name and signal.at <= pod.ended_at + 1:
                message = warnings.get(pod.name, signal.message)
                yield replace(pod, end=End.CRASHED, reason="stopped by the kubelet", message=message)
                continue
        yield pod
