"""Runs the stand-ins: `python -m slicewright.lab.standins DIR POD_SECONDS`."""

from __future__ import annotations

import asyncio
import logging
import sys
from pathlib import Path

import uvloop

from slicewright.lab.api import Connection
from slicewright.lab.layout import LabDir
from slicewright.lab.standins import READY
from slicewright.lab.standins.kube import NODES, PODS, Kube, log
from slicewright.lab.standins.kubelet import Kubelet
from slicewright.lab.standins.slices import SliceController


async def run(lab: LabDir, pod_seconds: float) -> None:
    async with asyncio.TaskGroup() as tasks:
        kube = Kube(Connection.load(lab.kubeconfig), tasks)
        Kubelet(kube, lab, pod_seconds)
        SliceController(kube)
        for collection in (NODES, PODS):
            await kube.watch(collection).listed.wait()
        log.info(READY)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    uvloop.run(run(LabDir(Path(sys.argv[1])), float(sys.argv[2])))
