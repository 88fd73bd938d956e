"""How a command finds its coordinator, and the key or token to show it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from covey.options import PATH, STATE, option, secret, secret_option

if TYPE_CHECKING:
    from covey.client import Client


@dataclass(frozen=True)
class Remote:
    url: str | None
    state: Path | None
    admin_token: str | None
    api_key: str | None
    ca_file: Path | None
    pool: str | None = None

    def is_known(self) -> bool:
        """Whether a coordinator was named, or has run with the state folder."""
        from covey_core.coordinator_state import NOTE_FILE

        return bool(self.url) or ((self.state or STATE) / NOTE_FILE).exists()

    def client(self, *, admin: bool = False, timeout: float = 60.0) -> "Client":
        """Without --url: the coordinator of the state folder, or else the default address."""
        from covey.client import Client
        from covey.client.wire import DEFAULT_URL
        from covey_core.coordinator_state import ADMIN_TOKEN_FILE, read_note

        state = self.state or STATE
        note = read_note(state)
        url = self.url or (note.url if note else DEFAULT_URL)
        key = self.admin_token if admin else self.api_key or self.admin_token
        # A stored token goes to another address only if its folder was named.
        trusted = (
            self.state is not None or self.url is None or (note and note.url == url.rstrip("/"))
        )
        if key is None and trusted and (state / ADMIN_TOKEN_FILE).exists():
            key = secret(None, state / ADMIN_TOKEN_FILE)
        return Client(url, api_key=key, timeout=timeout, ca_file=self.ca_file, pool=self.pool)


def admin_path(*parts: str) -> str:
    """Dots are escaped too, or a name such as `..` would change the route."""
    return "/v1/admin/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in parts)


local_option = option(
    "--local", metavar="POOL", type=PATH, help="Use this pool's folder, with no coordinator."
)


def client_for(remote: Remote, local: Path | None) -> "Client":
    if local is None:
        return remote.client()
    from covey.local import load

    return load(local)


def remote_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as one `remote` argument."""

    @option("--url", help="The coordinator.  [default: that of --state, or http://127.0.0.1:8000]")
    @option("--pool", metavar="NAME", help="Which of the served pools.  [default: the first]")
    @option("--state", type=PATH, help="The coordinator's state folder, if on this machine.")
    @secret_option("--admin-token", "Otherwise it is read from the state folder.")
    @secret_option("--api-key", "If the coordinator asks callers for one.")
    @option("--ca-file", type=PATH, help="Trust this certificate for HTTPS.")
    @functools.wraps(command)
    def wrapped(
        url: str | None,
        state: Path | None,
        pool: str | None,
        admin_token: str | None,
        admin_token_file: Path | None,
        api_key: str | None,
        api_key_file: Path | None,
        ca_file: Path | None,
        **others: Any,
    ) -> None:
        keys = secret(api_key, api_key_file)
        key = keys.replace(",", " ").split()[0] if keys else None  # a server's list will do
        command(
            remote=Remote(url, state, secret(admin_token, admin_token_file), key, ca_file, pool),
            **others,
        )

    return wrapped
