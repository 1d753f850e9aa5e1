"""Draws docs/images/terminal.svg from what the commands print on a lab."""

import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

PICTURE = Path(__file__).parent.parent / "docs/images/terminal.svg"
FLEET = """\
pools:
  - {name: v6e-2x2, machineType: ct6e-standard-4t, topology: 2x2, nodes: 1, autoscaling: {min: 1, max: 4}}
  - {name: v6e-4x4, machineType: ct6e-standard-4t, topology: 4x4, count: 4}
  - {name: a3-mega, machineType: a3-megagpu-8g, nodes: 4}
"""
BEFORE = (
    "lab break-node v6e-4x4-3-n0 --dir {lab}",
    "submit pretrain -a v6e-16 --slices 2 --image train:v3",
    "submit eval -a h100-mega-80gb-8 --image eval:v1",
    "wait pretrain eval --for running --timeout 2m",
)
SHOWN = (
    "submit train -a v6e-16 --slices 2 --image train:v3 -- python a.py",
    "list",
    "describe train",
    "capacity",
)


def slicewright(command: str, lab: Path) -> str:
    env = os.environ | {"KUBECONFIG": str(lab / "kubeconfig"), "FORCE_COLOR": "1", "NO_COLOR": "", "COLUMNS": "80"}
    words = [sys.executable, "-m", "slicewright", *shlex.split(command.format(lab=shlex.quote(str(lab))))]
    return subprocess.run(words, env=env | {"TERM": "xterm"}, stdout=subprocess.PIPE, text=True, check=True).stdout


def draw(lab: Path) -> str:
    console = Console(record=True, width=80, file=io.StringIO(), force_terminal=True)
    for command in BEFORE:
        slicewright(command, lab)
    for command in SHOWN:
        console.print(Text.assemble(("$ ", "green"), (f"slicewright {command}", "bold")))
        console.print(Text.from_ansi(slicewright(command, lab).rstrip() + "\n" * (command != SHOWN[-1])))
        slicewright("wait train --for queued --timeout 2m", lab)
    svg = console.export_svg(title="slicewright", theme=MONOKAI, unique_id="terminal")
    # The picture must load nothing from the web.
    return re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = Path(folder) / "lab"
        lab.with_name("fleet.yaml").write_text(FLEET)
        slicewright(f"lab up --dir {{lab}} --fleet {shlex.quote(folder)}/fleet.yaml --gke --pod-seconds 0", lab)
        try:
            svg = draw(lab)
        finally:
            slicewright("lab down --dir {lab}", lab)
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_text("".join(f"{line.rstrip()}\n" for line in svg.splitlines() if line.strip()))


if __name__ == "__main__":
    main()
