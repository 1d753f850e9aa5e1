"""Runs the stand-ins: `python -m slicewright.lab.standins DIR POD_SECONDS`, from the lab's run folder."""

import asyncio
import importlib
import logging
import sys
from pathlib import Path

import uvloop

from slicewright.lab.api import Connection
from slicewright.lab.layout import LabDir, read_json
from slicewright.lab.standins import READY
from slicewright.lab.standins.autoscaler import Autoscaler
from slicewright.lab.standins.devices import DeviceDrivers
from slicewright.lab.standins.disks import DiskDriver
from slicewright.lab.standins.kube import NODES, PODS, Kube, log
from slicewright.lab.standins.kubelet import Kubelet
from slicewright.lab.standins.logs import serve_logs
from slicewright.lab.standins.nodes import NodeKeeper
from slicewright.lab.standins.slices import SliceController
from slicewright.lab.standins.tunnel import open_tunnel


async def run(lab: LabDir, pod_seconds: float) -> None:
    async with asyncio.TaskGroup() as tasks:
        kube = Kube(Connection.load(lab.kubeconfig), tasks)
        autoscaler = Autoscaler(kube, lab)
        Kubelet(kube, lab, autoscaler.fleet, pod_seconds)
        NodeKeeper(kube, autoscaler.fleet)
        SliceController(kube)
        DiskDriver(kube, lab)
        DeviceDrivers(kube)
        tasks.create_task(_serve_google(lab, autoscaler))
        logs = await serve_logs(kube, lab)
        tunnel = await open_tunnel()
        for collection in (NODES, PODS):
            await kube.watch(collection).listed.wait()
        log.info(READY)
        try:
            await tunnel.serve_forever()
        finally:
            await logs.cleanup()


async def _serve_google(lab: LabDir, autoscaler: Autoscaler) -> None:
    # Google's libraries take seconds to load, so they are imported only when the lab needs them.
    while not lab.google_wanted.exists():  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    google = await asyncio.to_thread(importlib.import_module, "slicewright.lab.google")

    def error(api: str) -> str | None:
        name: str | None = read_json(lab.faults).get("google", {}).get(api)
        return name

    await google.serve(autoscaler.fleet, error, lab.port("gke"), lab.port("compute"))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    uvloop.run(run(LabDir(Path(sys.argv[1])), float(sys.argv[2])))
