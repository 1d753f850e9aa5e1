"""Parses the path of the GKE cluster to read, and the endpoints to read it from."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_CLUSTER = re.compile(r"projects/([-a-z0-9.:]+)/(?:locations|zones)/([-a-z0-9]+)/clusters/([-a-z0-9]+)")


@dataclass(frozen=True, kw_only=True, slots=True)
class Target:
    project: str
    location: str
    name: str
    gke_endpoint: str  # host:port on loopback, or empty
    compute_endpoint: str

    @property
    def path(self) -> str:
        return f"projects/{self.project}/locations/{self.location}/clusters/{self.name}"

    @property
    def region(self) -> str:
        return "-".join(self.location.split("-")[:2])

    @property
    def local(self) -> bool:
        """Returns whether either endpoint is local. One is enough, so a half-configured test never calls Google."""
        return bool(self.gke_endpoint or self.compute_endpoint)


def parse_target(cluster: str, gke_endpoint: str, compute_endpoint: str) -> Target:
    match = _CLUSTER.fullmatch(cluster.strip())
    if match is None:
        raise ValueError(f"{cluster!r} is not a GKE cluster. Write projects/PROJECT/locations/LOCATION/clusters/NAME.")
    return Target(
        project=match[1],
        location=match[2],
        name=match[3],
        gke_endpoint=gke_endpoint and _loopback(gke_endpoint),
        compute_endpoint=compute_endpoint and _loopback(compute_endpoint),
    )


def _loopback(endpoint: str) -> str:
    try:
        url = urlsplit(endpoint if "://" in endpoint else f"http://{endpoint}")
        address = ipaddress.ip_address("127.0.0.1" if url.hostname == "localhost" else url.hostname or "")
        if address.is_loopback and url.port and url.scheme == "http" and url.path in {"", "/"}:
            return f"[{address}]:{url.port}" if address.version == 6 else f"{address}:{url.port}"
    except ValueError:
        pass
    raise ValueError(
        f"{endpoint!r} is not a loopback address and port, such as 127.0.0.1:8443. "
        "An endpoint is spoken to in plain text, so it must be on this machine."
    )
