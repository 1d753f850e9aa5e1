"""Real torchrun and JAX on real nodes, through a crash and a resume. `make test-training` runs it."""

import os
import re
from pathlib import Path

import pytest

from slicewright.lab.fleet import parse_fleet
from slicewright.lab.real.filesystem import HOST
from slicewright.lab.real.image import PYTHON
from tests.support.objects import V6E_2X2
from tests.support.real import cluster_on, output, real_lab, shared_volume

PROGRAMS = Path(__file__).with_name("programs")
L4 = {"name": "l4", "machineType": "g2-standard-12", "nodes": 2, "real": True}
TWO_SLICES = V6E_2X2 | {"name": "v6e", "topology": "2x4", "count": 2, "real": True}
TORCH, JAX = ["python", "-m", "torch.distributed.run", "/code/torch_train.py"], ["python", "/code/jax_train.py"]
ENV = {"PYTHONPATH": "/packages", "JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "true"}
CASES = {
    "torchrun on GPU hosts": (L4, {"accelerator": "l4-1", "nodes": 2, "command": TORCH}, 2),
    "JAX on GPU hosts": (L4, {"accelerator": "l4-1", "nodes": 2, "command": JAX}, 2),
    "torchrun on two slices": (TWO_SLICES, {"accelerator": "v6e-8", "slices": 2, "command": TORCH}, 4),
}


def from_the_machine(**folders):
    """A podTemplate that mounts each folder at /NAME."""
    volumes = [{"name": name, "hostPath": {"path": f"{HOST}{path.resolve()}"}} for name, path in folders.items()]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in folders]
    return {"spec": {"volumes": volumes, "containers": [{"name": "main", "volumeMounts": mounts}]}}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("pool", "spec", "size"), CASES.values(), ids=list(CASES))
def test_training_resumes_from_its_checkpoint_after_a_crash(tmp_path, pool, spec, size):
    (packages,) = Path(os.environ["TRAINING_VENV"]).glob("lib/python*/site-packages")
    with real_lab(tmp_path, parse_fleet({"pools": [pool]})) as lab, cluster_on(*lab) as cluster:
        cluster.submit(
            "train",
            image=PYTHON,
            env=[{"name": name, "value": value} for name, value in ENV.items()],
            volumes=[shared_volume(cluster, "checkpoints")],
            podTemplate=from_the_machine(packages=packages, code=PROGRAMS),
            retry={"maxFailures": 1, "backoffSeconds": 0},
            **spec,
        )
        cluster.wait_for(lambda: cluster.job("train")["status"]["phase"] in ("Succeeded", "Failed"), 600, "the end")
        status, log = cluster.job("train")["status"], "\n".join(output(cluster, "train"))

    assert (status["phase"], status["failures"]) == ("Succeeded", 1), f"{status['message']}\n{log}"
    # Each step closes a fifth of the distance to the mean of the ranks' targets.
    weight = (size + 1) / 2 * (1 - 0.8**8)
    expected = [f"rank {rank} of {size}: from step 5, weight {weight:.3f}" for rank in range(size)]
    assert sorted(re.findall(r"rank \d+ of .*", log)) == expected
