import base64
import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_core.errors import CoveyError
from covey_core.inputs.specs import PictureSpec
from covey_server.api.tensors import read_request
from harness.traffic import held_out
from tests.parts import KEY, MARKUP

triton = pytest.importorskip("tritonclient.http")

INFER = "/v2/models/ensemble/infer"
PIXELS, FILES = held_out()[0][:3], held_out()[1][:3]
RGB = np.repeat(PIXELS[..., None], 3, axis=3)


def connect(fleet):
    return closing(triton.InferenceServerClient(fleet.url.removeprefix("http://")))


def tensor(values, name="image", **settings):
    made = triton.InferInput(name, values.shape, "UINT8" if values.dtype == np.uint8 else "BYTES")
    return [made.set_data_from_numpy(values, **settings)]


def strings(values):
    return np.array(values, dtype=object)


def test_tritonclient_reads_health_and_metadata(demo_fleet):
    with connect(demo_fleet) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("ensemble") and client.is_model_ready("ensemble", "1")
        assert not client.is_model_ready("other") and not client.is_model_ready("ensemble", "2")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        model = client.get_model_metadata("ensemble")
    assert model["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]
    assert model["outputs"] == [{"name": "probabilities", "datatype": "FP32", "shape": [-1, 10]}]


@pytest.mark.parametrize(
    ("values", "binary"),
    [
        (strings(FILES), True),
        (strings(FILES)[:, None], True),
        (strings([base64.encodebytes(file) for file in FILES]), False),
        (RGB, True),
        (RGB, False),
        (PIXELS[..., None], True),
    ],
)
def test_tritonclient_gets_the_probabilities_of_v1_predict(demo_fleet, values, binary):
    outputs = None if binary else [triton.InferRequestedOutput("probabilities", binary_data=False)]
    with connect(demo_fleet) as client:
        inputs = tensor(values, binary_data=binary)
        result = client.infer("ensemble", inputs, outputs=outputs, request_id="é1")
    expected = [demo_fleet.predict(file)["probabilities"] for file in FILES]
    np.testing.assert_allclose(result.as_numpy("probabilities"), expected, atol=1e-6)
    reply = result.get_response()
    assert ("data" in reply["outputs"][0]) != binary
    assert (reply["id"], reply["parameters"]["degraded"]) == ("é1", False)


def test_keys_and_limits_apply(keyed_fleet):
    def refusal(values, **settings):
        with pytest.raises(triton.InferenceServerException) as caught:
            client.infer("ensemble", tensor(values), **settings)
        return caught.value.status(), caught.value.message()

    with connect(keyed_fleet) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.infer("ensemble", tensor(RGB), headers={**KEY}).as_numpy("probabilities").size
        assert refusal(RGB)[0] == "401"
        assert "4 items at most" in refusal(strings(FILES * 2), headers={**KEY})[1]
        assert refusal(np.zeros((1, 700, 700, 3), np.uint8), headers={**KEY})[0] == "413"
        assert refusal(RGB, headers={**KEY}, request_compression_algorithm="gzip")[0] == "415"
        status, message = refusal(strings([FILES[0], b"text"]), headers={**KEY})
    assert status == "415" and message.startswith("Item 1: This is not a picture")


def test_a_table_pool_takes_rows_and_gives_intervals(interval_fleet):
    row = {"area": 100, MARKUP: "south"}
    with connect(interval_fleet) as client:
        result = client.infer("ensemble", tensor(strings([json.dumps(row)]), "row"))
    expected = interval_fleet.predict(json.dumps(row))
    assert result.as_numpy("interval").tolist() == [[expected["lower"], expected["upper"]]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": "input"}, "named 'image'"),
        ({"datatype": "FP32"}, "UINT8 of shape"),
        ({"shape": [1, 3, 2, 2]}, "UINT8 of shape"),
        ({"shape": [1, 0, 1, 3]}, "empty"),
        ({"shape": [1, 2**30, 2**30, 3]}, "must hold"),
        ({"data": [1, 2]}, "must hold 3"),
        ({"data": [1, 2, 256]}, "0 to 255"),
        ({"data": [1, 2, 0.5]}, "0 to 255"),
        ({"data": [1, [2], None]}, "0 to 255"),
        ({"data": None}, "either"),
        ({"data": None, "parameters": {"binary_data_size": 3}}, "0 bytes follow"),
        ({"datatype": "BYTES", "shape": [1], "data": ["not base64!"]}, "base64"),
        ({"datatype": "BYTES", "shape": [2], "data": [""]}, "N strings"),
        ({"data": [0] * 2_000_001}, "binary tensor"),
    ],
)
def test_a_wrong_tensor_is_refused_with_its_cause(demo_fleet, change, words):
    sound = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [1, 2, 3]}
    response = demo_fleet.http.post(INFER, json={"inputs": [sound | change]})
    assert response.is_client_error and words in response.json()["error"]


@given(st.lists(st.binary(max_size=6), min_size=1, max_size=4), st.integers(-5, 5))
def test_binary_strings_are_read_whole_or_refused(items, surplus):
    data = b"".join(len(item).to_bytes(4, "little") + item for item in items)
    data = (data + bytes(5))[: max(0, len(data) + surplus)]
    described = {"name": "image", "datatype": "BYTES", "shape": [len(items)]}
    head = json.dumps({"inputs": [described | {"parameters": {"binary_data_size": len(data)}}]})
    arguments = (head.encode() + data, str(len(head)), PictureSpec(8, 8), 4)
    if surplus:
        with pytest.raises(CoveyError):
            read_request(*arguments)
    else:
        assert read_request(*arguments)[1] == items
