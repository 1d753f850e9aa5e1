"""The images of the helpers that are added to users' pods."""

from collections.abc import Iterable

DEFAULT_IMAGES: dict[str, str] = {}


def parse_images(pairs: Iterable[str]) -> dict[str, str]:
    """Reads NAME=IMAGE settings. Raises ValueError."""
    images = dict(pair.partition("=")[::2] for pair in pairs)
    if wrong := [name for name, image in images.items() if name not in DEFAULT_IMAGES or not image]:
        raise ValueError(f"Cannot set the image {wrong[0]!r}: give NAME=IMAGE with one of {', '.join(DEFAULT_IMAGES)}.")
    return images
