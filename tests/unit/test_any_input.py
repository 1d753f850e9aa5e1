"""Whatever the CRD accepts gets a JobSet or a clear reason, and never an exception."""

import json

from hypothesis import given, settings

from slicewright.model.refusal import Reason
from tests.support.objects import A3_HIGH, CPU, V6E_2X2, V6E_4X4
from tests.support.specs import specs
from tests.support.world import first_step, world_of

WORLD = world_of(V6E_2X2, V6E_4X4, A3_HIGH | {"nodes": 2}, CPU)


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


def test_a_spec_nested_past_the_limit_is_refused():
    deep = {}
    for _ in range(5000):
        deep = {"a": deep}
    status = first_step(WORLD, accelerator="v6e-4", podTemplate=deep).status
    assert (status.phase, status.reason, "32 levels" in status.message) == ("Failed", "InvalidSpec", True)
