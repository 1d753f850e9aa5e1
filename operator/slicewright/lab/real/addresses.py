"""The addresses of the sandbox's network, which all nodes and pods share. The host machine cannot see it."""

from ipaddress import IPv4Network

SEGMENT = IPv4Network("10.244.0.0/16")
SERVICES = IPv4Network("10.96.0.0/16")
GATEWAY = str(SEGMENT[1])
API_SERVER = str(SERVICES[1])
DNS = str(SERVICES[10])


def node_address(number: int) -> str:
    return str(SEGMENT[256 * number + 1])


def pod_range(number: int) -> tuple[str, str]:
    return str(SEGMENT[256 * number + 2]), str(SEGMENT[256 * number + 254])
