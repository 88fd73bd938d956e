"""Tokens, credentials, keys and limits, on a real fleet."""

import json
import shutil
import socket
import ssl
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import ANY

import httpx
import pytest
from msgspec.structs import replace

from covey_core.coordinator_state import read_note
from covey_core.link.join_token import JoinToken
from covey_server.devices.certificates import new_certificates
from harness.fleet import ADMIN_TOKEN, DEMO, Fleet, covey, until
from harness.traffic import held_out

PICTURE = held_out()[1][0]
KEY = {"authorization": "Bearer second-key"}
ODD_NAME = "../<b>'; DROP TABLE x;--%s{0} é"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("security")
    (folder / "keys").write_text("first-key\r\nsecond-key\r\n")
    limits = ["--max-queued", 4, "--max-queued-mb", 1, "--max-body-mb", 0.75, "--access-log"]
    with Fleet(
        folder, DEMO / "pool", "--k", 1, "--api-key-file", folder / "keys", *limits
    ) as fleet:
        fleet.add(1, faulty=True)
        yield fleet


def refusal(fleet, token, state):
    done = covey("agent", "--join", token, "--state", state, check=False)
    assert done.returncode == 1
    return done.stderr.splitlines()[-1]


def test_wrong_expired_and_revoked_tokens_each_get_one_clear_line(fleet, tmp_path):
    wrong = replace(JoinToken.decode(fleet.token), secret="guess").encode()
    expired = fleet.admin("POST", "tokens", ttl_seconds=0.001)["token"]
    revoked = json.loads(fleet.covey("token", "--json").stdout)
    fleet.covey("token", "--revoke", revoked["id"])
    for token, cause in (
        (wrong, "unknown"),
        (expired, "expired"),
        (revoked["token"], "revoked"),
        (fleet.token[:-9], "cut short"),
    ):
        assert cause in refusal(fleet, token, tmp_path / cause)
    assert list(fleet.devices()) == ["d0"]


def test_an_agent_trusts_only_the_ca_in_its_token(fleet):
    other = replace(JoinToken.decode(fleet.token), ca=new_certificates().ca).encode()
    fleet.agent("stranger", "--join", other)
    until(lambda: "TLS failed" in fleet.log("stranger"))
    fleet.kill("stranger")
    assert "stranger" not in fleet.devices()


def test_removal_ends_an_open_stream_and_the_old_token_does_not_undo_it(fleet):
    process = fleet.agent("odd", "--name", ODD_NAME)
    until(lambda: ODD_NAME in fleet.in_state("standby"))
    assert ODD_NAME in fleet.covey("status").stdout
    fleet.covey("device", "remove", ODD_NAME)
    assert process.wait(60) == 1 and "removed" in fleet.log("odd")
    assert "removed" in refusal(fleet, fleet.token, fleet.folder / "odd")
    assert fleet.in_state("voting") == list(fleet.devices()) == ["d0"]
    fleet.agent("odd", "--name", "d0", "--join", fleet.admin("POST", "tokens")["token"])
    until(lambda: fleet.in_state("standby") == ["d0-2"])
    fleet.admin("DELETE", "devices/d0-2")


def test_predictions_need_a_key_and_a_key_is_no_admin_token(fleet):
    def status(path="/v1/predict", **settings):
        return fleet.http.post(path, content=PICTURE, **settings).status_code

    assert status() == status(auth=("camera", "guess")) == status(auth=("", "")) == 401
    assert status(headers=KEY) == status(auth=("camera", "first-key")) == 200
    assert status("/v1/admin/rollback", headers=KEY) == 401
    assert status("/v1/admin/rollback", auth=("admin", ADMIN_TOKEN)) == 401
    assert fleet.http.get("/v1/ensemble").status_code == 401


def post(fleet):
    return fleet.http.post("/v1/predict", content=PICTURE + bytes(100_000), headers=KEY)


def beside_stalled(fleet, senders, size):
    """The reply to a request, while so many others lack the last byte of their bodies."""
    head = "POST /v1/predict HTTP/1.1\r\nAuthorization: Bearer first-key\r\n"
    head += f"Content-Length: {size + 1}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(senders):
            connection = stack.enter_context(
                socket.create_connection(("127.0.0.1", fleet.ports[0]))
            )
            connection.sendall(head.encode() + bytes(size))
        time.sleep(0.3)
        return post(fleet)


def test_stalled_senders_hold_their_bytes_but_no_place(fleet):
    assert beside_stalled(fleet, 8, 10).status_code == 200
    refused = until(lambda: (r := beside_stalled(fleet, 2, 500_000)).status_code == 429 and r)
    assert refused.headers["retry-after"] and "1,048,576 bytes" in refused.json()["error"]
    until(lambda: post(fleet).status_code == 200)


def test_past_the_queue_limit_requests_get_429_until_there_is_room(fleet):
    def refused():
        with ThreadPoolExecutor(6) as threads:
            replies = list(threads.map(post, [fleet] * 6))
        return [r for r in replies if r.status_code == 429 and "4 requests are waiting" in r.text]

    fleet.fault("d0", delay_ms=300)
    try:
        reply = until(refused)[0]
    finally:
        fleet.fault("d0")
    assert reply.headers["retry-after"] and reply.json()["code"] == "overloaded"
    until(lambda: post(fleet).status_code == 200)


def test_secrets_are_in_no_log_and_stored_only_as_hashes(fleet):
    fleet.http.post("/v1/predict", content=PICTURE, headers=KEY)
    credential = json.loads((fleet.folder / "d0" / "agent.json").read_text())["secret"]
    secrets = [
        ADMIN_TOKEN,
        "second-key",
        fleet.token,
        JoinToken.decode(fleet.token).secret,
        credential,
    ]
    files = [fleet.state / name for name in ("covey.db", "covey.db-wal")]
    text = fleet.log("coordinator") + fleet.log("d0")
    text += "".join(file.read_text("latin-1") for file in files)
    assert "/v1/predict" in text and not [secret for secret in secrets if secret in text]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_https_and_a_generated_admin_token(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=covey"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    fleet = Fleet(tmp_path)
    options = ["--port", 0, "--grpc-port", 0, "--tls-cert", certificate, "--tls-key", key]
    fleet.spawn("coordinator", ["serve", fleet.pool, "--state", fleet.state, *options])
    try:
        url, trust = (
            until(lambda: read_note(fleet.state)).url,
            ssl.create_default_context(cafile=certificate),
        )
        assert (
            url.startswith("https://")
            and until(lambda: httpx.get(f"{url}/healthz", verify=trust)).is_success
        )
        assert stat.S_IMODE((fleet.state / "admin-token").stat().st_mode) == 0o600
        shown = covey("status", "--state", fleet.state, "--ca-file", certificate, "--json")
        assert json.loads(shown.stdout) == {"ensemble": None, "devices": [], "pools": [ANY]}
    finally:
        fleet.kill("coordinator")
