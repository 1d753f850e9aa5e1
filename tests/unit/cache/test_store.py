"""A store that watches, listings and replies feed in any order."""

import random

import pytest

from slicewright.api import kinds
from slicewright.cache.store import Store
from slicewright.views.watched import DamagedObject, WatchedKind


def read(obj):
    if obj["value"] == "damaged":
        raise DamagedObject("its value is damaged")
    return None if obj["value"] == "skipped" else int(obj["value"])


def thing(version, value=None, name="a"):
    metadata = {"namespace": "team", "name": name, "uid": "uid", "resourceVersion": str(version)}
    return {"metadata": metadata, "value": version if value is None else value}


def new_store():
    """Returns a store, and the list of what its listeners are told."""
    store, told = Store(WatchedKind(kinds.CONFIG_MAP, read)), []
    store.listeners.append(lambda _key, old, new: told.append((old, new)))
    store.unreadable_listeners.append(lambda _old, new: told.append("unreadable" if new else "cleared"))
    return store, told


DAMAGED = thing(2, "damaged")
CASES = {
    "a newer version replaces an older one": ([("put", thing(1)), ("put", thing(2))], 2, [(None, 1), (1, 2)]),
    "versions are compared as numbers": ([("put", thing(10)), ("put", thing(9))], 10, [(None, 10)]),
    "an unchanged view tells nobody": ([("put", thing(1)), ("put", thing(2, 1))], 1, [(None, 1)]),
    "an object that is now skipped goes": (
        [("put", thing(1)), ("put", thing(2, "skipped"))],
        None,
        [(None, 1), (1, None)],
    ),
    "a deletion shows the final state first": (
        [("put", thing(1)), ("delete", thing(2))],
        None,
        [(None, 1), (1, 2), (2, None)],
    ),
    "a late reply does not revive a deleted object": ([("drop", "team/a", 5), ("put", thing(4))], None, []),
    "a name can be used again": ([("drop", "team/a", 5), ("put", thing(6))], 6, [(None, 6)]),
    "a late deletion spares the successor": ([("put", thing(6)), ("drop", "team/a", 5)], 6, [(None, 6)]),
    "a derived view outranks older copies": ([("set", "team/a", 7, 3), ("put", thing(2))], 7, [(None, 7)]),
    "an old derived view is ignored": ([("put", thing(4)), ("set", "team/a", 7, 3)], 4, [(None, 4)]),
    "an unreadable object has no view": ([("put", DAMAGED)], None, ["unreadable"]),
    "or keeps its last one": ([("put", thing(1)), ("put", DAMAGED)], 1, [(None, 1), "unreadable"]),
    "the same damage is told once": ([("put", DAMAGED), ("put", thing(3, "damaged"))], None, ["unreadable"]),
    "a repair gives the view before it clears the note": (
        [("put", DAMAGED), ("put", thing(3))],
        3,
        ["unreadable", (None, 3), "cleared"],
    ),
    "an older copy is no repair": ([("put", DAMAGED), ("put", thing(1))], None, ["unreadable"]),
    "a deletion clears the note": (
        [("put", DAMAGED), ("delete", thing(3, "damaged"))],
        None,
        ["unreadable", "cleared"],
    ),
    "so does a kind that is no longer served": (
        [("put", thing(1)), ("put", DAMAGED), ("set_listed", False)],
        None,
        [(None, 1), "unreadable", (1, None), "cleared"],
    ),
}


@pytest.mark.parametrize(("calls", "view", "expected"), CASES.values(), ids=list(CASES))
def test_what_a_store_holds_and_tells(calls, view, expected):
    store, told = new_store()
    for method, *args in calls:
        getattr(store, method)(*args)
    assert (store.views.get("team/a"), told) == (view, expected)
    assert bool(store.unreadable) == (expected[-1:] == ["unreadable"])


PROBLEMS = {
    "a reader's own words": (DAMAGED, "its value is damaged"),
    "a missing field": ({"metadata": DAMAGED["metadata"]}, "it lacks the field 'value'"),
    "an error that quotes the object": (thing(2, "a password"), "a field has an unexpected form (ValueError)"),
}


@pytest.mark.parametrize(("obj", "problem"), PROBLEMS.values(), ids=list(PROBLEMS))
def test_an_unreadable_object_is_described_and_the_rest_of_its_listing_is_read(obj, problem):
    store, _ = new_store()
    assert store.put_all([obj, thing(1, name="b")]) == ["team/a", "team/b"]
    assert store.views == {"team/b": 1}
    message = f"The ConfigMap team/a cannot be read: {problem}. Repair it or delete it."
    assert store.unreadable["team/a"].message == message


def test_a_sweep_drops_only_what_the_listing_should_have_held():
    store, _ = new_store()
    store.put_all([thing(1, name="listed"), thing(2, name="gone"), thing(3, name="other"), thing(9, name="newer")])
    store.sweep(["team/listed", "team/gone", "team/newer"], ["team/listed"], 5)
    assert list(store.views) == ["team/listed", "team/other", "team/newer"]


def test_listeners_hear_when_a_kind_comes_and_goes():
    store, told = new_store()
    store.listed_listeners.append(lambda: told.append(store.listed))
    for listed in (False, False, True, True, False):
        store.set_listed(listed)
    assert told == [False, True, False]


def test_only_the_latest_deletions_are_remembered():
    store, _ = new_store()
    for number in range(3000):
        store.drop(f"team/{number}", 5)
    assert (store.is_news("team/0", 4), store.is_news("team/2999", 4)) == (True, False)


@pytest.mark.parametrize("seed", range(5))
def test_the_newest_version_wins_in_any_order(seed):
    chance = random.Random(seed)
    for _ in range(50):
        history = [(chance.choice(["put", "put", "delete"]), thing(version)) for version in range(1, 7)]
        store, _ = new_store()
        for method, obj in chance.sample(history * 2, 12):
            getattr(store, method)(obj)
        assert store.views == ({"team/a": 6} if history[-1][0] == "put" else {})
