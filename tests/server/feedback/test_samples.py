"""The samples that are most like an input, and correcting one of them."""

import base64
import io

import numpy as np
from PIL import Image

from harness.fleet import ADMIN
from harness.history import call, get, items, label
from tests.server.feedback.using import picture, pixels, refused, retrain

OWN = picture("red", 10**6 + 3)  # red/3.png


def similar(fleet, data, headers=ADMIN):
    answer = fleet.http.post("/v1/predict?explain=true", content=data, headers=headers).json()
    return answer.get("similar", "absent")


def test_the_admin_alone_learns_which_samples_an_input_is_like(fleet, tmp_path):
    first, *rest = found = similar(fleet, OWN)
    assert first["file"].endswith("red/3.png") and first["similarity"] > 0.999
    assert len(rest) == 5 and {sample["label"] for sample in found} == {"red"}
    assert sorted(found, key=lambda sample: -sample["similarity"]) == found
    shown = Image.open(
        io.BytesIO(base64.b64decode(get(fleet, f"samples/{first['sample']}")["thumbnail"]))
    )
    assert np.array_equal(shown, pixels("red", 10**6 + 3))
    for headers in ({}, {"authorization": "Bearer a-guess"}):
        assert similar(fleet, OWN, headers) == "absent"
    for method in ("GET", "PUT"):
        assert fleet.http.request(method, f"/v1/admin/samples/{first['sample']}").status_code == 401
    assert not any("similar" in item["answer"] for item in items(fleet))
    (tmp_path / "a.png").write_bytes(OWN)
    assert (
        "red/3.png, labelled red" in fleet.covey("predict", tmp_path / "a.png", "--explain").stdout
    )


def test_a_correction_is_learnt_and_can_be_taken_back(fleet):
    path = f"samples/{similar(fleet, OWN)[0]['sample']}"
    assert refused(call(fleet, "PUT", path, {"label": "mauve"})) == (400, "unknown_class")
    assert refused(call(fleet, "PUT", "samples/0", {"label": "red"})) == (404, "unknown_id")
    assert not items(fleet, labelled=True)
    for name in ("green", "BLUE"):
        assert call(fleet, "PUT", path, {"label": name}).json()["label"] == name.lower()
    (entry,) = items(fleet, labelled=True)
    for expected in ("blue", "red"):
        assert retrain(fleet, force=True)["state"] == "done"
        assert get(fleet, path)["label"] == similar(fleet, OWN)[0]["label"] == expected
        label(fleet, {entry["id"]: None})
