"""Serves metrics. No label names a job, and sums are kept current by events, so a scrape reads no job."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from slicewright.api.reasons import Reason
from slicewright.api.status import FINAL, JobStatus, Outcome, Phase
from slicewright.cache.cluster import ClusterCache
from slicewright.controller.work_queue import WorkQueue
from slicewright.views.cron import CRONS
from slicewright.views.job import JOBS, Job
from slicewright.views.nodes import NAMESPACES

_WAITS = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 8 * 3600, 24 * 3600)
_PASSES = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30)
_REASONS = frozenset(Reason)
# Series that start at zero, so that increase() sees their first step.
_DISRUPTIONS = (
    *(Reason.PREEMPTED, Reason.SPOT_RECLAIMED, Reason.NODE_LOST),
    *(Reason.EVICTED, Reason.POD_DELETED, Reason.POD_REJECTED),
)
_CHIPS = {
    "queued": ("Chips that queued jobs wait for.", (Phase.QUEUED,)),
    "admitted": ("Chips that starting and running jobs hold.", (Phase.STARTING, Phase.RUNNING)),
    "running": ("Chips of jobs whose pods all run.", (Phase.RUNNING,)),
}
type Labels = tuple[str, ...]


class Metrics:
    """A standby reports only on itself, so that sums over the replicas count nothing twice."""

    def __init__(self, cache: ClusterCache, leads: Callable[[], bool], dead_watches: Callable[[], list[str]]) -> None:
        self._cache, self._leads, self._dead_watches = cache, leads, dead_watches
        self._queues: Mapping[str, WorkQueue] = {}
        self._jobs: Tally[Labels] = Tally()  # by phase and reason
        self._chips: Tally[Labels] = Tally()  # by phase, offering and accelerator
        self._meters: dict[Labels, _Meter] = {}  # by namespace and accelerator
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        counter = partial(Counter, namespace="slicewright", registry=registry)
        histogram = partial(Histogram, namespace="slicewright", registry=registry)
        wait = partial(histogram, labelnames=["accelerator"], buckets=_WAITS)
        self._to_admission = wait("time_to_admission_seconds", "From a run's beginning to its first admission.")
        self._to_running = wait("time_to_running_seconds", "From a run's beginning until all its pods first ran.")
        self._disruptions = counter("disruptions", "Attempts that the infrastructure ended.", ["reason"])
        self._finished = counter("jobs_finished", "Runs that have ended.", ["phase"])
        self._passes = histogram("reconcile_seconds", "The length of a pass.", ["controller"], buckets=_PASSES)
        self._errors = counter("reconcile_errors", "Passes that failed and will be tried again.", ["controller"])
        for reason in _DISRUPTIONS:
            self._disruptions.labels(reason)
        for phase in FINAL:
            self._finished.labels(phase)

    def begin(self, queues: Mapping[str, WorkQueue]) -> None:
        """Starts counting jobs and passes. It is called when this process starts to lead."""
        self._queues = queues
        for name, queue in queues.items():
            queue.observers.append(partial(_on_pass, self._passes.labels(name), self._errors.labels(name)))
        for job in self._cache[JOBS].views.values():
            self._count(job, 1)
        self._cache[JOBS].listeners.append(self._on_job)
        self._cache[NAMESPACES].listeners.append(self._on_namespace)

    def on_status(self, _: Job, before: JobStatus, after: JobStatus) -> None:
        same_run, accelerator = before.run == after.run, after.resolved.accelerator if after.resolved else ""
        if _admitted(after) and not (same_run and _admitted(before)):
            self._to_admission.labels(accelerator).observe(after.queued_seconds)
        if after.start_time and not (same_run and before.start_time):
            self._to_running.labels(accelerator).observe(after.queued_seconds + after.starting_seconds)
        if after.phase in FINAL and not (same_run and before.phase in FINAL):
            self._finished.labels(after.phase).inc()
        known = {each.number for each in before.attempts if each.outcome}
        for attempt in after.attempts:
            if attempt.outcome == Outcome.DISRUPTED and attempt.number not in known:
                self._disruptions.labels(attempt.reason).inc()

    def _on_job(self, _: str, old: Job | None, new: Job | None) -> None:
        if new:
            self._count(new, 1)
        if old:
            self._count(old, -1)

    def _count(self, job: Job, sign: int) -> None:
        phase, reason, _, offering, accelerator, chips = job.progress()
        if not phase:
            return
        self._jobs[phase, reason if reason in _REASONS else "Other"] += sign
        if phase in (Phase.QUEUED, Phase.STARTING, Phase.RUNNING) and chips:
            key, chips = (phase, offering, accelerator), sign * chips
            self._chips[key] += chips
            if not self._chips[key]:
                del self._chips[key]
            if phase != Phase.QUEUED and job.namespace in self._cache[NAMESPACES].views:
                self._meters.setdefault((job.namespace, accelerator), _Meter()).add(chips)

    def _on_namespace(self, name: str, _old: object, new: object) -> None:
        if new is None:
            self._meters = {key: meter for key, meter in self._meters.items() if key[0] != name}

    def collect(self) -> Iterator[Metric]:
        leads = bool(self._queues) and self._leads()
        yield _gauge("leader", "Whether this replica leads.", (), {(): leads})
        yield _gauge("dead_watches", "Kinds whose watch is down.", (), {(): len(self._dead_watches())})
        if leads:
            yield from self._work()
            yield from self._hardware()

    def _work(self) -> Iterator[Metric]:
        yield _gauge("jobs", "AcceleratorJobs.", ("phase", "reason"), self._jobs)
        depths: dict[Labels, int] = {(name,): len(queue) for name, queue in self._queues.items()}
        yield _gauge("reconcile_backlog", "Objects that wait for a pass.", ("controller",), depths)
        statuses = (cron.status for cron in self._cache[CRONS].views.values() if cron.status.reason)
        schedules = Tally((each.reason, each.last_result.phase if each.last_result else "None") for each in statuses)
        yield _gauge("schedules", "CronAcceleratorJobs.", ("reason", "last_result"), dict(schedules.items()))
        unreadable: dict[Labels, int] = {
            (kind.resource.kind,): len(store.unreadable) for kind, store in self._cache.stores.items()
        }
        yield _gauge("unreadable_objects", "Objects that exist and cannot be read.", ("kind",), unreadable)
        failing = self._cache.gke_wanted and bool(self._cache.gke_problem)
        yield _gauge("gke_read_failing", "Whether the last read of the GKE cluster failed.", (), {(): failing})

    def _hardware(self) -> Iterator[Metric]:
        supplies, names = self._cache.snapshot().inventory.supplies, ("offering", "accelerator")
        total: dict[Labels, int] = {
            (name, supply.offering.accelerator): supply.quota for name, supply in supplies.items()
        }
        for _, accelerator in total:  # so that rate() sees the first job too
            self._to_admission.labels(accelerator)
            self._to_running.labels(accelerator)
        yield _gauge("offering_chips", "Chips that exist, or to which the offering can scale.", names, total)
        for name, (about, phases) in _CHIPS.items():
            chips = Tally(dict.fromkeys(total, 0))
            for key, number in self._chips.items():
                chips.update({key[1:]: number} if key[0] in phases else {})
            yield _gauge(f"{name}_chips", about, names, chips)
        used = CounterMetricFamily(
            "slicewright_chip_seconds", "Chips held, times seconds.", labels=("namespace", "accelerator")
        )
        for key, meter in self._meters.items():
            used.add_metric(key, meter.add(0))
        yield used


class _Meter:
    def __init__(self) -> None:
        self._chips, self._total, self._read_at = 0, 0.0, time.monotonic()

    def add(self, chips: int) -> float:
        """Changes the number of chips held, and returns the chip-seconds so far."""
        now = time.monotonic()
        self._total += self._chips * (now - self._read_at)
        self._chips, self._read_at = max(self._chips + chips, 0), now
        return self._total


def _admitted(status: JobStatus) -> bool:
    return bool(status.start_time) or any(each.admitted_at and each.run == status.run for each in status.attempts)


def _on_pass(lengths: Histogram, errors: Counter, seconds: float, failed: bool) -> None:
    lengths.observe(seconds)
    errors.inc(failed)


def _gauge(name: str, about: str, labels: Iterable[str], values: Mapping[Labels, float]) -> Metric:
    owners = GaugeMetricFamily(f"slicewright_{name}", about, labels=list(labels))
    for key, value in values.items():
        owners.add_metric(key, value)
    return owners
