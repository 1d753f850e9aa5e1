"""Fits one weight under JAX, which reads the coordinator's address itself. The last rank crashes once."""

import json
import os
from pathlib import Path

import jax
import numpy
from jax.experimental import multihost_utils

STEPS, CRASH_AT = 8, 5
checkpoint = Path("/checkpoints/latest")

rank, size = int(os.environ["NODE_RANK"]), int(os.environ["NNODES"])
jax.distributed.initialize(num_processes=size, process_id=rank, cluster_detection_method="deactivate")
first, weight = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, 0.0)
gradient = jax.grad(lambda weight: (weight - (rank + 1)) ** 2)
for step in range(first, STEPS):
    if first == 0 and step == CRASH_AT and rank == size - 1:
        os._exit(7)
    weight -= 0.1 * float(numpy.mean(multihost_utils.process_allgather(gradient(weight))))
    if rank == 0:
        (partial := checkpoint.with_suffix(".partial")).write_text(json.dumps([step + 1, weight]))
        partial.replace(checkpoint)
    multihost_utils.sync_global_devices(f"step {step}")
print(f"rank {rank} of {size}: from step {first}, weight {weight:.3f}")
