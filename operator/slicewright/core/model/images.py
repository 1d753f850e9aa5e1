"""The images of the helper containers that are added to users' pods."""

from collections.abc import Iterable

_GPUDIRECT = "us-docker.pkg.dev/gce-ai-infra/gpudirect-"
_PATHWAYS = "us-docker.pkg.dev/cloud-tpu-v2-images/pathways/"

DEFAULT_IMAGES = {
    "tcpx-daemon": _GPUDIRECT + "tcpx/tcpgpudmarxd-dev:v2.0.12",
    "tcpxo-daemon": _GPUDIRECT + "tcpxo/tcpgpudmarxd-dev:v1.0.21",
    "pathways-proxy": _PATHWAYS + "proxy_server:latest",
    "pathways-server": _PATHWAYS + "server:latest",
}


def parse_images(pairs: Iterable[str]) -> dict[str, str]:
    """Parses NAME=IMAGE settings. Raises ValueError for an unknown name or an empty image."""
    images = dict(pair.partition("=")[::2] for pair in pairs)
    if wrong := [name for name, image in images.items() if name not in DEFAULT_IMAGES or not image]:
        raise ValueError(f"Cannot set the image {wrong[0]!r}: give NAME=IMAGE with one of {', '.join(DEFAULT_IMAGES)}.")
    return images
