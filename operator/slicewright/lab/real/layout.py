"""The real nodes of a lab, and where each keeps its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from slicewright.lab.api import Object
from slicewright.lab.fleet import Pool
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import RESOURCES, build_node, condition_taints, node_name
from slicewright.lab.provision import current_fleet

type Flag = Literal["reject-pods", "runtime-down", "unplugged"]


@dataclass(frozen=True, kw_only=True)
class RealNode:
    lab: LabDir
    pool: Pool
    index: int
    number: int
    """Nodes are numbered from 1 across all pools. The number decides the node's addresses."""

    @property
    def name(self) -> str:
        return node_name(self.pool, self.index)

    @property
    def manifest(self) -> Object:
        return build_node(self.pool, self.index)

    @property
    def root(self) -> Path:
        return self._folder / "root"

    @property
    def disk(self) -> Path:
        """The disk is mounted only inside the sandbox, and survives a reboot."""
        return self._folder / "disk"

    def is_serving(self, node: Object) -> bool:
        """Returns whether the Node is healthy and has all its chips."""
        hardware = self.pool.hardware
        chips = int(node["status"].get("allocatable", {}).get(RESOURCES.get(hardware.kind), 0))
        return not condition_taints(node) and chips == hardware.chips

    def flag(self, name: Flag) -> Path:
        """Returns the path of the file whose existence gives the node this fault."""
        return self._folder / name

    @property
    def _folder(self) -> Path:
        return self.lab.run / "real" / self.name


def real_nodes(lab: LabDir) -> dict[str, RealNode]:
    hosts = [(pool, index) for pool in current_fleet(lab).real_pools() for index in range(pool.initial_nodes)]
    nodes = [RealNode(lab=lab, pool=pool, index=index, number=number) for number, (pool, index) in enumerate(hosts, 1)]
    return {node.name: node for node in nodes}
