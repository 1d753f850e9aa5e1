"""The paths of a lab's files. The lab's processes communicate through these files and the API server."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs


def default_dir() -> Path:
    return platformdirs.user_state_path("slicewright") / "lab"


def write_atomically(path: Path, text: str) -> None:
    """Replaces the file in one step, as other processes may read it at any time. It is private, as it may hold keys."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
    os.replace(file.name, path)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except FileNotFoundError:
        return {}


@dataclass(frozen=True)
class LabDir:
    root: Path

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def operator_kubeconfig(self) -> Path:
        return self.root / "operator.kubeconfig"

    @property
    def node_kubeconfig(self) -> Path:
        """This kubeconfig names the API server by the address at which real nodes reach it."""
        return self.run / "node.kubeconfig"

    @property
    def kubectl(self) -> Path:
        return self.root / "bin" / "kubectl"

    @property
    def fleet(self) -> Path:
        """This is the running lab's own copy of the fleet file, which the stand-ins read again when it changes."""
        return self.run / "fleet.yaml"

    @property
    def disks(self) -> Path:
        """This folder holds what pods on real nodes have written to their volumes."""
        return self.run / "disks"

    @property
    def faults(self) -> Path:
        return self.run / "faults.json"

    @property
    def google_wanted(self) -> Path:
        return self.run / "google-wanted"

    @property
    def ports(self) -> Path:
        return self.run / "ports.json"

    @property
    def run(self) -> Path:
        """This folder holds keys, configuration and etcd's data. Every start creates it anew."""
        return self.root / ".run"

    @property
    def lock(self) -> Path:
        return self.root / ".lock"

    @property
    def supervisor(self) -> Path:
        return self.root / ".supervisor.json"

    def log(self, program: str) -> Path:
        return self.root / "logs" / f"{program}.log"

    def tail(self, program: str, lines: int = 15) -> str:
        try:
            return "\n".join(self.log(program).read_text(encoding="utf-8", errors="replace").splitlines()[-lines:])
        except FileNotFoundError:
            return ""

    def port(self, name: str) -> int:
        return int(read_json(self.ports)[name])
