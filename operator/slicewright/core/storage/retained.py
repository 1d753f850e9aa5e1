"""Gives each pod the retained disk of its rank.

A Job has one pod template, so a pod gets a claim of its own only as an ephemeral volume, which is named at random
and deleted with the pod. Only the PersistentVolume lasts. Like a volume populator, Slicewright provisions it through
its own claim, and then binds it to the claim of each pod that holds the rank. The pod cannot start until then.
"""

from collections.abc import Iterator

from slicewright.api.disks import PROVISIONING_SUFFIX, disk_identity
from slicewright.api.kinds import CLAIM
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.storage import volumes
from slicewright.views.storage import CLAIMS, DISKS, Claim


def plan_retained(snapshot: Snapshot) -> Iterator[Write]:
    if not snapshot.has(CLAIMS) or not snapshot.has(DISKS):
        return
    claims, disks = snapshot[CLAIMS], snapshot[DISKS].values()
    kept = {disk.identity: disk for disk in disks if disk.identity}
    held = {disk.holder: disk for disk in disks}
    present = {claim.uid for claim in claims.values()} | {each.uid for each in snapshot.unknown(CLAIMS)}
    # A rank whose disk cannot be read waits for it, and is not given an empty one.
    served = {disk_identity(each.labels) for each in snapshot.unknown(DISKS)}
    for key, claim in sorted(claims.items()):
        if not (identity := claim.identity) or claim.deleting:
            continue
        provisioning, disk = claims.get(key + PROVISIONING_SUFFIX), kept.get(identity)
        if provisioning and not provisioning.provisions_disk:
            continue
        if disk:
            # A disk is never taken from a pod that may still write to it.
            if not (claim.disk or disk.bound or disk.holder in present or identity in served):
                served.add(identity)
                yield volumes.bind_disk(disk, claim, identity)
            yield from _delete(provisioning)
        elif claim.disk or identity in served:
            continue
        elif provisioning and not provisioning.deleting and (new := held.get(provisioning.uid)):
            served.add(identity)
            yield volumes.bind_disk(new, claim, identity)
        elif provisioning and provisioning.node != claim.node:
            # The driver has given up on that node, or the scheduler has chosen another.
            yield from _delete(provisioning)
        elif claim.node and not provisioning:
            yield volumes.provisioning_claim(claim)


def _delete(provisioning: Claim | None) -> Iterator[Write]:
    if provisioning and not provisioning.deleting:
        yield Write(CLAIM, provisioning.name, provisioning.namespace)
