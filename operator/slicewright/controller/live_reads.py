"""Reads one job's objects from the API server, for the few decisions that the watches cannot be trusted with."""

from slicewright.api import kinds, labels
from slicewright.cache.cluster import ClusterCache
from slicewright.kube.connection import Kube
from slicewright.util.objects import Json
from slicewright.views.history import DELETED_BY_JOB, SIGNALLED, History, read_history
from slicewright.views.job import Job
from slicewright.views.jobsets import JOBSETS
from slicewright.views.pods import PODS


async def read_children(job: Job, kube: Kube, cache: ClusterCache) -> None:
    """The pods come first, so that a JobSet is never older than the pods that its suspension has deleted."""
    for kind, index in ((PODS, cache.owners.pods_of), (JOBSETS, cache.owners.jobsets_of)):
        store, present, version = cache.stores[kind], [], 0
        if not store.listed:
            continue
        async for page in kube.pages(kind.resource, job.namespace, f"{kind.labels},{labels.JOB}={job.name}"):
            present += store.put_all(page["items"])
            version = int(page["metadata"]["resourceVersion"])
        store.sweep(index[job.key], present, version)


async def read_jobs_and_events(job: Job, kube: Kube, cache: ClusterCache) -> History:
    if not (jobset := cache.owners.of(job).jobset):
        return History()
    events: list[Json] = []
    for reason in (SIGNALLED, DELETED_BY_JOB):
        async for page in kube.pages(kinds.EVENT, job.namespace, fields=f"reason={reason}"):
            events += (each for each in page["items"] if each["involvedObject"].get("name", "").startswith(jobset.name))
    pages = kube.pages(kinds.BATCH_JOB, job.namespace, f"{labels.JOBSET_NAME}={jobset.name}")
    return read_history(jobset, [each async for page in pages for each in page["items"]], events)
