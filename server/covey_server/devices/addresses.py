"""Binding the coordinator's ports, and the addresses under which others can reach them."""

import errno
import ipaddress
import socket

import ifaddr

from covey_core.errors import BadInput
from covey_core.link.join_token import with_port

WILDCARDS = ("0.0.0.0", "::")
_MOST_ADDRESSES = 6
_VIRTUAL = ("docker", "br-", "veth", "cni", "flannel", "virbr")


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BadInput(
                f"Port {port} on {host} is in use. Choose another with {flag}."
            ) from error
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error}. Check --host and {flag}."
        ) from error


def advertised(host: str, port: int, given: tuple[str, ...]) -> tuple[str, ...]:
    """What join tokens carry: the addresses given, or else the host name and the bound IPs."""
    if given:
        hosts = list(given)
        for address in hosts:
            if with_port(address, port).rpartition(":")[0].strip("[]") in WILDCARDS:
                raise BadInput(
                    f"Devices cannot dial {address}. Give --advertise this machine's name or IP."
                )
    elif is_loopback(with_port(host, port)):
        hosts = [host]
    else:
        name = socket.gethostname()
        ips = (_own_ips() or ["127.0.0.1"]) if host in WILDCARDS else [host]
        hosts = [*ips, name, *([] if "." in name else [f"{name}.local"])]
    return tuple(dict.fromkeys(with_port(h, port) for h in hosts))


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _own_ips() -> list[str]:
    adapters = [a for a in ifaddr.get_adapters() if not a.nice_name.startswith(_VIRTUAL)]
    found = [ipaddress.ip_address(i.ip) for a in adapters for i in a.ips if isinstance(i.ip, str)]
    return [str(ip) for ip in found if not (ip.is_loopback or ip.is_link_local)][:_MOST_ADDRESSES]
