"""Rebuild the demo's pool and held-out pictures from Debian's `dataset-fashion-mnist`.

    apt-get install dataset-fashion-mnist
    python scripts/build_demo.py

The members are trained and validated on the training set. The held-out pictures are the first
of the test set, which neither training nor selection sees. An interrupted run resumes.
"""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from covey_core.arrays import Array, npz_bytes
from covey_core.pool import Pool
from covey_core.pool.scoring import score
from covey_core.runner import Runner

ROOT = Path(__file__).resolve().parents[1]
SOURCE = Path("/usr/share/datasets/fashion-mnist")
TARGET = ROOT / "cli" / "covey" / "demo_data"
CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"
MEMBERS, EPOCHS, HELD_OUT = 8, 3, 2000
LEAST_ACCURACY, MOST_BYTES = 0.88, 10_000_000


def fashion_mnist(part: str) -> dict[str, Array]:
    """The `train` or `t10k` part, as the arrays of an `.npz` that covey reads."""
    images = gzip.decompress((SOURCE / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((SOURCE / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return {
        "images": np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28),
        "labels": np.frombuffer(labels, np.uint8, offset=8),
        "classes": np.array(CLASSES.split()),
    }


def main() -> None:
    work = ROOT / "build" / "demo"
    work.mkdir(parents=True, exist_ok=True)
    if not (work / "pool").exists():
        np.savez(work / "train.npz", **fashion_mnist("train"))
        options = f"--out pool --members {MEMBERS} --epochs {EPOCHS}".split()
        command = [sys.executable, "-m", "covey", "train", "train.npz", *options]
        subprocess.run(command, cwd=work, check=True)

    pool, test = Pool.open(work / "pool"), fashion_mnist("t10k")
    for member in pool.members:
        outputs = score(Runner(pool.model_path(member)), member.input, test["images"])
        accuracy = (outputs.argmax(axis=1) == test["labels"]).mean()
        print(f"{member.name}: {accuracy:.2%} on the test set")
        if accuracy < LEAST_ACCURACY:
            sys.exit(f"{member.name} is below {LEAST_ACCURACY:.0%}; the demo is unchanged.")
    held_out = npz_bytes({**test, **{k: test[k][:HELD_OUT] for k in ("images", "labels")}})
    size = len(held_out) + sum(p.stat().st_size for p in pool.folder.rglob("*") if p.is_file())
    if size > MOST_BYTES:
        sys.exit(f"The demo would take {size:,} bytes, over {MOST_BYTES:,}; it is unchanged.")

    shutil.rmtree(TARGET / "pool", ignore_errors=True)
    shutil.copytree(pool.folder, TARGET / "pool")
    (TARGET / "held_out.npz").write_bytes(held_out)
    shutil.rmtree(work)
    print(f"Wrote {size:,} bytes to {TARGET}.")


if __name__ == "__main__":
    main()
