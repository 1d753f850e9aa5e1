"""Whatever the CRD accepts gets a JobSet or a clear reason, and never an exception."""

import json
import tracemalloc
from functools import reduce

import pytest
from hypothesis import given, settings

from slicewright.api.reasons import Reason
from tests.support.objects import A3_HIGH, CPU, V6E_2X2, V6E_4X4
from tests.support.snapshots import cache_of, chips_of, first_step
from tests.support.specs import specs

WORLD = cache_of(V6E_2X2, V6E_4X4, A3_HIGH | {"nodes": 2}, CPU)


V6E, H100 = "slicewright-tpu-v6e-slice", "slicewright-nvidia-h100-80gb"
# By the job's accelerator: the machine type, the queue, the resource, the chips of a pod, and the slice's shape.
HARDWARE = {
    "v6e-4": ("ct6e-standard-4t", V6E, "google.com/tpu", 4, "2x2"),
    "V6E-16": ("ct6e-standard-4t", V6E, "google.com/tpu", 4, "4x4"),
    "v6e": ("ct6e-standard-4t", V6E, "google.com/tpu", 4, None),
    "h100-80gb-8": ("a3-highgpu-8g", H100, "nvidia.com/gpu", 8, None),
    "h100-80gb": ("a3-highgpu-8g", H100, "nvidia.com/gpu", 8, None),
    "n2-standard-32": ("n2-standard-32", "slicewright-cpu", "cpu", None, None),
}


def assert_launched_as_asked(spec, jobset):
    machine_type, queue, resource, chips, shape = HARDWARE[spec["accelerator"]]
    if spec["accelerator"] == "v6e":
        shape = {"2x2": "2x2", "4 X 4": "4x4"}[spec["topology"]]
    (workers,) = (each for each in jobset["spec"]["replicatedJobs"] if each["name"] == "worker")
    job = workers["template"]["spec"]
    pod = job["template"]["spec"]
    assert jobset["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == queue
    assert workers["replicas"] == spec.get("slices", 1)
    assert job["parallelism"] == job["completions"] == {"2x2": 1, "4x4": 4, None: spec.get("nodes", 1)}[shape]
    assert pod["nodeSelector"]["node.kubernetes.io/instance-type"] == machine_type
    assert pod["nodeSelector"].get("cloud.google.com/gke-tpu-topology") == shape
    if chips:
        assert chips_of(pod, resource) == spec.get("gpusPerNode", chips)


def test_every_spec_is_launched_or_explained():
    launched, explained = [], []

    @settings(max_examples=1000)
    @given(specs())
    def check(spec):
        step = first_step(WORLD, **spec)
        if step.launch:
            assert_launched_as_asked(spec, json.loads(json.dumps(step.launch[-1].body)))
            launched.append(spec["accelerator"])
        else:
            assert step.status.reason in set(Reason)
            assert 10 < len(step.status.message) < 2500
            assert step.status.message.isprintable() or not step.status.message.isascii()
            explained.append(step.status.reason)

    check()
    assert len(launched) > 150
    assert len(explained) > 150
    assert set(launched) == HARDWARE.keys()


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
