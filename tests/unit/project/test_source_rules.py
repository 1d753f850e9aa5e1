"""Rules for the source that import contracts cannot express."""

import ast
from pathlib import Path

import pytest

import slicewright

SOURCE = Path(slicewright.__file__).parent
PURE_PACKAGES = ("diagnostics", "core", "views", "catalog", "api", "util")
IMPURE = {"open", "builtins.open", "io.open", "datetime.datetime.now", "datetime.datetime.today", "datetime.date.today"}


def imports(tree):
    """Yields the local and the full name of everything that a module imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((each.asname or each.name, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from ((each.asname or each.name, f"{module}.{each.name}") for each in node.names)


def full_names(tree):
    """Yields every name that a module reads, with imports resolved. A function that is only passed on counts too."""
    known = dict(imports(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            first, dot, rest = ast.unparse(node).partition(".")
            yield known.get(first, first) + dot + rest


def impure_calls(tree):
    methods = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    opened = {"open" for each in methods if isinstance(each, ast.Attribute) and each.attr == "open"}
    return IMPURE.intersection(full_names(tree)) | opened


def private_kopf(tree):
    names = {*(full for _, full in imports(tree)), *full_names(tree)}
    private = (name for name in names if any(part[:1] == "_" and part[-2:] != "__" for part in name.split(".")))
    return {name for name in private if name.startswith("kopf.")}


def breaches(rule, folder):
    paths = sorted(folder.rglob("*.py"))
    assert paths
    return {str(path.relative_to(SOURCE)): found for path in paths if (found := rule(ast.parse(path.read_text())))}


@pytest.mark.parametrize("package", PURE_PACKAGES)
def test_decisions_read_no_clock_and_no_file(package):
    assert breaches(impure_calls, SOURCE / package) == {}


def test_no_private_part_of_kopf_is_used():
    assert breaches(private_kopf, SOURCE) == {}


EXAMPLES = {
    "from datetime import datetime; datetime.now(UTC)": True,
    "import datetime as dt; dt.datetime.today()": True,
    "from datetime import datetime as clock; field(default_factory=clock.now)": True,
    "open('file')": True,
    "Path('file').open()": True,
    "from datetime import datetime; datetime.fromtimestamp(builder.now, builder.open)": False,
    "import kopf._core.reactor": True,
    "from kopf._cogs.structs import bodies": True,
    "from kopf import _core": True,
    "import kopf; kopf._core.reactor": True,
    "import kopf; from kopf.testing import KopfRunner; kopf.on.startup(kopf.__version__)": False,
}


@pytest.mark.parametrize(("source", "breaks_a_rule"), EXAMPLES.items())
def test_the_rules_recognise_each_spelling(source, breaks_a_rule):
    tree = ast.parse(source)
    assert bool(impure_calls(tree) or private_kopf(tree)) == breaks_a_rule
