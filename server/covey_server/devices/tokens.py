"""Issuing, checking and revoking join tokens. Only the hashes of secrets are stored."""

import hashlib
import hmac
import secrets
import shlex
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from covey_core.errors import NotFound, Unauthorized
from covey_core.link.join_token import JoinToken
from covey_server.devices.addresses import is_loopback
from covey_server.storage.records import Addresses, TokenRecord
from covey_server.storage.schema import TOKENS
from covey_server.storage.store import Store

DEFAULT_TTL = 24 * 3600.0
_LOCAL, _LOCAL_TTL = "local", 3600.0
WHEEL_PATH = "/install/agent.whl"


def hash_secret(secret: str) -> str:
    """Secrets here are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


def matches(secret: str, secret_hash: str) -> bool:
    return hmac.compare_digest(hash_secret(secret), secret_hash)


def issue(store: Store, ttl: float = DEFAULT_TTL) -> dict[str, Any]:
    """A new token, good for any number of devices for `ttl` seconds, or for ever if that is 0."""
    nodes = store.coordinators()
    addresses = tuple(dict.fromkeys(a for node in nodes for a in node.addresses))
    token, record = _make(store, secrets.token_hex(4), addresses, ttl)
    warnings = []
    if all(map(is_loopback, addresses)):
        warnings.append(
            "This token works only on the coordinator's own machine, which listens on loopback. "
            "For other devices, start it with --host 0.0.0.0 and make a new token."
        )
    elif all(node.loopback for node in nodes):
        warnings.append(
            "The coordinator listens only on loopback. Unless a proxy or tunnel forwards "
            f"{addresses[0]} to it, start it with --host 0.0.0.0."
        )
    return {
        **_view(record),
        "token": token.encode(),
        "install": install_line(token, nodes),
        "addresses": addresses,
        "warnings": warnings,
    }


def issue_local(store: Store, address: str) -> str:
    """A token for the coordinator's own agent, which dials this address and any standby's."""
    for old in store.all(TOKENS, TokenRecord):
        if old.id.startswith(_LOCAL) and _state(old) == "expired":
            store.delete(TOKENS, old.id)
    others = (a for node in store.coordinators()[1:] for a in node.addresses)
    addresses = tuple(dict.fromkeys([address, *others]))
    return _make(store, _LOCAL + secrets.token_hex(4), addresses, _LOCAL_TTL)[0].encode()


def _make(
    store: Store, token_id: str, addresses: tuple[str, ...], ttl: float
) -> tuple[JoinToken, TokenRecord]:
    token = JoinToken(addresses, store.ca(), token_id, secrets.token_urlsafe(18))
    now = time.time()
    record = TokenRecord(token.id, hash_secret(token.secret), now, now + ttl if ttl else None)
    store.put(TOKENS, record.id, record)
    return token, record


def install_line(token: JoinToken, nodes: Sequence[Addresses]) -> str:
    """What to paste on a device. Options for the installer may be added at its end.

    The hash vouches for the download, so any certificate will do. The token goes through
    standard input, since sudo logs its arguments and other users can list them.
    """
    wheel = nodes[0].wheel_sha256
    urls = dict.fromkeys(url for node in nodes if node.wheel_sha256 == wheel for url in node.urls)
    unchecked = " --no-check-certificate" if any(u.startswith("https") for u in urls) else ""
    return (
        f"f=$(mktemp) && for u in {shlex.join(urls)}; do "
        f'wget -t1 -T5 -nv --no-proxy{unchecked} -O "$f" "$u{WHEEL_PATH}" && break; done && '
        f'echo "{wheel}  $f" | sha256sum -c && '
        f"echo {token.encode()} | "
        '$(command -v sudo) python3 -I "$f/covey_agent/install"'
    )


def listing(store: Store) -> list[dict[str, Any]]:
    return [_view(r) for r in sorted(store.all(TOKENS, TokenRecord), key=lambda r: r.created)]


def revoke(store: Store, token_id: str) -> dict[str, Any]:
    record = next((r for r in store.all(TOKENS, TokenRecord) if r.id == token_id), None)
    if record is None:
        raise NotFound(f"There is no join token {token_id[:20]!r}. See `covey token --list`.")
    record = replace(record, revoked=True)
    store.put(TOKENS, record.id, record)
    return _view(record)


def check(store: Store, token_id: str, secret: str) -> None:
    record = store.get(TOKENS, token_id, TokenRecord) if token_id.isalnum() else None
    state = _state(record) if record and matches(secret, record.secret_hash) else "unknown here"
    if state != "valid":
        raise Unauthorized(f"The join token is {state}. Get a new one from `covey token`.")


def _state(record: TokenRecord) -> str:
    if record.revoked:
        return "revoked"
    return "expired" if record.expires is not None and record.expires < time.time() else "valid"


def _view(record: TokenRecord) -> dict[str, Any]:
    return {
        "id": record.id,
        "state": _state(record),
        "created": record.created,
        "expires": record.expires,
    }
