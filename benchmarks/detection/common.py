import shlex

import numpy as np

from harness.fleet import covey


def add(pool, models, names):
    for name in names:
        flags = models / f"{name}.flags"
        words = shlex.split(flags.read_text()) if flags.exists() else []
        covey("pool", "add", pool, models / f"{name}.onnx", *words, timeout=1800)
    return pool


def spread(value, draws, scale=1, digits=2):
    """A figure, then its 95% interval."""
    figures = (value, *np.percentile(draws, [2.5, 97.5]))
    return [round(scale * float(figure), digits) for figure in figures]
