"""A job that is made from another's spec gets its own copy of the shipped code."""

import base64
from functools import partial

import pytest
import yaml

from slicewright import Client, InvalidJob, Unreachable
from tests.support.commands import cli, kubeconfig, token
from tests.support.objects import V6E_2X2
from tests.support.schedules import jobs_of, miss_ticks, schedule, wait_new_job, wait_schedule

JOB = ("-a", "v6e-4", "--image", "example.com/train:v1")
FILES = {"train.py": "print(1)", "model/__init__.py": ""}


@pytest.fixture
def run(cluster):
    return partial(cli, cluster.kubeconfig)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "code/model").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "code" / name).write_text(text)
    return tmp_path / "code"


@pytest.fixture
def saved(run, folder, tmp_path):
    """The file of a job called first, which was submitted with its code."""
    run("submit", "first", *JOB, "--source", folder, "--", "python", "train.py")
    (tmp_path / "first.yaml").write_text(run("list", "first", "-o", "yaml").stdout)
    return tmp_path / "first.yaml"


def own_code(cluster, name, namespace=None):
    """The files that the job mounts, from a ConfigMap that it alone owns."""
    job = cluster.job(name, namespace)
    (volume,) = job["spec"]["podTemplate"]["spec"]["volumes"]
    found = cluster.get("ConfigMap", volume["configMap"]["name"], namespace)
    assert [each["uid"] for each in found["metadata"]["ownerReferences"]] == [job["metadata"]["uid"]]
    items = volume["configMap"]["items"]
    return {each["path"]: base64.b64decode(found["binaryData"][each["key"]]).decode() for each in items}


def uid(cluster, name):
    return cluster.job(name)["metadata"]["uid"]


def delete_first(cluster):
    cluster.kubectl("delete", "ajob", "first", "--cascade=foreground")
    cluster.wait_for(lambda: not cluster.list("ConfigMap", labels="slicewright.dev/job=first"))


def test_a_job_replaced_from_its_file_keeps_its_code(cluster, run, saved):
    cluster.add_pools(V6E_2X2)
    before = uid(cluster, "first")
    assert "unchanged" in run("submit", "-f", saved).stdout
    run("submit", "-f", saved, "--replace")
    assert (own_code(cluster, "first"), uid(cluster, "first") != before) == (FILES, True)
    cluster.wait_job("first", "Running")
    delete_first(cluster)


def test_a_copy_outlives_the_original_and_can_be_repeated(cluster, run, saved):
    run("submit", "copy", "-f", saved)
    delete_first(cluster)
    assert own_code(cluster, "copy") == FILES
    assert "unchanged" in run("submit", "copy", "-f", saved).stdout
    run("submit", "copy", "-f", saved, "--replace")
    assert own_code(cluster, "copy") == FILES


def test_new_code_replaces_that_of_the_file(cluster, run, saved, folder):
    delete_first(cluster)
    (folder / "train.py").write_text("print(2)")
    (folder / "model/__init__.py").unlink()
    run("submit", "-f", saved, "--source", folder)
    assert own_code(cluster, "first") == {"train.py": "print(2)"}


def test_python_resubmits_a_fetched_spec_here_and_in_another_namespace(cluster, saved):
    other, third = cluster.new_namespace(), cluster.new_namespace()
    with Client(kubeconfig=cluster.kubeconfig) as client:
        spec = client.submit("first", client.get("first").spec, replace=True).spec
    assert own_code(cluster, "first") == FILES
    with Client(other, kubeconfig=cluster.kubeconfig) as client:
        spec = client.submit("second", spec).spec
    delete_first(cluster)
    with Client(third, kubeconfig=cluster.kubeconfig) as client:
        client.submit("second", spec)
    assert own_code(cluster, "second", other) == own_code(cluster, "second", third) == FILES


def test_code_that_is_gone_is_refused_before_anything_changes(cluster, run, saved):
    run("submit", "other", *JOB)
    before = uid(cluster, "other")
    delete_first(cluster)
    both = run("submit", "innocent", *JOB, "--dry-run").stdout + "---\n" + saved.read_text()
    for args in (["-f", saved], ["other", "-f", saved, "--replace"], ["-f", "-"]):
        error = run("submit", *args, input=both, code=1).stderr
        assert ("no longer exists" in error, "--source" in error) == (True, True)
    with Client(kubeconfig=cluster.kubeconfig) as client, pytest.raises(InvalidJob, match="no longer exists"):
        client.submit("other", yaml.safe_load(saved.read_text())["items"][0]["spec"], replace=True)
    assert [each["metadata"]["uid"] for each in cluster.list("AcceleratorJob")] == [before]


def test_code_that_may_not_be_read_is_not_called_gone(cluster, saved, tmp_path):
    other = cluster.new_namespace()
    account = f"--serviceaccount={cluster.namespace}:user"
    cluster.kubectl("create", "rolebinding", "user", "--clusterrole=edit", account, "-n", other)
    user = kubeconfig(cluster, tmp_path / "user", token=token(cluster))
    cluster.wait_for(
        lambda: not cluster.kubectl("--kubeconfig", user, "get", "cm", "-n", other, check=False).returncode
    )
    moved = saved.read_text().replace(f" namespace: {cluster.namespace}", f" namespace: {other}")
    assert 'cannot get resource "configmaps"' in cli(user, "submit", "-f", "-", input=moved, code=1).stderr
    assert not cluster.list("AcceleratorJob", other)


def test_a_replacement_that_breaks_off_after_the_deletion_can_be_repeated(cluster, run, saved, tmp_path):
    proxy = cluster.second_operator().proxy
    proxy.refuse(503, method="WRITE", path="/acceleratorjobs$")
    with (
        Client(kubeconfig=kubeconfig(cluster, tmp_path / "config", server=proxy.url), retry_seconds=0) as client,
        pytest.raises(Unreachable),
    ):
        client.submit("first", client.get("first").spec, replace=True)
    assert not cluster.list("AcceleratorJob")
    run("submit", "-f", saved)
    assert own_code(cluster, "first") == FILES


def test_jobs_that_share_code_are_replaced_together(cluster, run, saved):
    spec = cluster.job("first")["spec"]
    spec["podTemplate"].pop("metadata", None)  # as in a job that names no namespace for its code
    cluster.submit("sharer", **spec)
    run("submit", "-f", "-", "--replace", input=run("list", "-o", "yaml").stdout)
    assert own_code(cluster, "first") == own_code(cluster, "sharer") == FILES


def test_a_job_that_shares_code_is_the_same_job_when_it_is_submitted_again(cluster, run, saved, folder):
    cluster.submit("sharer", **cluster.job("first")["spec"])  # as kubectl and release 0.1.0 make a copy
    assert "unchanged" in run("submit", "sharer", "-f", saved).stdout
    assert own_code(cluster, "first") == FILES
    delete_first(cluster)
    assert "unchanged" in run("submit", "sharer", "-f", saved, "--source", folder).stdout
    assert own_code(cluster, "sharer") == FILES


def test_a_dry_run_says_that_it_holds_no_code(run, saved):
    assert "does not hold the job's code" in run("submit", "copy", "-f", saved, "--dry-run").stderr


def test_a_schedule_may_not_borrow_a_jobs_code_and_its_jobs_can_be_copied(cluster, run, saved, folder):
    schedule(cluster, "borrower", job=cluster.job("first")["spec"])
    miss_ticks(cluster, "borrower")
    wait_schedule(cluster, "borrower", "InvalidTemplate", "--dry-run")
    assert not jobs_of(cluster, "borrower")

    printed = run("submit", "nightly", "-f", saved, "--source", folder, "--dry-run").stdout
    code, job = yaml.safe_load_all(printed)
    cluster.create(code)
    schedule(cluster, job=job["spec"])
    miss_ticks(cluster)
    run("submit", "again", "-f", "-", input=run("list", wait_new_job(cluster), "-o", "yaml").stdout)
    assert own_code(cluster, "again") == FILES
    assert "ownerReferences" not in cluster.get("ConfigMap", code["metadata"]["name"])["metadata"]
