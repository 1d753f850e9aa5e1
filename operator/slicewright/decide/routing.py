"""The queue through which a job reaches an offering."""

from slicewright.decide import room
from slicewright.decide.flavors import first_name, serving
from slicewright.model import labels
from slicewright.model.cluster import Cluster, Lane
from slicewright.model.inventory import Option, Route, Supply
from slicewright.model.kueue import CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, TOPOLOGIES, Flavor, LocalQueue
from slicewright.model.nodes import NAMESPACES
from slicewright.model.refusal import Reason, Refusal
from slicewright.model.selectors import selects
from slicewright.model.values import listed


def route(option: Option, namespace: str, queue: str | None, cluster: Cluster) -> Route | Refusal:
    return cluster.memo.get((option, namespace, queue), lambda: _route(option, namespace, queue, cluster))


def _route(option: Option, namespace: str, asked: str | None, cluster: Cluster) -> Route | Refusal:
    here = {each.name: each for each in cluster[LOCAL_QUEUES].values() if each.namespace == namespace}
    lane = cluster.fleet.lanes.get(option.offering.id)
    local = here.get(asked or "")
    if lane and (asked is None or (local.cluster_queue if local else asked) == lane.cluster_queue):
        return _ours(option, lane, namespace, asked, here, cluster)
    if local:
        return _theirs(option, local, cluster)
    if asked:
        known = f"This namespace has {listed(sorted(here))}; or remove" if here else "Create it, or remove"
        problem = f"There is no LocalQueue {asked} in namespace {namespace}."
        return Refusal(reason=Reason.QUEUE_NOT_FOUND, problem=problem, remedy=f"{known} spec.queue.")
    owners = cluster.fleet.taken.get(option.offering.id, ())
    candidates = sorted(
        (each for each in here.values() if each.cluster_queue in owners),
        key=lambda each: (
            bool(each.stopped or cluster[CLUSTER_QUEUES][each.cluster_queue].stopped),
            each.name != "default",
            each.name,
        ),
    )
    found = [_theirs(option, each, cluster) for each in candidates if each.cluster_queue in cluster[CLUSTER_QUEUES]]
    return (
        next((each for each in found if isinstance(each, Route)), None)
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


def _shut_out(selector: dict[str, object] | None, name: str, namespace: str, cluster: Cluster) -> Refusal | None:
    if selects(selector, cluster[NAMESPACES].get(namespace, {})):
        return None
    return Refusal(
        reason=Reason.NAMESPACE_NOT_ALLOWED,
        problem=f"The namespace selector of ClusterQueue {name} leaves out namespace {namespace}.",
        remedy="Ask an administrator to label the namespace or widen the selector.",
    )


def _ours(
    option: Option, lane: Lane, namespace: str, asked: str | None, here: dict[str, LocalQueue], cluster: Cluster
) -> Route | Refusal:
    target = lane.cluster_queue
    if refusal := _shut_out(cluster.settings.namespaces, target, namespace, cluster):
        return refusal
    if lane.waiting_for:
        problem = f"The queue for {room.name(option)} waits for {lane.waiting_for}."
        remedy = (
            f"The API server says: {cluster.trouble}" if cluster.trouble else "If this lasts, check that it is running."
        )
        return Refusal(reason=Reason.QUEUE_NOT_READY, problem=problem, remedy=remedy)
    name = asked or first_name(target, lambda name: name not in here or here[name].cluster_queue == target)
    return Route(
        local_queue=name,
        cluster_queue=target,
        flavor=lane.flavor,
        levels=option.offering.levels,
        missing=name not in here,
    )


def _theirs(option: Option, local: LocalQueue, cluster: Cluster) -> Route | Refusal:
    queue = cluster[CLUSTER_QUEUES].get(local.cluster_queue)
    if not queue:
        problem = f"The LocalQueue {local.name} leads to a ClusterQueue {local.cluster_queue} that does not exist."
        return Refusal(reason=Reason.QUEUE_NOT_FOUND, problem=problem, remedy="Create it, or change spec.queue.")
    if refusal := _shut_out(queue.namespaces, queue.name, namespace=local.namespace, cluster=cluster):
        return refusal
    flavors = cluster.memo.get((queue.name, option.offering.id), lambda: serving(queue, option.stock, cluster[FLAVORS]))
    # With no flavor, Kueue's answer says more than we could, unless the job has a better option.
    if not flavors:
        return Route(local_queue=local.name, cluster_queue=queue.name, ours=False)
    flavor = next((each for each in flavors if not _capping(each, option)), None)
    if not flavor:
        return _capped(flavors[0], option)
    topology = cluster[TOPOLOGIES].get(flavor.topology)
    levels = topology.levels if topology else ()
    if labels.level_shape(option.level) and option.level != labels.CUBE and option.level not in levels:
        return Refusal(
            reason=Reason.NO_MATCHING_FLAVOR,
            problem=(
                f"The flavor {flavor.name} has no Topology with the level {option.level}, so it cannot keep a "
                f"{option.topology} sub-slice together."
            ),
            remedy="Ask its administrator to add one, or ask for a whole slice.",
        )
    return Route(local_queue=local.name, cluster_queue=queue.name, flavor=flavor.name, levels=levels, ours=False)


def _capping(flavor: Flavor, option: Option) -> dict[str, str]:
    """The flavor's labels that would leave the job too few hosts, since Kueue adds them to every pod."""
    pins = {key: value for key, value in flavor.node_labels.items() if labels.pins(key)}
    if not pins:
        return {}
    if option.offering.supply == Supply.CUBES and pins.get(labels.TOPOLOGY, option.topology) != option.topology:
        return pins
    if option.offering.scalable:
        return pins if labels.POOL in pins and option.level and option.slices > 1 else {}
    hosts = [node for node in option.hosts if pins.items() <= node.labels.items()]
    return pins if room.units(option, hosts, lambda _: option.stock.chips_per_host) < room.needed(option) else {}


def _capped(flavor: Flavor, option: Option) -> Refusal:
    pins = listed([f"{key}={value}" for key, value in sorted(_capping(flavor, option).items())], 3)
    remedy = (
        f"Remove that label from it, or let Slicewright: kubectl label resourceflavor {flavor.name} {labels.ADOPT}=true"
    )
    if flavor.topology:
        remedy = "Kueue freezes the labels of a flavor with a Topology, so its owner must replace it with one without."
    problem = (
        f"The ResourceFlavor {flavor.name} holds {pins}, which would keep some of the job's {option.pods} pods from "
        "running."
    )
    return Refusal(reason=Reason.FLAVOR_CAPS_JOB, problem=problem, remedy=remedy)
