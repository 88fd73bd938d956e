"""The real agent, with a model that misbehaves as the JSON file named by $FAULTS says.

`output`: "nan", "zero", "shape" or "wrong". `delay_ms`: for each run. `item_ms`: for each input.
`slower`: each run takes so many times its CPU time.
`load_as`: the `output` of members loaded from now on, and of no others.
`marked_output`: the `output` of just those members that were loaded while `marked` was set.
`raise_on_white`: a batch that holds a white picture makes the run raise.
`other_decoder`: JPEGs come out a little differently, from the start.
`warm_seconds`: loading takes so long, holding the GIL as a native library may.
"""

import ctypes
import json
import os
import runpy
import time
from pathlib import Path

import numpy as np

from covey_agent import providers
from covey_core.arrays import MAIN
from covey_core.errors import BadInput

FILE = Path(os.environ["FAULTS"])


def faults():
    return json.loads(FILE.read_text()) if FILE.exists() else {}


class Faulty:
    def __init__(self, model):
        self.model, self.provider = model, model.provider
        self.lasting = {"output": faults()["load_as"]} if "load_as" in faults() else {}
        self.marked = "marked" in faults()
        ctypes.PyDLL(None).sleep(faults().get("warm_seconds", 0))

    def features(self, batch, chunk=32):
        return batch  # so that each head meets its faults

    def head_outputs(self, batch):
        return self.outputs(batch)

    def outputs(self, batch, chunk=32):
        started, now = time.monotonic(), faults() | self.lasting
        if self.marked and "marked_output" in now:
            now["output"] = now["marked_output"]
        worked = time.thread_time()
        outputs = self.model.outputs(batch, chunk)
        seconds = (now.get("delay_ms", 0) + now.get("item_ms", 0) * len(batch)) / 1000
        seconds += now.get("slower", 0) * (time.thread_time() - worked)
        time.sleep(max(0, started + seconds - time.monotonic()))
        if now.get("raise_on_white") and (batch.reshape(len(batch), -1).min(axis=1) == 255).any():
            raise BadInput("The model failed to run: an index is out of bounds")
        return outputs | {MAIN: self.spoilt(outputs[MAIN], now)}

    def spoilt(self, output, now):
        if now.get("output") == "zero":
            return output * 0
        if now.get("output") == "nan":
            return output * np.float32("nan")
        if now.get("output") == "wrong":
            return np.roll(output, 1, axis=1)
        return output[:, :-1] if now.get("output") == "shape" else output


if __name__ == "__main__":
    if faults().get("other_decoder"):
        from covey_core.inputs.picture import packing

        unpack = packing.unpack_each
        packing.unpack_each = lambda *arguments: [batch | 1 for batch in unpack(*arguments)]
    open_model = providers.Opener.__call__
    providers.Opener.__call__ = lambda *arguments: Faulty(open_model(*arguments))
    runpy.run_module("covey.child", run_name="__main__")
