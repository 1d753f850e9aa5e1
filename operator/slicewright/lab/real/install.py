"""Fetches and builds what real nodes run, into the same cache as the control plane's programs."""

from dataclasses import dataclass
from pathlib import Path

from slicewright.lab import programs
from slicewright.lab.real import image
from slicewright.util.objects import digest

_PACKAGES = ("crun=1.27", "cni-plugins=1.3.0", "coredns=1.8.4")


@dataclass(frozen=True, kw_only=True)
class NodePrograms:
    bin: Path
    """This folder holds the kubelet, crun and CoreDNS."""
    cni: Path
    containerd: Path
    images: Path


def install() -> NodePrograms:
    """Installs the programs and images that real nodes need. It does nothing once they are cached."""
    folder = programs.install_conda(f"kubernetes-node={programs.version('kubernetes')}", *_PACKAGES)
    containerd = programs.containerd()
    programs.install_go(containerd)
    return NodePrograms(bin=folder, cni=folder.parent / "lib" / "cni", containerd=containerd.folder, images=_images())


def _images() -> Path:
    # A change to the recipe gives the archive a new name.
    recipe = Path(image.__file__).read_text(encoding="utf-8")
    archive = programs.cache_dir() / f"images-{digest(recipe, 10)}.tar"
    if not archive.exists():
        with programs.locked("images"), programs.temporary_conda(*image.PACKAGES) as prefix:
            image.write_archive(prefix, partial := archive.with_suffix(".partial"))
            partial.replace(archive)
    return archive
