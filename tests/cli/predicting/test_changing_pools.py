"""A watch follows whatever is deployed under its pool's name."""

import json

import pytest
from onnx import TensorProto, helper

from covey_core.inputs.specs import PictureSpec, SoundSpec
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes, SeveralLabels
from harness.fleet import Fleet, until
from harness.programs import free_port
from tests.cli.predicting.test_cameras import FILES, LOGIN, Watch, mosquitto, predict
from tests.parts import onnx_bytes, web_server
from tests.sounds import RATE, tone, wav


def constant_pool(folder, task, spec, probabilities):
    """Its one member answers every input alike."""
    element = TensorProto.UINT8 if isinstance(spec, PictureSpec) else TensorProto.FLOAT
    nodes = [
        helper.make_node("Cast", ["input"], ["values"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["values"], ["flat"]),
        helper.make_node("ReduceMean", ["flat"], ["mean"], axes=[1]),
        helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "given"], ["probabilities"]),
    ]
    source = ("input", element, ["n", *spec.shape])
    with new_pool(folder, task) as editor:
        model = onnx_bytes(nodes, source, ["probabilities"], zero=0, given=probabilities)
        editor.add_member("m", model, spec)
    return folder


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("changing"), None) as fleet:
        fleet.agent("d0")
        yield fleet


@pytest.fixture
def deploy(fleet, tmp_path):
    def deploy(task, spec, probabilities):
        folder = tmp_path / f"pool{len(list(tmp_path.glob('pool*')))}"
        constant_pool(folder, task, spec, probabilities)
        fleet.covey("deploy", folder, "--pool", "yard", "--force")

    yield deploy
    fleet.admin("DELETE", "pools/yard")


def test_a_folder_is_followed_through_a_new_class_a_gap_and_another_input(fleet, deploy, tmp_path):
    inbox = tmp_path / "inbox"
    inbox.mkdir()

    def last_result(count):
        until(lambda: len(watch.results()) == count)
        return watch.results()[-1]

    deploy(SeveralLabels(("dog", "rain")), SoundSpec(RATE, RATE), [0.9, 0.1])
    with Watch(tmp_path, fleet.url, inbox, "--pool", "yard") as watch:
        (inbox / "1.wav").write_bytes(wav(tone(300)))
        assert last_result(1)["confidence"] == pytest.approx(0.9)

        deploy(SeveralLabels(("bell", "dog", "rain")), SoundSpec(RATE, RATE), [0.02, 0.93, 0.1])
        (inbox / "2.wav").write_bytes(wav(tone(300)))
        heard = last_result(2)
        assert (heard["event"], heard["confidence"]) == ("dog", pytest.approx(0.93))

        fleet.admin("DELETE", "pools/yard")
        (inbox / "3.png").write_bytes(FILES[0])
        watch.says("Trying again")
        deploy(Classes(("open", "shut")), PictureSpec(2, 2), [0.2, 0.8])
        assert last_result(3)["label"] == "shut"
    assert watch.process.returncode == 0


def test_a_stream_is_heard_in_the_new_pools_windows(fleet, deploy, tmp_path):
    deploy(Classes(("dog", "rain")), SoundSpec(RATE, RATE), [0.9, 0.1])
    with (
        web_server(lambda _: (200, {}, wav(tone(300, 2)))) as host,
        Watch(tmp_path, fleet.url, f"http://{host}/", "--pool", "yard") as watch,
    ):
        watch.more()
        deploy(Classes(("bell", "dog", "rain")), SoundSpec(8000, 4000), [0.7, 0.2, 0.1])
        until(lambda: watch.results()[-1]["event"] == "bell")
    told = {(result["event"], round(result["confidence"], 3)) for result in watch.results()}
    assert told == {("dog", 0.9), ("bell", 0.7)}


def test_home_assistant_is_told_of_the_new_tasks_entities(fleet, deploy, tmp_path):
    port, label = free_port(), "homeassistant/sensor/covey_camera/label/config"
    broker = ("--mqtt", f"{LOGIN}@127.0.0.1:{port}")
    deploy(Classes(("open", "shut")), PictureSpec(2, 2), [0.2, 0.8])
    with (
        mosquitto(tmp_path, port) as wait_for,
        web_server(lambda _: (200, {}, FILES[0])) as host,
        Watch(tmp_path, fleet.url, f"http://{host}/", "--pool", "yard", *broker),
    ):
        assert json.loads(wait_for(label))["name"] == "Label"
        fleet.admin("DELETE", "pools/yard")
        wait_for("covey/camera/status", "offline")
        task = SeveralLabels(("cat", "fox"))
        deploy(task, PictureSpec(2, 2), [0.9, 0.1])
        wait_for(label, "")
        for entity in task.answers.announced():
            assert wait_for(f"homeassistant/{entity.component}/covey_camera/{entity.name}/config")
        wait_for("covey/camera/status", "online")


def test_a_pool_that_was_never_there_is_a_mistake(fleet, deploy, tmp_path):
    deploy(Classes(("open", "shut")), PictureSpec(2, 2), [0.2, 0.8])
    (tmp_path / "a.png").write_bytes(FILES[0])
    done = predict(fleet, "--watch", tmp_path / "a.png", "--pool", "yrad")
    assert done.exit_code == 1 and "yrad" in done.stderr
