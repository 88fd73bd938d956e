"""What real clients do to an HTTP connection."""

import base64
import json
import socket
import struct
import subprocess
import time
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.fleet import ADMIN_TOKEN, DEMO, Fleet
from harness.programs import program
from harness.traffic import held_out

PICTURE = held_out()[1][0]
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
TEXT = base64.b64encode(PICTURE).decode()
XML = b'<?xml version="1.0"?><EventNotificationAlert/>'


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """With the limit on open files that systemd gives a service. Leaving it checks its log."""
    few_files = (program("prlimit"), "--nofile=1024:1024")
    with Fleet(tmp_path_factory.mktemp("http"), DEMO / "pool", "--k", 1, prefix=few_files) as fleet:
        fleet.add(1, faulty=True)
        yield fleet


def connect(fleet, port=0):
    return socket.create_connection(("127.0.0.1", fleet.ports[port]), timeout=30)


def request(headers=b"", chunked=False):
    head = b"POST /v1/predict HTTP/1.1\r\nHost: covey\r\n" + headers
    if chunked:
        body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(PICTURE), PICTURE)
        return head + b"Transfer-Encoding: chunked\r\n\r\n" + body
    return head + b"Content-Length: %d\r\n\r\n%s" % (len(PICTURE), PICTURE)


def replies(connection):
    connection.shutdown(socket.SHUT_WR)
    return connection.makefile("rb").read()


def test_curl_with_http2_keeps_its_body(fleet):
    headers = ["-H", f"Authorization: Bearer {ADMIN_TOKEN}", "-H", "Content-Type: application/json"]
    command = [program("curl"), "-s", "--noproxy", "*", "--http2", *headers, "-d"]
    made = subprocess.check_output(
        [*command, '{"ttl_seconds": 60}', f"{fleet.url}/v1/admin/tokens"]
    )
    assert json.loads(made)["expires"] - json.loads(made)["created"] == pytest.approx(60)


@settings(max_examples=25)
@given(
    st.sampled_from([H2C, b"Connection: upgrade\r\nUpgrade: websocket\r\n"]),
    st.booleans(),
    st.data(),
)
def test_an_offer_to_upgrade_changes_nothing_however_it_is_cut_up(fleet, offer, chunked, data):
    sent = request(offer, chunked) + request(offer)
    cut = data.draw(st.integers(1, len(sent) - 1))
    with connect(fleet) as connection:
        connection.sendall(sent[:cut])
        time.sleep(0.005)
        connection.sendall(sent[cut:])
        got = replies(connection)
    assert got.count(b"HTTP/1.1 200 ") == got.count(b'"label"') == 2, got


def test_a_caller_who_half_closes_is_answered(fleet):
    fleet.fault("d0", delay_ms=200)
    with connect(fleet) as connection:
        connection.sendall(request())
        head, _, body = replies(connection).partition(b"\r\n\r\n")
    fleet.fault("d0")
    assert head.startswith(b"HTTP/1.1 200 ") and "label" in json.loads(body)


def test_callers_who_hang_up_at_any_moment_leave_no_traceback(fleet):
    others = (
        b"GET /v1/ensemble HTTP/1.1\r\n\r\n",
        request().replace(b"/v1/predict", b"/v2/models/x"),
    )
    for number in range(600):
        with connect(fleet) as connection:
            if number % 2:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sent = (request(), request() * 3, request()[:-9], *others)[number // 2 % 5]
            connection.sendall(sent)
            time.sleep(number % 7 / 2000)
    assert fleet.predict(PICTURE)["label"]
    assert "Traceback" not in fleet.log("coordinator") and "error" not in fleet.log("coordinator")


@pytest.mark.parametrize(
    ("port", "sent"), [(0, b""), (0, b"POST /v1/pre"), (0, request()[:-9]), (1, b"")]
)
def test_silent_connections_lock_nobody_out(fleet, port, sent):
    resource = pytest.importorskip("resource")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    with ExitStack() as stack:
        for _ in range(1100):
            stack.enter_context(connect(fleet, port)).sendall(sent)
        with connect(fleet) as connection:
            connection.sendall(request())
            assert replies(connection).startswith(b"HTTP/1.1 200 ")


@pytest.mark.parametrize(
    "arguments",
    [
        {"json": {"image": TEXT}},
        {"json": {"camera": "porch", "snapshot": f"data:image/png;base64,{TEXT}"}},
        {"json": base64.urlsafe_b64encode(PICTURE).decode().rstrip("=")},
        {"content": f"data:image/png;base64,{TEXT}"},
        {"files": {"event.xml": ("event.xml", XML), "picture": ("a.jpg", PICTURE)}},
        {"files": {"event": ("event.xml", XML), "picture": (None, PICTURE)}},
        {"files": {"picture": ("a.jpg", PICTURE)}, "data": {"note": "motion"}},
        {
            "content": b"--b\r\nContent-Type: image/png\r\n\r\n%s\r\n--b--\r\n" % PICTURE,
            "headers": {"content-type": "multipart/mixed; boundary=b"},
        },
    ],
)
def test_a_picture_is_the_same_however_it_is_wrapped(fleet, arguments):
    answer = fleet.http.post("/v1/predict", **arguments).json()
    assert answer.get("probabilities") == fleet.predict(PICTURE)["probabilities"], answer


def test_a_batch_may_be_json_and_each_item_fails_alone(fleet):
    items = [TEXT, {"image": TEXT}, "not base64!", {"url": "http://127.0.0.1:9/a.jpg"}]
    results = fleet.http.post("/v1/predict/batch", json=items).json()["results"]
    assert ["label" in result for result in results] == [True, True, False, False]
    assert "fetches no URL" in results[3]["error"]


def test_the_open_inference_routes_are_those_that_clients_call(fleet):
    assert fleet.http.get("/v2/").json() == fleet.http.get("/v2").json()
    assert fleet.http.get("/v2/models/ensemble/ready").json() == {"name": "ensemble", "ready": True}
