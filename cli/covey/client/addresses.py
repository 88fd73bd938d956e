"""The URLs that users type, which may hold passwords that no message may repeat."""

import ssl
from pathlib import Path

import httpx

from covey_core.errors import BadInput


def with_host(text: str, schemes: tuple[str, ...]) -> httpx.URL | None:
    """The URL, if a socket could be opened for it."""
    try:
        url = httpx.URL(text.strip())
        host = url.host.encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        return None
    return url if host and url.scheme in schemes and 0 <= (url.port or 0) < 2**16 else None


def parse(text: str, of: str, schemes: tuple[str, ...], example: str) -> httpx.URL:
    url = with_host(text, schemes)
    # An @ past the host means that a password's own / ? or # was taken for the end of the host.
    if url is None or b"@" in url.raw_path or "@" in url.fragment:
        raise BadInput(
            f"The URL of the {of} must look like {example}. In a password, write / as %2F, "
            "? as %3F, # as %23 and @ as %40."
        )
    return url


def shown(url: httpx.URL) -> str:
    """Without the query as well, since some cameras take their password there."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


def trust(ca_file: Path | None) -> ssl.SSLContext:
    """The system's certificates, and those of the file."""
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
