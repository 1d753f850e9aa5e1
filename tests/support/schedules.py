"""Schedules whose ticks are due without a wait."""

import time

from slicewright.util.times import stamp
from tests.support.cluster import IMAGE

KIND = "CronAcceleratorJob"


def daily(minutes_ago):
    """A schedule that ticked this long ago, and does not tick again during a test."""
    return time.strftime("%M %H * * *", time.gmtime(time.time() - 60 * minutes_ago))


def schedule(cluster, name="nightly", *, job=None, metadata=None, **spec):
    template = {"metadata": metadata or {}, "spec": {"accelerator": "v6e-4", "image": IMAGE} | (job or {})}
    spec = {"schedule": daily(120), "jobTemplate": template} | spec
    return cluster.create({"kind": KIND, "metadata": {"name": name}, "spec": spec})


def wait_schedule(cluster, name="nightly", reason="Scheduled", message=""):
    def reached():
        found = cluster.get(KIND, name)
        status = found["status"]
        current = status["observedGeneration"] == found["metadata"]["generation"]
        return found if current and status["reason"] == reason and message in status["message"] else None

    return cluster.wait_for(reached, what=f"{name} to be {reason} {message}")


def miss_ticks(cluster, name="nightly", days=400):
    """As if the operator had been down for this long."""
    cluster.patch_status(KIND, name, {"lastScheduleTime": stamp(time.time() - days * 86400)})


def tick(cluster, minutes_ago, name="nightly"):
    """Makes another tick due. It must be later than the last."""
    cluster.patch(KIND, name, {"spec": {"schedule": daily(minutes_ago)}})


def jobs_of(cluster, name="nightly"):
    return [job["metadata"]["name"] for job in cluster.list("AcceleratorJob", labels=f"slicewright.dev/cron={name}")]


def wait_new_job(cluster, *known, name="nightly"):
    (job,) = cluster.wait_for(lambda: set(jobs_of(cluster, name)) - set(known), what=f"a new job of {name}")
    return job


def wait_result(cluster, job, phase, name="nightly"):
    def reached():
        status = cluster.get(KIND, name)["status"]
        return status if (status["lastResult"]["job"], status["lastResult"]["phase"]) == (job, phase) else None

    return cluster.wait_for(reached, what=f"{name} to record {job} as {phase}")
