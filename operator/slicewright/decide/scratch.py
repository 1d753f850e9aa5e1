"""Has scratch disks deleted when their attempt has ended, while its pods stay for their logs.

Deleting the claim would not do it: Kubernetes holds a claim for as long as its pod exists, even one that has ended.
So the volume is taken from the claim, which stays behind as Lost until the pod goes.
"""

from collections.abc import Iterator

from slicewright.manifests import volumes
from slicewright.model.children import JOBSETS, PODS
from slicewright.model.cluster import Cluster, Write
from slicewright.model.facilities import CLAIMS, DISKS


def plan_scratch(cluster: Cluster) -> Iterator[Write]:
    if not all(map(cluster.has, (CLAIMS, DISKS, PODS, JOBSETS))):
        return
    claims = [claim for claim in cluster[CLAIMS].values() if claim.scratch_of and not claim.deleting]
    if not claims:
        return
    ended = {pod.uid: pod for pod in cluster[PODS].values() if not pod.live and not pod.deleted}
    for claim in claims:
        pod, disk = ended.get(claim.scratch_of), cluster[DISKS].get(claim.disk)
        if not (pod and disk and disk.scratch and disk.holder == claim.uid):
            continue
        # Pods outlive their JobSet if it was deleted with --cascade=orphan.
        jobset = cluster[JOBSETS].get(f"{claim.namespace}/{pod.jobset}")
        if not jobset or jobset.result:
            yield volumes.release(disk)
