"""Proxies named by the environment. The proxy is a real socket, which notes what it is sent."""

import asyncio
import os
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

import covey
from covey_cameras.sources.snapshot import SnapshotUrl
from covey_core import urls
from covey_server.app import healthcheck

FAR = "http://far.invalid:8000"


class Listener(BaseHTTPRequestHandler):
    """Answers for every host by itself, as an HTTP or a SOCKS 5 proxy, and forwards nothing."""

    def handle(self):
        first = self.rfile.peek(1)[:1]
        self.server.seen.append(first)
        if self.server.garbles:
            self.wfile.write(b"what?")
            return
        if first == b"\5":
            self.rfile.read1()
            self.wfile.write(b"\5\0")
            self.rfile.read1()
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()

    def do_GET(self):
        self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n"proxied"')


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", knowing_no_far_host(socket.getaddrinfo))
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Listener) as server:
        server.seen, server.garbles = [], False
        server.at = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def knowing_no_far_host(resolve):
    def wrapped(host, *others, **named):
        if host == "far.invalid":
            raise socket.gaierror("unknown")
        return resolve(host, *others, **named)

    return wrapped


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4"])
def test_nothing_for_this_machine_goes_to_a_proxy(demo_fleet, proxy, monkeypatch, scheme):
    for name in ("http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"{scheme}://{proxy.at}")

    async def ask():
        async with covey.AsyncClient(demo_fleet.url.replace("127.0.0.1", "localhost")) as client:
            return await client.ensemble()

    with covey.Client(demo_fleet.url) as client:
        assert client.ensemble().k == asyncio.run(ask()).k == 3
    assert "voting" in demo_fleet.covey("status").stdout
    assert SnapshotUrl(f"{demo_fleet.url}/healthz", None).snapshot()
    assert healthcheck.problem(demo_fleet.state) is None
    assert not proxy.seen


@pytest.mark.parametrize(
    "host", ["127.8.0.1", "127.1", "[::1]", "0.0.0.0", "LOCALHOST.", "covey.localhost"]
)
def test_this_machine_is_known_by_any_name(proxy, monkeypatch, host):
    monkeypatch.setenv("http_proxy", proxy.at)
    assert urls.proxy(httpx.URL(f"http://{host}:8000")) is None


@pytest.mark.parametrize("scheme", ["", "http://", "socks://", "socks5://", "socks5h://"])
def test_another_machine_is_reached_through_the_proxy(proxy, monkeypatch, scheme):
    monkeypatch.setenv("all_proxy", scheme + proxy.at)
    monkeypatch.setenv("no_proxy", "fe80::/10,near.invalid")
    with covey.Client(FAR) as client:
        assert client.request("GET", "/healthz") == "proxied"
    assert SnapshotUrl(FAR, None).snapshot() == b'"proxied"'
    for exempt in ("far.invalid", ".invalid", "far.invalid:8000", "*"):
        monkeypatch.setenv("no_proxy", exempt)
        assert urls.proxy(httpx.URL(FAR)) is None


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4", "http:"])
def test_a_bad_proxy_is_named_without_its_password(proxy, monkeypatch, scheme):
    proxy.garbles = True
    monkeypatch.setenv("http_proxy", f"{scheme}://me:hunter2@{proxy.at}")
    for ask in (lambda: covey.Client(FAR).ensemble(), lambda: SnapshotUrl(FAR, None).snapshot()):
        with pytest.raises(covey.CoveyError, match=f"through .*{proxy.at}|http_proxy") as caught:
            ask()
        assert "hunter2" not in str(caught.value)
