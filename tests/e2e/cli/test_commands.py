"""The job commands, on the lab."""

import json
import subprocess
from functools import partial

import pytest

from tests.support.checks import priority_class, wait_status
from tests.support.commands import cli, kubeconfig, token
from tests.support.objects import V6E_2X2, V6E_4X4

JOB = ("-a", "v6e-16", "--image", "example.com/train:v1")


@pytest.fixture
def run(cluster):
    return partial(cli, cluster.kubeconfig)


def started(cluster, *args):
    return subprocess.Popen(["slicewright", *args], env=cluster.env, stdout=subprocess.PIPE, text=True)


def read_until(process, words):
    line = next((line for line in process.stdout if words in line), None)
    assert line, f"The command ended without saying {words!r}."
    return line


@pytest.mark.parametrize("program", [("slicewright",), ("kubectl", "ajob")], ids=" ".join)
def test_every_command_as_a_process(cluster, program):
    def run(*args):
        output = cluster.run(*program, *args).stdout
        assert "\x1b" not in output
        return output

    cluster.add_pools(V6E_4X4)
    assert "ct6e-standard-4t" in run("accelerators", "v6e-16")
    assert "Fits      now" in run("plan", "train", *JOB)
    assert f"{' '.join(program)} logs train" in run("submit", "train", *JOB, "--", "python", "train.py")
    assert "Running" in run("wait", "train", "--for", "running", "--timeout", "1m")
    assert run("list").splitlines()[1].split()[:2] == ["train", "Running"]
    assert "Slice 0   4 Running" in run("describe", "train")
    assert "worker-0-0" in run("logs", "train")
    assert "################    1" in run("capacity")
    assert "none caps a job" in run("doctor")
    run("suspend", "train")
    cluster.wait_job("train", "Suspended")
    run("resume", "train")
    assert "suspend" not in cluster.job("train")["spec"]
    run("delete", "train")
    cluster.wait_gone("AcceleratorJob", "train")


def test_submit_repeats_harmlessly_and_replaces_only_when_told(cluster, run, tmp_path):
    cluster.add_pools(V6E_4X4)
    (code := tmp_path / "train.py").write_text("print(1)")
    submit = partial(run, "submit", "train", *JOB, "--source", tmp_path)
    submit()
    uid, pod = cluster.job("train")["metadata"]["uid"], cluster.wait_pods("train", 4)[0]["spec"]
    assert pod["containers"][0]["workingDir"] == "/source"
    (name,) = [each["configMap"]["name"] for each in pod["volumes"] if each["name"] == "slicewright-source"]
    assert cluster.get("ConfigMap", name)["metadata"]["ownerReferences"][0]["uid"] == uid
    assert "unchanged" in submit().stdout

    code.write_text("print(2)")
    assert "A different job train exists" in submit(code=1).stderr
    assert "refuses" in submit("--replace", "-l", "team=not a label", code=1).stderr
    assert cluster.job("train")["metadata"]["uid"] == uid
    submit("--replace")
    assert cluster.job("train")["metadata"]["uid"] != uid
    cluster.wait_gone("ConfigMap", name)


def test_of_several_jobs_none_is_made_unless_all_can_be(cluster, run):
    text = "---\n".join(run("submit", name, *JOB, "--dry-run").stdout for name in "ab")
    cluster.submit("b", accelerator="v6e-4")
    run("submit", "-f", "-", input=text, code=1)
    assert "Use v6e-16 or v6e-32" in run("submit", "c", "-a", "v6e-17", "--image", "x", code=1).stderr
    assert run("list", "-o", "name").stdout == "b\n"
    assert run("submit", "-f", "-", "--replace", "-o", "name", input=text).stdout == "a\nb\n"


def test_a_failure_is_told_apart_and_its_first_pod_is_shown(cluster, run):
    cluster.add_pools(V6E_4X4)
    run("submit", "train", *JOB)
    pods = sorted(pod["metadata"]["name"] for pod in cluster.wait_pods("train", 4))
    assert "is Running" in run("wait", "train", "--timeout", "1s", code=124).stderr
    assert {line[:8] for line in run("logs", "train", "--all").stdout.splitlines()} == {f"[rank {n}]" for n in range(4)}
    assert pods[3] in run("logs", "train", "-r", "3").stdout
    assert "ranks are 0 to 3" in run("logs", "train", "-r", "4", code=1).stderr

    cluster.faults.end_pod(pods[2], 7, message="loss is \x1b[31mNaN")
    assert "ContainerFailed" in run("wait", "train", code=3).stderr
    logs = run("logs", "train", env={"FORCE_COLOR": "1"})
    assert (logs.stdout.splitlines()[-1], "rank 2 failed first" in logs.stderr) == ("loss is NaN", True)
    assert "> Failed (exit 7)" in run("describe", "train").stdout


def test_follow_goes_on_across_a_restart_and_exits_as_the_job_does(cluster):
    cluster.add_pools(V6E_2X2)
    with started(cluster, "submit", "train", "-a", "v6e-4", "--image", "x", "--follow") as process:
        first = read_until(process, "started on").split()[3]
        cluster.faults.evict_pod(first)
        assert first not in read_until(process, "started on")
        wait_status(cluster, "train", disruptions=1)
        cluster.finish_pods("train")
        read_until(process, "Done")
        assert process.wait(60) == 0


def test_list_filters_and_watches_and_describe_gives_the_place(cluster, run):
    cluster.add_pools(V6E_4X4)
    priority_class(cluster, "high", 10)
    for name, phase, priority in (("a", "Running", "high"), ("b", "Queued", None), ("c", "Queued", "high")):
        cluster.submit(name, accelerator="v6e-16", priority=priority, metadata={"labels": {"id": name}})
        cluster.wait_job(name, phase)
    assert "place 2 of 2" in run("describe", "b").stdout
    assert run("list", "--phase", "QUEUED", "-a", "v6e", "-o", "name").stdout.split() == ["b", "c"]
    assert json.loads(run("list", "-l", "id=c", "-o", "json").stdout)["items"][0]["metadata"]["name"] == "c"
    assert cluster.namespace in run("-n", "default", "list", "-A").stdout
    assert "add --yes" in run("delete", "--all", code=1).stderr
    assert "no job d" in run("delete", "a", "d", code=1).stderr
    with started(cluster, "list", "--watch") as process:
        try:
            read_until(process, "Queued")
            run("delete", "-l", "id=b", "--yes")
            assert read_until(process, "Deleted").startswith("b ")
        finally:
            process.terminate()
    assert run("list", "-o", "name").stdout.split() == ["a", "c"]


def test_escapes_in_a_status_are_not_passed_on(bare_cluster):
    bare_cluster.submit("train", accelerator="v6e-16", command=["\x1b[2J"])
    text = "a\x1b]0;title\x07\x1b[2Jb\x9b"
    status = {"phase": "Failed", "reason": text, "message": text, "hardware": text, "observedGeneration": 1}
    bare_cluster.patch_status("AcceleratorJob", "train", status)
    for *args, code in (
        ("list", "-o", "wide", 0),
        ("describe", "train", 0),
        ("wait", "train", 3),
        ("logs", "train", 1),
    ):
        output = cli(bare_cluster.kubeconfig, *args, code=code, env={"FORCE_COLOR": "1"}).output
        assert "ab" in output
        assert not any(each in output for each in ("\x1b]", "\x1b[2J", "\x07", "\x9b"))


def test_a_missing_permission_is_named_and_never_taken_for_absence(cluster, tmp_path):
    run = partial(cli, kubeconfig(cluster, tmp_path / "config", token=token(cluster)))
    assert "Ask an administrator for the edit role" in run("submit", "train", *JOB, code=1).stderr
    assert "Fits      unknown" in run("plan", "train", *JOB, code=4).stdout
    assert 'cannot list resource "nodes"' in run("capacity", code=1).stderr
    assert {each["level"] for each in json.loads(run("doctor", "-o", "json").stdout)} <= {"unknown", "ok"}
    assert "refuses your credentials" in cli(kubeconfig(cluster, tmp_path / "old", token="old"), "list", code=1).stderr


def test_a_cluster_with_nothing_installed(private_lab):
    run = partial(cli, private_lab(operator=False, kueue=False, jobset=False, crds=False).kubeconfig)
    for args in (["list"], ["submit", "train", *JOB], ["describe", "train"], ["suspend", "train"]):
        assert "has no AcceleratorJob CRD" in run(*args, code=1).stderr
    findings = json.loads(run("doctor", "-o", "json", code=3).stdout)
    assert [each["topic"] for each in findings if each["level"] == "error"] == ["Kueue", "JobSet", "Operator"]
