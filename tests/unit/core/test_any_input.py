"""Whatever the CRD accepts gets a JobSet or a clear reason, and never an exception."""

import json
import tracemalloc
from functools import reduce

import pytest
from hypothesis import given, settings

from slicewright.api.reasons import Reason
from tests.support.objects import A3_HIGH, CPU, V6E_2X2, V6E_4X4
from tests.support.snapshots import cache_of, first_step
from tests.support.specs import specs

WORLD = cache_of(V6E_2X2, V6E_4X4, A3_HIGH | {"nodes": 2}, CPU)


@settings(max_examples=1000)
@given(specs())
def test_every_spec_is_launched_or_explained(spec):
    step = first_step(WORLD, **spec)
    if step.launch:
        json.dumps(step.launch[-1].body)
    else:
        assert step.status.reason in set(Reason)
        assert 10 < len(step.status.message) < 2500
        assert step.status.message.isprintable() or not step.status.message.isascii()


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), {})


PAST_THE_LIMITS = {
    "nesting": ({"podTemplate": nested(5000)}, "InvalidSpec", "32 levels"),
    "size": ({"args": ["x" * 1_400_000]}, "InvalidSpec", "512 KiB"),
    "hosts": ({"accelerator": "v5p-8192", "slices": 1024}, "InvalidSpec", "65536"),
    "chips in a name": ({"accelerator": "tpu7x-" + "8" * 57}, "UnknownAccelerator", "no accelerator called"),
    "chips in a shape": ({"accelerator": "tpu7x", "topology": "x".join(["4" * 10] * 3)}, "InvalidTopology", "4x4x8"),
    "fallbacks": ({"fallbacks": [{"capacity": "Spot"}] * 10_000}, "InvalidSpec", "at most 32"),
    "volumes": ({"volumes": [{"name": "a", "mountPath": "/a", "claimName": "a"}] * 9000}, "InvalidSpec", "at most 30"),
}


@pytest.mark.timeout(20)
@pytest.mark.parametrize(("spec", "reason", "words"), PAST_THE_LIMITS.values(), ids=list(PAST_THE_LIMITS))
def test_a_spec_past_a_limit_is_refused_in_bounded_time_and_memory(spec, reason, words):
    tracemalloc.start()
    try:
        status = first_step(WORLD, **{"accelerator": "v6e-4"} | spec).status
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (status.phase, status.reason) == ("Failed", reason)
    assert words in status.message
    assert peak < 20 * 2**20
