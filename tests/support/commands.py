"""Runs the command line inside the test's process, and makes users with few rights."""

from dataclasses import replace

from click.testing import CliRunner

import slicewright.client  # noqa: F401  (the command line would import only half of `kubernetes` into this process)
from slicewright.cli import main


def cli(kubeconfig, *args, code=0, input=None, env=None):
    """Any failure must be one line that starts with `Error:`."""
    env = {"KUBECONFIG": str(kubeconfig), "NO_COLOR": None, "FORCE_COLOR": None} | (env or {})
    result = CliRunner().invoke(main, list(map(str, args)), input=input, env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    if code in (1, 2):
        assert result.stderr.splitlines()[-1].startswith("Error: ")
    return result


def token(cluster, account="user"):
    """Of a ServiceAccount in the test's namespace."""
    cluster.ensure({"kind": "ServiceAccount", "metadata": {"name": account}})
    return cluster.request("POST", cluster.path("ServiceAccount", account) + "/token", {"spec": {}})["status"]["token"]


def kubeconfig(cluster, path, **changes):
    path.write_text(replace(cluster.connection, **changes).kubeconfig(cluster.namespace))
    return path
