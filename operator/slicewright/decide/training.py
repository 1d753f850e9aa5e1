"""Checks of the fields that make pods ready to train."""

from collections.abc import Iterator

from slicewright.model.inventory import Wish
from slicewright.model.refusal import Refusal
from slicewright.model.spec import JobSpec


def check_training(spec: JobSpec, wishes: tuple[Wish, ...]) -> Iterator[Refusal]:
    yield from ()
