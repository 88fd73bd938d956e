"""Backbones from timm and transformers: tiny ones from folders, and a real one by name."""

import socket
from dataclasses import replace

import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import save_file

from covey_core.errors import BadInput, Unavailable
from covey_core.inputs.specs import PictureSpec
from covey_core.runner import Runner
from covey_export.importing.feeds import IMAGENET
from covey_export.importing.state_dicts import load_mobilenet
from covey_export.training.heads import hub
from covey_export.training.heads.backbones import DEFAULTS, Source, sources_for
from covey_export.training.pictures import from_folder
from covey_export.training.pictures.from_folder import convert
from covey_export.training.pictures.from_onnx import trial_pictures
from covey_export.training.pictures.from_weights import built
from covey_export.training.pictures.trainer import obtain
from covey_export.training.sounds.trainer import SoundTrainer
from covey_selector.novelty import unit
from tests.export.toys import COLOURS, covey_json, covey_without, tinted, write_folder

BEYOND_THE_SERVER = ["torch", "torchvision", "timm", "transformers", "matplotlib", "av"]
TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def normalised(pixels, mean=IMAGENET.mean, std=IMAGENET.std):
    return torch.tensor((pixels / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def timm_folder(folder, architecture, **settings):
    torch.manual_seed(0)
    model = timm.create_model(architecture, **settings).eval()
    timm.models._hub.save_for_hf(model, folder, model_args=settings, safe_serialization=True)
    return model


def test_mobilenetv2_trains_from_its_folder_with_no_torch(tmp_path):
    model = timm_folder(tmp_path / "mobilenet", DEFAULTS[1].location.removeprefix("timm/"))
    photos = write_folder(tmp_path / "photos", dict.fromkeys(COLOURS, 3))
    arguments = ["train", photos, "--backbone", tmp_path / "mobilenet", "--out"]
    first = covey_without(BEYOND_THE_SERVER, *arguments, tmp_path / "a")["members"]
    second = covey_json(*arguments, tmp_path / "b")["members"]
    assert first[0]["sha256"] == second[0]["sha256"] and first[0]["accuracy"] == 1
    backbone, pixels = obtain(*sources_for([str(tmp_path / "mobilenet")]), print), tinted([0], 224)
    last = model.forward_head(model.forward_features(normalised(pixels)), pre_logits=True)
    found = Runner(backbone.path).run(pixels)
    assert found[:, :1280] == pytest.approx(unit(last.detach().numpy()), abs=1e-4)
    file = onnx.load(backbone.path)
    assert (file.ir_version, file.opset_import[0].version) == (8, 17)
    assert [n.op_type for n in file.graph.node if "input" in n.input] == ["Cast"]


def test_timms_mobilenetv2_in_safetensors_loads_as_the_same_network(tmp_path):
    torch.manual_seed(0)
    model, x = timm.create_model("mobilenetv2_100"), torch.randn(8, 3, 64, 64)
    torch.optim.swa_utils.update_bn([x], model)
    save_file(model.eval().state_dict(), tmp_path / "weights")
    loaded = load_mobilenet(tmp_path / "weights")
    assert torch.allclose(loaded(x), model(x), atol=1e-4) and model(x).std(dim=0).mean() > 1e-3
    save_file(loaded.state_dict(), tmp_path / "torchvision.safetensors")
    assert torch.equal(load_mobilenet(tmp_path / "torchvision.safetensors")(x), loaded(x))
    (tmp_path / "cut").write_bytes((tmp_path / "weights").read_bytes()[:5000])
    with pytest.raises(BadInput, match="damaged"):
        load_mobilenet(tmp_path / "cut")


@pytest.mark.parametrize(
    ("config", "side", "width"),
    [
        (transformers.Dinov2Config(**TINY, image_size=518), 56, 32),
        (transformers.ViTConfig(**TINY, image_size=32, intermediate_size=16), 0, 32),
        (transformers.ResNetConfig(hidden_sizes=[8, 12, 16], depths=[1, 1, 1]), 32, 36),
    ],
    ids=["dinov2", "vit", "resnet"],
)
def test_a_transformers_folder_gives_its_last_layer_first(tmp_path, config, side, width):
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(tmp_path)
    (tmp_path / hub.PREPROCESSOR).write_text('{"image_mean": [0.5], "image_std": [0.25]}')
    pixels = tinted([0, 1, 2], side or 32)
    found = Runner(convert(tmp_path, side)).run(pixels)
    last = model(normalised(pixels, 0.5, 0.25)).last_hidden_state.detach().numpy()
    assert found.shape == (3, width)
    expected = unit(last[:, 0] if last.ndim == 3 else last.mean((2, 3)))
    assert found[:, :16] == pytest.approx(expected, abs=1e-4)


def test_a_timm_transformer_takes_a_smaller_side_than_its_own(tmp_path):
    timm_folder(tmp_path, "vit_tiny_patch16_224", depth=2, embed_dim=12)
    found = Runner(convert(tmp_path, 64)).run(tinted([0, 1], 64))
    assert np.square(found).reshape(2, 2, 12).sum(axis=2) == pytest.approx(1, abs=1e-4)


def test_a_name_that_cannot_be_had_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(Unavailable, match=r"Fetch timm/resnet18\.a1_in1k elsewhere"):
        hub.model_folder("resnet18")
    with pytest.raises(BadInput, match="timm has no pretrained model"):
        hub.model_folder("resnet19")
    with pytest.raises(BadInput, match="no such file"):
        hub.model_folder("models/mine.onnx")


def test_a_hub_that_cannot_be_reached_is_asked_only_once(tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
        monkeypatch.setattr("huggingface_hub.hf_hub_download", pytest.fail)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(Unavailable, match="refused"):
            hub.model_folder("timm/resnet18.a1_in1k")


@pytest.mark.parametrize("source", DEFAULTS, ids=lambda source: source.name)
def test_a_default_backbone_gives_the_features_that_torch_does(source, monkeypatch):
    try:
        folder = hub.model_folder(source.location)
    except Unavailable as error:
        pytest.skip(f"The hub is out of reach. {error}")
    side = source.side or 224
    pixels = trial_pictures(PictureSpec(side, side))[1:]
    monkeypatch.setattr(from_folder, "export", lambda module, *_: module.eval())
    with torch.no_grad():
        expected = convert(folder, side)(torch.from_numpy(pixels)).numpy()
    exact = Runner(built(folder, replace(source, int8=False))).run(pixels)
    assert exact == pytest.approx(expected, abs=1e-4)
    served = Runner(built(folder, source)).run(pixels)
    assert (unit(served) * unit(expected)).sum(axis=1).min() > 0.98


def test_damaged_weights_are_named(tmp_path):
    transformers.Dinov2Model(transformers.Dinov2Config(**TINY)).save_pretrained(tmp_path)
    assert Runner(built(tmp_path, Source("a", "", 28))).run(tinted([0], 28)).shape == (1, 32)
    (tmp_path / hub.SAFETENSORS).write_bytes((tmp_path / hub.SAFETENSORS).read_bytes()[:-9])
    with pytest.raises(BadInput, match="cannot be read"):
        built(tmp_path, Source("a", ""))


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """Makes a model's folder in the cache of a hub that is offline."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))

    def make(repository, revision, weights):
        root = tmp_path / f"models--{repository.replace('/', '--')}"
        (folder := root / "snapshots" / revision).mkdir(parents=True)
        (root / "refs").mkdir(exist_ok=True)
        (root / "refs" / "main").write_text(revision)
        for name in (hub.CONFIG, weights):
            (folder / name).write_text("{}")
        return folder

    return make


def test_a_cached_model_with_only_pickled_weights_needs_no_network(snapshot):
    folder = snapshot("maker/model", "a" * 40, "pytorch_model.bin")
    assert hub.model_folder("maker/model") == folder


def test_a_default_backbone_is_taken_only_at_its_revision_and_with_its_hash(snapshot):
    snapshot(hub.MOBILENET, "a" * 40, hub.SAFETENSORS)
    with pytest.raises(Unavailable, match="could not be downloaded"):
        hub.model_folder(hub.MOBILENET)
    snapshot(hub.MOBILENET, hub.PINS[hub.MOBILENET].revision, hub.SAFETENSORS)
    with pytest.raises(Unavailable, match="hash that covey expects"):
        hub.model_folder(hub.MOBILENET)


def test_every_default_backbone_is_pinned():
    defaults = (*DEFAULTS, *SoundTrainer.default_backbones)
    assert {source.location for source in defaults} == hub.PINS.keys()


def test_a_real_backbone_by_name_learns_waste_from_90_photos(tmp_path, shared_data):
    try:
        hub.model_folder("timm/resnet18.a1_in1k")
    except Unavailable as error:
        pytest.skip(f"The hub is out of reach. {error}")
    for name in ("cardboard", "glass", "paper"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for path in sorted((shared_data / "trashnet" / "train" / name).iterdir())[:30]:
            (tmp_path / "photos" / name / path.name).write_bytes(path.read_bytes())
    arguments = [tmp_path / "photos", "--out", tmp_path / "pool"]
    (member,) = covey_json("train", *arguments, "--backbone", "resnet18.a1_in1k")["members"]
    assert member["name"] == "resnet18" and member["accuracy"] > 0.8


def test_pretrained_mobilenets_differ_and_need_no_torch(tmp_path):
    try:
        folder = hub.model_folder(hub.MOBILENET)
    except Unavailable as error:
        pytest.skip(f"The hub is out of reach. {error}")
    photos = write_folder(tmp_path / "photos", dict.fromkeys(COLOURS, 4))
    arguments = ["train", photos, "--out", tmp_path / "pool", "--pretrained", "--members", 3]
    report = covey_without(BEYOND_THE_SERVER, *arguments)
    assert report["recipe"] == "pretrained" and report["samples"] == 12
    assert len({member["origin"] for member in report["members"]}) == 3

    pixels, turned = tinted([0], 64), Source("a", "", 64, turns=3, layers=(17, 3))
    found = Runner(built(folder, turned)).run(pixels)
    upright = Runner(built(folder, replace(turned, turns=0)))
    assert found == pytest.approx(upright.run(np.rot90(pixels, 3, (1, 2)).copy()), abs=1e-5)
    both = np.concatenate([pixels, pixels.transpose(0, 2, 1, 3)])
    averaged = Runner(built(folder, replace(turned, turns=0, two_views=True))).run(both)
    assert averaged == pytest.approx(upright.run(both).mean(axis=0) * np.ones((2, 1)), abs=1e-5)
    assert found.shape == (1, 320 + 24) and found != pytest.approx(upright.run(pixels), abs=1e-3)
