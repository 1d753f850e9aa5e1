"""Fits one weight with DistributedDataParallel, for `torchrun` with no flags. The last rank crashes once."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, CRASH_AT = 8, 5
checkpoint = Path("/checkpoints/latest")

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model = torch.nn.Linear(1, 1, bias=False)
first, weights = torch.load(checkpoint) if checkpoint.exists() else (0, {"weight": torch.zeros(1, 1)})
model.load_state_dict(weights)
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(first, STEPS):
    if first == 0 and step == CRASH_AT and rank == size - 1:
        os._exit(7)
    optimizer.zero_grad()
    (model(torch.ones(1)) - (rank + 1)).square().sum().backward()
    optimizer.step()
    if rank == 0:
        torch.save((step + 1, model.module.state_dict()), partial := checkpoint.with_suffix(".partial"))
        partial.replace(checkpoint)
    dist.barrier()
print(f"rank {rank} of {size}: from step {first}, weight {model.module.weight.item():.3f}")
dist.destroy_process_group()
