"""Opening a camera's URL with FFmpeg, in each way that cameras need, until one works."""

import socket
import ssl
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import certifi

from covey_cameras.sources import tls
from covey_cameras.sources.addresses import SILENT_SECONDS, camera_url, is_refused_login
from covey_core import urls
from covey_core.inputs.sound.decoding import open_media

Item = TypeVar("Item")

_PORTS = {"rtsp": 554, "http": 80} | tls.PORTS
_QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}


class _Way(NamedTuple):
    options: dict[str, str]
    format: str | None = None


class NetworkCamera:
    def __init__(self, source: str, ca_file: Path | None, video: bool = True) -> None:
        self._url = camera_url(source)
        self._ca_file = ca_file
        self.name = urls.shown(self._url)
        tls.pin_of(self._url)  # a mistake in it is told at once
        # With no TLS among the protocols, a redirection cannot lead to an unchecked certificate.
        tcp = _Way({"protocol_whitelist": "tcp", "rtsp_transport": "tcp"})
        udp = _Way({"protocol_whitelist": "tcp,udp,rtp", "rtsp_transport": "udp"})
        trusted = ca_file or ssl.get_default_verify_paths().cafile or certifi.where()
        http = {
            "protocol_whitelist": "http,https,tcp,tls,crypto",
            "tls_verify": "1",
            "ca_file": str(trusted),
            "ignore_length": "1",  # of a WAV
        }
        # The second finds the JPEGs of a stream whose boundaries or headers are lacking.
        web = [_Way(http), _Way(http, "mjpeg")] if video else [_Way(http)]
        self._ways = deque({"rtsp": [tcp, udp], "rtsps": [tcp]}.get(self._url.scheme, web))

    def read(self, items_of: Callable[[Any], Iterator[Item]]) -> Iterator[Item]:
        """What `items_of` finds in the container. A way that gives a lone item has not worked.

        The next call starts with the way that worked, or with the one after a silent one.
        """
        import av

        failure: Exception | None = None
        for _ in range(len(self._ways)):
            count = 0
            try:
                with ExitStack() as stack:
                    for item in items_of(self._open(self._ways[0], stack)):
                        count += 1
                        yield item
            except av.FFmpegError as error:
                if count > 1 or _is_refusal(error) or not self._is_listening():
                    raise
                failure = failure or error
            if count > 1:
                return
            self._ways.rotate(-1)
            if isinstance(failure, av.ExitError):  # after so long, the user should hear of it
                break
        if failure:
            raise failure

    def _is_listening(self) -> bool:
        """A camera that is off says nothing about which way it needs."""
        port = self._url.port or _PORTS[self._url.scheme]
        try:
            socket.create_connection((self._url.host, port), timeout=1).close()
        except OSError:
            return False
        return True

    def _open(self, way: _Way, stack: ExitStack) -> Any:
        url = self._url
        if url.scheme == "rtsps":
            url = stack.enter_context(tls.relayed(self._url, self._ca_file))
        container = open_media(
            str(url.copy_with(fragment=None)),
            format=way.format,
            options=way.options | _QUICK_START,
            timeout=SILENT_SECONDS,
        )
        return stack.enter_context(container)


def _is_refusal(error: Exception) -> bool:
    """Another way would get the same status, and a second wrong login may lock the account."""
    import av

    return is_refused_login(error) or isinstance(error, av.HTTPNotFoundError)
