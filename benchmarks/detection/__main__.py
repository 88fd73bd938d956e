"""python -m benchmarks.detection {members,ensembles,time,zmq,kill,stream} [--models FOLDER]

FOLDER holds each detector as NAME.onnx, any flags that `covey pool add` needs for it as
NAME.flags, and what its own code finds as NAME.json (see detr.py). `stream` needs none.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.detection import accuracy, serving, stream
from harness.fleet import SHARED

PARTS = {
    "members": accuracy.members,
    "ensembles": accuracy.ensembles,
    "time": serving.own_time,
    "zmq": serving.own_time_over_zmq,
    "kill": serving.kill,
    "stream": stream.follow,
}

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("names", nargs="*", help="the detectors to use; all by default")
parser.add_argument("--models", type=Path, default=Path())
parser.add_argument("--data", type=Path, default=SHARED / "coco80", help="COCO JSON and images/")
parser.add_argument("--seconds", type=float, default=600, help="of the stream")
settings = parser.parse_args()
settings.names = settings.names or sorted(path.stem for path in settings.models.glob("*.onnx"))
if not settings.names and settings.part != "stream":
    parser.error(f"{settings.models} holds no detector")
with tempfile.TemporaryDirectory() as folder:
    for row in PARTS[settings.part](Path(folder), settings):
        print(json.dumps(row), flush=True)
