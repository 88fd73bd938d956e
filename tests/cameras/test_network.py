"""Cameras that bend the rules are read, and no untrusted certificate is accepted."""

import datetime
import io
import ipaddress
import re
import socket
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from covey_cameras.sources.microphone import Listener
from covey_cameras.sources.stream import Stream
from covey_core.errors import BadInput, Unavailable
from covey_core.inputs.specs import SoundSpec
from harness.fleet import until
from harness.programs import free_port
from harness.streams import SIZE, RtspCamera, numbered


def first_frames(source, ca_file=None, count=3):
    """So many frames from one connection, once the camera has begun to send."""

    def newest():
        with suppress(Unavailable):
            return stream.newest()

    with closing(Stream(source, ca_file)) as stream:
        frames = [until(newest, 30), *(stream.newest() for _ in range(count - 1))]
    assert {(frame.picture.width, frame.picture.height) for frame in frames} == {SIZE}
    return frames


@contextmanager
def mjpeg_camera(first, between, context=None):
    """Yields its HOST:PORT, and the requests that it got."""
    numbered(37).save(jpeg := io.BytesIO(), "JPEG")
    requests, stop = [], threading.Event()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("content-type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            with suppress(OSError):
                head = first
                while not stop.wait(0.02):
                    length = str(jpeg.tell()).encode()
                    self.wfile.write(head.replace(b"LENGTH", length) + jpeg.getvalue())
                    head = between

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            stop.set()
            server.shutdown()


HEADERS = b"Content-Type: image/jpeg\r\nContent-Length: LENGTH\r\n\r\n"
BOUNDARY = b"\r\n--frame\r\n"


@pytest.mark.parametrize(
    ("first", "between"),
    [
        (BOUNDARY + HEADERS, BOUNDARY + HEADERS),
        (HEADERS, BOUNDARY + HEADERS),
        (b"", BOUNDARY + HEADERS),
        (BOUNDARY + b"Content-Length: LENGTH\r\n\r\n",) * 2,
        (BOUNDARY + b"\r\n",) * 2,
        (BOUNDARY + HEADERS, BOUNDARY + b"\r\n"),
    ],
    ids=["proper", "no first boundary", "nothing first", "no type", "no headers", "only at first"],
)
def test_mjpeg_is_read_whatever_is_between_its_pictures(first, between):
    with mjpeg_camera(first, between) as (host, requests):
        first_frames(f"http://{host}/", count=5)
    assert len(requests) <= 2


def test_a_camera_that_speaks_only_udp_is_read(tmp_path):
    def free_pair():
        with (
            socket.socket(type=socket.SOCK_DGRAM) as one,
            socket.socket(type=socket.SOCK_DGRAM) as two,
        ):
            one.bind(("127.0.0.1", 0))
            port = one.getsockname()[1]
            with suppress(OSError):
                two.bind(("127.0.0.1", port + 1))
                return port % 2 == 0 and port

    port = until(free_pair)
    ports = {"rtpAddress": f"127.0.0.1:{port}", "rtcpAddress": f"127.0.0.1:{port + 1}"}
    with RtspCamera(tmp_path, "udp", **ports) as camera:
        first_frames(camera.url)


def certificate(path, name, issuer=None):
    """Writes PATH.pem and PATH.key. With no name it is an authority's. Returns it and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.name)])
    signer = issuer[1] if issuer else key
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer[0].subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - day,
        now + day,
    )
    extensions = [
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        x509.SubjectAlternativeName([name]) if name else x509.BasicConstraints(True, None),
        x509.KeyUsage(True, *[False] * 4, not name, *[False] * 3),
    ]
    for extension in extensions:
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    made, pem = builder.sign(signer, hashes.SHA256()), serialization.Encoding.PEM
    path.with_suffix(".pem").write_bytes(made.public_bytes(pem))
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.with_suffix(".key").write_bytes(secret)
    return made, key


@contextmanager
def secure_camera(folder, name):
    """Yields its URL. Its certificate is `camera.pem`, which `authority.pem` has signed."""
    certificate(folder / "camera", name, certificate(folder / "authority", None))
    port = free_port()
    settings = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
    settings["rtspServerKey"] = str(folder / "camera.key")
    settings["rtspServerCert"] = str(folder / "camera.pem")
    with RtspCamera(folder, **settings) as camera:
        yield camera.url.replace("rtsp:", "rtsps:").replace(f":{camera.port}/", f":{port}/")


def refusal(source, ca_file=None):
    def refused():
        with closing(Stream(source, ca_file)) as stream, suppress(Unavailable):
            with pytest.raises(BadInput) as caught:
                stream.newest()
            return str(caught.value)

    message = until(refused, 30)
    assert "hunter" not in message
    return message


def test_a_certificate_that_names_the_address_needs_only_its_authority(tmp_path):
    with secure_camera(tmp_path, x509.IPAddress(ipaddress.ip_address("127.0.0.1"))) as url:
        assert "is not trusted" in refusal(url)
        first_frames(url, tmp_path / "authority.pem")


def test_one_that_does_not_is_named_and_can_be_trusted_by_itself(tmp_path):
    certificate(tmp_path / "stranger", x509.DNSName("camera.example"))
    with secure_camera(tmp_path, x509.DNSName("camera.example")) as url:
        said = refusal(url, tmp_path / "authority.pem")
        assert "does not name the address 127.0.0.1" in said
        first_frames(url + re.search("#sha256=[0-9a-f]{64}", said)[0])
        first_frames(url, tmp_path / "camera.pem")
        assert "is not trusted" in refusal(url, tmp_path / "stranger.pem")
        assert "not the one" in refusal(f"{url}#sha256={'0' * 64}", tmp_path / "camera.pem")
        with pytest.raises(BadInput, match="is not trusted"):
            next(Listener(url, None, SoundSpec(8000, 8000)).windows())


@pytest.mark.parametrize(
    "url", ["rtsps://127.0.0.1/#sha256=ab", f"rtsp://127.0.0.1/#sha256={'a' * 64}"]
)
def test_a_pin_that_would_do_nothing_is_refused(url):
    with pytest.raises(BadInput, match="#sha256= goes"):
        Stream(url, None)


def test_an_https_stream_needs_a_trusted_certificate_too(tmp_path):
    name = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate(tmp_path / "camera", name, certificate(tmp_path / "authority", None))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "camera.pem", tmp_path / "camera.key")
    with mjpeg_camera(BOUNDARY + HEADERS, BOUNDARY + HEADERS, context) as (host, requests):
        with closing(Stream(f"https://{host}/", None)) as stream, pytest.raises(Unavailable):
            stream.newest()
        assert not requests
        first_frames(f"https://{host}/", tmp_path / "authority.pem")
