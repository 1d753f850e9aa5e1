"""Trains at several learning rates and prints the best. If it is stopped and run again, it picks up where it was."""

import asyncio
import os
import re

from slicewright import AsyncClient

NAME = os.environ.get("SWEEP", "lr")
IMAGE = os.environ.get("IMAGE", "us-docker.pkg.dev/acme/ml/train:v3")
RATES = (1e-4, 3e-4, 1e-3)


async def trial(client: AsyncClient, number: int, rate: float) -> float | None:
    """The last loss in the trial's log, or None if it failed."""
    # The name is fixed, so a second submit finds the first one's job.
    job = await client.submit(
        f"{NAME}-{number}",
        accelerator="v6e-4",
        image=IMAGE,
        command=["python", "train.py", f"--lr={rate}"],
        retry={"maxFailures": 1},
        labels={"sweep": NAME},
    )
    job = await client.wait(job.name)
    print(f"{job.name} (lr={rate}): {job.phase}. {job.message}", flush=True)
    if not job.succeeded:
        return None
    log = [line.text async for line in client.logs(job.name, tail=50)]
    losses = re.findall(r"loss[ =:]+([\d.]+)", "\n".join(log))
    return float(losses[-1]) if losses else None


async def main() -> None:
    async with AsyncClient() as client:
        losses = await asyncio.gather(*(trial(client, number, rate) for number, rate in enumerate(RATES)))
    results = [(loss, rate) for loss, rate in zip(losses, RATES, strict=True) if loss is not None]
    if not results:
        raise SystemExit("No trial reported a loss.")
    loss, rate = min(results)
    print(f"Best: lr={rate} with loss {loss}")


if __name__ == "__main__":
    asyncio.run(main())
