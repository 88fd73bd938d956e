"""A task kind that exists only in this file is scored, selected, served, evaluated and shown.

It is unlike the real ones where that matters: a member gives two named tensors, and a label is a
vector. Run as a module, this file is the covey command with the kind added.
"""

import json
import runpy
import socket
import subprocess
import sys
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from covey_core.arrays import MAIN
from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.specs import PictureSpec
from covey_core.pool.transactions import new_pool
from covey_selector.search.choice import Selection
from covey_tasks import TASK_KINDS, Task
from covey_tasks.answers import AnswerView
from covey_tasks.choosing import Selector
from covey_tasks.data import LabelReader
from covey_tasks.measuring import Evaluation
from covey_tasks.shown import Entity, Measure, Report, Summary
from covey_tasks.voting import Voting
from harness.fleet import ADMIN_TOKEN, Fleet, environment, until
from harness.programs import free_port, program

PALETTE = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}
BIASES = {"far": 30.0, "over": 4.0, "under": -4.0}


class TintAnswer(TypedDict):
    tint: list[float]


def rgb(colour):
    return "rgb({:.0f}, {:.0f}, {:.0f})".format(*colour)


class TintReader(LabelReader):
    def read_labels(self, labels):
        return np.array(list(PALETTE.values()), float)[labels.among(list(PALETTE))]

    def label_text(self, label):
        return rgb(label)


class TintSelector(Selector):
    methods = ("nearest",)
    measure = Measure("validation_error", "Error", "Tint error", higher_is_better=False)

    def select(self, scored, choice):
        errors = np.abs(scored.outputs - scored.labels).mean(axis=(1, 2))
        order = tuple(np.argsort(errors, kind="stable").tolist())
        return Selection(choice.method, order, 2 if choice.k == "auto" else choice.k)

    def quality(self, scored):
        weights = scored.extras["weight"]
        vote = (scored.outputs * weights).sum(axis=0) / weights.sum(axis=0)
        return {"validation_error": float(np.abs(vote - scored.labels).mean())}


class TintVoting(Voting):
    def calibrate(self, pool, members, false_alarms):
        return None

    def combine(self, votes, calibration, options):
        tints, weights = ([v.outputs[name] for v in votes] for name in (MAIN, "weight"))
        return {"tint": np.average(tints, axis=0, weights=np.ravel(weights)).tolist()}

    def explain(self, vote):
        return {"tint": vote.outputs[MAIN].tolist()}

    def agrees(self, votes, answer):
        return [bool(np.abs(v.outputs[MAIN] - answer["tint"]).max() < 5) for v in votes]


class TintView(AnswerView):
    tensor_name = "tint"

    def summarise(self, answer):
        return Summary(rgb(answer["tint"]), f"tinted {rgb(answer['tint'])}")

    def as_tensor(self, answer):
        return answer["tint"]

    def columns(self, coverage):
        return ["tint"]

    def announced(self):
        return [Entity("sensor", "redness", "{{ value_json.tint[0] }}")]


class TintEvaluation(Evaluation):
    def measure_answers(self, answers, labels):
        error = float(np.abs([answer["tint"] for answer in answers] - labels).mean())
        return Report({"error": error}, facts={"tint error": f"{error:.1f}"})

    def mistake(self, answer, label):
        error = float(np.abs(answer["tint"] - label).max())
        return error if error > 50 else None


@dataclass(frozen=True)
class Tint(Task):
    """Members give a colour and a weight; the answer is their weighted mean."""

    target: str | None = None

    kind = "tint"
    answer_type = TintAnswer
    answer_name = "Tint"
    shape = (3,)
    data = TintReader()
    selector = TintSelector()
    voting = TintVoting()
    answers = TintView(shape)
    evaluation = TintEvaluation()

    def valid(self, outputs):
        return np.isfinite(outputs[MAIN]).all(axis=1) & (outputs["weight"][:, 0] > 0)


def model(bias, weight):
    constants = {"bias": [bias], "none": np.zeros((3, 1)), "given": [weight]}
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["pixels"], ["values"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["values"], ["mean"], axes=[1, 2], keepdims=0),
            helper.make_node("Add", ["mean", "bias"], ["tint"]),
            helper.make_node("Gemm", ["mean", "none", "given"], ["weight"]),
        ],
        "tint",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", 4, 4, 3])],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("tint", "weight")],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def picture(colour):
    return to_png(np.full((6, 6, 3), colour, np.uint8))


def covey(*arguments):
    command = [sys.executable, "-m", "tests.tasks.test_toy_kind", *map(str, arguments)]
    env = environment(COVEY_ADMIN_TOKEN=ADMIN_TOKEN)
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


class TintFleet(Fleet):
    """Only the coordinator knows the kind. The agents are the plain ones."""

    def spawn(self, name, arguments, prefix=(), module="covey.child", **variables):
        module = "tests.tasks.test_toy_kind" if name == "coordinator" else module
        return super().spawn(name, arguments, prefix, module, **variables)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tint")
    with new_pool(folder / "pool", Tint()) as editor:
        for name, bias in BIASES.items():
            editor.add_member(name, model(bias, 3 if name == "over" else 1), PictureSpec(4, 4))
    for name, colour in PALETTE.items():
        (folder / "data" / name).mkdir(parents=True)
        for number in range(3):
            (folder / "data" / name / f"{number}.png").write_bytes(picture(colour))
    scored = json.loads(covey("pool", "score", folder / "pool", folder / "data", "--json"))
    assert (scored["task"], [m["error"] for m in scored["members"]]) == ("tint", [30, 4, 4])
    return folder


@pytest.fixture(scope="module")
def fleet(folder):
    with TintFleet(folder, folder / "pool", "--k", 2) as fleet:
        fleet.add(2)
        yield fleet


def test_it_is_selected(folder):
    chosen = json.loads(covey("select", folder / "pool", "--json"))
    assert (chosen["method"], chosen["members"]) == ("nearest", ["over", "under"])
    assert chosen["error"] == [4, 2]


def test_it_is_served_by_every_route(fleet):
    assert fleet.predict(picture((10, 20, 30)))["tint"] == [12, 22, 32]
    tensor = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [10, 20, 30]}
    inferred = fleet.http.post("/v2/models/ensemble/infer", json={"inputs": [tensor]}).json()
    assert inferred["outputs"] == [
        {"name": "tint", "datatype": "FP32", "shape": [1, 3], "data": [12, 22, 32]}
    ]
    assert (
        "tint"
        in fleet.http.get("/openapi.json").json()["components"]["schemas"]["Tint"]["required"]
    )


def test_it_is_evaluated(fleet, folder, tmp_path):
    (tmp_path / "red").mkdir()
    for name in ("red", "blue"):
        (tmp_path / "red" / f"{name}.png").write_bytes(picture(PALETTE[name]))
    assert "tint error   2.0" in covey("evaluate", folder / "data", "--state", fleet.state)
    (wrong,) = json.loads(covey("evaluate", tmp_path, "--state", fleet.state, "--json"))["wrong"]
    assert (wrong["label"], wrong["answer"]) == ("rgb(200, 0, 0)", "rgb(2, 2, 202)")


def test_the_commands_show_it(fleet, folder):
    shown = covey("predict", folder / "data/red/0.png", "--explain", "--state", fleet.state)
    assert "0.png: tinted rgb(202, 2, 2)\n  over: tinted rgb(204, 4, 4)" in shown
    assert "tint error 2" in covey("status", "--state", fleet.state)


def test_home_assistant_is_told_its_entities(fleet, folder):
    from paho.mqtt import subscribe

    port = free_port()
    with subprocess.Popen([program("mosquitto"), "-p", str(port)]) as broker:
        try:
            until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            sent = folder / "data/red/0.png"
            covey("predict", sent, "--mqtt", f"127.0.0.1:{port}", "--state", fleet.state)
            message = subscribe.simple("homeassistant/#", hostname="127.0.0.1", port=port)
        finally:
            broker.kill()
    assert message.topic == "homeassistant/sensor/covey_camera/redness/config"


def test_the_dashboard_shows_it(fleet):
    playwright = pytest.importorskip("playwright.sync_api")
    path = program("chromium", "chromium-browser", "google-chrome")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        page, faults = driver.chromium.launch(executable_path=path, args=quiet).new_page(), []
        page.on("pageerror", faults.append)
        page.goto(f"{fleet.url}/#token={ADMIN_TOKEN}")
        page.get_by_role("button", name="Sample: rgb(0, 0, 200)").first.click()
        for text in ("Tint error", "Error against k", "rgb(2, 2, 202)", "rgb(4, 4, 204)"):
            page.get_by_text(text).first.wait_for(timeout=60_000)
    assert not faults


if __name__ == "__main__":
    TASK_KINDS[Tint.kind] = Tint
    runpy.run_module("covey.child" if sys.argv[1] == "serve" else "covey", run_name="__main__")
