"""No input causes a 500, and no answer lies outside the OpenAPI document."""

import base64
import os
import subprocess
import sys

import pytest

from harness.fleet import ADMIN, ADMIN_TOKEN, DEMO, Fleet
from harness.traffic import held_out
from tests.parts import MARKUP

schemathesis = pytest.importorskip("schemathesis")

CHECKS = "status_code_conformance,content_type_conformance,response_schema_conformance"
EXAMPLES = os.environ.get("SCHEMA_EXAMPLES", "4")
PHASES = "coverage,fuzzing" if "SCHEMA_EXAMPLES" in os.environ else "fuzzing"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Its own, since the admin's routes will change it at random."""
    with Fleet(tmp_path_factory.mktemp("schema"), DEMO / "pool", "--k", 1) as fleet:
        fleet.add(1)
        yield fleet


@pytest.mark.parametrize("token", ["none", ADMIN_TOKEN])
def test_generated_requests_get_documented_answers(fleet, tmp_path, token):
    """A 500 is in no route's list of statuses, whereas 503 and 504 are sound answers."""
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{fleet.url}/openapi.json"]
    command += ["--checks", CHECKS, "--phases", PHASES, "--max-examples", EXAMPLES, "--seed", "1"]
    command += ["--header", f"Authorization: Bearer {token}", "--suppress-health-check", "all"]
    # A made-up address must not be dialled, nor a made-up folder read.
    command += ["--exclude-path-regex", r"/v1/admin/(cameras|outputs)/\{\w+\}$"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and "passed" in done.stdout, done.stdout + done.stderr


def test_real_answers_fit_the_schema(demo_fleet, interval_fleet):
    """Generated requests seldom get as far as these."""
    picture, row = held_out()[1][0], {"area": 80, MARKUP: "north"}
    image = {"name": "image", "datatype": "BYTES", "shape": [1]}
    infer = {"inputs": [image | {"data": [base64.b64encode(picture).decode()]}]}
    query = {"top": 2, "explain": True, "coverage": 0.9}
    schema = schemathesis.openapi.from_url(f"{demo_fleet.url}/openapi.json")
    for fleet, method, path, arguments in [
        (demo_fleet, "POST", "/v1/predict", {"content": picture, "params": query}),
        (demo_fleet, "POST", "/v1/predict/batch", {"files": [("file", picture), ("file", b"x")]}),
        (demo_fleet, "POST", "/v2/models/{model}/infer", {"json": infer}),
        (demo_fleet, "GET", "/v2/models/{model}", {}),
        (interval_fleet, "POST", "/v1/predict", {"json": row, "params": query}),
        (interval_fleet, "POST", "/v1/predict/batch", {"json": [row, {}]}),
        (interval_fleet, "GET", "/v1/ensemble", {}),
        (interval_fleet, "POST", "/v1/admin/preview", {"json": {"method": "random"}}),
    ]:
        url = path.format(model="ensemble")
        response = fleet.http.request(method, url, headers=ADMIN, **arguments)
        assert response.status_code == 200, response.text
        response.request.read()
        schema[path][method].validate_response(response)
