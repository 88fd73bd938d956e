"""A model is fed as it declares, unless flags say otherwise."""

import json

import numpy as np
import pytest
import transformers
from PIL import Image
from torchvision.models import MobileNet_V2_Weights

from covey_core.inputs.picture.fitting import preprocess
from covey_core.pool import Pool
from covey_export.importing.feeds import PRESETS
from covey_export.importing.hub_configs import read_config
from tests.export.toys import COLOURS, answers, covey_json, linear_model, refusal, softmax, tinted

PIXELS = tinted([0, 1, 2])
MEANS = PIXELS.mean(axis=(1, 2)) / 255
BGR = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
NAMES = {"stride": "1", "names": str(dict(enumerate(COLOURS)))}
ULTRALYTICS = NAMES | {"author": "Ultralytics", "task": "classify", "imgsz": "[8, 8]"}
NOISE = np.random.default_rng(0).integers(0, 256, (50, 80, 3), np.uint8)
PHOTO = Image.fromarray(NOISE).resize((491, 301), Image.BICUBIC)


@pytest.mark.parametrize(
    ("metadata", "options", "fed"),
    [
        (BGR, "", 255 * MEANS[:, ::-1]),
        (BGR, "--channel-order rgb", 255 * MEANS),
        (BGR, "--pixel-range 0..1", MEANS[:, ::-1]),
        (BGR, "--preset plain", MEANS),
        ({"image.nominalpixelrange": "NORMALIZED_1_1"}, "", 2 * MEANS - 1),
        ({"Image.NominalPixelRange": "NominalRange_16_235"}, "", 16 + 219 * MEANS),
        ({"Image.NominalPixelRange": "Odd"}, "--pixel-range -1..1", 2 * MEANS - 1),
        (
            NAMES | {"onnx.infer": "a quantiser"},
            "",
            (MEANS - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
    ],
)
def test_metadata_sets_the_values_and_flags_come_first(tmp_path, metadata, options, fed):
    weights = 3 * np.eye(3) / np.abs(fed).max()
    path = linear_model(tmp_path / "m.onnx", weights, metadata=metadata)
    report = covey_json("pool", "add", tmp_path / "a", path, *options.split())
    assert "metadata" in report["notes"][0]
    covey_json("pool", "add", tmp_path / "b", next(tmp_path.glob("a/members/*")))
    for pool in ("a", "b"):  # a member that moves to another pool is not fed twice over
        assert answers(tmp_path / pool, PIXELS) == pytest.approx(softmax(fed @ weights), abs=1e-5)


def test_an_ultralytics_export_is_cropped_at_its_own_size(tmp_path):
    path = linear_model(tmp_path / "m.onnx", shape=("n", 3, "h", "w"), metadata=ULTRALYTICS)
    assert "Ultralytics" in covey_json("pool", "add", tmp_path / "pool", path)["notes"][0]
    assert Pool.open(tmp_path / "pool").input == PRESETS["ultralytics"].spec(8, 8, 3)


@pytest.mark.parametrize(
    ("metadata", "config", "cause"),
    [
        (ULTRALYTICS | {"task": "detect"}, None, "no classifier"),
        ({"Image.BitmapPixelFormat": "Nv12"}, None, "--channel-order"),
        ({"Image.ColorSpaceGamma": "Linear"}, None, "--preset"),
        ({}, '{"size": {"longest_edge": 8}}', "--resize"),
        ({}, '{"size": 9, "do_center_crop": true, "crop_size": 8}', "--resize"),
        ({}, '{"size": 8, "do_normalize": true}', "--mean"),
        ({}, '{"size": 8, "resample": 5}', "--interpolation"),
        ({}, '{"size": 8', "--preset"),
    ],
)
def test_a_declaration_that_cannot_be_followed_names_its_flag(tmp_path, metadata, config, cause):
    if config:
        (tmp_path / "preprocessor_config.json").write_text(config)
    path = linear_model(tmp_path / "m.onnx", metadata=metadata)
    assert cause in refusal("pool", "add", tmp_path / "pool", path)


def test_a_hub_folder_gives_the_feed_the_size_and_the_names(tmp_path):
    (tmp_path / "onnx").mkdir()
    config = {"size": 8, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate("xyz"))}))
    path = linear_model(tmp_path / "onnx" / "model.onnx", shape=("n", "c", "h", "w"), metadata={})
    report = covey_json("pool", "add", tmp_path / "pool", path)
    assert report["classes"] == list("xyz") and "preprocessor_config.json" in report["notes"][0]
    assert answers(tmp_path / "pool", PIXELS) == pytest.approx(softmax(8 * MEANS - 4), abs=1e-5)


@pytest.mark.parametrize(
    "names", [None, "in_metadata.json", "out_of_order.txt", "with_header.csv", "with_ids.json"]
)
def test_the_shared_models_call_red_red(tmp_path, shared_data, names):
    faults = shared_data / "faults"
    model = [faults / "colours.onnx", "--classes", faults / f"names_{names}"]
    report = covey_json(
        "pool", "add", tmp_path / "p", *(model if names else [faults / "declares_bgr.onnx"])
    )
    red = np.full((1, 32, 32, 3), (255, 0, 0), np.uint8)
    assert report["classes"] == COLOURS
    assert answers(tmp_path / "p", red)[0, 0] == pytest.approx(0.995, abs=1e-3)


def levels_apart(feed, size, expected):
    """The largest difference from a library's own tensor, in levels of 0..255."""
    pixels = preprocess(np.asarray(PHOTO), feed.spec(*size, 3))
    scale, shift = np.array(feed.affine(3))
    pixels = pixels[..., :: -1 if feed.channel_order == "bgr" else 1]
    return np.abs((np.asarray(expected).transpose(1, 2, 0) - shift) / scale - pixels).max()


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((name, {}) for name in ("ViT", "ConvNext", "Bit", "DeiT", "Beit", "MobileNetV2")),
        *((name, {}) for name in ("Levit", "PoolFormer", "CLIP", "Siglip", "EfficientNet")),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("Bit", {"size": {"shortest_edge": 232}, "resample": 1}),
        ("ViT", {"do_rescale": False, "do_normalize": False}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("MobileViT", {"size": {"shortest_edge": 288}}),
    ],
)
def test_a_saved_processor_is_followed_to_the_pixel(tmp_path, family, settings):
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    processor.save_pretrained(tmp_path)
    feed, size, unclear = read_config(tmp_path / "preprocessor_config.json")
    assert not unclear and levels_apart(feed, size, processor(PHOTO)["pixel_values"][0]) < 2.1


@pytest.mark.parametrize(
    ("preset", "weights"),
    [
        ("torchvision", MobileNet_V2_Weights.IMAGENET1K_V1),
        ("torchvision-v2", MobileNet_V2_Weights.IMAGENET1K_V2),
    ],
)
def test_torchvisions_presets_are_its_own_transforms(preset, weights):
    assert levels_apart(PRESETS[preset], (224, 224), weights.transforms()(PHOTO)) < 2.1
