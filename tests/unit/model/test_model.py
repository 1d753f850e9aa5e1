"""The life cycle against the truth, under random faults, edits and gaps of the operator."""

from collections import Counter

import pytest

from slicewright.views import job
from tests.support.cluster import SOAK
from tests.unit.model.mutants import MUTANTS, mutate
from tests.unit.model.world import World

SEEDS = range(10_000 if SOAK else 120)


def live(seed, *faults):
    world = World(seed, faults)
    try:
        return world.live()
    except AssertionError as error:
        error.add_note("\n".join([f"Seed {seed}:", *world.log]))
        raise


@pytest.mark.soak
def test_no_false_success_no_false_blame_no_second_run_no_overlap_and_every_job_ends():
    reasons = Counter(live(seed).job["status"]["reason"] for seed in SEEDS)
    print(dict(reasons))
    assert reasons["Completed"] > len(SEEDS) * 0.7
    assert reasons["ContainerFailed"]
    assert reasons["OutcomeUnknown"] < len(SEEDS) * 0.05


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=list(MUTANTS))
def test_the_model_notices_when_a_fix_is_taken_out(mutant, monkeypatch):
    """Only the mutant's own faults are drawn, so that it is found in a moment."""
    with monkeypatch.context() as patch:
        for function, old, new in mutant.changes:
            patch.setattr(function, "__code__", mutate(function, old, new))
        job._parse.cache_clear()
        for seed in range(300):
            try:
                live(seed, *mutant.faults)
            except AssertionError as error:
                if mutant.symptom in str(error):
                    break
        else:
            pytest.fail(f"No seed shows: {mutant.symptom}")
    job._parse.cache_clear()
    live(seed, *mutant.faults)
