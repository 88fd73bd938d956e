"""Made-up sounds, their files, and small models of them."""

import io

import av
import numpy as np
from onnx import TensorProto, helper

from covey_core.inputs.sound.decoding import to_wav
from tests.parts import onnx_bytes

RATE = 16_000
NOTES = {"hum": 300, "whistle": 2500}


def tone(hertz, seconds=1.0, rate=RATE, seed=0):
    """A note with a little noise. With a seed, it is off by a little."""
    generator, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    hertz *= 1 + bool(seed) * generator.uniform(-0.1, 0.1)
    noise = bool(seed) * generator.uniform(0.002, 0.02) * generator.normal(size=len(times))
    return (0.3 * np.sin(2 * np.pi * hertz * times) + noise).astype(np.float32)


def wav(*parts):
    return to_wav(np.concatenate(parts), RATE)


def quiet(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def encoded(samples, rate, container, codec, layout="mono"):
    """The same samples in every channel."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", container) as file:
        stream = file.add_stream(codec, rate, layout=layout)
        channels = np.repeat(samples, len(stream.layout.channels))[None]
        frame = av.AudioFrame.from_ndarray(channels, "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def class_folders(folder, count=12):
    for name, hertz in NOTES.items():
        (folder / name).mkdir(parents=True)
        for seed in range(1, count + 1):
            (folder / name / f"{seed}.wav").write_bytes(wav(tone(hertz, seed=seed + hertz)))
    return folder


def patch_model(batch="n"):
    """Takes YAMNet's patches, and gives each band's mean."""
    nodes = [
        helper.make_node("ReduceMean", ["patch"], ["mean"], axes=[1], keepdims=0),
        helper.make_node("Exp", ["mean"], ["embedding"]),
    ]
    return onnx_bytes(nodes, ("patch", TensorProto.FLOAT, [batch, 96, 64]), ["embedding"])
