"""What all cameras on a network share: the form of their URLs, and how FFmpeg opens them."""

import ssl
from pathlib import Path

import certifi
import httpx

from covey_core import urls
from covey_core.errors import Unauthorized, Unavailable

SILENT_SECONDS = 10.0
_SCHEMES = ("rtsp", "rtsps", "http", "https")
_PROTOCOLS = "http,https,rtsp,rtsps,rtp,tcp,tls,crypto"


def is_url(source: str) -> bool:
    return "://" in source


def camera_url(text: str) -> httpx.URL:
    return urls.parse(text, "camera", _SCHEMES, "rtsp://USER:PASSWORD@HOST/PATH")


def ffmpeg_options(ca_file: Path | None) -> dict[str, str]:
    trusted = ca_file or ssl.get_default_verify_paths().cafile or certifi.where()
    return {
        "protocol_whitelist": _PROTOCOLS,
        "rtsp_transport": "tcp",
        "tls_verify": "1",
        "ca_file": str(trusted),
        "analyzeduration": "500000",
        "fpsprobesize": "0",
    }


def cause_of(error: Exception | None) -> str:
    """Why FFmpeg stopped. Its whole message would repeat the address, with its password."""
    import av

    if error is None:
        return "it ended"
    if isinstance(error, av.ExitError):
        return "silence"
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
