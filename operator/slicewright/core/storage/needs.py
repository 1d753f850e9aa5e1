"""Checks whether the cluster can give a job its volumes, and in which zones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.disks import BUCKET_DRIVER, DISK_DRIVER, disk_identity
from slicewright.api.reasons import Reason, Refusal, combined
from slicewright.catalog.hyperdisk import GIB, gibibytes
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate, PodConstraints
from slicewright.core.request.training_checks import cannot_attach
from slicewright.core.storage import volumes
from slicewright.util.merge import overlay
from slicewright.util.objects import Json
from slicewright.util.selectors import term
from slicewright.util.text import excerpt, listed
from slicewright.views.job import Job
from slicewright.views.nodes import Node
from slicewright.views.storage import CLAIMS, CSI_DRIVERS, DISKS, STORAGE_CLASSES, Claim
from slicewright.views.watched import UnreadableObject

_ADD_ONS = {DISK_DRIVER: "GcePersistentDiskCsiDriver", BUCKET_DRIVER: "GcsFuseCsiDriver"}


@dataclass
class Storage:
    """The requirements that a job's volumes place on its pods."""

    classes: list[str] = field(default_factory=list)
    fuse: bool = False
    read_only: list[str] = field(default_factory=list)  # claims that can only be mounted read-only
    zones: dict[str, frozenset[str]] = field(default_factory=dict)  # keyed by the volume that limits the job to them
    one_zone: bool = False
    stale: str = ""  # a warning about retained disks that were created with other IOPS or throughput
    faults: list[Refusal] = field(default_factory=list)

    def applied(self, template: Json) -> Json:
        patch: Json = (
            {"metadata": {"annotations": volumes.FUSE_ANNOTATIONS | _annotations(template)}} if self.fuse else {}
        )
        forced = [
            {"name": each.get("name"), "persistentVolumeClaim": {"readOnly": True}}
            for each in template["spec"].get("volumes", ())
            if _part(each, "persistentVolumeClaim").get("claimName") in self.read_only
        ]
        patch |= {"spec": {"volumes": forced}} if forced else {}
        return overlay(template, patch) if patch else template

    def add_fault(self, reason: Reason, problem: str, remedy: str) -> None:
        self.faults.append(Refusal(reason, problem, remedy))


def _annotations(template: Json) -> Json:
    return _part(_part(template, "metadata"), "annotations")


def _part(obj: Json, key: str) -> Json:
    """Returns the map at `key`, or an empty one. The API server reports a wrong type later, with a better message."""
    return value if isinstance(value := obj.get(key), dict) else {}


def storage_for(job: Job, template: Json, pods: int, candidate: Candidate, snapshot: Snapshot) -> Storage | Refusal:
    """Returns what the volumes need, or a refusal. It reads the built pod, so podTemplate's volumes count too."""
    storage = Storage()
    for volume in template["spec"].get("volumes", ()):
        storage.fuse |= _part(volume, "csi").get("driver") == BUCKET_DRIVER
        if (source := _part(volume, "persistentVolumeClaim")) and snapshot.has(CLAIMS):
            _claim(storage, job, source, pods, snapshot)
    if any(each.hyperdisk_balanced for each in job.spec.volumes):
        if (machine := catalog.machine(candidate.machine_type)) and not machine.hyperdisk_balanced:
            return cannot_attach(machine.name)
        _disks(storage, job, snapshot)
    for driver, needed in ((DISK_DRIVER, storage.classes), (BUCKET_DRIVER, storage.fuse)):
        if needed and snapshot.has(CSI_DRIVERS) and driver not in snapshot[CSI_DRIVERS]:
            storage.add_fault(
                Reason.STORAGE_DRIVER_MISSING,
                f"The job's volumes need the CSI driver {driver}, which the cluster lacks.",
                f"Enable it: gcloud container clusters update CLUSTER --update-addons {_ADD_ONS[driver]}=ENABLED.",
            )
    return combined(storage.faults) if storage.faults else storage


def _claim(storage: Storage, job: Job, source: Json, pods: int, snapshot: Snapshot) -> None:
    name = str(source.get("claimName"))
    claim = snapshot.get(CLAIMS, f"{job.namespace}/{name}")
    if not claim or claim.deleting or claim.scratch_of:
        problem = f"There is no PersistentVolumeClaim {excerpt(name, 253)} in namespace {job.namespace}."
        storage.add_fault(Reason.CLAIM_NOT_FOUND, problem, "Create it; the job then goes on.")
        return
    disk, storage_class = snapshot.get(DISKS, claim.disk), snapshot.get(STORAGE_CLASSES, claim.storage_class)
    if claim.block:
        if any(each.claim_name == name for each in job.spec.volumes):
            problem = f"The claim {name} is a raw block device, which has no file system to mount."
            storage.add_fault(Reason.INVALID_VOLUME, problem, "Use volumeDevices in podTemplate.")
    elif remedy := _unshareable(claim, pods, read_only=source.get("readOnly") is True):
        problem = f"The claim {name} is {listed(list(claim.modes))}, so the job's {pods} pods cannot share it."
        storage.add_fault(Reason.CLAIM_NOT_SHAREABLE, problem, remedy)
    elif claim.phase != "Bound" and (claim.disk or not (storage_class and storage_class.waits_for_pod)):
        problem = f"The claim {name} is {claim.phase}, with no volume bound to it."
        storage.add_fault(
            Reason.VOLUME_NOT_READY, problem, f"The job goes on once it has one; see kubectl describe pvc {name}."
        )
    if claim.modes == ("ReadOnlyMany",):
        storage.read_only.append(name)
    storage.fuse |= any(each and each.driver == BUCKET_DRIVER for each in (disk, storage_class))
    if disk and disk.zones:
        storage.zones[f"the claim {name}"] = disk.zones


def _unshareable(claim: Claim, pods: int, *, read_only: bool) -> str:
    """Returns the remedy if the pods cannot share the claim, and otherwise an empty string."""
    if pods == 1 or "ReadWriteMany" in claim.modes or claim.modes == ("ReadOnlyMany",):
        return ""
    if "ReadOnlyMany" in claim.modes:
        return "" if read_only else "Set readOnly on the volume."
    return "Use a ReadWriteMany or ReadOnlyMany claim, a bucket, or hyperdiskBalanced for a disk on each host."


def _disks(storage: Storage, job: Job, snapshot: Snapshot) -> None:
    asked = {each.name: each.hyperdisk_balanced for each in job.spec.volumes if each.hyperdisk_balanced}
    storage.classes = sorted(set(map(volumes.class_name, asked.values())))
    for name, wanted in asked.items():
        if not wanted.retain:
            continue
        # Kueue places ranks without regard to their disks, so every host must be able to attach every disk.
        storage.one_zone = True
        whose = (job.namespace, job.name, name)
        for found in snapshot.unknown(DISKS):
            if (identity := disk_identity(found.labels)) and identity[:3] == whose:
                raise UnreadableObject(found)
        kept = [disk for _, disk in sorted(snapshot[DISKS].items()) if disk.identity and disk.identity[:3] == whose]
        if zones := next((disk.zones for disk in kept if disk.zones), None):
            storage.zones[f"the retained disks of {name}"] = zones
        if small := [disk for disk in kept if disk.size < gibibytes(wanted) * GIB]:
            storage.add_fault(
                Reason.INVALID_VOLUME,
                f"The retained disk {small[0].name} of volume {name} has {small[0].size / GIB:g}Gi, not {wanted.size}.",
                "Ask for that size, or rename the volume to start with new disks.",
            )
        if any(disk.storage_class != volumes.class_name(wanted) for disk in kept):
            storage.stale = f"The retained disks of {name} keep the IOPS and throughput that they were made with."


def limit_to_disk_zones(placement: Placement, storage: Storage, snapshot: Snapshot) -> Placement | Refusal:
    """Returns the placement limited to the zones that can reach the job's disks, or a refusal if none fits."""
    if not storage.zones and not storage.one_zone:
        return placement
    candidate, supply = placement.candidate, placement.candidate.supply
    limits = [
        each
        for each in (supply.zones(candidate), set(candidate.request.zones), *map(set, storage.zones.values()))
        if each
    ]
    if not limits:
        return placement
    usable = [node for node in candidate.healthy_hosts if node.hostname not in placement.avoid]

    def within(zones: list[str], hosts: Iterable[Node]) -> Iterator[Node]:
        return (node for node in hosts if node.labels.get(labels.ZONE) in zones)

    def holds(zones: list[str], hosts: Iterable[Node]) -> bool:
        return supply.can_hold(candidate, within(zones, hosts))

    def holds_now(zones: list[str]) -> bool:
        return candidate.free_units_on(within(zones, usable), snapshot.usage) >= candidate.needed

    allowed = sorted(set.intersection(*limits))
    choices = [[zone] for zone in allowed] if storage.one_zone else [allowed]
    if choices := [zones for zones in choices if zones and holds(zones, candidate.hosts)]:
        best = max(choices, key=lambda zones: (holds_now(zones), holds(zones, usable)))
        # Nodes with earlier failures are avoided only if the job fits without them.
        avoid = tuple(host for host in placement.avoid if holds(best, usable) or host in snapshot.retired_hosts)
        selector, terms = candidate.constraints
        constraints = PodConstraints(selector, (*terms, term(labels.ZONE, "In", best)))
        return replace(placement, candidate=replace(candidate, constraints=constraints), avoid=avoid)
    where = " and ".join(f"{what} ({listed(sorted(zones))})" for what, zones in storage.zones.items())
    where = f"in the zone of {where}" if where else "in one zone, as retained disks require"
    return Refusal(
        Reason.NO_MATCHING_HARDWARE,
        f"The job needs {candidate.description} {where}, and the cluster lacks that.",
        "Add such hardware, or keep the data in a bucket.",
    )
