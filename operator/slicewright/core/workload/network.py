"""Decides which of its machine's fast networks a job gets, and says what the cluster lacks for the others."""

import re
from collections import defaultdict
from dataclasses import dataclass

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import Kind
from slicewright.catalog.fabrics import NVLINK_CHANNELS, RDMA_DEVICES, Link, links
from slicewright.core.model.images import DEFAULT_IMAGES
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.workload.fabric import Wiring
from slicewright.util.text import count, listed
from slicewright.views.job import Job
from slicewright.views.networks import DEVICE_CLASSES, DEVICE_MODES, INSTALLERS, NETWORKS
from slicewright.views.nodes import NAMESPACES, NODES, Node

_DRANET = "cloud.google.com/gke-networking-dra-driver"
_NIC_RESOURCE = "networking.gke.io.networks/"


@dataclass(frozen=True)
class Network:
    wirings: tuple[Wiring, ...] = ()
    within: str = ""  # a topology level that all the pods must share
    slow: str = ""  # the status warning about links that the job cannot use


_ORDINARY = Network()


def security_level(namespace: str, snapshot: Snapshot) -> str:
    return snapshot[NAMESPACES].get(namespace, {}).get("pod-security.kubernetes.io/enforce", "privileged")


def network_for(job: Job, placement: Placement, snapshot: Snapshot) -> Network:
    candidate = placement.candidate
    if candidate.offering.kind != Kind.GPU or candidate.pods == 1 or job.spec.fabric == "None":
        return _ORDINARY
    level, levels = security_level(job.namespace, snapshot), placement.assignment.levels
    # The annotations that name networks and devices do nothing for a pod on the host's network.
    on_host = (job.spec.pod_template.get("spec") or {}).get("hostNetwork") is True
    key = ("network", candidate, level, levels, on_host)
    return snapshot.memo.get(key, lambda: _network(candidate, levels, level, on_host, snapshot))


def _network(
    candidate: Candidate, levels: tuple[str, ...], security: str, on_host: bool, snapshot: Snapshot
) -> Network:
    machine = catalog.machine(candidate.machine_type)
    if not machine or candidate.offering.shares or candidate.chips_per_host != machine.chips:
        return _ORDINARY
    wirings, slow = [], []
    for link in links(machine):
        networks, lacks = _devices(link, candidate, snapshot)
        # A DaemonSet that has not been read is not known to be missing.
        roles = {each.role for each in snapshot[INSTALLERS].values()} if snapshot.has(INSTALLERS) else link.installers
        lacks += [f"the DaemonSet {role}" for role in link.installers if role not in roles]
        if link.mounts and security != "privileged":
            lacks.append(f"a namespace that allows hostPath volumes (this one enforces Pod Security level {security})")
        if link.nics and on_host:
            lacks.append("a pod without hostNetwork")
        if lacks:
            slow.append(f"{link.name} needs {' and '.join(lacks)}")
        else:
            wirings.append(Wiring(link=link, networks=networks, image=_image(link, snapshot)))
    where = f"outside {wirings[0].link.name}, " if wirings else ""
    message = f"{where}the job is on the slow network: {'; '.join(slow)}. Supply that, or set spec.fabric to None."
    combined = any(each.link.domain for each in wirings) and labels.SUBBLOCK in levels and _fits_one_domain(candidate)
    return Network(
        tuple(wirings), labels.SUBBLOCK if combined else "", message[0].upper() + message[1:] if slow else ""
    )


def _fits_one_domain(candidate: Candidate) -> bool:
    """Returns whether one NVLink domain can hold the job. A larger job would wait forever if it required one."""
    domains = defaultdict(list)
    for node in candidate.healthy_hosts:
        domains[node.labels.get(labels.SUBBLOCK)].append(node)
    return any(len(hosts) >= candidate.pods for hosts in domains.values())


def _image(link: Link, snapshot: Snapshot) -> str:
    """Returns the sidecar image that the administrator set, or else the release that matches the installed plugin."""
    if not link.sidecar:
        return ""
    name, tags = link.sidecar.name, link.sidecar.tags
    repository, _, usual = DEFAULT_IMAGES[name].rpartition(":")
    versions = sorted(each.version for each in snapshot[INSTALLERS].values() if each.role == link.installers[0])
    tag = next((tags[version] for version in versions if version in tags), usual)
    return snapshot.settings.images.get(name) or f"{repository}:{tag}"


def _devices(link: Link, candidate: Candidate, snapshot: Snapshot) -> tuple[tuple[str, ...], list[str]]:
    """Returns the Networks for the link's NICs (none if it uses DRA devices), and what the cluster lacks for it."""
    nodes = candidate.hosts or candidate.supply.templates
    dranet = bool(nodes) and all(node.labels.get(_DRANET) == "true" for node in nodes)
    if link.domain or link.claims_only or (link.rdma and dranet):
        name, driver = (NVLINK_CHANNELS, "NVIDIA's DRA driver") if link.domain else (RDMA_DEVICES, "GKE's DRANET")
        return (), [] if name in snapshot[DEVICE_CLASSES] else [f"the DeviceClass {name} ({driver})"]
    found = [name for name in sorted(snapshot[NETWORKS], key=_natural) if _is_rdma(name, snapshot) == link.rdma]
    # GKE lists on each node the networks that it is attached to.
    attached = [_attached(node) for node in candidate.hosts if node.usable]
    if candidate.supply.creates_nodes:
        attached = list(filter(None, attached))  # a new node takes a moment to list them
    reported = bool(attached) and any(map(_attached, snapshot[NODES].values()))
    if reported:
        common = set.intersection(*attached)
        found = [name for name in found if name in common]
    if chosen := _one_set(found, link.nics):
        return chosen, []
    kind = "RDMA" if link.rdma else "Device"
    have = f"{'its nodes have' if reported else 'the cluster has'} {listed(found, 12) or 'none'}"
    unclear = ", and which belong together is unclear" if len(found) > link.nics else ""
    return (), [f"{count(link.nics, f'{kind} Network')} of networking.gke.io ({have}{unclear})"]


def _attached(node: Node) -> set[str]:
    names = (name for name, amount in node.allocatable.items() if amount and name.startswith(_NIC_RESOURCE))
    return {name.removeprefix(_NIC_RESOURCE).removesuffix(".IP") for name in names}


def _is_rdma(network: str, snapshot: Snapshot) -> bool:
    mode = snapshot[DEVICE_MODES].get(snapshot[NETWORKS][network])
    return mode == "RDMA" if mode else "rdma" in network


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _one_set(names: list[str], size: int) -> tuple[str, ...]:
    """Returns one set of networks that are numbered alike, such as vpc1 to vpc8, or none if several sets fit."""
    by_pattern = defaultdict(list)
    for name in names:
        by_pattern[re.sub(r"\d+(?=\D*$)", "#", name)].append(name)
    exact = [each for each in by_pattern.values() if len(each) == size]
    fitting = [names] if len(names) == size else exact or [each for each in by_pattern.values() if len(each) > size]
    return tuple(fitting[0][:size]) if len(fitting) == 1 else ()
