"""Fixtures that put a test on a real control plane. docs/lab.md describes them."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

from slicewright.lab.layout import LabDir
from slicewright.lab.plane import ControlPlane, Options
from tests.support.cluster import Cluster
from tests.support.operator import Operator


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[LabDir, Operator]]:
    """One for each pytest process, unless SLICEWRIGHT_TEST_LAB names a lab that is up."""
    with ExitStack() as stack:
        if folder := os.environ.get("SLICEWRIGHT_TEST_LAB"):
            lab = LabDir(Path(folder).resolve())
            # Each test empties the lab, so runs take turns.
            stack.enter_context(FileLock(lab.root / ".tests.lock"))
        else:
            lab = LabDir(tmp_path_factory.mktemp("lab"))
            plane = ControlPlane(lab, Options())
            plane.start()
            stack.callback(plane.stop)
        operator = Operator(lab)
        stack.callback(operator.close)
        if folder:
            Cluster(lab, operator).reset()
        yield lab, operator


@pytest.fixture
def cluster(shared_lab: tuple[LabDir, Operator], request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A fresh namespace on a lab without nodes, with the operator running."""
    cluster = Cluster(*shared_lab)
    try:
        marker = request.node.get_closest_marker("operator")
        if marker or not cluster.operator.running:
            cluster.operator.start(*(marker.args if marker else ()))
        cluster.proxy.forget()
        yield cluster
    finally:
        cluster.reset()


@pytest.fixture
def bare_cluster(shared_lab: tuple[LabDir, Operator]) -> Iterator[Cluster]:
    """The same with no operator, until the test starts one."""
    cluster = Cluster(*shared_lab)
    cluster.operator.kill()
    yield cluster
    cluster.reset()


@pytest.fixture
def private_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Cluster]]:
    """Starts a lab for this test alone, with the fields of `Options`. That takes seconds, so use it sparingly."""
    with ExitStack() as stack:

        def start(*, operator: bool = True, **options: Any) -> Cluster:
            plane = ControlPlane(LabDir(tmp_path_factory.mktemp("private-lab")), Options(**options))
            plane.start()
            stack.callback(plane.stop)
            cluster = Cluster(plane.dir, Operator(plane.dir), plane)
            stack.callback(cluster.operator.close)
            stack.callback(cluster.close_operators)
            if operator:
                cluster.operator.start()
            return cluster

        yield start


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    config.addinivalue_line("markers", "local_lab: needs the local back end, so `make test-kind` leaves it out")
    for item in items:
        if "private_lab" in getattr(item, "fixturenames", ()) or item.path.match("lab/test_lifecycle.py"):
            item.add_marker("local_lab")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when == "call" and "--- operator (" not in report.longreprtext:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Cluster):
                report.sections.append((f"The lab in {value.lab.root}", value.report()))
    return report
