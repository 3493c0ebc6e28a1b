"""The nftables rules that give a sandbox the public internet and keep it out of private networks.

They are loaded into the sandbox's own network namespace. Its processes lack the capabilities to change them
(NET_ADMIN) or to send packets past them (NET_RAW). The host's own firewall is not touched.
"""

import socket
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Interface, IPv4Network, IPv6Interface, IPv6Network, ip_interface, ip_network

import psutil

from harness_core.errors import BadInput

Network = IPv4Network | IPv6Network
CHAIN = "inet harnessgrid outgoing"
# In `sandbox.allow_hosts`, this turns the rules off.
EVERYTHING = "all"

# Most clouds serve their metadata at a link-local address. Alibaba's lies in 100.64.0.0/10, Oracle's older
# one in 192.0.0.0/24, and Azure has a second service at 168.63.129.16.
_PRIVATE = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
    192.168.0.0/16 224.0.0.0/3 ::/96 ::ffff:0:0/96 64:ff9b:1::/48 fc00::/7 fe80::/9 ff00::/8
"""


def rules(
    allowed_hosts: Sequence[str],
    *,
    internet: bool = True,
    name_servers: Sequence[str] = (),
    has_guest: bool = False,
) -> str:
    """The commands for `nft`. `has_guest` is for a container with a VM, which the host must reach."""
    lines = ['oifname "lo" accept', "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"]
    if has_guest:
        lines += ["ct direction reply accept", 'meta oifkind "bridge" accept']
    for server in name_servers:
        lines += [f"{_to(ip_network(server))} {protocol} dport 53 accept" for protocol in ("udp", "tcp")]
    lines += [f"{_to(network)} accept" for network in allowed_networks(allowed_hosts)]
    if internet:
        closed = dict.fromkeys([*map(ip_network, _PRIVATE.split()), *_host_addresses()])
        lines += [f"{_to(network)} reject" for network in closed]
    else:
        lines.append("reject")
    commands = ["add table inet harnessgrid", f"add chain {CHAIN}"]
    commands += [f"add rule {CHAIN} {line}" for line in lines]
    for hook in ("output", "forward"):
        commands.append(f"add chain inet harnessgrid {hook} {{ type filter hook {hook} priority 0; }}")
        commands.append(f"add rule inet harnessgrid {hook} jump outgoing")
    return "\n".join(commands + (_against_neighbours() if has_guest else []))


def _against_neighbours() -> list[str]:
    """Refuses connections from the host's networks, but not from the host itself.

    Docker lets other containers reach a port that is published on loopback. Before version 28, it also lets
    the other machines on the host's network do so.
    """
    chain, own = "inet harnessgrid incoming", _host_interfaces()
    lines = ['meta iifkind != "veth" accept', "ct direction reply accept", "meta l4proto != tcp accept"]
    lines += [f"{_matching('saddr', ip_network(each.ip))} accept" for each in own]
    lines += [f"{_matching('saddr', each.network)} drop" for each in own]
    return [
        f"add chain {chain} {{ type filter hook prerouting priority 0; }}",
        *(f"add rule {chain} {line}" for line in lines),
    ]


def allowed_networks(hosts: Iterable[str]) -> list[Network]:
    """Each host is an address, a range such as 10.1.0.0/16, or a name, which is looked up now."""
    networks: list[Network] = []
    for host in (each for each in hosts if each != EVERYTHING):
        try:
            networks.append(ip_network(host, strict=False))
        except ValueError:
            try:
                found = socket.getaddrinfo(host, None)
            except (OSError, UnicodeError):
                raise BadInput(
                    f"sandbox.allow_hosts: '{host}' is not an address, a range such as 10.1.0.0/16, or a "
                    "host name that this machine can look up. Give no scheme and no port."
                ) from None
            networks += [ip_network(str(entry[4][0]).partition("%")[0]) for entry in found]
    return list(dict.fromkeys(networks))


def _host_addresses() -> list[Network]:
    """Even at a public address, the host has services that only an outer firewall hides, such as Ray's.

    Under IPv6 a home or office network has public addresses, so the host's whole /64 is closed.
    """
    return [each.network if each.version == 6 else ip_network(each.ip) for each in _host_interfaces()]


def _host_interfaces() -> list[IPv4Interface | IPv6Interface]:
    return [
        ip_interface(f"{each.address.partition('%')[0]}/{64 if ':' in each.address else each.netmask or 32}")
        for interface, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if interface != "lo" and each.family in (socket.AF_INET, socket.AF_INET6)
    ]


def _to(network: Network) -> str:
    return _matching("daddr", network)


def _matching(field: str, network: Network) -> str:
    return f"{'ip' if network.version == 4 else 'ip6'} {field} {network}"
