"""An all-reduce under JAX, which reads the coordinator's address itself."""

import os

import jax
import numpy

jax.distributed.initialize(
    num_processes=int(os.environ["NNODES"]),
    process_id=int(os.environ["NODE_RANK"]),
    cluster_detection_method="deactivate",
)
total = jax.pmap(lambda x: jax.lax.psum(x, "hosts"), axis_name="hosts")(numpy.array([jax.process_index() + 1]))
print(f"rank {jax.process_index()} of {jax.process_count()}: sum {numpy.asarray(total.addressable_data(0)).item()}")
