"""The chart, the workflow and kind's configuration, without a cluster."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml
from click.testing import CliRunner
from lupa import lua51

from slicewright.cli import main
from slicewright.cli.operator import operator
from slicewright.core.model.images import DEFAULT_IMAGES, parse_images
from slicewright.lab import kind, programs
from slicewright.lab.tools import tool
from tests.support.argocd import run_script
from tools.deploy import CHART, DEPLOY, deploy_files, render


def rendered(tmp_path, **values):
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    return {each["kind"]: each for each in yaml.safe_load_all(render("-f", tmp_path / "values.yaml")) if each}


def test_generated_files_are_current():
    assert [path.name for path, text in deploy_files().items() if path.read_text() != text] == [], "Run: make generate"


def test_the_chart_passes_lint_and_has_the_packages_version():
    subprocess.run([tool("helm"), "lint", "--strict", CHART], check=True)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("slicewright")


KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def crds_in(text):
    return [each for each in yaml.safe_load_all(text) if each and each["kind"] == "CustomResourceDefinition"]


def test_what_kubectl_would_delete_with_the_operator_holds_no_crd():
    resources = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["resources"]
    paths = [*(DEPLOY / each for each in resources), *(DEPLOY / "manifests").iterdir()]
    assert [path.name for path in paths if crds_in(path.read_text())] == []


def test_argo_cd_and_flux_are_told_to_keep_the_operators_namespace():
    objects = yaml.safe_load_all((DEPLOY / "manifests/operator.yaml").read_text())
    (namespace,) = (each for each in objects if each and each["kind"] == "Namespace")
    assert namespace["metadata"].get("annotations") == KEEP


def test_every_copy_of_a_crd_tells_helm_argo_cd_and_flux_to_keep_it_and_fits_a_client_side_apply():
    found = crds_in("\n---\n".join([render(), *(path.read_text() for path in (DEPLOY.parent / "crds").iterdir())]))
    assert len(found) == 4
    for crd in found:
        assert crd["metadata"].get("annotations") == KEEP
        assert len(json.dumps(crd)) < 200_000


def test_values_reach_the_operator_as_they_were_written(tmp_path):
    cluster, selector = "projects/p/locations/us-east5/clusters/c", "team in (a, b), !blocked"
    objects = rendered(
        tmp_path,
        gkeCluster=cluster,
        namespaceSelector=selector,
        helperImages=dict.fromkeys(DEFAULT_IMAGES, "example.com/helper:1"),
        image={"tag": 20270102},
        podLabels={"app.kubernetes.io/name": "other", "build": "007"},
        tolerations=[{"operator": "Exists"}],
    )
    template = objects["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    given = operator.make_context("operator", container["args"][1:]).params
    assert (given["gke_cluster"], given["namespace_selector"]) == (cluster, selector)
    assert parse_images(given["images"]) == dict.fromkeys(DEFAULT_IMAGES, "example.com/helper:1")
    assert given["leader_elect"]
    ports = {each["name"]: ("", each["containerPort"]) for each in container["ports"]}
    assert ports == {"health": given["health_address"], "metrics": given["metrics_address"]}
    assert container["image"] == "slicewright:20270102"
    assert template["metadata"]["labels"] == {"app.kubernetes.io/name": "slicewright", "build": "007"}
    assert template["spec"]["tolerations"] == [{"operator": "Exists"}]


def test_monitoring_objects_hold_the_shipped_files(tmp_path):
    wanted = {"serviceMonitor": True, "rules": True, "dashboard": True, "labels": {"release": "prom"}}
    objects = rendered(tmp_path, monitoring=wanted)
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert objects["ConfigMap"]["data"]["slicewright.json"] == (CHART / "files/dashboard.json").read_text()
    assert {"release": "prom", "grafana_dashboard": "1"}.items() <= objects["ConfigMap"]["metadata"]["labels"].items()
    assert objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"] == objects["Service"]["metadata"]["labels"]


@pytest.mark.parametrize("setting", ["replica=3", "gkeCluster=my-cluster", "log.format=xml", "helperImages.proxy=a"])
def test_a_mistaken_value_is_refused(setting, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        render("--set", setting)
    assert "schema" in capfd.readouterr().err


@pytest.mark.parametrize("script", ["return string.len('a')", "return ('a'):len()", "return math.floor(1)"])
def test_the_health_scripts_sandbox_lacks_what_argo_cd_lacks(script):
    with pytest.raises(lua51.LuaError, match="attempt to index"):
        run_script(script, {})


def test_the_workflow_passes_actionlint():
    workflows = list((DEPLOY.parent / ".github/workflows").iterdir())
    assert subprocess.run([tool("actionlint"), *workflows]).returncode == 0


def test_kind_reads_our_configuration_and_a_failure_leaves_nothing(tmp_path):
    """The real kind parses its configuration, and then meets a docker that only fails."""
    (tmp_path / "docker").write_text("#!/bin/sh\necho 'no engine here' >&2\nexit 1\n")
    (tmp_path / "docker").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "KIND_EXPERIMENTAL_PROVIDER": "docker"}
    command = [sys.executable, "-m", "slicewright", "lab", "up", "--backend=kind", f"--dir={tmp_path / 'lab'}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "`kind create` failed" in done.stderr
    assert "no engine here" in done.stderr.partition("Deleting cluster")[0]
    assert not (tmp_path / "lab/.run").exists()


def test_kind_without_docker_says_so(tmp_path):
    result = CliRunner().invoke(main, ["lab", "up", "--backend=kind", f"--dir={tmp_path}"], env={"PATH": ""})
    assert (result.exit_code, "needs Docker" in result.output) == (1, True)


def test_kinds_controllers_exist():
    usage = subprocess.run([programs.install().bin / "kube-controller-manager", "--help"], capture_output=True).stdout
    assert [name for name in kind.CONTROLLERS.split(",")[1:] if f" {name.lstrip('-')},".encode() not in usage] == []


def test_the_operator_loads_nothing_optional_unasked():
    script = "import sys, slicewright.cli, slicewright.controller.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "kopf" in loaded
    assert not {"prometheus_client", "slicewright.kube.leader", "rattler", "psutil", "filelock"} & set(loaded)
