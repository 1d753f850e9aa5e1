"""Cubes of 4x4x4 TPU chips, which GKE's slice controller joins into larger slices."""

from collections.abc import Mapping
from typing import override

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.hardware import show_shape
from slicewright.core.inventory.supplies.fixed import FixedSupply
from slicewright.core.model.request import HardwareRequest
from slicewright.core.model.supply import Candidate, RequiredCheck, Supply
from slicewright.views.kueue import Check

_CUBE = (4, 4, 4)


def slice_check(checks: Mapping[str, Check]) -> Check | None:
    """Returns the AdmissionCheck of GKE's slice controller, whatever its name. An active one is preferred."""
    found = (check for check in checks.values() if check.controller == labels.SLICE_CONTROLLER and not check.deleting)
    return min(found, key=lambda check: (not check.active, check.name), default=None)


class CubeSupply(FixedSupply):
    required_level = labels.BLOCK
    unit_name = "cube"
    size_name = "cubes"
    _unit_shape = _CUBE

    @override
    def _whole_slices(self, request: HardwareRequest) -> dict[str, str]:
        joined = request.shape or catalog.default_shape(self.offering.accelerator, request.named.chips) or _CUBE
        return {show_shape(joined): labels.CUBE} if all(side % 4 == 0 for side in joined) else {}

    @override
    def is_capped_by(self, candidate: Candidate, topology_labels: Mapping[str, str]) -> bool:
        other_shape = topology_labels.get(labels.TOPOLOGY, candidate.topology) != candidate.topology
        return other_shape or super().is_capped_by(candidate, topology_labels)

    @override
    def labels_missing_from(self, other: Supply) -> set[str]:
        return super().labels_missing_from(other) if isinstance(other, CubeSupply) else {labels.CUBE}

    @override
    def admission_check(self, checks: Mapping[str, Check]) -> RequiredCheck | None:
        check = slice_check(checks)
        return RequiredCheck(check.name, check.active, "GKE's slice controller") if check else None
