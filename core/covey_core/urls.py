"""The URLs that users type, which may hold passwords that no message may repeat."""

import ipaddress
import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from urllib import request

import httpx
from socksio import SOCKSError

from covey_core.errors import BadInput

FAILURES = (httpx.RequestError, SOCKSError)  # httpx lets a SOCKS proxy's bad reply through
# As in /user=admin&password=SECRET&channel=1, or the same with _ for &.
_IN_PATH = re.compile(r"(pass(?:word|wd)?|pwd)=.+?(?=[&_]channel=|$)", re.IGNORECASE)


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
    """Without the query as well, since some cameras take their password there, or in the path."""
    return _IN_PATH.sub(r"\1=***", str(url.copy_with(userinfo=b"", query=None, fragment=None)))


def trust(ca_file: Path | None) -> ssl.SSLContext:
    """The system's certificates, and those of the file."""
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


def proxy(url: httpx.URL) -> httpx.Proxy | None:
    """The environment's proxy for this URL. What is meant for this machine never leaves it."""
    proxies = request.getproxies()
    kind = url.scheme if proxies.get(url.scheme) else "all"
    text = proxies.get(kind)
    names = (url.host, url.netloc.decode())
    if not text or any(map(request.proxy_bypass, names)) or _is_here(url.host):
        return None
    text = text.replace("socks://", "socks5://") if "://" in text else f"http://{text}"
    found = with_host(text, ("http", "https", "socks5", "socks5h"))
    if found is None:
        raise BadInput(
            f"The variable {kind}_proxy must look like http://HOST:PORT or socks5://HOST:PORT. "
            f"Mend it, or add {url.host} to no_proxy."
        )
    return httpx.Proxy(found)


def failure(url: httpx.URL, error: Exception) -> str:
    """Why a request failed, and through which proxy."""
    used = proxy(url)
    return (str(error) or type(error).__name__) + (f", through {shown(used.url)}" if used else "")


def _is_here(host: str) -> bool:
    if f".{host}".rstrip(".").endswith(".localhost"):
        return True
    with suppress(OSError):
        for family, kind, _, _, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            if ipaddress.ip_address(address[0]).is_loopback:
                return True
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(address)  # which works only on this machine's own addresses
                return True
    return False
