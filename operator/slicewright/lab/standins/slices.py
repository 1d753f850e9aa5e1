"""Stands in for GKE's slice controller: its AdmissionChecks are active, and every slice forms at once."""

from slicewright.lab.api import Object, condition
from slicewright.lab.nodes import now
from slicewright.lab.provision import SLICE_CONTROLLER
from slicewright.lab.standins.kube import Kube, Worker

_CHECKS = "/apis/kueue.x-k8s.io/v1beta2/admissionchecks"
_WORKLOADS = "/apis/kueue.x-k8s.io/v1beta2/workloads"


class SliceController:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._checks = kube.watch(_CHECKS)
        self._workloads: Worker | None = None
        Worker(kube, self._checks, self._activate)

    async def _activate(self, check: Object) -> None:
        if check["spec"]["controllerName"] != SLICE_CONTROLLER:
            return
        # Workloads are many, so a lab without such a check does not watch them.
        self._workloads = self._workloads or Worker(self._kube, self._kube.watch(_WORKLOADS), self._pass)
        self._workloads.wake_all()
        if condition(check, "Active").get("status") != "True":
            active = {"type": "Active", "status": "True", "reason": "Active", "message": "The check is active"}
            await self._kube.write_status(_CHECKS, check, {"conditions": [active | {"lastTransitionTime": now()}]})

    async def _pass(self, workload: Object) -> None:
        if condition(workload, "QuotaReserved").get("status") != "True":
            return
        if condition(workload, "Evicted").get("status") == "True":
            return
        ours = {
            name for name, check in self._checks.objects.items() if check["spec"]["controllerName"] == SLICE_CONTROLLER
        }
        states = workload["status"].get("admissionChecks", [])
        ready = {"state": "Ready", "message": "The slices are active", "lastTransitionTime": now()}
        passed = [each | ready if each["name"] in ours and each["state"] == "Pending" else each for each in states]
        if passed != states:
            await self._kube.write_status(_WORKLOADS, workload, {"admissionChecks": passed})
