"""`lab up` and `lab down`, and a lab whose parts come late or restart."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import pytest

from slicewright.lab import programs, supervisor
from slicewright.lab.api import Api, ApiError, Connection, wait_until
from slicewright.lab.layout import LabDir, read_json
from tests.support.cluster import Cluster
from tests.support.objects import V6E_4X4, jobset, tpu_queue
from tests.support.scenarios import Scenario


@pytest.fixture
def lab(tmp_path: Path) -> Iterator[LabDir]:
    programs.install()
    lab = LabDir(tmp_path / "my lab")
    yield lab
    supervisor.down(lab)


def command(lab: LabDir, *args: str) -> list[str]:
    return [sys.executable, "-m", "slicewright", "lab", *args, "--dir", str(lab.root)]


def run(lab: LabDir, *args: str, **env: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command(lab, *args), capture_output=True, text=True, env=os.environ | env)


def processes(lab: LabDir) -> list[psutil.Process]:
    """Every process of a lab works inside its folder."""
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(lab.root))]


def listening(lab: LabDir) -> set[str]:
    sockets = [each for process in processes(lab) for each in process.net_connections()]
    return {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}


def test_a_second_lab_comes_up_on_loopback_and_leaves_nothing(lab: LabDir, bare_cluster: Cluster) -> None:
    started = run(lab, "up", "--gke")
    assert started.returncode == 0, started.stderr
    nodes = subprocess.check_output([lab.kubectl, "--kubeconfig", lab.kubeconfig, "get", "nodes", "-o", "name"])
    assert len(nodes.splitlines()) == 93
    assert bare_cluster.nodes() == []
    assert "Operator is ready" in lab.log("operator").read_text()
    assert listening(lab) == {"127.0.0.1"}
    with pytest.raises(ApiError, match="system:serviceaccount:slicewright-system:slicewright"):
        Api(Connection.load(lab.operator_kubeconfig)).list("Secret", "kube-system")

    again = run(lab, "up", "--no-operator")
    assert again.returncode == 1
    assert "already up" in again.stderr

    assert run(lab, "down").stdout == "The lab is down.\n"
    assert processes(lab) == []
    assert not lab.kubeconfig.exists()
    assert run(lab, "down").stdout.startswith("No lab is up")


@pytest.mark.parametrize("how", ["down", "the supervisor is killed"])
def test_real_nodes_change_nothing_on_the_machine_and_leave_nothing(lab, how):
    def machine():
        settings = [Path("/proc/sys", name).read_text() for name in ("kernel/panic", "vm/overcommit_memory")]
        return settings, Path("/proc/self/mountinfo").read_text(), sorted(psutil.net_if_addrs())

    before = machine()
    started = run(lab, "up", "--fleet=none", "--no-operator", "--real-nodes=2")
    assert started.returncode == 0, started.stderr
    api = Api(Connection.load(lab.kubeconfig))
    api.create(Scenario(ends="").pod("sleeper", "real-n0"))
    wait_until(lambda: api.get("Pod", "sleeper")["status"]["phase"] == "Running", 60, "the pod to run")
    assert machine() == before
    owner = psutil.Process(read_json(lab.supervisor)["pid"])
    everything = owner.children(recursive=True)
    assert {"kubelet", "containerd", "sleep"} <= {each.name() for each in everything}

    def left():
        return [each for each in everything if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]

    if how == "down":
        run(lab, "down")
    else:
        owner.kill()
        wait_until(lambda: not left(), 20, "the lab's processes to end")
        run(lab, "down")
    assert left() == []
    assert machine() == before
    assert not lab.run.exists()


def test_where_user_namespaces_are_forbidden_the_remedy_is_named(lab):
    # The limit is that of a namespace made for this test, not the machine's.
    forbid = ["unshare", "--map-root-user", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "-"]
    refused = subprocess.run([*forbid, *command(lab, "up", "--real-nodes=2")], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "forbids the user namespaces" in refused.stderr
    assert "sudo sysctl user.max_user_namespaces" in refused.stderr
    assert processes(lab) == []


@pytest.mark.parametrize("how", ["Ctrl-C", "the supervisor is killed"])
def test_an_interrupted_start_leaves_no_process(lab: LabDir, how: str) -> None:
    with subprocess.Popen(
        command(lab, "up"),
        stderr=subprocess.DEVNULL,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as up:
        wait_until(lambda: lab.tail("apiserver"), 60, "the API server to start")
        os.kill(*(up.pid, signal.SIGINT) if how == "Ctrl-C" else (read_json(lab.supervisor)["pid"], signal.SIGKILL))
    assert up.returncode == 1
    wait_until(lambda: not processes(lab), 5, "the lab's processes to end")
    assert processes(lab) == []


def test_a_failed_start_shows_the_log_and_leaves_no_process(lab: LabDir) -> None:
    # etcd refuses a setting that is both in its environment and on its command line.
    failed = run(lab, "up", ETCD_DATA_DIR="elsewhere")
    assert failed.returncode == 1
    assert "etcd exited" in failed.stderr
    assert "ETCD_DATA_DIR" in failed.stderr
    assert processes(lab) == []


def test_kueue_and_jobset_can_come_late_and_everything_can_restart(private_lab: Callable[..., Cluster]) -> None:
    cluster = private_lab(operator=False, kueue=False, jobset=False, pod_seconds=0.1)
    assert not cluster.serves("JobSet")
    assert not cluster.serves("Workload")

    cluster.plane.install("jobset", "kueue")
    for name in ("standins", "apiserver", "kueue", "jobset"):
        cluster.plane.restart(name)
    cluster.add_pools(V6E_4X4)
    for obj in tpu_queue("v6e", 16):
        cluster.create(obj)
    cluster.create(jobset("train", 4, queue="v6e", tpus=4))
    cluster.wait_for(lambda: cluster.get("JobSet", "train")["status"]["terminalState"] == "Completed", 120)
