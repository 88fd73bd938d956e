"""What the peers share: their settings from $PEER, the members, and covey's preprocessing."""

import io
import json
import os

import numpy as np
import onnxruntime
from PIL import Image

SETTINGS = json.loads(os.environ["PEER"])
if "spec" in SETTINGS:  # members that crop
    import msgspec

    from covey_core.inputs.picture.fitting import fit
    from covey_core.inputs.specs import PictureSpec

    SPEC = msgspec.json.decode(SETTINGS["spec"], type=PictureSpec)


def session(files: str | list[str]) -> list:
    """A member is one file, or a backbone and its head."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = SETTINGS.get("threads", 1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    paths = [files] if isinstance(files, str) else files
    stages = [onnxruntime.InferenceSession(path, options) for path in paths]
    return [(stage, stage.get_inputs()[0].name, [stage.get_outputs()[0].name]) for stage in stages]


def run(member: list, values: np.ndarray) -> np.ndarray:
    for stage, source, outputs in member:
        (values,) = stage.run(outputs, {source: values})
    return values


def pixels(picture: bytes | Image.Image) -> np.ndarray:
    image = Image.open(io.BytesIO(picture)) if isinstance(picture, bytes) else picture
    if "spec" in SETTINGS:
        return fit(image, SPEC).tensor
    height, width, channels = SETTINGS["shape"]
    mode = "L" if channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels)


def answer(vote: np.ndarray) -> dict[str, object]:
    return {"index": int(vote.argmax()), "probabilities": vote.tolist()}
