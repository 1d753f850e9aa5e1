"""Records what a release stores: `python -m tests.upgrade.record COMMIT`. It needs that commit in the clone."""

import os
import subprocess
import sys
import tempfile

from slicewright.lab.plane import gke_arguments
from tests.bench.rig import fresh_lab, settle
from tests.support import schedules
from tests.support.training import disk
from tests.upgrade import stored

SMALL = {"accelerator": "v6e-4"}
LONG_BACKOFF = {"maxFailures": 1, "backoffSeconds": 3600}
SLOW_START = {"metadata": {"annotations": {"lab.slicewright.dev/start-seconds": "3600"}}}


def run_jobs(cluster):
    def submit(name, phase, reason=None, **spec):
        cluster.submit(name, **spec)
        cluster.wait_job(name, phase, reason)

    for name, code, phase, spec in (
        ("succeeded", 0, "Succeeded", {}),
        ("failed", 1, "Failed", {}),
        ("backing-off", 1, "Pending", {"retry": LONG_BACKOFF}),
    ):
        submit(name, "Running", **SMALL | spec)
        cluster.finish_pods(name, code)
        cluster.wait_job(name, phase)
    submit("suspended", "Running", **SMALL, volumes=[disk(retain=True)])
    cluster.edit("suspended", suspend=True)
    cluster.wait_job("suspended", "Suspended")
    cluster.wait_for(lambda: not cluster.jobsets("suspended"))
    submit("invalid", "Failed", accelerator="v6e-3")
    submit("pending", "Pending", accelerator="v5e-4")
    submit("running", "Running", accelerator="v6e-16")
    submit("queued", "Queued", "HardwareBusy", accelerator="v6e-16", fallbacks=[{"capacity": "Spot"}])
    submit("disk", "Running", **SMALL, volumes=[disk(retain=True, iops=7000)], retry={"maxFailures": 1})
    submit("pathways", "Running", **SMALL, pathways={"scratchLocation": "gs://acme/tmp"})
    submit("starting", "Starting", "PodsStarting", **SMALL, podTemplate=SLOW_START)
    submit("provisioning", "Starting", "WaitingForNodes", accelerator="v5p-8")
    submit("queued-autoscaled", "Queued", "HardwareBusy", accelerator="v5p-8")
    for queue, name, spec in (
        ("nvidia-l4", "queued-provisioned", {"accelerator": "l4-1"}),
        ("tpu7x", "queued-cubes", {"accelerator": "tpu7x-4x4x4"}),
        ("nvidia-h100-mega-80gb", "queued-fabric", {"accelerator": "h100-mega-80gb-8", "nodes": 2}),
    ):
        cluster.patch("ClusterQueue", f"slicewright-{queue}", {"spec": {"stopPolicy": "Hold"}})
        submit(name, "Queued", "QueueStopped", **spec)
    schedules.schedule(cluster)
    schedules.wait_schedule(cluster)
    schedules.miss_ticks(cluster)
    cluster.wait_job(schedules.wait_new_job(cluster), "Running")


def record(commit):
    with tempfile.TemporaryDirectory() as folder, fresh_lab() as cluster:
        archive = subprocess.check_output(["git", "archive", commit, "operator"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        stored.prepare(cluster)
        cluster.operator.start(*gke_arguments(cluster.lab), env={"PYTHONPATH": f"{folder}/operator"})
        run_jobs(cluster)
        settle(cluster)
        stored.save(cluster, stored.RELEASES / f"{commit}.jsonl")


if __name__ == "__main__":
    os.environ["NO_GCE_CHECK"] = "true"
    record(sys.argv[1])
