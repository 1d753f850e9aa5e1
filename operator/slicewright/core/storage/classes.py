"""Keeps a StorageClass for as long as some job needs it."""

import re
from collections.abc import Iterator

from slicewright.api.disks import CLASS_PREFIX
from slicewright.api.kinds import STORAGE_CLASS
from slicewright.api.status import Phase
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.write import Write
from slicewright.core.storage import volumes
from slicewright.views.job import JOBS, Job
from slicewright.views.jobsets import JOBSETS, JobSet
from slicewright.views.storage import STORAGE_CLASSES

_CLASS_NAME = re.compile(rf"{CLASS_PREFIX}(-\d+iops)?(-\d+mibps)?")


def has_disks(view: Job | JobSet | None) -> bool:
    """Returns whether the object asks for Hyperdisk volumes. It searches the raw JSON to avoid parsing every job."""
    if isinstance(view, Job):
        return b'"hyperdiskBalanced"' in view.spec_json
    return view is not None and CLASS_PREFIX in view.spec_json


def plan_classes(snapshot: Snapshot) -> Iterator[Write]:
    if not (snapshot.has(STORAGE_CLASSES) and snapshot.has(JOBS) and snapshot.has(JOBSETS)):
        return
    existing = snapshot[STORAGE_CLASSES]
    needed = {
        name
        for key, jobset in snapshot[JOBSETS].items()
        if has_disks(jobset) and not jobset.result and not jobset.deleting and _has_job(key, jobset, snapshot)
        for name in filter(_CLASS_NAME.fullmatch, jobset.spec.storage_classes)
    }
    unknown = {each.key for each in snapshot.unknown(STORAGE_CLASSES)}
    yield from map(volumes.storage_class, sorted(needed - existing.keys() - unknown))
    unused = {name for name, each in existing.items() if each.ours} - needed
    # A job's class is created before its JobSet, and a job has no JobSet between attempts.
    for job in filter(has_disks, snapshot[JOBS].values() if unused else ()):
        status = job.progress()
        if status.phase not in (Phase.SUCCEEDED, Phase.FAILED) or status.observed_generation != job.generation:
            unused -= {volumes.class_name(disk) for each in job.spec.volumes if (disk := each.hyperdisk_balanced)}
    yield from (Write(STORAGE_CLASS, name) for name in sorted(unused))


def _has_job(key: str, jobset: JobSet, snapshot: Snapshot) -> bool:
    """Anyone can write a JobSet with our labels, so only one whose job exists may have a StorageClass made."""
    job = snapshot[JOBS].get(f"{key.partition('/')[0]}/{jobset.job}")
    return job is not None and job.uid == jobset.owner
