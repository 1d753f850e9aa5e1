"""A kubeconfig that acts as another user has that user's rights, and no others."""

import asyncio
import json
import os

import pytest
import yaml

from slicewright import AsyncClient, Client, Forbidden
from slicewright.lab.addons import OPERATOR_NAMESPACE as SYSTEM
from tests.support.commands import cli, token
from tests.support.objects import V6E_2X2

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


def acting(path, original, user):
    """Writes a copy of a kubeconfig, with these fields in its user."""
    config = yaml.safe_load(original.read_text())
    config["users"][0]["user"] |= user
    path.write_text(yaml.safe_dump(config))
    return path


def deputy_token(cluster):
    """Of an account that may impersonate and do nothing else, so that any request in its own name fails."""
    name = f"{cluster.namespace}-deputy"
    rule = {"apiGroups": [""], "resources": ["users", "groups", "serviceaccounts"], "verbs": ["impersonate"]}
    cluster.create({"kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    account = {"kind": "ServiceAccount", "name": "deputy", "namespace": cluster.namespace}
    cluster.create({"kind": "ClusterRoleBinding", "metadata": {"name": name}, "roleRef": role, "subjects": [account]})
    return token(cluster, "deputy")


def whoami(**how):
    async def ask():
        async with AsyncClient(**how) as client:
            kube = (await client.connect())[0].kube
            return await kube.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", REVIEW)

    return asyncio.run(ask())["status"]["userInfo"]


def test_an_administrator_acting_as_a_user_is_refused_as_that_user(bare_cluster, tmp_path):
    bare_cluster.submit("mine", accelerator="v6e-4")
    bob = acting(tmp_path / "bob", bare_cluster.kubeconfig, {"as": "bob"})
    for command in ("delete mine", "list", "logs mine", "wait mine", "suspend mine", "submit new -a v6e-4 --image x"):
        assert 'User "bob" cannot' in cli(bare_cluster.kubeconfig, "--kubeconfig", bob, *command.split(), code=1).stderr
    assert len(bare_cluster.list("AcceleratorJob")) == 1


def test_the_server_sees_the_same_user_as_with_kubectl(bare_cluster, tmp_path):
    extra = {"acme.com/Project id": ["a", "b, c"], "100%": ["é"]}
    user = {"as": "zoë@acme.com", "as-uid": "7", "as-groups": ["vision", "ml, all"], "as-user-extra": extra}
    path = acting(tmp_path / "config", bare_cluster.kubeconfig, user)
    seen = json.loads(bare_cluster.kubectl("--kubeconfig", path, "auth", "whoami", "-o", "json").stdout)
    assert (seen["status"]["userInfo"]["uid"], len(seen["status"]["userInfo"]["extra"])) == ("7", 2)
    assert whoami(kubeconfig=path) == seen["status"]["userInfo"]


def test_the_user_is_that_of_the_chosen_context_in_the_first_file_that_has_it(bare_cluster, tmp_path, monkeypatch):
    def file(name, **users):
        credentials = {"token": bare_cluster.connection.token}
        config = {
            "users": [{"name": key, "user": credentials | {"as": value}} for key, value in users.items()],
            "contexts": [{"name": key, "context": {"cluster": "slicewright-lab", "user": key}} for key in users],
            "current-context": name,
        }
        (tmp_path / name).write_text(yaml.safe_dump(config))
        return str(tmp_path / name)

    files = [file("one", one="bob"), file("two", one="mallory", two="carol", own=""), str(bare_cluster.kubeconfig)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    assert (whoami()["username"], whoami(context="two")["username"]) == ("bob", "carol")
    assert whoami(context="own") == whoami(kubeconfig=bare_cluster.kubeconfig)


def test_renewed_credentials_act_as_the_user_that_the_kubeconfig_then_names(bare_cluster, tmp_path):
    path = acting(tmp_path / "config", bare_cluster.kubeconfig, {"token": "expired", "as": "bob"})
    with Client(kubeconfig=path) as client:
        with pytest.raises(Forbidden, match="refuses your credentials"):
            client.list()
        acting(path, bare_cluster.kubeconfig, {"as": "carol"})
        with pytest.raises(Forbidden, match='User "carol" cannot'):
            client.list()


def test_a_renewal_whose_impersonation_cannot_be_sent_is_refused(bare_cluster, tmp_path):
    path = acting(tmp_path / "config", bare_cluster.kubeconfig, {"token": "expired", "as": "bob"})
    with Client(kubeconfig=path) as client:
        with pytest.raises(Forbidden, match="refuses your credentials"):
            client.list()
        acting(path, bare_cluster.kubeconfig, {"as-groups": ["vision"]})
        for _ in range(2):
            with pytest.raises(Forbidden, match="refuses your credentials"):
                client.list()


def test_the_files_that_a_kubeconfig_names_are_found_beside_it(bare_cluster, tmp_path):
    config = yaml.safe_load(bare_cluster.kubeconfig.read_text())
    (tmp_path / "token").write_text(bare_cluster.connection.token)
    (tmp_path / "ca.crt").write_text(bare_cluster.connection.ca)
    config["users"][0]["user"] = {"tokenFile": "token", "as": "bob"}
    config["clusters"][0]["cluster"] = {"server": bare_cluster.connection.server, "certificate-authority": "ca.crt"}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    assert whoami(kubeconfig=tmp_path / "config")["username"] == "bob"


def test_watches_and_logs_have_the_rights_of_the_groups(cluster, tmp_path):
    cluster.add_pools(V6E_2X2)
    cluster.kubectl("create", "rolebinding", "editors", "--clusterrole=edit", "--group=vision")
    user = {"token": deputy_token(cluster), "as": "bob", "as-groups": ["other", "vision"]}
    path = acting(tmp_path / "config", cluster.kubeconfig, user)
    cluster.wait_for(lambda: not cluster.kubectl("--kubeconfig", path, "get", "ajob", check=False).returncode)
    submitted = cli(cluster.kubeconfig, "--kubeconfig", path, "submit", "train", "-a", "v6e-4", "--image", "x")
    assert f"logs train --kubeconfig {path}" in submitted.stdout
    cli(path, "wait", "train", "--for", "running", "--timeout", "1m")
    assert "worker-0-0" in cli(path, "logs", "train").stdout


def test_a_user_who_may_not_impersonate_is_told_so(bare_cluster, tmp_path):
    path = acting(tmp_path / "config", bare_cluster.kubeconfig, {"token": token(bare_cluster), "as": "bob"})
    assert "Remove `as` from the kubeconfig" in cli(path, "list", code=1).stderr


UNUSABLE = {
    "groups without a user": {"as-groups": ["vision"]},
    "a uid without a user": {"as": "", "as-uid": "7"},
    "a blank user": {"as": " "},
    "a number": {"as": 0},
    "a line break": {"as": "bob\n"},
    "groups that are no list": {"as": "bob", "as-groups": "vision"},
    "extras that are no lists": {"as": "bob", "as-user-extra": {"scope": "view"}},
}


def test_impersonation_that_cannot_be_sent_is_refused_and_never_dropped(bare_cluster, tmp_path):
    for name, user in UNUSABLE.items():
        result = cli(acting(tmp_path / "config", bare_cluster.kubeconfig, user), "list", code=1)
        assert "the kubeconfig's `as" in result.stderr, name


def test_the_operator_watches_leads_and_writes_as_the_impersonated_user(bare_cluster):
    cluster, operator = bare_cluster, bare_cluster.operator
    cluster.add_pools(V6E_2X2)
    user = {"token": deputy_token(cluster), "as": f"system:serviceaccount:{SYSTEM}:slicewright"}
    acting(operator.kubeconfig, operator.kubeconfig, user)
    ask = ("get", "ajob", "--token", user["token"], "--as", user["as"])
    cluster.wait_for(lambda: not cluster.kubectl(*ask, check=False).returncode, what="the role to apply")
    cluster.proxy.forget()
    expired = cluster.proxy.refuse(401, path="/acceleratorjobs$", watch=True, times=1)
    operator.start("--leader-elect")
    cluster.submit("train", accelerator="v6e-4")
    cluster.wait_job("train", "Running")
    operator.stop()
    assert (expired.hits, "Released the Lease" in operator.log()) == (1, True)
    assert [each for each in cluster.proxy.seen() if each.status == 403] == []
