"""Wires the sandbox and its nodes together. Nothing has a default route."""

import os
from contextlib import suppress

from pyroute2 import IPRoute, NetlinkError

from slicewright.lab.real import addresses
from slicewright.lab.real.settings import POD_BRIDGE

_SWITCH, _UPLINK = "switch", "uplink"


def make_switch() -> None:
    """Enters a new network namespace with a bridge, which also answers for the API server and DNS."""
    os.unshare(os.CLONE_NEWNET)
    with IPRoute() as ip:
        bridge = _add_bridge(ip, _SWITCH, 0, addresses.GATEWAY)
        for service in (addresses.API_SERVER, addresses.DNS):
            ip.addr("add", index=bridge, address=service, prefixlen=32)


def plug_in(number: int, *, connected: bool) -> None:
    """Moves from the switch's network namespace into a new one, which a veth pair connects to the switch."""
    switch = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    os.unshare(os.CLONE_NEWNET)
    node = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    os.setns(switch)
    with IPRoute() as ip:
        # The kernel removes the veth pair of the node's last boot, but may not have done so yet.
        for old in ip.link_lookup(ifname=_cable(number)):
            with suppress(NetlinkError):
                ip.link("del", index=old)
        peer = {"ifname": _UPLINK, "net_ns_fd": node}
        ip.link("add", ifname=_cable(number), kind="veth", peer=peer, master=_index(ip, _SWITCH))
    set_cable(number, connected=connected)
    os.setns(node)
    with IPRoute() as ip:
        bridge = _add_bridge(ip, POD_BRIDGE, number, addresses.node_address(number))
        ip.link("set", index=_index(ip, _UPLINK), master=bridge, state="up")
        ip.route("add", dst=str(addresses.SERVICES), gateway=addresses.GATEWAY)
    os.close(switch)
    os.close(node)


def set_cable(number: int, *, connected: bool) -> None:
    with IPRoute() as ip:
        for cable in ip.link_lookup(ifname=_cable(number)):
            ip.link("set", index=cable, state="up" if connected else "down")


def _cable(number: int) -> str:
    return f"node{number}"


def _add_bridge(ip: IPRoute, name: str, number: int, address: str) -> int:
    ip.link("set", index=_index(ip, "lo"), state="up")
    # With a fixed hardware address, neighbours still find a node after it reboots.
    ip.link("add", ifname=name, kind="bridge", address=f"02:00:00:00:00:{number + 1:02x}", state="up")
    bridge = _index(ip, name)
    ip.addr("add", index=bridge, address=address, prefixlen=addresses.SEGMENT.prefixlen)
    return bridge


def _index(ip: IPRoute, name: str) -> int:
    return int(ip.link_lookup(ifname=name)[0])
