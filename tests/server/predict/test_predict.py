"""The prediction routes, on a real fleet."""

import io
import socket

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from harness.fleet import ADMIN
from harness.traffic import Traffic, direct_outputs, held_out

PICTURES = held_out()[1]


def saved(image, form, **options):
    buffer = io.BytesIO()
    if form == "HEIF":
        pillow_heif.from_pillow(image).save(buffer, **options)
    else:
        image.save(buffer, form, **options)
    return buffer.getvalue()


def batch(fleet, pictures, **query):
    files = [("file", (f"{i}.png", picture)) for i, picture in enumerate(pictures)]
    return fleet.http.post("/v1/predict/batch", files=files, params=query)


def test_probabilities_are_the_mean_of_the_chosen_members_run_directly(demo_fleet):
    members, direct = demo_fleet.members(), direct_outputs()
    results = batch(demo_fleet, PICTURES).json()["results"]
    expected = np.mean([direct[name] for name in members], axis=0)
    assert np.abs(np.array([r["probabilities"] for r in results]) - expected).max() <= 1e-5
    assert [r["index"] for r in results] == expected.argmax(axis=1).tolist()
    assert all((r["voters"], r["missing"], r["degraded"]) == (members, [], False) for r in results)


@pytest.mark.parametrize("mode", ["all", "early", "cascade"])
def test_concurrent_callers_each_get_their_own_answer(demo_fleet, mode):
    with Traffic(demo_fleet.url, connections=16, pause=0, query=f"mode={mode}") as traffic:
        traffic.first(0, lambda _: len(traffic.log) > 300)
    assert (traffic.failed, traffic.wrong) == ([], [])


def test_early_keeps_every_label_and_cascade_rotates_and_asks_fewer(demo_fleet):
    full, early, cascade = (
        batch(demo_fleet, PICTURES, mode=m).json()["results"] for m in ("all", "early", "cascade")
    )
    assert [r["label"] for r in early] == [r["label"] for r in full]
    assert min(len(r["voters"]) for r in early) == 2
    assert sum(a["label"] != b["label"] for a, b in zip(cascade, full, strict=True)) <= 3
    assert np.mean([len(r["voters"]) for r in cascade]) < 1.7
    assert {r["voters"][0] for r in cascade if len(r["voters"]) == 1} == set(demo_fleet.members())
    assert not any(r["degraded"] for r in early + cascade)


def test_a_form_with_any_field_name_and_any_lossless_format_gives_the_same(demo_fleet):
    plain, image = demo_fleet.predict(PICTURES[0]), Image.fromarray(held_out()[0][0])
    form = demo_fleet.http.post(
        "/v1/predict", files={"snapshot": PICTURES[0]}, data={"camera": "7"}
    )
    assert form.json() == plain
    deep = Image.fromarray(held_out()[0][0].astype(np.uint16) * 257)
    for data in (
        saved(image.convert("CMYK"), "TIFF"),
        saved(image, "WEBP", lossless=True),
        saved(deep, "PNG"),
    ):
        assert demo_fleet.predict(data) == plain
    for data in (
        saved(image.resize((1400, 1400)), "JPEG"),
        saved(image.resize((280, 280)), "HEIF"),
    ):
        assert demo_fleet.predict(data)["label"] == plain["label"]


def test_top_and_explain_add_to_the_answer(demo_fleet):
    answer = demo_fleet.predict(PICTURES[0], top=3, explain="true")
    assert [r["probability"] for r in answer["top"]] == sorted(answer["probabilities"])[:-4:-1]
    votes = [vote["probabilities"] for vote in answer["votes"]]
    assert np.allclose(np.mean(votes, axis=0), answer["probabilities"])
    assert {vote["device"] for vote in answer["votes"]} == {"d0", "d1", "d2"}


def test_one_bad_file_of_a_batch_fails_alone(demo_fleet):
    results = batch(demo_fleet, [PICTURES[0], b"text", b"", PICTURES[1]]).json()["results"]
    assert [r.get("code") for r in results] == [None, "not_a_picture", "empty_body", None]
    assert results[3]["label"] == demo_fleet.predict(PICTURES[1])["label"]


FORM = {"content-type": "multipart/form-data; boundary=x"}


@pytest.mark.parametrize(
    ("path", "request_", "status", "code"),
    [
        ("predict", {"content": b""}, 400, "empty_body"),
        ("predict", {"content": b"no picture"}, 415, "not_a_picture"),
        ("predict", {"json": {"a": 1}}, 415, "not_a_picture"),
        ("predict", {"content": PICTURES[0][:80]}, 400, "bad_picture"),
        ("predict", {"content": bytes(33 << 20)}, 413, "too_large"),
        ("predict", {"content": iter([bytes(1 << 20)] * 33)}, 413, "too_large"),
        (
            "predict",
            {"content": saved(Image.new("1", (9000, 9000)), "PNG")},
            413,
            "too_many_pixels",
        ),
        ("predict", {"content": b"--x\r\nbroken", "headers": FORM}, 400, "bad_form"),
        ("predict", {"files": {"a": PICTURES[0], "b": PICTURES[0]}}, 400, "bad_form"),
        ("predict?mode=fast", {"content": PICTURES[0]}, 400, "bad_query"),
        ("predict?timeout_ms=nan", {"content": PICTURES[0]}, 400, "bad_query"),
        ("predict?top=0", {"content": PICTURES[0]}, 400, "bad_query"),
        ("predict?mode=early&coverage=0.9", {"content": PICTURES[0]}, 400, "coverage_unavailable"),
        ("predict?coverage=0.99999", {"content": PICTURES[0]}, 409, "coverage_unavailable"),
        ("predict/batch", {"content": PICTURES[0]}, 415, "unsupported_media"),
        ("predict/batch", {"files": [("file", b"x")] * 257}, 413, "too_many_items"),
        ("nowhere", {}, 404, "not_found"),
        ("admin/reselect", {"json": {"k": 2}}, 401, "unauthorized"),
        ("admin/reselect", {"headers": {"authorization": "Bearer wrong"}}, 401, "unauthorized"),
        ("admin/reselect", {"json": {"k": 9}, "headers": ADMIN}, 400, "k_out_of_range"),
        ("admin/reselect", {"json": {"k": 0}, "headers": ADMIN}, 400, "k_out_of_range"),
        ("admin/reselect", {"json": {"k": True}, "headers": ADMIN}, 400, "bad_input"),
        ("admin/reselect", {"json": {"method": "best"}, "headers": ADMIN}, 400, "unknown_method"),
        ("admin/reselect", {"json": {"kk": 2}, "headers": ADMIN}, 400, "bad_input"),
        (
            "admin/reselect",
            {"json": {"max_latency_ms": 1e-4}, "headers": ADMIN},
            409,
            "budget_too_low",
        ),
        ("admin/devices/nobody/drain", {"headers": ADMIN}, 404, "not_found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_the_error_form_and_the_service_goes_on(
    demo_fleet, path, request_, status, code
):
    before = demo_fleet.predict(PICTURES[0])
    response = demo_fleet.http.post(f"/v1/{path}", **request_)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert set(response.json()) == {"error", "code"} and response.headers["x-request-id"]
    assert demo_fleet.predict(PICTURES[0]) == before


def test_an_oversized_body_is_refused_before_it_is_sent(demo_fleet):
    with socket.create_connection(("127.0.0.1", demo_fleet.ports[0]), timeout=30) as connection:
        connection.sendall(
            b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999999\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_endless_headers_are_cut_off(demo_fleet):
    with socket.create_connection(("127.0.0.1", demo_fleet.ports[0]), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"a" * 65536)
    assert demo_fleet.http.head("/healthz").status_code == 405


def test_a_caller_that_waits_for_leave_to_send_gets_it(demo_fleet):
    head = b"POST /v1/predict HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", demo_fleet.ports[0]), timeout=30) as connection:
        connection.sendall(head % len(PICTURES[0]))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(PICTURES[0])
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
