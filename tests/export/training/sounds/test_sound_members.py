"""The front end against its originals, backbones, and the multitask member."""

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnx import TensorProto, helper

from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import SoundSpec
from covey_core.pool.scoring import score_all
from covey_core.runner import Runner
from covey_export.onnx import log_mel
from covey_export.onnx.graphs import portable_bytes
from covey_export.training.base import TrainingOptions
from covey_export.training.heads.backbones import Source
from covey_export.training.pipeline import train
from covey_export.training.sounds.fitting import fit
from covey_export.training.sounds.multitask import log_mels_of, member_file
from covey_export.training.sounds.trainer import SoundTrainer, obtain
from covey_tasks import task_of
from tests.parts import onnx_bytes
from tests.sounds import NOTES, RATE, class_folders, encoded, patch_model, tone, wav

SPEC = SoundSpec(RATE, RATE)
SOUNDS = kind_of(SPEC).blank(2, SPEC)
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def features(location, window=SPEC, sounds=SOUNDS):
    return Runner(obtain(window, Source("b", str(location)), print).path, 1).run(sounds)


def test_whispers_front_end_is_its_own():
    expected = transformers.WhisperFeatureExtractor()(SOUNDS[0], sampling_rate=RATE).input_features
    # Whisper centres its frames, so its third starts at sample 120.
    runner = Runner(portable_bytes(log_mel.alone(log_mel.WHISPER, RATE - 120)))
    found = (runner.run(SOUNDS[:1, 120:])[0] / np.log(10) + 4) / 4
    np.testing.assert_allclose(found[:90], expected[0].T[2:92], atol=2e-3)


@pytest.mark.filterwarnings("ignore:At least one mel filter")
def test_an_audioset_transformer_gives_what_its_library_does(tmp_path):
    config = transformers.ASTConfig(**SMALL, intermediate_size=16, max_length=128)
    model = transformers.ASTForAudioClassification(config).eval()
    extractor = transformers.ASTFeatureExtractor(max_length=128, mean=-3.0)
    model.save_pretrained(tmp_path / "ast")
    extractor.save_pretrained(tmp_path / "ast")
    with torch.no_grad():
        given = extractor(list(SOUNDS), sampling_rate=RATE, return_tensors="pt")
        expected = model.audio_spectrogram_transformer(**given).pooler_output
    np.testing.assert_allclose(features(tmp_path / "ast")[:, :16], expected, atol=1e-3)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_speech_models_convert(tmp_path, family):
    whisper = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_layers": 1}
    wav2vec2 = {"conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(family, **SMALL, **whisper, **wav2vec2)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / family)
    found = features(tmp_path / family)
    assert found.shape == (2, 64) and not np.allclose(*found)


def test_a_patch_model_hears_the_whole_window_whatever_its_batch(tmp_path):
    window, found = SoundSpec(RATE, 3 * RATE), []
    sounds = np.stack([tone(300, 3), np.concatenate([tone(300, 2.5), tone(2500, 0.5)])])
    for batch in ("n", 1):
        (tmp_path / "m.onnx").write_bytes(patch_model(batch))
        found.append(features(tmp_path / "m.onnx", window, sounds))
    np.testing.assert_allclose(*found)
    assert found[0].shape == (2, 128) and (found[0][1] / found[0][0]).max() > 10


@pytest.mark.parametrize("shape", [["samples"], ["n", "samples"], [1, 1, 8000]])
def test_waveform_models(tmp_path, shape):
    nodes = [
        helper.make_node("Constant", [], ["shape"], value_ints=[-1, 100]),
        helper.make_node("Reshape", ["sound", "shape"], ["frames"]),
    ]
    (tmp_path / "m.onnx").write_bytes(
        onnx_bytes(nodes, ("sound", TensorProto.FLOAT, shape), ["frames"])
    )
    maxima = SOUNDS.reshape(2, -1, 100).max(axis=1)
    np.testing.assert_allclose(features(tmp_path / "m.onnx")[:, 100:], maxima)


def test_bands_that_the_model_does_not_take_are_refused(tmp_path):
    model = onnx.load_from_string(patch_model())
    mel = '{"bands": 40, "frame": 400, "hop": 160, "fft": 512, "low": 0, "high": 8000}'
    helper.set_model_props(model, {"log_mel": mel})
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(BadInput, match="96×64, but its features have 40 bands"):
        features(tmp_path / "m.onnx")


def test_the_multitask_member_learns_both_tasks_and_ignores_format_and_gain(tmp_path):
    trainer, options = SoundTrainer(), TrainingOptions(tmp_path / "pool", members=1, epochs=40)
    data = trainer.load(class_folders(tmp_path / "data"), options, print)
    pool, _ = train(trainer, data, options, print)
    runner, hum = pool.runner(pool.members[0]), tone(NOTES["hum"], seed=7)
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    clips = [wav(hum), wav(hum / 10), encoded(hum, RATE, "ipod", "aac", "stereo")]
    found = score_all(runner, SPEC, [*clips, wav(tone(NOTES["whistle"], seed=7)), wav(noise)])
    assert found["output"][:4].argmax(axis=1).tolist() == [0, 0, 0, 1]
    np.testing.assert_allclose(found["output"][1], found["output"][0], atol=0.01)
    assert found["rebuild_error"][4] > 2 * found["rebuild_error"][:4].max()
    read = task_of(pool.task).voting.reader(pool, 0)(found)["distance"]
    assert read[4] > 5 + read[[0, 1, 3]].max() and read[0] == pytest.approx(read[1], abs=0.5)
    assert np.corrcoef(read, found["own_distance"][:, 0])[0, 1] == pytest.approx(1)
    metadata = onnx.load(pool.model_path(pool.members[0])).metadata_props
    assert float(metadata[0].value.split()[1].rstrip(",")) != 0.333  # where it starts


@pytest.mark.parametrize("classes", [1, 2, 10])
def test_a_member_exports_when_its_clips_do_not_vary(classes):
    labels = np.arange(10) % classes
    log_mels, _ = log_mels_of([wav(np.random.default_rng(0).normal(0, 0.1, RATE))] * 10, SPEC)
    data = member_file(fit(log_mels, labels, 10, 1, 0), log_mels, labels, SPEC)
    heard = np.stack([np.random.default_rng(0).normal(0, 0.1, RATE), tone(440)])
    known, novel = Runner(data).outputs(heard.astype(np.float32))["own_distance"][:, 0]
    assert novel > 10 * known
