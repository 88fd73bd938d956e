"""An agent's lasting identity, kept in its state folder."""

import secrets
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from covey_core.errors import BadInput
from covey_core.link import fleet_pb2 as pb
from covey_core.link.join_token import JoinToken, with_port
from covey_core.stored import read_record, write_record

AGENT_FORMAT = 1
_FILE = "agent.json"


class Identity(msgspec.Struct, frozen=True):
    """`token_id` names the last token given, whose secret is never stored. Once `joined`, that
    token is not used again, so a device that an admin removed cannot let itself back in."""

    format: int
    device: str
    secret: str
    name: str
    addresses: tuple[str, ...]
    ca: bytes
    token_id: str
    joined: bool = False

    @property
    def credential(self) -> pb.Credential:
        return pb.Credential(device=self.device, secret=self.secret)

    def save(self, state: Path) -> "Identity":
        write_record(state / _FILE, self)
        return self

    def __repr__(self) -> str:
        return f"Identity(device={self.device!r})"


def stored_identity(state: Path) -> Identity | None:
    if not (state / _FILE).exists():
        return None
    return read_record(state / _FILE, Identity, AGENT_FORMAT, "Delete it and join again.")


def resolve_identity(
    state: Path,
    token: JoinToken | None,
    name: str | None,
    default_name: str,
    addresses: Sequence[str],
) -> Identity:
    """The stored identity, updated by what was given; a new one for another fleet. Not saved."""
    identity = stored_identity(state)
    if token and (identity is None or identity.ca != token.ca):
        identity = Identity(
            format=AGENT_FORMAT,
            device=secrets.token_hex(8),
            secret=secrets.token_urlsafe(32),
            name=default_name,
            addresses=token.addresses,
            ca=token.ca,
            token_id=token.id,
        )
    elif token and identity and identity.token_id != token.id:
        identity = replace(identity, addresses=token.addresses, token_id=token.id, joined=False)
    if identity is None:
        raise BadInput(
            f"{state} holds no identity yet. Give --join a token from `covey token`.", "not_joined"
        )
    if addresses:
        port = int(identity.addresses[0].rpartition(":")[2])
        identity = replace(identity, addresses=tuple(with_port(a, port) for a in addresses))
    return replace(identity, name=name or identity.name)
