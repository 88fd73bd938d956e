"""What all cameras on a network share: the form of their URLs, and the words for their failures."""

import httpx

from covey_core import urls
from covey_core.errors import CoveyError, Unauthorized, Unavailable

SILENT_SECONDS = 10.0
_SCHEMES = ("rtsp", "rtsps", "http", "https")


def is_url(source: str) -> bool:
    return "://" in source


def camera_url(text: str) -> httpx.URL:
    scheme = text.partition("://")[0].lower()
    example = f"{scheme if scheme in _SCHEMES else 'rtsp'}://USER:PASSWORD@HOST/PATH"
    return urls.parse(text, "camera", _SCHEMES, example)


def shown_source(source: str) -> str:
    """Without its password. A malformed URL is refused."""
    return urls.shown(camera_url(source)) if is_url(source) else source


def cause_of(error: Exception | None) -> str:
    """Why FFmpeg stopped. Its whole message would repeat the address, with its password."""
    import av

    if error is None:
        return "it ended"
    if isinstance(error, av.ExitError):
        return "silence"
    if isinstance(error, CoveyError):
        return str(error)
    return getattr(error, "strerror", None) or type(error).__name__


def is_refused_login(error: Exception | None) -> bool:
    import av

    return isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)


def refused_login(address: str) -> Unauthorized:
    """Cameras lock an account after a few wrong logins, so one that never worked is not retried."""
    url = camera_url(address)
    advice = "Put USER:PASSWORD@ before its host."
    if url.userinfo:
        advice = "Check the user and the password."
    return Unauthorized(f"The camera at {urls.shown(url)} refuses the login. {advice}")


def outage(name: str, what: str) -> Unavailable:
    return Unavailable(f"The camera at {name} {what}.", "camera_unavailable")
