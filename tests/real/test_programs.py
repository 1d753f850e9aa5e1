"""AcceleratorJobs whose pods run real programs."""

import re
import subprocess
from pathlib import Path

import pytest
import urllib3

from slicewright.lab.real.image import PYTHON
from tests.support.real import output, shared_volume
from tests.support.scenarios import histories
from tests.support.training import disk

pytestmark = pytest.mark.xdist_group("real nodes")

PROGRAMS = Path(__file__).with_name("programs")
COUNTER = ["python", "-c", (PROGRAMS / "counter.py").read_text()]


def submit(cluster, command, **spec):
    command = ["sh", "-c", command] if isinstance(command, str) else command
    cluster.submit("train", accelerator="v6e-8", image=PYTHON, command=command, **spec)


def wait_for_both_ranks(cluster, text):
    cluster.wait_for(
        lambda: sum(text in line for line in output(cluster, "train")) == 2, what=f"two ranks to say {text}"
    )


def test_two_ranks_meet_with_code_from_source(cluster):
    how = ["--accelerator=v6e-8", f"--image={PYTHON}", f"--source={PROGRAMS}"]
    cluster.cli("submit", "train", *how, "--", "python", "rendezvous.py")

    cluster.wait_job("train", "Succeeded")
    assert output(cluster, "train") == ["[rank 0] rank 0 of 2: sum 3", "[rank 1] rank 1 of 2: sum 3"]


def test_a_crash_fails_the_job_and_its_traceback_is_the_log(cluster):
    script = "trap exit TERM; [ $NODE_RANK = 1 ] && exec python -c '1 / 0'; sleep infinity & wait"
    submit(cluster, script)

    failed = cluster.wait_job("train", "Failed", "ContainerFailed")
    assert "ZeroDivisionError" in failed["status"]["message"]
    assert "ZeroDivisionError: division by zero" in cluster.cli("logs", "train").stdout


def test_a_program_that_saves_and_exits_0_is_resumed_after_a_suspension(cluster):
    submit(cluster, COUNTER, volumes=[disk(retain=True)])
    wait_for_both_ranks(cluster, "counting")

    cluster.cli("suspend", "train")
    cluster.wait_job("train", "Suspended")
    cluster.cli("resume", "train")
    cluster.wait_job("train", "Succeeded")
    wait_for_both_ranks(cluster, "resumed from step")


def test_an_eviction_restarts_every_rank_from_its_checkpoint(cluster):
    submit(cluster, COUNTER, volumes=[shared_volume(cluster, "data")])
    wait_for_both_ranks(cluster, "counting")

    cluster.faults.evict_pod(cluster.pods("train")[0]["metadata"]["name"])
    status = cluster.wait_job("train", "Succeeded")["status"]
    assert (status["disruptions"], status.get("failures", 0)) == (1, 0)
    wait_for_both_ranks(cluster, "resumed from step")


@pytest.mark.parametrize("shared", [False, True], ids=["as the first process", "in a shared process namespace"])
def test_a_program_that_ignores_sigterm_is_killed_after_its_grace(cluster, shared):
    pod = {"spec": {"terminationGracePeriodSeconds": 3, "shareProcessNamespace": shared}}
    submit(cluster, "trap '' TERM; echo deaf; sleep infinity & wait", podTemplate=pod)
    wait_for_both_ranks(cluster, "deaf")
    since = cluster.latest_version()

    cluster.cli("suspend", "train")
    cluster.wait_for(lambda: not cluster.pods("train"), what="the pods to go")
    cluster.wait_job("train", "Suspended")
    ends = [history[-1] for history in histories(cluster, since).values()]
    assert ends == ["Failed | main Error 137 | Initialized"] * 2


def test_a_sidecar_serves_the_program_and_ends_with_it(cluster):
    serve = "trap exit TERM; python -m http.server 8000 & wait"
    sidecar = {"name": "files", "image": PYTHON, "restartPolicy": "Always", "command": ["sh", "-c", serve]}
    sidecar["startupProbe"] = {"tcpSocket": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 60}
    fetch = (
        "import urllib.request as web; print(web.urlopen('http://localhost:8000/etc/group').read().decode().strip())"
    )
    submit(cluster, ["python", "-c", fetch], podTemplate={"spec": {"initContainers": [sidecar]}})

    cluster.wait_job("train", "Succeeded")
    assert output(cluster, "train") == ["[rank 0] root:x:0:", "[rank 1] root:x:0:"]
    assert "GET /etc/group" in cluster.cli("logs", "train", "--container=files").stdout


def test_a_job_with_a_user_of_its_own_runs_and_its_scratch_files_go(cluster):
    context = {"spec": {"securityContext": {"runAsUser": 1000, "fsGroup": 1000}}}
    submit(cluster, "touch /data/scratch-file && chown 1000 /data/*", podTemplate=context, volumes=[disk()])

    cluster.wait_job("train", "Succeeded")
    cluster.wait_for(lambda: not list(cluster.lab.disks.glob("*/scratch-file")), what="the scratch disks to go")


def test_exec_and_port_forward_reach_a_pod(cluster):
    submit(cluster, "trap exit TERM; python -um http.server 8000 --directory /tmp & wait")
    wait_for_both_ranks(cluster, "Serving HTTP")
    name = cluster.pods("train")[1]["metadata"]["name"]

    cluster.kubectl("exec", "-i", name, "--", "sh", "-c", "cat > /tmp/note", input="hello")
    assert cluster.kubectl("exec", name, "--", "sh", "-c", "exit 7", check=False).returncode == 7
    command = [cluster.lab.kubectl, "port-forward", "--address=127.0.0.1", name, ":8000"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as forward:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
            assert urllib3.request("GET", f"http://{address}/note").data == b"hello"
        finally:
            forward.terminate()


def test_a_pod_has_no_route_out_and_cannot_change_the_machine(cluster):
    script = "cut -f2 /proc/net/route; [ -w /host/etc ] || echo files; [ -w /proc/sys/kernel/printk ] || echo kernel"
    main = {
        "name": "main",
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    }
    volume = {"name": "host", "hostPath": {"path": "/host"}}
    submit(cluster, script, podTemplate={"spec": {"containers": [main], "volumes": [volume]}})

    cluster.wait_job("train", "Succeeded")
    # The kernel writes 10.96.0.0 and 10.244.0.0 backwards, in hexadecimal. A default route would be 00000000.
    assert cluster.cli("logs", "train").stdout.split() == ["Destination", "0000600A", "0000F40A", "files", "kernel"]


def test_a_pod_on_an_unreachable_node_ends_only_when_the_node_is_back(cluster):
    submit(cluster, "trap exit TERM; echo up; sleep infinity & wait")
    wait_for_both_ranks(cluster, "up")
    (name,) = (pod["metadata"]["name"] for pod in cluster.pods("train") if pod["spec"]["nodeName"] == "real-n1")

    cluster.faults.break_node("real-n1", unreachable=True)
    cluster.wait_for(lambda: len(cluster.pods("train")) == 1, what="the other pod to go")
    assert cluster.get("Pod", name)["status"]["phase"] == "Running"
    cluster.faults.repair_node("real-n1")
    cluster.wait_gone("Pod", name)
    cluster.wait_job("train", "Running")
