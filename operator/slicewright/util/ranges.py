"""Reads and writes sets of numbers as a Job's status has them, as in `0-3,7`."""

from collections.abc import Iterable
from itertools import groupby


def read_ranges(text: str) -> set[int]:
    bounds = (part.split("-") for part in text.split(",") if part)
    return {number for each in bounds for number in range(int(each[0]), int(each[-1]) + 1)}


def show_ranges(numbers: Iterable[int]) -> str:
    groups = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
