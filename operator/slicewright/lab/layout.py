"""Where a lab keeps its files. Its processes talk to each other through these and the API server."""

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
    """Other processes re-read these files at any moment. They are private, since some hold keys."""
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
        """Names the API server by the address that it has for real nodes."""
        return self.run / "node.kubeconfig"

    @property
    def kubectl(self) -> Path:
        return self.root / "bin" / "kubectl"

    @property
    def fleet(self) -> Path:
        """The running lab's own copy, which the stand-ins re-read when it changes."""
        return self.run / "fleet.yaml"

    @property
    def disks(self) -> Path:
        """What pods on real nodes have written to their volumes."""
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
        """Keys, configuration and etcd's data: made anew by each start."""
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
