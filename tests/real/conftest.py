"""One lab with real nodes, for all tests in this folder."""

from contextlib import ExitStack

import pytest

from slicewright.lab.fleet import Fleet, with_real_slices
from slicewright.lab.layout import LabDir
from slicewright.lab.plane import ControlPlane, Options
from tests.support.cluster import Cluster
from tests.support.operator import Operator


@pytest.fixture(scope="package")
def real_lab(tmp_path_factory):
    with ExitStack() as stack:
        plane = ControlPlane(LabDir(tmp_path_factory.mktemp("real-lab")), Options(fleet=with_real_slices(Fleet(), 1)))
        plane.start()
        stack.callback(plane.stop)
        operator = Operator(plane.dir)
        stack.callback(operator.close)
        yield plane.dir, operator


@pytest.fixture
def cluster(real_lab):
    """A fresh namespace beside the pool `real`, a v6e 2x4 slice, with the operator running."""
    cluster = Cluster(*real_lab)
    try:
        if not cluster.operator.running:
            cluster.operator.start()
        yield cluster
    finally:
        cluster.reset()
