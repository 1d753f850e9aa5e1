"""What the command line does with flags, files and folders before it needs a cluster."""

import base64
import json
import os
import socket
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
import yaml

from slicewright.cli import files, main, terminal
from slicewright.lab.api import Connection
from tests.support.commands import cli
from tools.generate import ROOT

offline = partial(cli, "/nonexistent/kubeconfig")
FLAGS = ("submit", "train", "-a", "v6e-16", "--image", "example.com/train:v1", "--dry-run")
JOB = """\
apiVersion: slicewright.dev/v1alpha1
kind: AcceleratorJob
metadata:
  name: train
spec:
  accelerator: v6e
  topology: 4x4
  image: example.com/train:v1
  env: [{name: NOTE, value: café}]
"""
DATA = yaml.safe_load(JOB)


def test_flags_become_fields(tmp_path):
    (env := tmp_path / "a.env").write_bytes('\ufeffA=1\r\n# note\r\nexport B="x y"\r\nC=pa$$word ${A}\r\n'.encode())
    flags = "--slices 2 --capacity spot --zone a,b --fallback on-demand --fallback v6e-8 -l team=x --retries 2"
    flags += " --retry-on-exit-codes 42,130-131 --time-limit 7d --ttl 0 --disk 500Gi:/scratch -e A=1e-4 -e HERE"
    flags += " --mount gs://acme/set:/data:ro"
    result = offline(*FLAGS, *flags.split(), "--env-file", env, "--", "python", "-c", "a b", env={"HERE": "no"})
    assert "'1e-4'" in result.stdout
    job = yaml.safe_load(result.stdout)
    assert job["metadata"] == {"name": "train", "labels": {"team": "x"}}
    variables = {each["name"]: each["value"] for each in job["spec"].pop("env")}
    assert variables == {"A": "1e-4", "B": "x y", "C": "pa$$$$word $${A}", "HERE": "no"}
    assert job["spec"] == {
        "accelerator": "v6e-16",
        "image": "example.com/train:v1",
        "command": ["python", "-c", "a b"],
        "slices": 2,
        "capacity": "Spot",
        "zones": ["a", "b"],
        "fallbacks": [{"capacity": "OnDemand"}, {"accelerator": "v6e-8"}],
        "retry": {"maxFailures": 2, "onExitCodes": [42, 130, 131]},
        "activeDeadlineSeconds": 604_800,
        "ttlSecondsAfterFinished": 0,
        "volumes": [
            {"name": "data", "mountPath": "/data", "bucket": "gs://acme/set", "readOnly": True},
            {"name": "scratch", "mountPath": "/scratch", "hyperdiskBalanced": {"size": "500Gi"}},
        ],
    }
    pathways = offline(*FLAGS, "--pathways", "--pathways-scratch", "acme/tmp").stdout
    assert yaml.safe_load(pathways)["spec"]["pathways"] == {"scratchLocation": "gs://acme/tmp"}


@pytest.mark.parametrize("flags", ["--pathways", "--headless", "--elastic-slices=1"])
def test_pathways_needs_a_scratch_folder(flags):
    assert "--pathways-scratch" in offline(*FLAGS, flags, code=1).stderr


SAVED = {
    "CRLF and a BOM": b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode(),
    "UTF-16": JOB.encode("utf-16"),
    "empty documents around it": f"---\n# nothing\n---\n{JOB}---\n".encode(),
    "JSON with tabs": json.dumps(DATA, indent="\t").encode(),
    "a List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [DATA]}).encode(),
    "as typed": JOB.replace("v6e", "V6E").replace("4x4", "4 X 4").encode(),
    "an empty field": f"{JOB}  args:\n".encode(),
    "from the server": json.dumps(DATA | {"metadata": {"name": "train", "uid": "1"}, "status": {"run": 1}}).encode(),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=list(SAVED))
def test_a_job_file_reads_the_same_however_it_was_saved(saved):
    assert yaml.safe_load(offline("submit", "-f", "-", "--dry-run", input=saved).stdout) == DATA


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
WRONG = {
    "misspelt": (
        JOB.replace("accelerator:", "acelerator:"),
        "spec.acelerator is no field; did you mean accelerator?\n",
    ),
    "misspelt within": (JOB + "  retry: {maxFailure: 1}\n", "spec.retry.maxFailure is no field; did you mean maxFail"),
    "unindented": (JOB + "slices: 2\n", "did you mean spec.slices?"),
    "a number for text": (JOB.replace("café", "8"), "spec.env[0].value is 8, and it should be a valid string; put it"),
    "a field twice": (JOB + "  image: other\n", "line 10: image is given twice"),
    "a tab": (JOB.replace("  topology", "\ttopology"), "is not valid YAML: line 7"),
    "prose": ("Dear all, see the job below", "is not a Kubernetes object"),
    "binary": (b"\x89PNG\r\n\x00", "is not YAML"),
    "empty": ("", "There is no AcceleratorJob"),
    "another kind": (JOB + "---\nkind: Pod\n", "holds a Pod"),
    "a bad name": (JOB.replace("name: train", "name: My_Job"), "as in my-job"),
    "no such size": (JOB.replace("v6e", "v6e-17"), "Use v6e-16 or v6e-32"),
    "aliases without end": (BOMB, "repeats too much"),
    "nesting without end": ("[" * 100, "nested too deeply"),
}


@pytest.mark.parametrize(("text", "words"), WRONG.values(), ids=list(WRONG))
def test_a_wrong_file_gets_one_line(text, words):
    result = offline("submit", "-f", "-", "--dry-run", input=text, code=1)
    assert words in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--time-limit", "soon"], "is no duration"),
        (["--imge", "x"], "--image"),
        (["--", "python train.py"], "no shell is put around it"),
        (["--disk", "500Gi"], "is no volume"),
    ],
)
def test_a_wrong_flag_gets_one_line(flags, words):
    assert words in offline(*FLAGS, *flags, code=2).stderr


def test_no_cluster(tmp_path):
    assert "No cluster to talk to: there is no file" in offline("list", code=1).stderr
    (path := tmp_path / "config").write_text("just: [text")
    assert "is not a kubeconfig" in cli(path, "list", code=1).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path.write_text(Connection(f"http://127.0.0.1:{closed.getsockname()[1]}", "", "token").kubeconfig())
        assert "Cannot reach the cluster at http://127.0.0.1" in cli(path, "list", code=1).stderr
    assert "has no context 'other'" in cli(path, "--context", "other", "list", code=1).stderr


def shipped(folder):
    result = offline(*FLAGS, "--source", folder)
    files, job = yaml.safe_load_all(result.stdout)
    (volume,) = job["spec"]["podTemplate"]["spec"]["volumes"]
    assert volume["configMap"]["name"] == files["metadata"]["name"]
    content = {
        each["path"]: base64.b64decode(files["binaryData"][each["key"]]) for each in volume["configMap"]["items"]
    }
    return content, result.stderr


def test_source_leaves_out_what_is_ignored_or_secret(tmp_path):
    key = "-----BEGIN PRIVATE KEY-----\\n" + "A" * 64
    tree = {".git/config": "", ".gitignore": "*.ckpt\r\ndata/\r\n", "outside.txt": "", "app/.gitignore": "!keep.ckpt"}
    tree |= {f"app/{name}": name for name in ("train.py", "a b/é.py", "x.ckpt", "keep.ckpt", "data/x", ".env")}
    for name, text in (tree | {"app/account.json": key}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "app/link").symlink_to("../outside.txt")
    (tmp_path / "app/settings").symlink_to(".env")
    content, notes = shipped(tmp_path / "app")
    assert content == {name: name.encode() for name in ("train.py", "a b/é.py", "keep.ckpt")}
    assert ".env, account.json, link, settings" in notes


def test_source_refuses_past_its_size(tmp_path):
    (tmp_path / "weights.bin").write_bytes(bytes(2**20))
    assert "limit of 1000 KiB with weights.bin (1024 KiB)" in offline(*FLAGS, "--source", tmp_path, code=1).stderr


def test_escapes_never_reach_the_terminal():
    assert terminal.safe("a\x1b[31mb\x1b]0;title\x07c\x9b\nd\u202e") == "abc d"
    assert terminal.safe_log("10%\r100%\t\x1b[2Jdone\r") == "100%\tdone"


def test_colour_follows_the_environment():
    assert "\x1b[" in offline("accelerators", "v6e-16", env={"FORCE_COLOR": "1", "TERM": "xterm"}).stdout
    assert "\x1b[" not in offline("accelerators", "v6e-16", env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout


def test_bash_completes_accelerators():
    script = "source <(slicewright completion bash); COMP_WORDS=(slicewright submit -a v6e-1); COMP_CWORD=3;"
    script += ' _slicewright_completion slicewright; echo "${COMPREPLY[@]}"'
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True)
    assert "v6e-16" in done.stdout.split()


def test_kubectl_completes_commands():
    code = "from slicewright.cli.completion import for_kubectl; for_kubectl()"
    done = subprocess.run([sys.executable, "-c", code, "su"], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["submit", "suspend", ":4"]


def test_the_manual_names_every_flag():
    manual = (ROOT / "docs/cli.md").read_text()
    commands = [each for name, each in main.commands.items() if name not in ("lab", "operator")]
    options = [each for command in commands for each in command.params if each.param_type_name == "option"]
    assert [each.opts for each in options if not each.hidden and not any(f"`{o}" in manual for o in each.opts)] == []


def test_saved_nodes_are_read_one_by_one(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_NODE_BYTES", 2**18)  # a read reserves this much
    images = [{"names": [f"example.com/image-{n}"], "sizeBytes": n} for n in range(20)]
    nodes = [{"metadata": {"name": f"node-{n}"}, "status": {"images": images}} for n in range(200)]
    (path := tmp_path / "nodes.json").write_text(json.dumps({"items": nodes, "kind": "NodeList"}))
    tracemalloc.start()
    names = [(each["kind"], each["metadata"]["name"]) for each in files.nodes(str(path))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert names == [("Node", f"node-{n}") for n in range(200)]
    assert peak < 4 * path.stat().st_size
