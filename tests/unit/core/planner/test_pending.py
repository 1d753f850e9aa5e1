"""The jobs that wait for each offering, and those that a change concerns."""

import pytest

from slicewright.core.planner.pending import PendingQueue, QueueEntry

ON_X, ON_Y, ON_X_OR_Y = QueueEntry("x", 4), QueueEntry("y", 4), QueueEntry("x", 4, ("y",))
# The updates, then each offering's queue and the jobs that the last update returns.
CASES = {
    "jobs wait in the order of joining": ([("b", ON_X), ("a", ON_X)], {"x": ["b", "a"]}, []),
    "a changed entry keeps its place": ([("a", ON_X), ("b", ON_X), ("a", ON_X_OR_Y)], {"x": ["a", "b"]}, []),
    "a job that moves joins at the back": ([("a", ON_X), ("b", ON_Y), ("a", ON_Y)], {"y": ["b", "a"]}, []),
    "a job that never waited may leave": ([("a", None)], {}, []),
    "a queue that empties invites those that could move there": (
        [("a", ON_X_OR_Y), ("b", ON_X), ("c", ON_Y), ("c", None)],
        {"x": ["a", "b"]},
        ["a"],
    ),
    "a queue that only shrinks invites nobody": (
        [("a", ON_X_OR_Y), ("b", ON_Y), ("c", ON_Y), ("c", None)],
        {"x": ["a"], "y": ["b"]},
        [],
    ),
    "a job that lost its alternative is not invited": (
        [("a", ON_X_OR_Y), ("a", ON_X), ("c", ON_Y), ("c", None)],
        {"x": ["a"]},
        [],
    ),
    "nor is one that has left": ([("a", ON_X_OR_Y), ("a", None), ("c", ON_Y), ("c", None)], {}, []),
}


@pytest.mark.parametrize(("updates", "queues", "invited"), CASES.values(), ids=list(CASES))
def test_updates(updates, queues, invited):
    pending = PendingQueue()
    results = [pending.update(key, entry) for key, entry in updates]
    assert ({name: list(keys) for name, keys in pending.by_offering.items()}, results[-1]) == (queues, invited)
    for key, entry in dict(updates).items():
        assert pending.offering_of(key) == (entry.offering if entry else "")


AFFECTED = {
    "every job of a short queue": (20, "x", 20),
    "no job of a long queue": (21, "x", 0),
    "the first few that could move to idle hardware": (30, "y", 20),
    "nobody for other hardware": (5, "z", 0),
}


@pytest.mark.parametrize(("waiting", "offering", "affected"), AFFECTED.values(), ids=list(AFFECTED))
def test_the_jobs_that_free_hardware_concerns(waiting, offering, affected):
    pending = PendingQueue()
    for number in range(waiting):
        pending.update(str(number), ON_X_OR_Y)
    assert pending.affected_by(offering) == [str(number) for number in range(affected)]
