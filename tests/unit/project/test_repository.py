"""What must hold of the repository itself."""

import json
import re
import subprocess
import sys

import pytest

from slicewright.api.crd import crds
from slicewright.api.reasons import Reason
from tools.generate import ROOT, generated

FILES = {path: text for path, text in generated().items() if path.parent.name in ("crds", "docs")}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_generated_files_are_fresh(path):
    assert path.read_text() == FILES[path], "run `make generate`"


@pytest.mark.parametrize("crd", crds(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_a_crd_fits_a_client_side_apply_and_describes_every_field(crd):
    assert len(json.dumps(crd)) < 256 * 1024

    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            yield from [f"{path}.{name}"] * ("description" not in field)
            yield from undescribed(field, f"{path}.{name}")

    root = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert [path for part in ("spec", "status") for path in undescribed(root[part], part)] == []


def test_the_source_root_does_not_shadow_pythons_operator_module():
    assert not (ROOT / "operator/__init__.py").exists()


def test_the_page_of_reasons_lists_each_one_with_a_remedy():
    rows = re.findall(r"^\| `(\w+)` \|(.+)\|(.+)\|$", (ROOT / "docs/reasons.md").read_text(), re.MULTILINE)
    assert {name for name, meaning, remedy in rows if meaning.strip() and remedy.strip()} == set(Reason)


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_wheel_runs_away_from_the_checkout_and_has_the_labs_files(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path, ROOT], check=True)
    program = (
        "from slicewright import cli; from slicewright.lab import addons, fleet;"
        "print(addons.RBAC, addons.RBAC.exists(), fleet.DEFAULT_FLEET.exists()); cli.main(['accelerators', 'v6e-16'])"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.startswith(f"{tmp_path}/slicewright/lab/rbac.yaml True True")
    assert "ct6e-standard-4t" in output
