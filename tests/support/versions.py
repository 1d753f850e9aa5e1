"""Marks what is known to fail with the older releases that `make test-versions` tries. docs/install.md lists them."""

import pytest

from slicewright.lab import programs


def fails_with(program, *versions, reason):
    return pytest.mark.xfail(programs.version(program) in versions, reason=reason, strict=True)
