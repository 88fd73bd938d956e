"""Checks of the way from a device to its coordinator: name, port, TLS, protocol and clock."""

import asyncio
import socket
import ssl
import time
from dataclasses import replace

from covey_agent.connection import check
from covey_agent.doctor import Finding
from covey_agent.identity import Identity
from covey_core.errors import Unavailable
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.names import printable

_SECONDS = 3.0
_CLOCK_SECONDS = 60
_MOVED = "If the coordinator has moved, give --address HOST:PORT."


async def examine(identity: Identity) -> list[Finding]:
    """One address that answers is enough, so the others' faults are then only warnings."""
    routes = await asyncio.gather(*(_follow(a, identity) for a in identity.addresses))
    findings = [finding for steps, _ in routes for finding in steps]
    reply = next((reply for _, reply in routes if reply), None)
    if reply is None:
        return findings
    spare = "Another address works, so this one is not needed."
    findings = [f if f.state == "ok" else replace(f, state="warning", fix=spare) for f in findings]
    return [*findings, _protocol(reply), _membership(reply, identity), _clock(reply)]


async def _follow(address: str, identity: Identity) -> tuple[list[Finding], pb.CheckReply | None]:
    steps = await asyncio.to_thread(_reach, address, identity.ca)
    if steps[-1].state != "ok":
        return steps, None
    try:
        found = await check(address, identity)
    except Unavailable as error:
        fix = "See the coordinator's log. A standby serves once the active one is gone."
        return [*steps, Finding("coordinator", "failed", printable(str(error)), fix)], None
    await found.connection.close()
    return steps, found.check


def _reach(address: str, ca: bytes) -> list[Finding]:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    try:
        ip = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0]
    except (OSError, UnicodeError):
        fix = "Check this device's network and DNS, or give --address with the coordinator's IP."
        return [Finding("name", "failed", f"{host} does not resolve", fix)]
    steps = [Finding("name", "ok", f"{host} is {ip}" if ip != host else f"{host} needs no look-up")]
    try:
        connection = socket.create_connection((host, int(port)), _SECONDS)
    except ConnectionRefusedError:
        fix = f"Start the coordinator with --host 0.0.0.0, and check its --grpc-port. {_MOVED}"
        return [*steps, Finding("port", "failed", f"nothing listens on {address}", fix)]
    except OSError as error:
        fix = f"Check the network, and let TCP port {port} through any firewall. {_MOVED}"
        return [*steps, Finding("port", "failed", f"{address}: {error.strerror or error}", fix)]
    with connection:
        return [*steps, Finding("port", "ok", f"{address} is open"), _tls(connection, address, ca)]


def _tls(connection: socket.socket, address: str, ca: bytes) -> Finding:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca)
    context.set_alpn_protocols(["h2"])
    try:
        context.wrap_socket(connection, server_hostname=protocol.SERVER_NAME).close()
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in (9, 10):  # not yet valid; expired
            detail = f"it is {time.strftime('%Y-%m-%d')} here, so the certificate looks invalid"
            return Finding("clock", "failed", detail, "Run: sudo timedatectl set-ntp true")
        fix = (
            "Another fleet, a reset coordinator or a proxy answers there. Get a new token, or let "
            "the proxy pass TLS through."
        )
        return Finding("tls", "failed", f"{address} is not the token's coordinator", fix)
    except OSError:
        fix = "Use the coordinator's --grpc-port (8001 by default), not its REST port."
        return Finding("tls", "failed", f"{address} does not answer in TLS", fix)
    return Finding("tls", "ok", f"{address} has the fleet's certificate")


def _protocol(reply: pb.CheckReply) -> Finding:
    detail = f"covey {printable(reply.version, 40)}, protocol {reply.protocol}"
    if not protocol.is_spoken(reply.protocol):
        fix = protocol.protocol_mismatch(protocol.PROTOCOL, reply.protocol)
        return Finding("coordinator", "failed", detail, fix)
    return Finding("coordinator", "ok", detail)


def _membership(reply: pb.CheckReply, identity: Identity) -> Finding:
    if reply.credential_known:
        return Finding("identity", "ok", "the fleet knows this device")
    if identity.joined:
        fix = "Join again, with a new token from `covey token`."
        return Finding("identity", "failed", "this device was removed from the fleet", fix)
    fix = "Start the agent with a token that has not expired."
    return Finding("identity", "warning", "this device has not joined yet", fix)


def _clock(reply: pb.CheckReply) -> Finding:
    ahead = time.time() - reply.unix_time
    if abs(ahead) <= _CLOCK_SECONDS:
        return Finding("clock", "ok", "agrees with the coordinator's")
    detail = f"{abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'} the coordinator's"
    fix = (
        "Serving works, but logs mislead and upgrades may fail. Run: sudo timedatectl set-ntp true"
    )
    return Finding("clock", "warning", detail, fix)
