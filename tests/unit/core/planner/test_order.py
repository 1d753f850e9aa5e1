"""The order in which queued jobs start."""

import pytest

from slicewright.core.planner.order import queue_order
from slicewright.util.times import stamp
from slicewright.views.job import read_summary

ONE_HOST = {"slices": 1, "hostsPerSlice": 1, "chipsPerHost": 4}


def job(name, queued=(0,), created=0, priority="", **status):
    attempts = [{"queuedAt": stamp(at)} for at in queued]
    return read_summary(
        {
            "metadata": {"name": name, "creationTimestamp": stamp(created)},
            "spec": {"priority": priority},
            "status": {"phase": "Queued", "resolved": ONE_HOST, "attempts": attempts} | status,
        }
    )


CASES = {
    "the longest wait comes first": ([job("a", [9]), job("b", [5], created=4)], "ba"),
    "priority outweighs the wait": ([job("a", priority="low"), job("b", [5]), job("c", [9], priority="high")], "cba"),
    "an unknown class counts as none": ([job("a", [5], priority="x"), job("b"), job("c", [9])], "bac"),
    "only the latest attempt counts": ([job("a", [1, 9]), job("b", [5])], "ba"),
    "the older job wins a tie": ([job("a", [5], created=2), job("b", [5], created=1)], "ba"),
    "jobs that are in no queue are left out": ([job("a", phase="Running"), job("b", resolved=None), job("c")], "c"),
}


@pytest.mark.parametrize(("jobs", "expected"), CASES.values(), ids=list(CASES))
def test_queue_order(jobs, expected):
    for order in (jobs, jobs[::-1]):
        assert "".join(each.name for each in queue_order(order, {"high": 10, "low": -10})) == expected
