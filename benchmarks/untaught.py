"""An untaught pool is shown photos, and the first that it offers are labelled.

    python -m benchmarks.untaught SHOWN TEST [--labels 30]

Both are folders of class folders. It all goes through REST, on one machine with `--agent`.
"""

import argparse
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from covey_core.datasets.pictures import load_dataset
from harness.fleet import Fleet, until
from harness.history import get, label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shown", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--labels", type=int, default=30)
    arguments = parser.parse_args()
    shown = load_dataset(arguments.shown)
    test = load_dataset(arguments.test).aligned_to(shown.classes)
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, None, "--agent") as fleet:
        fleet.admin("POST", "pools", name="photos", classes=list(shown.classes))
        truth = {}
        for picture, index in zip(shown.inputs, shown.labels, strict=True):
            truth.setdefault(fleet.predict(picture)["id"], shown.classes[index])
        until(lambda: get(fleet, "review")["teaching"]["state"] != "ordering", 600)
        offered = get(fleet, "review", limit=arguments.labels)["items"]
        labels = {item["id"]: truth[item["id"]] for item in offered}
        print(
            f"It kept {len(truth)} of {len(shown.labels)}. Labels: {dict(Counter(labels.values()))}"
        )
        label(fleet, labels)
        started = time.monotonic()
        print(fleet.covey("retrain").stdout, end="")
        print(f"It served after {time.monotonic() - started:.0f} s.")
        with ThreadPoolExecutor(2) as clients:
            answers = clients.map(
                lambda p: fleet.predict(p, keep=False, timeout_ms=60_000), test.inputs
            )
            said = [answer["index"] for answer in answers]
    print(f"Accuracy on {len(said)}: {np.mean(said == test.labels):.1%}")


if __name__ == "__main__":
    main()
