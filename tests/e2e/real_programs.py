"""Real torchrun and JAX, on CPU, with the commands and variables of the lab's pods. `make test-training` runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.objects import V6E_2X2
from tests.support.training import address, container, environment

PROGRAMS = Path(__file__).parents[1] / "training"
L4 = {"name": "l4", "machineType": "g2-standard-12", "nodes": 2}
TWO_HOST_SLICES = V6E_2X2 | {"topology": "2x4", "count": 2}
TORCH, JAX = ["torchrun", "torch_sum.py"], ["python", "jax_sum.py"]
OFFLINE = {"JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "true", "GLOO_SOCKET_IFNAME": "lo"}
# With a PID namespace, nothing outlives a test that is stopped.
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
CASES = {
    "torchrun on GPU hosts": (L4, {"accelerator": "l4-1", "nodes": 2, "command": TORCH}, 2),
    "JAX on GPU hosts": (L4, {"accelerator": "l4-1", "nodes": 2, "command": JAX}, 2),
    "torchrun on two slices": (TWO_HOST_SLICES, {"accelerator": "v6e-8", "slices": 2, "command": TORCH}, 4),
}


@pytest.mark.parametrize(("pool", "spec", "size"), CASES.values(), ids=list(CASES))
def test_all_reduce(cluster, pool, spec, size):
    cluster.add_pools(pool)
    cluster.submit("train", **spec)
    base = OFFLINE | {"PATH": f"{os.environ['TRAINING_VENV']}/bin:{os.defpath}"}
    pods = [
        {
            "address": address(pod),
            "hostname": pod["spec"]["hostname"],
            "command": container(pod)["command"],
            "env": base | environment(pod),
        }
        for pod in cluster.wait_pods("train", size)
    ]
    command = [*ISOLATED, sys.executable, "run_pods.py"]
    done = subprocess.run(command, input=json.dumps(pods), cwd=PROGRAMS, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    said = [output.splitlines()[-1] for output in json.loads(done.stdout)]
    assert sorted(said) == [f"rank {rank} of {size}: sum {size * (size + 1) // 2}" for rank in range(size)]
    for pod, line in zip(pods, said, strict=True):
        assert line.startswith(f"rank {pod['env'].get('NODE_RANK', '')}")
