"""The names of a job's JobSets, and of their roles, containers and volumes, to which users refer in podTemplate."""

from functools import lru_cache

from slicewright.util.objects import digest

MAIN = "main"
OWN_PREFIX = "slicewright-"  # starts the names of the volumes that Slicewright adds
WORKER = "worker"
HEAD = "pathways-head"
PROXY, MANAGER, SERVER, COLOCATED = "pathways-proxy", "pathways-rm", "pathways-worker", "colocated-python-sidecar"
QUEUED_CHECK = "slicewright-queued-provisioning"
SHORT_HASH, LONG_HASH = 5, 12  # how much of the hash of a job's uid is in its JobSets' names


@lru_cache(maxsize=256)
def is_named_for(job_uid: str, jobset: str) -> bool:
    """Returns whether the JobSet was made for this very job. A copy of either has the labels, and not the name."""
    *_, hashed, serial = "", *jobset.split("-")
    return serial.isdecimal() and hashed in (digest(job_uid, SHORT_HASH), digest(job_uid, LONG_HASH))
