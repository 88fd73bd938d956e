"""Pictures with several labels, from a CSV file to a scored pool."""

import numpy as np

from covey_core.inputs.picture.decoding import to_png
from covey_core.pool import Pool
from covey_core.pool.scoring import score
from tests.export.backbones import convolution
from tests.export.toys import covey_json

NAMES = np.array(["blue", "green", "red"])


def picture(marks, seed):
    generator = np.random.default_rng(seed)
    noise = generator.normal(0, 10, 3) + generator.normal(0, 20, (16, 16, 3))
    return to_png(np.clip(60 + 130 * marks[::-1] + noise, 0, 255).astype(np.uint8))


def test_each_colour_is_a_label(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    marks, rows = np.array([[n & 1, n & 2, n & 4] for n in range(64)], bool), ["file,labels"]
    for seed, row in enumerate(marks):
        (photos / f"{seed}.png").write_bytes(picture(row, seed))
        rows.append(f"{seed}.png,{';'.join(NAMES[row])}")
    (photos / "labels.csv").write_text("\n".join(rows))
    backbone, out = convolution(tmp_path / "b.onnx", 0), tmp_path / "pool"
    trained = ("--task", "labels", "--out", out, "--backbone", backbone)
    assert covey_json("train", photos / "labels.csv", *trained)["used"] == dict.fromkeys(NAMES, 32)
    pool, unseen = Pool.open(out), [picture(row, 100 + n) for n, row in enumerate(marks[:8])]
    found = score(pool.runner(pool.members[0]), pool.input, unseen)
    assert ((found > 0.5) == marks[:8]).all()
    scored = covey_json("pool", "score", out, photos)["per_class"]
    assert [each["samples"] for each in scored] == [32] * 3
