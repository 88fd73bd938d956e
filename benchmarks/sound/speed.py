"""One second of sound through the multitask member, on one thread.

python benchmarks/sound/speed.py
"""

import time

import numpy as np

from covey_core.inputs.sound.decoding import to_wav
from covey_core.inputs.sound.kind import prepare
from covey_core.inputs.specs import SoundSpec
from covey_core.runner import Runner
from covey_export.training.sounds.fitting import fit
from covey_export.training.sounds.multitask import log_mels_of, member_file

SECOND, RUNS = SoundSpec(16_000, 16_000), 300


def main():
    clip = to_wav(np.random.default_rng(0).normal(0, 0.1, 44_100), 44_100)
    log_mels, _ = log_mels_of([clip] * 10, SECOND)
    data = member_file(fit(log_mels, np.arange(10), 10, 1, 0), log_mels, np.arange(10), SECOND)
    runner, window = Runner(data, threads=1), prepare(clip, [SECOND])[0].batch
    steps = {
        "the member, with its log-mel features": lambda: runner.run(window),
        "and decoding a 44.1 kHz WAV file": lambda: runner.run(prepare(clip, [SECOND])[0].batch),
    }
    for name, step in steps.items():
        times = []
        for _ in range(RUNS):
            started = time.perf_counter()
            step()
            times.append(1000 * (time.perf_counter() - started))
        print(f"{name}: p50 {np.median(times):.2f} ms, p99 {np.percentile(times, 99):.2f} ms")


if __name__ == "__main__":
    main()
