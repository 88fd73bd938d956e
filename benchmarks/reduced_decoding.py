"""What decoding JPEGs at reduced size costs a model that was fitted on fully decoded ones.

    python benchmarks/reduced_decoding.py TRAIN TEST

Both trials leave 1.25 decoded pixels for each that the resize keeps, the least that a member of
224 px meets. One enlarges the photos and runs covey's decoding. The other keeps their real detail,
halves them in the decoder, and shrinks the model's input to match.
"""

import io
import sys

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from covey_core.datasets.pictures import load_dataset
from covey_core.inputs.picture.decoding import decode, open_picture
from covey_core.inputs.picture.fitting import fit
from covey_export.importing.feeds import PRESETS

FEED = PRESETS["timm"]


def enlarged(data):
    buffer = io.BytesIO()
    image = ImageOps.cover(open_picture(data), (1280, 1280), Image.Resampling.LANCZOS)
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def halved(data):
    image = open_picture(data)
    image.draft(None, (image.width // 2, image.height // 2))
    return image


def features(network, images, side):
    scale, shift = np.array(FEED.affine(3), np.float32)
    rows = []
    for image in images:
        pixels = fit(image, FEED.spec(side, side, 3)).tensor * scale + shift
        with torch.inference_mode():
            rows.append(network(torch.from_numpy(pixels).permute(2, 0, 1)[None])[0].numpy())
    return normalize(rows)


def main(train_folder, test_folder):
    torch.set_num_threads(1)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    train = load_dataset(train_folder)
    test = load_dataset(test_folder, "measuring").aligned_to(train.classes)
    small_side = round(min(open_picture(test.inputs[0]).size) / 2 / 1.25 * FEED.crop_fraction)
    trials = [
        ("enlarged", 224, list(map(enlarged, test.inputs)), lambda d: decode(open_picture(d))),
        ("halved", small_side, test.inputs, halved),
    ]
    for name, side, photos, reduce in trials:
        known = features(network, map(open_picture, train.inputs), side)
        head = LogisticRegression(C=100, max_iter=2000).fit(known, train.labels)
        full, reduced = (
            head.predict_proba(features(network, map(how, photos), side))
            for how in (open_picture, reduce)
        )
        right = [p.argmax(axis=1) == test.labels for p in (full, reduced)]
        moved = np.abs(full - reduced).max(axis=1)
        print(
            f"{name}, {side} px: {right[0].mean():.1%} in full, {right[1].mean():.1%} reduced "
            f"({(right[0] > right[1]).sum()} lost, {(right[0] < right[1]).sum()} gained); "
            f"a probability moves by {np.median(moved):.3f} as a rule, {moved.max():.3f} at most",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
