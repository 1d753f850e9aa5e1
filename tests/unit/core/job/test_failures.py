"""Whose fault it is, from the pods alone."""

import pytest

from slicewright.core.job.failures import failure_cause
from slicewright.views.nodes import Node
from slicewright.views.pods import Exit, Pod

NODES = {name: Node(name=name, labels={}, allocatable={}, ready=name == "up") for name in ("up", "down")}


def pod(name, code=None, **fields):
    ended = {} if code is None else {"phase": "Failed", "exit": Exit(container="main", code=code)}
    return Pod(**{"name": name, "node": "up"} | ended | fields)


CASES = {
    "nothing has ended": ([pod("a"), pod("b", node="down"), pod("c", phase="Succeeded")], None),
    "an exit code": ([pod("a", 1, failed_version=5), pod("b")], ("ContainerFailed", "a")),
    "peers deleted after it": (
        [pod("a", 143, deleted=1, deleted_version=6, failed_version=7), pod("b", 1, failed_version=5)],
        ("ContainerFailed", "b"),
    ),
    "a deletion before it": (
        [pod("a", 143, deleted=1, deleted_version=4, failed_version=7), pod("b", 1, failed_version=5)],
        ("PodDeleted", "a"),
    ),
    "a deletion in unknown order": ([pod("a", deleted=1), pod("b", 1, failed_version=5)], ("ContainerFailed", "b")),
    "a failed pod that was deleted later": (
        [pod("a", 2, failed_version=3, deleted=1, deleted_version=9)],
        ("ContainerFailed", "a"),
    ),
    "an eviction outweighs exit codes": ([pod("a", 1), pod("b", disruption="EvictionByEvictionAPI")], ("Evicted", "b")),
    "a silent node outweighs them": ([pod("a", 1), pod("b", node="down")], ("NodeLost", "b")),
    "so does a deleted one": ([pod("a", 1), pod("b", node="gone")], ("NodeLost", "b")),
    "but not after its pod had finished": (
        [pod("a", 1), pod("b", node="gone", phase="Succeeded")],
        ("ContainerFailed", "a"),
    ),
    "a kubelet's rejection": ([pod("a", phase="Failed", reason="OutOfcpu")], ("PodRejected", "a")),
    "an eviction for the pod's own disk use": ([pod("a", 137, reason="Evicted")], ("ContainerFailed", "a")),
    "a clean exit when told to stop": (
        [pod("a", phase="Succeeded", interrupted=True, deleted=1, deleted_version=2)],
        ("PodDeleted", "a"),
    ),
}


@pytest.mark.parametrize(("pods", "expected"), CASES.values(), ids=list(CASES))
def test_verdict(pods, expected):
    for order in (pods, pods[::-1]):
        verdict = failure_cause(order, NODES, spot=False)
        assert (verdict and (verdict.reason, verdict.pod.name)) == expected
        assert not verdict or verdict.disruption == (verdict.reason != "ContainerFailed")
