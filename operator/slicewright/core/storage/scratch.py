"""Releases scratch disks for deletion when their attempt has ended, while its pods stay for their logs.

Deleting the claim would not work: Kubernetes holds a claim for as long as its pod exists, even one that has ended.
So the volume is unbound from the claim, which stays in the phase Lost until the pod is deleted.
"""

from collections.abc import Iterator

from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.storage import volumes
from slicewright.views.jobsets import JOBSETS
from slicewright.views.pods import PODS
from slicewright.views.storage import CLAIMS, DISKS


def plan_scratch(snapshot: Snapshot) -> Iterator[Write]:
    if not (snapshot.has(CLAIMS) and snapshot.has(DISKS) and snapshot.has(PODS) and snapshot.has(JOBSETS)):
        return
    claims = [claim for claim in snapshot[CLAIMS].values() if claim.scratch_of and not claim.deleting]
    if not claims:
        return
    ended = {pod.uid: pod for pod in snapshot[PODS].values() if not pod.live and not pod.deleted}
    unknown = {each.key for each in snapshot.unknown(JOBSETS)}
    for claim in claims:
        pod, disk = ended.get(claim.scratch_of), snapshot[DISKS].get(claim.disk)
        if not (pod and disk and disk.scratch and disk.holder == claim.uid):
            continue
        # Pods outlive their JobSet if it was deleted with --cascade=orphan.
        key = f"{claim.namespace}/{pod.jobset}"
        jobset = snapshot[JOBSETS].get(key)
        if jobset.result if jobset else key not in unknown:
            yield volumes.release(disk)
