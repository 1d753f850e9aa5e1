"""Lists the catalog as table rows for `slicewright accelerators`."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from slicewright.api.hardware import Kind, Machine, Named, Shape, show_shape
from slicewright.api.reasons import Refusal
from slicewright.catalog.gpu import GPUS
from slicewright.catalog.lookup import ACCELERATOR_MACHINES, FAMILIES, machine, machines, short_name
from slicewright.catalog.names import identify
from slicewright.catalog.shapes import slice_machines
from slicewright.catalog.tpu import CUBE_CHIPS, TPUS, default_shape, single_host_shape, sizes

type Row = dict[str, Any]


def rows(names: Iterable[str] = ()) -> list[Row]:
    """Returns one row for a sized name or machine type, every size for a family, and an overview if given no names.

    Raises ValueError if the catalog lacks any of the names. The message has a line for each such name.
    """
    found: list[Row] = []
    problems: list[str] = []
    for text in names:
        named, name = identify(text), text.strip().lower()
        if isinstance(named, Refusal):
            problems.append(named.message)
        elif not named.known:
            problems.append(f"The catalog does not list {name}. A job can still use it if the cluster's nodes have it.")
        elif named.chips or named.machine_type:
            found.append(_named(name, named))
        else:
            found += _family(named.accelerator, every_size=True)
    if problems:
        raise ValueError("\n".join(problems))
    return found or _overview()


def _overview() -> list[Row]:
    found = [row for label in FAMILIES for row in _family(label, every_size=False)]
    unlabelled = (host for host in ACCELERATOR_MACHINES.values() if not host.accelerator)
    return [*found, *(_row(host.name, host) for host in unlabelled)]


def _family(label: str, *, every_size: bool) -> Iterator[Row]:
    """Yields a row for each sized name of the family, and then for each machine type that those rows do not show."""
    stem = "v3" if label == "tpu-v3-device" else short_name(label)
    if label in GPUS:
        counts, per_chip = sorted({host.chips for host in machines(label)}), 1
    else:
        counts = [n for n in sizes(label) if every_size or (n.bit_count() == 1 and n <= 16 * CUBE_CHIPS)]
        per_chip = TPUS[label].cores_per_chip
    kind = machines(label)[0].kind
    sized = [_named(f"{stem}-{n * per_chip}", Named(kind=kind, accelerator=label, chips=n)) for n in counts]
    yield from sized
    shown = {row["machineType"] for row in sized}
    for host in ACCELERATOR_MACHINES.values():
        if host.accelerator == label and host.name not in shown:
            yield _row(host.name, host, single_host_shape(host))


def _named(name: str, named: Named) -> Row:
    if host := machine(named.machine_type):
        return _row(name, host, single_host_shape(host))
    if named.kind is Kind.GPU:
        return _row(name, next(host for host in machines(named.accelerator) if host.chips == named.chips))
    shape = named.shape or default_shape(named.accelerator, named.chips)
    return _row(name, slice_machines(named.accelerator, shape)[0], shape)


def _row(name: str, host: Machine, shape: Shape = ()) -> Row:
    return {
        "name": name,
        "accelerator": host.accelerator,
        "machineType": host.name,
        "topology": show_shape(shape),
        "hostsPerSlice": math.prod(shape) // host.chips if shape else 1,
        "chipsPerHost": host.chips,
    }
