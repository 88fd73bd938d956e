"""The join token: where the coordinator is, which CA to trust, and a secret."""

import base64
import zlib

import msgspec

from covey_core.errors import BadInput

_PREFIX = "covey1_"


class JoinToken(msgspec.Struct, frozen=True, array_like=True):
    """`addresses` are HOST:PORT, and `ca` is a whole DER certificate: gRPC cannot pin a hash."""

    addresses: tuple[str, ...]
    ca: bytes
    id: str
    secret: str

    def encode(self) -> str:
        # zlib is here for its checksum, which catches a token that was mangled in pasting.
        packed = zlib.compress(msgspec.msgpack.encode(self))
        return _PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> "JoinToken":
        text = "".join(text.split())
        if not text.startswith(_PREFIX):
            newer = text.startswith("covey") and text[5:6].isdigit()
            advice = "Upgrade covey here." if newer else "Get one from `covey token`."
            raise BadInput(
                f"This is not a join token that this covey reads: those start with {_PREFIX}. "
                + advice,
                "bad_token",
            )
        try:
            packed = base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "==")
            return msgspec.msgpack.decode(zlib.decompress(packed), type=cls)
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            raise BadInput(
                "The join token is damaged or cut short. Copy the whole line from `covey token`.",
                "bad_token",
            ) from error

    def __repr__(self) -> str:
        return f"JoinToken(id={self.id!r})"


def with_port(address: str, port: int) -> str:
    """HOST or HOST:PORT as HOST:PORT, with an IPv6 address in brackets."""
    host, _, given = address.rpartition(":")
    if not host or (":" in host and not host.endswith("]")):
        host, given = address, str(port)
    host = host.strip("[]")
    plain = host and all(c.isalnum() or c in ".-_:%" for c in host)
    if not (plain and given.isdecimal() and 0 < int(given) < 65536):
        raise BadInput(f"{address!r} is not an address. Write HOST or HOST:PORT.")
    return f"[{host}]:{given}" if ":" in host else f"{host}:{given}"
