"""One lab with real nodes, for all tests in this folder."""

import pytest

from slicewright.lab.fleet import Fleet, with_real_slices
from tests.support.real import cluster_on, real_lab


@pytest.fixture(scope="package")
def lab_with_operator(tmp_path_factory):
    with real_lab(tmp_path_factory.mktemp("real-lab"), with_real_slices(Fleet(), 1)) as started:
        yield started


@pytest.fixture
def cluster(lab_with_operator):
    """A fresh namespace beside the pool `real`, a v6e 2x4 slice, with the operator running."""
    with cluster_on(*lab_with_operator) as cluster:
        yield cluster
