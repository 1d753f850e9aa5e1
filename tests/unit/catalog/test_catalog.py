import math

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from slicewright import catalog
from slicewright.api.hardware import Fabric, Kind, Named, Shape, parse_shape, show_shape
from slicewright.api.reasons import Reason, Refusal

V5E, V5P, V6E = "tpu-v5-lite-podslice", "tpu-v5p-slice", "tpu-v6e-slice"
TPU, GPU, CPU = Kind.TPU, Kind.GPU, Kind.CPU

NAMES = {
    " V6E-16\n": Named(kind=TPU, accelerator=V6E, chips=16),
    "v5litepod-16": Named(kind=TPU, accelerator=V5E, chips=16),
    "v5e-16": Named(kind=TPU, accelerator=V5E, chips=16),
    "v5e": Named(kind=TPU, accelerator=V5E),
    "v4-16": Named(kind=TPU, accelerator="tpu-v4-podslice", chips=8),
    "v5p-8": Named(kind=TPU, accelerator=V5P, chips=4),
    "v3-8": Named(kind=TPU, accelerator="tpu-v3-device", chips=4),
    "v3-32": Named(kind=TPU, accelerator="tpu-v3-slice", chips=16),
    "tpu7x-4x4x8": Named(kind=TPU, accelerator="tpu7x", shape=(4, 4, 8), chips=128),
    "tpu7x": Named(kind=TPU, accelerator="tpu7x"),
    V5E: Named(kind=TPU, accelerator=V5E),
    "ct6e-standard-8t": Named(kind=TPU, accelerator=V6E, machine_type="ct6e-standard-8t"),
    "h100": Named(kind=GPU, accelerator="nvidia-h100-80gb"),
    "h100-mega-80gb-8": Named(kind=GPU, accelerator="nvidia-h100-mega-80gb", chips=8),
    "a100-40gb-8": Named(kind=GPU, accelerator="nvidia-tesla-a100", chips=8),
    "a100-80gb-8": Named(kind=GPU, accelerator="nvidia-a100-80gb", chips=8),
    "rtx-pro-6000": Named(kind=GPU, accelerator="nvidia-rtx-pro-6000"),
    "rtx-pro-6000-2": Named(kind=GPU, accelerator="nvidia-rtx-pro-6000", chips=2),
    "gb200-4-nolssd": Named(kind=GPU, accelerator="nvidia-gb200", machine_type="a4x-highgpu-4g-nolssd", chips=4),
    "n1-standard-8": Named(kind=CPU, machine_type="n1-standard-8"),
    "tpu-v9-slice": Named(kind=TPU, accelerator="tpu-v9-slice", known=False),
    "tpu8x": Named(kind=TPU, accelerator="tpu8x", known=False),
    "nvidia-rtx-pro-9000": Named(kind=GPU, accelerator="nvidia-rtx-pro-9000", known=False),
    "ct9e-standard-4t": Named(kind=TPU, machine_type="ct9e-standard-4t", known=False),
    "a9-highgpu-8g": Named(kind=GPU, machine_type="a9-highgpu-8g", known=False),
    "n9-standard-8": Named(kind=CPU, machine_type="n9-standard-8", known=False),
}


@pytest.mark.parametrize(("text", "expected"), NAMES.items(), ids=list(NAMES))
def test_names(text: str, expected: Named) -> None:
    assert catalog.identify(text) == expected


UNKNOWN, INVALID = Reason.UNKNOWN_ACCELERATOR, Reason.INVALID_TOPOLOGY


@pytest.mark.parametrize(
    ("text", "reason", "hint"),
    [
        ("v6e-17", INVALID, "Use v6e-16 or v6e-32; the sizes are 1, 4, 8, 16, 32, 64, 128 or 256."),
        ("v5p-9", INVALID, "counts cores, two to a chip). Use v5p-8 or v5p-16"),
        ("v6e-0", INVALID, "Use v6e-1;"),
        ("v6e-2x8", INVALID, "4x4 has the same number of chips"),
        ("v6e-4x", INVALID, "4x is not a slice shape"),
        ("v9z-16", UNKNOWN, "v5e, v5p, v6e, tpu7, tpu7x"),
        ("v6e16", UNKNOWN, "The nearest name is v6e-16"),
        ("tpu-v6e-16", UNKNOWN, "Did you mean v6e-16?"),
        ("tpu-v6e-slice-16", UNKNOWN, "Did you mean v6e-16?"),
        ("nvidia-l4-8", UNKNOWN, "Did you mean l4-8?"),
        ("h100-80gb-3", UNKNOWN, "h100-80gb-2, h100-80gb-4 or h100-80gb-8"),
        ("l4-2x2", UNKNOWN, "l4-1, l4-2, l4-4 or l4-8"),
        ("ct6e-standard-2t", UNKNOWN, "ct6e-standard-1t, ct6e-standard-4t or ct6e-standard-8t"),
        ("n2-standard-32-4", UNKNOWN, "Use accelerator n2-standard-32 and set nodes to 4."),
        ("n2-standard-33", UNKNOWN, "even number of vCPUs"),
        ("nvidia-has space", UNKNOWN, "h100-80gb"),
        ("tpu-" + "x" * 60, UNKNOWN, "v6e"),
        ("", UNKNOWN, "v6e"),
    ],
)
def test_typos_are_refused_for_good(text: str, reason: Reason, hint: str) -> None:
    refusal = catalog.identify(text)
    assert isinstance(refusal, Refusal)
    assert (refusal.reason, refusal.final) == (reason, True)
    assert hint in refusal.message


@pytest.mark.parametrize(
    ("accelerator", "shape", "rule"),
    [
        (V5P, "4x4x6", "every side must be a multiple of 4"),
        (V5P, "8x4x4", "non-decreasing order"),
        (V5P, "4x4", "its shapes have 3 sides"),
        ("tpu7x", "16x16x40", "that is 160 cubes and the limit is 144"),
        ("tpu7x", "4x4x260", "no side can be longer than 256"),
        (V6E, "16x32", "Use 1x1, 2x2, 2x4, 4x4, 4x8, 8x8, 8x16 or 16x16."),
        (V6E, "", "its shapes have 2 sides"),
        ("tpu-v3-slice", "2x2", "Use accelerator v3-8."),
        ("tpu-v3-device", "4x4", "Use accelerator v3-4x4."),
        ("nvidia-l4", "2x2", "only TPUs have a topology"),
    ],
)
def test_impossible_shapes_name_the_rule(accelerator: str, shape: str, rule: str) -> None:
    refusal = catalog.shape_problem(accelerator, parse_shape(shape))
    assert refusal is not None
    assert (refusal.reason, refusal.final) == (INVALID, True)
    assert rule in refusal.message


@pytest.mark.parametrize(
    ("accelerator", "shape", "machines"),
    [
        (V6E, "1x1", ["ct6e-standard-1t"]),
        (V6E, "2x2", ["ct6e-standard-4t"]),
        (V6E, "2x4", ["ct6e-standard-4t", "ct6e-standard-8t"]),
        (V6E, "4x4", ["ct6e-standard-4t"]),
        (V5P, "4x4x12", ["ct5p-hightpu-4t"]),
        ("tpu-v4-podslice", "8x4x4", ["ct4p-hightpu-4t"]),
        ("tpu-v9-slice", "3x3", []),
    ],
)
def test_possible_shapes_and_their_hosts(accelerator: str, shape: str, machines: list[str]) -> None:
    assert catalog.shape_problem(accelerator, parse_shape(shape)) is None
    assert [host.name for host in catalog.slice_machines(accelerator, parse_shape(shape))] == machines


@pytest.mark.parametrize(
    ("accelerator", "chips", "shape"),
    [
        (V6E, 32, (4, 8)),
        (V6E, 2, ()),
        ("tpu7x", 256, (4, 8, 8)),
        ("tpu7x", 512, (8, 8, 8)),
        ("tpu7x", 8192, (16, 16, 32)),
        (V5P, 8192, (4, 8, 256)),
        (V5P, 384, (4, 8, 12)),
        ("tpu-v4-podslice", 384, (4, 4, 24)),
        ("tpu7x", 67 * 64, ()),
        ("nvidia-l4", 4, ()),
    ],
)
def test_default_shapes(accelerator: str, chips: int, shape: Shape) -> None:
    assert catalog.default_shape(accelerator, chips) == shape


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("ct6e-standard-8t", (V6E, 8, 180, 1440, False, Fabric.NONE, True)),
        ("ct5p-hightpu-4t", (V5P, 4, 208, 448, False, Fabric.NONE, False)),
        ("a2-ultragpu-2g", ("nvidia-a100-80gb", 2, 24, 340, False, Fabric.NONE, False)),
        ("a3-highgpu-4g", ("nvidia-h100-80gb", 4, 104, 936, False, Fabric.NONE, True)),
        ("a3-edgegpu-8g", ("nvidia-h100-80gb", 8, 208, 1872, False, Fabric.TCPX, True)),
        ("a3-megagpu-8g", ("nvidia-h100-mega-80gb", 8, 208, 1872, False, Fabric.TCPXO, True)),
        ("a4-highgpu-8g", ("nvidia-b200", 8, 224, 3968, False, Fabric.RDMA, True)),
        ("a4x-maxgpu-4g-metal", ("nvidia-gb300", 4, 144, 960, True, Fabric.NVLINK, True)),
        ("n1-standard-8", ("", 0, 8, 30, False, Fabric.NONE, False)),
        ("n2-custom-6-8192", ("", 0, 6, 8, False, Fabric.NONE, False)),
        ("m1-megamem-96", ("", 0, 96, 1433.6, False, Fabric.NONE, True)),
        ("c4a-highmem-16", ("", 0, 16, 128, True, Fabric.NONE, True)),
    ],
)
def test_machines(name: str, facts: tuple[object, ...]) -> None:
    m = catalog.machine(name)
    assert m is not None
    assert (m.accelerator, m.chips, m.cpus, m.memory_gib, m.arm, m.fabric, m.hyperdisk_balanced) == facts


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ct6e-standard-8t", (2, 4)), ("tpu7x-standard-4t", (2, 2, 1)), ("ct3p-hightpu-4t", ()), ("g2-standard-48", ())],
)
def test_single_host_shapes(name: str, shape: Shape) -> None:
    machine = catalog.machine(name)
    assert machine is not None
    assert catalog.single_host_shape(machine) == shape


@pytest.mark.parametrize(
    ("accelerator", "profile", "count"),
    [
        ("nvidia-tesla-a100", "1g.5gb", 7),
        ("nvidia-tesla-a100", "2g.10gb", 3),
        ("nvidia-h100-80gb", "1g.20gb", 4),
        ("nvidia-h200-141gb", "3g.71gb", 2),
        ("nvidia-b200", "7g.180gb", 1),
        ("nvidia-rtx-pro-6000", "1g.24gb", 4),
        ("nvidia-new", "2g.99gb", 3),
        ("nvidia-b200", "", 1),
    ],
)
def test_mig_partitions(accelerator: str, profile: str, count: int) -> None:
    assert catalog.mig_slices(accelerator, profile) == count


def test_other_names_of_a_label() -> None:
    labels = [V5P, V5E, "nvidia-tesla-a100", "tpu-new"]
    assert list(map(catalog.short_name, labels)) == ["v5p", "v5e", "a100-40gb", "tpu-new"]
    assert list(map(catalog.pathways_version, labels)) == ["tpuv5", "tpuv5e", "", ""]


@pytest.mark.parametrize("label", catalog.accelerators())
def test_every_family_agrees_with_itself(label: str) -> None:
    hosts = catalog.machines(label)
    kind = TPU if label.startswith("tpu") else GPU
    assert {(host.kind, host.accelerator) for host in hosts} == {(kind, label)}
    assert [host.chips for host in hosts] == sorted(host.chips for host in hosts)
    assert catalog.identify(catalog.short_name(label)) == Named(kind=kind, accelerator=label)
    listed = catalog.rows([label])
    assert catalog.rows(row["name"] for row in listed) == listed


SIDES = st.sampled_from([1, 2, 3, 4, 4, 4, 6, 8, 8, 12, 16, 32, 260])
STEMS = st.sampled_from([*catalog.accelerators(), *map(catalog.short_name, catalog.accelerators()), "n2", "tpu"])


@seed(1)
@settings(deadline=None, max_examples=400, database=None)
@given(st.sampled_from([label for label in catalog.accelerators() if "tpu" in label]), st.lists(SIDES, max_size=3))
def test_a_shape_is_refused_or_fills_whole_hosts(label: str, sides: list[int]) -> None:
    shape, chips = tuple(sides), math.prod(sides)
    hosts = catalog.slice_machines(label, shape)
    assert bool(hosts) == (catalog.shape_problem(label, shape) is None)
    if hosts:
        assert all(chips % host.chips == 0 for host in hosts)
        assert math.prod(catalog.default_shape(label, chips)) == chips
        spelt = catalog.identify(f"{catalog.short_name(label)}-{show_shape(shape)}")
        assert spelt == Named(kind=TPU, accelerator=label, shape=shape, chips=chips)


@seed(1)
@settings(deadline=None, max_examples=400, database=None)
@given(st.text() | st.builds("{}-{}".format, STEMS, st.text("0123456789x-", max_size=12)))
def test_any_text_gets_an_answer(text: str) -> None:
    answer = catalog.identify(text)
    assert catalog.identify(f" {text}\t") == answer
    if isinstance(answer, Refusal):
        assert answer.final and answer.remedy and len(answer.message) < 1000
    elif text.startswith(("tpu", "v")):
        assert answer.kind is TPU
