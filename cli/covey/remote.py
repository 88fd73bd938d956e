"""How a command finds its coordinator, and the key or token to show it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from covey.options import PATH, STATE, json_option, option, read_secret, secret_option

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
        keys = (self.api_key or "").replace(",", " ").split()  # a server's list will do
        key = keys[0] if keys and not admin else self.admin_token
        # A stored token goes to another address only if its folder was named.
        trusted = (
            self.state is not None or self.url is None or (note and note.url == url.rstrip("/"))
        )
        if key is None and trusted and (state / ADMIN_TOKEN_FILE).exists():
            key = read_secret(state / ADMIN_TOKEN_FILE)
        return Client(url, api_key=key, timeout=timeout, ca_file=self.ca_file, pool=self.pool)

    def admin(self, method: str, /, *path: str, timeout: float = 60.0, **body: object) -> Any:
        """Call a route under /v1/admin. What is None is left out of the body."""
        given = {name: value for name, value in body.items() if value is not None}
        client = self.client(admin=True, timeout=timeout)
        return client.request(method, admin_path(*path), json=given or None)


def pages(client: "Client", path: str, query: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each page of a listing, fetched when it is asked for."""
    page = client.request("GET", path, params=query)
    yield page
    while page["next"]:
        page = client.request("GET", path, params=query | {"cursor": page["next"]})
        yield page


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
    """Adds --json, and the options that it passes on as one `remote` argument."""

    @json_option
    @option("--url", help="The coordinator.  [default: that of --state, or http://127.0.0.1:8000]")
    @option("--pool", metavar="NAME", help="Which of the served pools.  [default: the first]")
    @option("--state", type=PATH, help="The coordinator's state folder, if on this machine.")
    @secret_option("--admin-token", "Otherwise it is read from the state folder.")
    @secret_option("--api-key", "If the coordinator asks callers for one.")
    @option("--ca-file", type=PATH, help="Trust this certificate for HTTPS.")
    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        remote = Remote(*(given.pop(field.name) for field in fields(Remote)))
        command(remote=remote, **given)

    return wrapped
