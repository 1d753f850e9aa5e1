"""What `slicewright lab` says when it cannot go on. None of this starts a lab."""

import importlib.util
from pathlib import Path

import pytest
from click.testing import CliRunner

from slicewright.cli.lab import lab
from slicewright.lab.api import Connection


def error(*args: str | Path) -> str:
    result = CliRunner().invoke(lab, [str(arg) for arg in args], catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr


def test_a_missing_extra_has_a_one_line_remedy(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert error("up") == "Error: The lab needs more packages: pip install 'slicewright[lab]'\n"


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Cannot read the fleet file"), (b"pools: [", "not YAML"), (b"- a", "not valid")]
)
def test_a_bad_fleet_file_starts_nothing(tmp_path: Path, content: bytes | None, message: str) -> None:
    if content:
        (tmp_path / "fleet.yaml").write_bytes(content)
    assert message in error("up", "--dir", tmp_path / "lab", "--fleet", tmp_path / "fleet.yaml")
    assert not (tmp_path / "lab").exists()


def test_somebody_elses_kubeconfig_is_not_overwritten(tmp_path: Path) -> None:
    (tmp_path / "kubeconfig").write_text("mine")
    assert "is not a lab's" in error("up", "--dir", tmp_path)
    assert (tmp_path / "kubeconfig").read_text() == "mine"


def test_a_fault_needs_a_lab(tmp_path: Path) -> None:
    assert "No lab is up" in error("break-node", "a", "--dir", tmp_path)
    (tmp_path / "kubeconfig").write_text(Connection("https://localhost:9", "", "").kubeconfig())
    assert "is not a lab" in error("break-node", "a", "--dir", tmp_path)
