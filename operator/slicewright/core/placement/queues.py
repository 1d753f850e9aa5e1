"""The queue through which a job reaches an offering."""

from slicewright.api import labels
from slicewright.api.reasons import Reason, Refusal
from slicewright.core.model.offering import SupplyKind
from slicewright.core.model.placement import QueueAssignment
from slicewright.core.model.snapshot import ManagedQuota, Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.placement import fit as room
from slicewright.core.quota.flavors import first_name, serving
from slicewright.util.selectors import selects
from slicewright.util.text import listed
from slicewright.views.kueue import CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, TOPOLOGIES, Flavor, LocalQueue
from slicewright.views.nodes import NAMESPACES


def assign_queue(
    candidate: Candidate, namespace: str, queue: str | None, snapshot: Snapshot
) -> QueueAssignment | Refusal:
    return snapshot.memo.get((candidate, namespace, queue), lambda: _route(candidate, namespace, queue, snapshot))


def _route(candidate: Candidate, namespace: str, asked: str | None, snapshot: Snapshot) -> QueueAssignment | Refusal:
    here = {each.name: each for each in snapshot[LOCAL_QUEUES].values() if each.namespace == namespace}
    managed_quota = snapshot.quota.managed.get(candidate.offering.id)
    local = here.get(asked or "")
    if managed_quota and (asked is None or (local.cluster_queue if local else asked) == managed_quota.cluster_queue):
        return _ours(candidate, managed_quota, namespace, asked, here, snapshot)
    if local:
        return _theirs(candidate, local, snapshot)
    if asked:
        known = f"This namespace has {listed(sorted(here))}; or remove" if here else "Create it, or remove"
        problem = f"There is no LocalQueue {asked} in namespace {namespace}."
        return Refusal(reason=Reason.QUEUE_NOT_FOUND, problem=problem, remedy=f"{known} spec.queue.")
    owners = snapshot.quota.administered.get(candidate.offering.id, ())
    candidates = sorted(
        (each for each in here.values() if each.cluster_queue in owners),
        key=lambda each: (
            bool(each.stopped or snapshot[CLUSTER_QUEUES][each.cluster_queue].stopped),
            each.name != "default",
            each.name,
        ),
    )
    found = [
        _theirs(candidate, each, snapshot) for each in candidates if each.cluster_queue in snapshot[CLUSTER_QUEUES]
    ]
    return (
        next((each for each in found if isinstance(each, QueueAssignment)), None)
        or next(iter(found), None)
        or Refusal(
            reason=Reason.QUEUE_NOT_FOUND,
            problem=(
                f"The ClusterQueue {listed(list(owners), 3)} hands out this hardware, and no LocalQueue in namespace "
                f"{namespace} leads there."
            ),
            remedy="Ask its administrator for one.",
        )
    )


def _shut_out(selector: dict[str, object] | None, name: str, namespace: str, snapshot: Snapshot) -> Refusal | None:
    if selects(selector, snapshot[NAMESPACES].get(namespace, {})):
        return None
    return Refusal(
        reason=Reason.NAMESPACE_NOT_ALLOWED,
        problem=f"The namespace selector of ClusterQueue {name} leaves out namespace {namespace}.",
        remedy="Ask an administrator to label the namespace or widen the selector.",
    )


def _ours(
    candidate: Candidate,
    managed_quota: ManagedQuota,
    namespace: str,
    asked: str | None,
    here: dict[str, LocalQueue],
    snapshot: Snapshot,
) -> QueueAssignment | Refusal:
    target = managed_quota.cluster_queue
    if refusal := _shut_out(snapshot.settings.namespaces, target, namespace, snapshot):
        return refusal
    if managed_quota.waiting_for:
        problem = f"The queue for {room.name(candidate)} waits for {managed_quota.waiting_for}."
        remedy = (
            f"The API server says: {snapshot.quota_error}"
            if snapshot.quota_error
            else "If this lasts, check that it is running."
        )
        return Refusal(reason=Reason.QUEUE_NOT_READY, problem=problem, remedy=remedy)
    name = asked or first_name(target, lambda name: name not in here or here[name].cluster_queue == target)
    return QueueAssignment(
        local_queue=name,
        cluster_queue=target,
        flavor=managed_quota.flavor,
        levels=candidate.offering.levels,
        missing=name not in here,
    )


def _theirs(candidate: Candidate, local: LocalQueue, snapshot: Snapshot) -> QueueAssignment | Refusal:
    queue = snapshot[CLUSTER_QUEUES].get(local.cluster_queue)
    if not queue:
        problem = f"The LocalQueue {local.name} leads to a ClusterQueue {local.cluster_queue} that does not exist."
        return Refusal(reason=Reason.QUEUE_NOT_FOUND, problem=problem, remedy="Create it, or change spec.queue.")
    if refusal := _shut_out(queue.namespaces, queue.name, namespace=local.namespace, snapshot=snapshot):
        return refusal
    flavors = snapshot.memo.get(
        (queue.name, candidate.offering.id), lambda: serving(queue, candidate.supply, snapshot[FLAVORS])
    )
    # With no flavor, Kueue's answer says more than we could, unless the job has a better option.
    if not flavors:
        return QueueAssignment(local_queue=local.name, cluster_queue=queue.name, ours=False)
    flavor = next((each for each in flavors if not _capping(each, candidate)), None)
    if not flavor:
        return _capped(flavors[0], candidate)
    topology = snapshot[TOPOLOGIES].get(flavor.topology)
    levels = topology.levels if topology else ()
    if labels.level_shape(candidate.level) and candidate.level != labels.CUBE and candidate.level not in levels:
        return Refusal(
            reason=Reason.NO_MATCHING_FLAVOR,
            problem=(
                f"The flavor {flavor.name} has no Topology with the level {candidate.level}, so it cannot keep a "
                f"{candidate.topology} sub-slice together."
            ),
            remedy="Ask its administrator to add one, or ask for a whole slice.",
        )
    return QueueAssignment(
        local_queue=local.name, cluster_queue=queue.name, flavor=flavor.name, levels=levels, ours=False
    )


def _capping(flavor: Flavor, candidate: Candidate) -> dict[str, str]:
    """The flavor's labels that would leave the job too few hosts, since Kueue adds them to every pod."""
    topology_labels = {key: value for key, value in flavor.node_labels.items() if labels.is_topology_label(key)}
    if not topology_labels:
        return {}
    if (
        candidate.offering.supply_kind == SupplyKind.CUBES
        and topology_labels.get(labels.TOPOLOGY, candidate.topology) != candidate.topology
    ):
        return topology_labels
    if candidate.offering.scalable:
        return topology_labels if labels.POOL in topology_labels and candidate.level and candidate.slices > 1 else {}
    hosts = [node for node in candidate.hosts if topology_labels.items() <= node.labels.items()]
    return (
        topology_labels
        if room.units(candidate, hosts, lambda _: candidate.supply.chips_per_host) < room.needed(candidate)
        else {}
    )


def _capped(flavor: Flavor, candidate: Candidate) -> Refusal:
    topology_labels = listed([f"{key}={value}" for key, value in sorted(_capping(flavor, candidate).items())], 3)
    remedy = (
        f"Remove that label from it, or let Slicewright: kubectl label resourceflavor {flavor.name} {labels.ADOPT}=true"
    )
    if flavor.topology:
        remedy = "Kueue freezes the labels of a flavor with a Topology, so its owner must replace it with one without."
    problem = (
        f"The ResourceFlavor {flavor.name} holds {topology_labels}, which would keep some of "
        f"the job's {candidate.pods} pods from running."
    )
    return Refusal(reason=Reason.FLAVOR_CAPS_JOB, problem=problem, remedy=remedy)
