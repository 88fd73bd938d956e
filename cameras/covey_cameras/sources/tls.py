"""Trusting one certificate; and the TLS of `rtsps`, which covey does itself.

Some versions of FFmpeg accept any certificate, and none trusts one that does not name its address.
"""

import hashlib
import re
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from covey_cameras.sources.addresses import SILENT_SECONDS
from covey_core import urls
from covey_core.errors import BadInput

PORTS = {"rtsps": 322, "https": 443}
_ANY_DATE = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME
_NOT_YET_VALID = 9  # as every certificate is on a Pi whose clock has not been set
_WRONG_NAME = (62, 64)  # OpenSSL's codes for a host's name and for its address


def pin_of(url: httpx.URL, scheme: str = "rtsps") -> str | None:
    """The SHA-256 of the one certificate that the user trusts, from `#sha256=HEX`."""
    key, _, value = url.fragment.lower().partition("=")
    if key != "sha256":
        return None
    digits = value.replace(":", "")
    if url.scheme != scheme or not re.fullmatch("[0-9a-f]{64}", digits):
        raise BadInput(
            f"#sha256= goes at the end of an {scheme}:// URL, with 64 hexadecimal digits."
        )
    return digits


@contextmanager
def relayed(url: httpx.URL, ca_file: Path | None) -> Iterator[httpx.URL]:
    """A plain URL on loopback, whose one caller is passed on to the camera."""
    with _connect(url, ca_file) as camera, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(SILENT_SECONDS)
        port = listener.getsockname()[1]
        relay = threading.Thread(target=_relay, args=(listener, camera), daemon=True)
        relay.start()
        try:
            yield url.copy_with(scheme="rtsp", host="127.0.0.1", port=port)
        finally:
            relay.join(1)  # so that the caller's goodbye reaches the camera


def context_for(url: httpx.URL) -> ssl.SSLContext:
    """For HTTPS: the system's authorities, or the one certificate that the URL names."""
    if not pin_of(url, "https") and urls.proxy(url):
        return urls.trust(None)
    with _connect(url, None) as checked:  # whose refusal says how to trust it
        certificate = checked.getpeercert(binary_form=True)
    if not pin_of(url, "https"):
        return urls.trust(None)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _ANY_DATE
    context.load_verify_locations(cadata=certificate)
    return context


def _connect(url: httpx.URL, ca_file: Path | None) -> ssl.SSLSocket:
    """Nothing is sent until the certificate is trusted: by an authority, or as that very one."""
    pin = pin_of(url, url.scheme)
    why = "it is not the one that the URL's #sha256 names"
    if not pin:
        try:
            return _handshake(url, urls.trust(ca_file))
        except ssl.SSLCertVerificationError as error:
            if error.verify_code == _NOT_YET_VALID:
                raise
            why = error.verify_message
            if error.verify_code in _WRONG_NAME:
                why = f"it does not name the address {url.host}"
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname = False
    unchecked.verify_mode = ssl.CERT_NONE
    camera = _handshake(url, unchecked)
    digest = hashlib.sha256(camera.getpeercert(binary_form=True) or b"").hexdigest()
    if digest in ({pin} if pin else _digests_in(ca_file)):
        return camera
    camera.close()
    raise BadInput(
        f"The certificate at {urls.shown(url)} is not trusted: {why}. If you know "
        f"that it is the right one, trust it by ending the URL with #sha256={digest}",
        "untrusted_certificate",
    )


def _handshake(url: httpx.URL, context: ssl.SSLContext) -> ssl.SSLSocket:
    plain = socket.create_connection((url.host, url.port or PORTS[url.scheme]), SILENT_SECONDS)
    return context.wrap_socket(plain, server_hostname=url.host)


def _digests_in(ca_file: Path | None) -> set[str]:
    text = ca_file.read_text(errors="replace") if ca_file else ""
    blocks = re.findall(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", text, re.DOTALL)
    return {hashlib.sha256(ssl.PEM_cert_to_DER_cert(block)).hexdigest() for block in blocks}


def _relay(listener: socket.socket, camera: ssl.SSLSocket) -> None:
    with suppress(OSError, ValueError), listener.accept()[0] as caller:
        listener.close()
        while True:
            ready = [camera] if camera.pending() else select.select([caller, camera], [], [])[0]
            source, sink = (caller, camera) if caller in ready else (camera, caller)
            # What is ready may be TLS's own, such as a session ticket, with no data behind it.
            source.setblocking(False)
            try:
                data = source.recv(1 << 16)
            except ssl.SSLWantReadError:
                continue
            finally:
                source.settimeout(SILENT_SECONDS)
            if not data:
                return
            sink.sendall(data)
