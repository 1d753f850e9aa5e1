"""Finds the LocalQueue through which a job reaches an offering: one that we manage, or an administrator's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from slicewright.api import labels
from slicewright.api.reasons import Reason, Refusal
from slicewright.core.model.placement import QueueAssignment
from slicewright.core.model.snapshot import ManagedQuota, Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.quota.flavors import first_usable_name, flavors_for
from slicewright.util.objects import Json
from slicewright.util.selectors import selects
from slicewright.util.text import listed
from slicewright.views.kueue import CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, TOPOLOGIES, Flavor, LocalQueue
from slicewright.views.nodes import NAMESPACES
from slicewright.views.watched import UnreadableObject


class QueueOwner(Protocol):
    def assign(self, candidate: Candidate, namespace: str) -> QueueAssignment | Refusal: ...


def assign_queue(
    candidate: Candidate, namespace: str, asked: str | None, snapshot: Snapshot
) -> QueueAssignment | Refusal:
    """Returns the queue through which the job can use the candidate, or why none can. `asked` is `spec.queue`."""

    def assign() -> QueueAssignment | Refusal:
        owners = _owners(candidate.offering.id, namespace, asked, snapshot)
        if isinstance(owners, Refusal):
            return owners
        results = [owner.assign(candidate, namespace) for owner in owners]
        return next((each for each in results if isinstance(each, QueueAssignment)), results[0])

    return snapshot.memo.get((candidate, namespace, asked), assign)


def _owners(offering: str, namespace: str, asked: str | None, snapshot: Snapshot) -> Sequence[QueueOwner] | Refusal:
    """Returns the queues to try, best first."""
    managed = snapshot.quota.managed.get(offering)
    named = snapshot.get(LOCAL_QUEUES, f"{namespace}/{asked}") if asked else None
    if managed and (asked is None or (named.cluster_queue if named else asked) == managed.cluster_queue):
        return [ManagedQueue(managed, asked, snapshot)]
    if named:
        return [AdministratorQueue(named, snapshot)]
    here = [each for each in snapshot[LOCAL_QUEUES].values() if each.namespace == namespace]
    if asked:
        names = sorted(each.name for each in here)
        known = f"This namespace has {listed(names)}; or remove" if here else "Create it, or remove"
        problem = f"There is no LocalQueue {asked} in namespace {namespace}."
        return Refusal(Reason.QUEUE_NOT_FOUND, problem, f"{known} spec.queue.")
    theirs = snapshot.quota.administered.get(offering, ())

    def preference(local: LocalQueue) -> tuple[bool, bool, str]:
        stopped = local.stopped or snapshot[CLUSTER_QUEUES][local.cluster_queue].stopped
        return bool(stopped), local.name != "default", local.name

    leading_there = (
        each for each in here if each.cluster_queue in theirs and each.cluster_queue in snapshot[CLUSTER_QUEUES]
    )
    if found := sorted(leading_there, key=preference):
        return [AdministratorQueue(each, snapshot) for each in found]
    if unknown := [each for each in snapshot.unknown(LOCAL_QUEUES) if each.key.startswith(f"{namespace}/")]:
        raise UnreadableObject(unknown[0])
    return Refusal(
        Reason.QUEUE_NOT_FOUND,
        f"The ClusterQueue {listed(list(theirs), 3)} hands out this hardware, and no LocalQueue in namespace "
        f"{namespace} leads there.",
        "Ask its administrator for one.",
    )


@dataclass(frozen=True)
class ManagedQueue:
    """A ClusterQueue that Slicewright manages. Its LocalQueue in a namespace is created for the first job there."""

    quota: ManagedQuota
    asked: str | None
    snapshot: Snapshot

    def assign(self, candidate: Candidate, namespace: str) -> QueueAssignment | Refusal:
        snapshot, target = self.snapshot, self.quota.cluster_queue
        if refusal := _namespace_refusal(snapshot.settings.namespaces, target, namespace, snapshot):
            return refusal
        if self.quota.waiting_for:
            problem = f"The queue for {candidate.hardware_name} waits for {self.quota.waiting_for}."
            error = snapshot.quota_error
            remedy = f"The API server says: {error}" if error else "If this lasts, check that it is running."
            return Refusal(Reason.QUEUE_NOT_READY, problem, remedy)

        def existing(name: str) -> LocalQueue | None:
            return snapshot.get(LOCAL_QUEUES, f"{namespace}/{name}")

        name = self.asked or first_usable_name(
            target, lambda name: not (it := existing(name)) or it.cluster_queue == target
        )
        return QueueAssignment(
            local_queue=name,
            cluster_queue=target,
            flavor=self.quota.flavor,
            levels=candidate.offering.levels,
            missing=not existing(name),
        )


@dataclass(frozen=True)
class AdministratorQueue:
    """A LocalQueue that leads to an administrator's ClusterQueue, which Slicewright never changes."""

    local: LocalQueue
    snapshot: Snapshot

    def assign(self, candidate: Candidate, namespace: str) -> QueueAssignment | Refusal:
        local, snapshot = self.local, self.snapshot
        if not (queue := snapshot.get(CLUSTER_QUEUES, local.cluster_queue)):
            problem = f"The LocalQueue {local.name} leads to a ClusterQueue {local.cluster_queue} that does not exist."
            return Refusal(Reason.QUEUE_NOT_FOUND, problem, "Create it, or change spec.queue.")
        if refusal := _namespace_refusal(queue.namespaces, queue.name, namespace, snapshot):
            return refusal
        assignment = QueueAssignment(local_queue=local.name, cluster_queue=queue.name, ours=False)
        key = (queue.name, candidate.offering.id)
        if not (flavors := snapshot.memo.get(key, lambda: flavors_for(queue, candidate.supply, snapshot[FLAVORS]))):
            # Kueue's own answer will explain this better than we could, unless the job has a better candidate.
            return assignment
        resource = candidate.offering.resource
        if not (flavors := [each for each in flavors if queue.cohort or queue.quotas[each.name][resource]]):
            problem = f"The ClusterQueue {queue.name} hands out this hardware, and its quota of {resource} is 0."
            return Refusal(Reason.EXCEEDS_QUOTA, problem, "Ask its administrator for quota; the job then goes on.")
        if not (flavor := next((each for each in flavors if not _caps(each, candidate)), None)):
            return _capped(flavors[0], candidate)
        topology, level = snapshot.get(TOPOLOGIES, flavor.topology), candidate.level
        levels = topology.levels if topology else ()
        if labels.level_shape(level) and level != labels.CUBE and level not in levels:
            return Refusal(
                Reason.NO_MATCHING_FLAVOR,
                f"The flavor {flavor.name} has no Topology with the level {level}, so it cannot keep a "
                f"{candidate.topology} sub-slice together.",
                "Ask its administrator to add one, or ask for a whole slice.",
            )
        return replace(assignment, flavor=flavor.name, levels=levels)


def _namespace_refusal(selector: Json | None, queue: str, namespace: str, snapshot: Snapshot) -> Refusal | None:
    if selects(selector, snapshot.get(NAMESPACES, namespace) or {}):
        return None
    return Refusal(
        Reason.NAMESPACE_NOT_ALLOWED,
        f"The namespace selector of ClusterQueue {queue} leaves out namespace {namespace}.",
        "Ask an administrator to label the namespace or widen the selector.",
    )


def _caps(flavor: Flavor, candidate: Candidate) -> bool:
    """Returns whether the flavor would leave the job too few hosts, since Kueue adds its labels to every pod."""
    return bool(flavor.topology_labels) and candidate.supply.is_capped_by(candidate, flavor.topology_labels)


def _capped(flavor: Flavor, candidate: Candidate) -> Refusal:
    held = listed([f"{key}={value}" for key, value in flavor.topology_labels.items()], 3)
    remedy = (
        f"Remove that label from it, or let Slicewright: kubectl label resourceflavor {flavor.name} {labels.ADOPT}=true"
    )
    if flavor.topology:
        remedy = "Kueue freezes the labels of a flavor with a Topology, so its owner must replace it with one without."
    problem = (
        f"The ResourceFlavor {flavor.name} holds {held}, which would keep some of the job's {candidate.pods} pods from "
        "running."
    )
    return Refusal(Reason.FLAVOR_CAPS_JOB, problem, remedy)
