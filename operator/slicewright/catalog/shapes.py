"""Decides whether a TPU can form a slice shape, and on which machine types."""

import math
from collections.abc import Iterable

from slicewright.api.hardware import Machine, Shape, show_shape
from slicewright.api.reasons import Reason, Refusal
from slicewright.catalog.gpu import GPUS
from slicewright.catalog.tpu import CUBE_CHIPS, LONGEST_SIDE, TPUS, Tpu, shapes_of


def either(choices: Iterable[object]) -> str:
    *first, last = map(str, choices)
    return f"{', '.join(first)} or {last}" if first else last


def invalid_topology(problem: str, remedy: str) -> Refusal:
    return Refusal(Reason.INVALID_TOPOLOGY, problem, remedy, final=True)


def valid_shapes(tpu: Tpu) -> str:
    small = list(map(show_shape, tpu.small))
    if not tpu.max_cubes:
        return either(small)
    order = " and A <= B <= C" if tpu.ordered else ""
    return f"{', '.join(small)}, or AxBxC with every side a multiple of 4{order}, up to {tpu.max_cubes} cubes of 4x4x4"


def _broken_rule(tpu: Tpu, shape: Shape) -> str | None:
    if shape in tpu.small:
        return None
    dimensions = len(tpu.small[0])
    if len(shape) != dimensions:
        return f"its shapes have {dimensions} sides"
    if not tpu.max_cubes:
        return "it comes in fixed shapes only"
    if any(side < 4 or side % 4 for side in shape):
        return "beyond the small shapes every side must be a multiple of 4"
    if tpu.ordered and list(shape) != sorted(shape):
        return "the sides must be in non-decreasing order"
    if (cubes := math.prod(shape) // CUBE_CHIPS) > tpu.max_cubes:
        return f"that is {cubes} cubes and the limit is {tpu.max_cubes}"
    if max(shape) > LONGEST_SIDE:
        return f"no side can be longer than {LONGEST_SIDE}"
    return None


def shape_problem(accelerator: str, shape: Shape) -> Refusal | None:
    """Returns why no cluster can have this slice, or None. Hardware that the catalog lacks may have any shape."""
    if accelerator in GPUS:
        return invalid_topology(
            f"{GPUS[accelerator].name} is a GPU, and only TPUs have a topology.",
            "Remove topology, and set nodes and gpusPerNode instead.",
        )
    tpu = TPUS.get(accelerator)
    if tpu is None or (rule := _broken_rule(tpu, shape)) is None:
        return None
    if accelerator == "tpu-v3-slice" and shape == (2, 2):
        return invalid_topology(
            "A 2x2 of v3 is a single host, which GKE labels tpu-v3-device.", "Use accelerator v3-8."
        )
    if accelerator == "tpu-v3-device" and shape in TPUS["tpu-v3-slice"].small:
        return invalid_topology("v3-device is a single 2x2 host.", f"Use accelerator v3-{show_shape(shape)}.")
    remedy = f"Use {valid_shapes(tpu)}"
    if shape and (alike := shapes_of(tpu, math.prod(shape))):
        closest = min(alike, key=lambda other: (sorted(other) != sorted(shape), sum(other)))
        remedy += f"; {show_shape(closest)} has the same number of chips"
    return invalid_topology(f"{tpu.name} has no {show_shape(shape) or 'such'} slice: {rule}.", f"{remedy}.")


def slice_machines(accelerator: str, shape: Shape) -> tuple[Machine, ...]:
    """Returns the machine types that can form the shape. Only 4-chip hosts, listed first, form multi-host slices."""
    tpu = TPUS.get(accelerator)
    if tpu is None or _broken_rule(tpu, shape):
        return ()
    chips = math.prod(shape)
    return tuple(host for host in tpu.machines if host.chips == chips or host.chips == 4 < chips)
