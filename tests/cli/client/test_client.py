import asyncio
import io

import numpy as np
import pytest
from PIL import Image

import covey
from harness.programs import free_port
from harness.traffic import held_out
from tests.parts import API_KEY, MARKUP, web_server

PIXELS, FILES, _ = held_out()


@pytest.fixture
def client(demo_fleet):
    with covey.Client(demo_fleet.url) as client:
        yield client


def test_every_form_of_a_picture_gives_the_same_answer(client, demo_fleet, tmp_path):
    path, image, turned = tmp_path / "a.png", Image.fromarray(PIXELS[0]), io.BytesIO()
    path.write_bytes(FILES[0])
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(turned, "PNG", exif=exif)
    forms = [path, str(path), FILES[0], image, image.convert("CMYK"), Image.open(turned)]
    forms += [PIXELS[0], PIXELS[0][..., None], np.stack([PIXELS[0]] * 3, axis=2)]
    expected = demo_fleet.predict(FILES[0])["probabilities"]
    for answer in [*map(client.predict, forms), *client.predict_batch(forms)]:
        assert answer.probabilities == pytest.approx(expected, abs=1e-6)


def test_options_fill_typed_fields(client):
    answer = client.predict(FILES[0], top=2, explain=True, coverage=0.9)
    assert answer.top[0].label == answer.label and answer.label in answer.label_set
    assert [vote["member"] for vote in answer.votes] == [m.name for m in client.ensemble().members]


def test_an_item_of_a_batch_fails_alone(client):
    good, bad = client.predict_batch([FILES[0], b"text"])
    assert isinstance(good, covey.Prediction) and isinstance(bad, covey.Unsupported)
    assert client.predict_batch([]) == []
    assert len(client.predict_batch(PIXELS[:3])) == 3


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda c: c.predict(b"text"), covey.Unsupported, "not a picture"),
        (lambda c: c.predict(FILES[0][:90]), covey.BadInput, "cut short"),
        (lambda c: c.predict(PIXELS[0] / 255), covey.BadInput, "uint8"),
        (lambda c: c.predict(np.zeros((3, 8, 8), np.uint8)), covey.BadInput, "H×W×3"),
        (lambda c: c.predict(FILES[0], coverge=0.9), covey.BadInput, "coverge"),
        (lambda c: c.predict(FILES[0], coverage=0.99999), covey.Conflict, "calibration"),
        (lambda c: c.predict_batch("a.png"), covey.BadInput, "list"),
        (lambda c: c.predict_batch(FILES[:1] * 257), covey.TooLarge, "256"),
        (lambda c: c.request("GET", "/v1/admin/devices"), covey.Unauthorized, "admin token"),
        (lambda c: c.request("GET", "/v1/none"), covey.NotFound, "/docs"),
        (lambda c: covey.Client("ftp://host"), covey.BadInput, "malformed"),
        (lambda c: covey.Client("http://a..b"), covey.BadInput, "malformed"),
        (lambda c: covey.Client("http://host/?pool=door"), covey.BadInput, "--pool"),
        (lambda c: covey.Client("host:99999"), covey.BadInput, "malformed"),
    ],
)
def test_a_failure_is_a_typed_exception(client, call, kind, words):
    with pytest.raises(kind, match=words):
        call(client)


def test_what_is_no_coordinator_is_unavailable_and_its_password_is_not_shown():
    with pytest.raises(covey.Unavailable) as caught:
        covey.Client(f"http://me:hunter2@127.0.0.1:{free_port()}").ensemble()
    assert "hunter2" not in str(caught.value)
    for reply in ((200, {}, b"<html>"), (200, {}, b"[1]"), (502, {}, b"{}")):
        with web_server(lambda _, reply=reply: reply) as host, pytest.raises(covey.Unavailable):
            covey.Client(host).predict(FILES[0])


def test_the_async_client_keeps_answers_apart(client, keyed_fleet, demo_fleet):
    async def ask():
        async with covey.AsyncClient(keyed_fleet.url, api_key=API_KEY) as keyed:
            assert (await keyed.ensemble()).members
            with pytest.raises(covey.TooLarge):
                await keyed.predict(bytes(8 << 20))
        async with covey.AsyncClient(demo_fleet.url) as other:
            singly = await asyncio.gather(*map(other.predict, PIXELS[:12]))
            return singly + await other.predict_batch(FILES[:12])

    expected = [answer.probabilities for answer in client.predict_batch(FILES[:12])]
    found = [answer.probabilities for answer in asyncio.run(ask())]
    np.testing.assert_allclose(found, expected * 2, atol=1e-6)


def test_a_row_is_a_mapping_and_may_hold_numpy_values(interval_fleet):
    with covey.Client(interval_fleet.url) as client:
        answer = client.predict({"area": np.float32(100), MARKUP: "north"})
    assert answer.lower < answer.estimate == pytest.approx(200) and answer.label is None


def test_selection_works_on_plain_arrays():
    probabilities = np.array([[[0.1, 0.9]] * 2, [[0.9, 0.1], [0.2, 0.8]], [[0.6, 0.4]] * 2])
    chosen = covey.select(probabilities, [0, 1], k=1)
    assert chosen.members == [1]
    assert covey.soft_vote(probabilities, chosen.members).argmax(axis=1).tolist() == [0, 1]
