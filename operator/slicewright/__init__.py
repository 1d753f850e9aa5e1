"""Run TPU and GPU jobs on Kubernetes through Kueue and JobSet."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slicewright.client import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # The client takes half a second to import, which the command line's `--help` must not pay.
    if name[0].isupper():
        from slicewright import client

        return getattr(client, name)
    raise AttributeError(f"module 'slicewright' has no attribute {name!r}")
