"""A study as a table, a CSV and box plots."""

import csv
import io
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from covey_core.arrays import Array
from covey_core.files import write_atomically
from covey_selector.classes.study import Study

REPORT_FORMAT = 1
_BASELINES = {"random": "random", "soft_margin": "soft-margin", "best_single": "the best member"}


def rows_of(study: Study) -> list[dict[str, Any]]:
    """For each method and k: box-plot statistics, and the paired gain over each baseline."""
    rows = []
    for method in study.methods:
        for k in study.sizes:
            accuracy = study.accuracy(method, k)
            row = {"method": method, "k": k, **_statistics(accuracy)}
            for name in _BASELINES:
                difference = study.difference(accuracy, _baseline(study, name, k))
                row |= {f"vs_{name}_{part}": v for part, v in asdict(difference).items()}
            rows.append(row)
    return rows


def as_value(study: Study) -> dict[str, Any]:
    return {
        "format": REPORT_FORMAT,
        "repeats": len(study.best_single),
        "selected_on": study.selected_on,
        "measured_on": study.measured_on,
        "best_single": _statistics(study.best_single),
        "whole_pool": _statistics(study.whole_pool),
        "results": rows_of(study),
    }


def as_markdown(study: Study) -> str:
    parts = [
        f"Mean held-out accuracy in %, over {len(study.best_single)} stratified splits: selected "
        f"on {study.selected_on:,} samples, measured on {study.measured_on:,}.",
        _table(study, list(study.methods), lambda m, k: f"{100 * study.accuracy(m, k).mean():.2f}"),
        f"Best single member: {100 * study.best_single.mean():.2f}. "
        f"Whole pool: {100 * study.whole_pool.mean():.2f}.",
    ]
    for name, words in _BASELINES.items():

        def gain(method: str, k: int, name: str = name) -> str:
            found = study.difference(study.accuracy(method, k), _baseline(study, name, k))
            mark = "*" if found.low > 0 or found.high < 0 else ""
            return f"{100 * found.mean:+.2f} ±{100 * (found.high - found.mean):.2f}{mark}"

        parts += [
            f"Gain over {words}, in points, with its corrected 95% interval (* excludes 0).",
            _table(study, [method for method in study.methods if method != words], gain),
        ]
    return "\n\n".join(parts) + "\n"


def as_csv(study: Study) -> str:
    rows = rows_of(study)
    rows.append({"method": "best-single", "k": 1, **_statistics(study.best_single)})
    rows.append({"method": "whole-pool", **_statistics(study.whole_pool)})
    text = io.StringIO()
    writer = csv.DictWriter(text, [*rows[0], "format"], lineterminator="\n")
    writer.writeheader()
    for row in rows:
        rounded = {key: round(v, 6) if isinstance(v, float) else v for key, v in row.items()}
        writer.writerow({**rounded, "format": REPORT_FORMAT})
    return text.getvalue()


def as_png(study: Study) -> bytes:
    figure = Figure(figsize=(12, 5), layout="constrained")
    axes = figure.subplots()
    width = 0.84 / len(study.methods)
    for index, (method, accuracy) in enumerate(study.methods.items()):
        boxes = axes.boxplot(
            100 * accuracy,
            positions=np.array(study.sizes) + (index - (len(study.methods) - 1) / 2) * width,
            widths=0.8 * width,
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": f"C{index}", "linewidth": 0.5},
            medianprops={"color": "black"},
            whiskerprops={"linewidth": 0.5},
            flierprops={"markersize": 2, "markeredgewidth": 0.4},
        )
        boxes["boxes"][0].set_label(method)
    for label, style, accuracy in (
        ("best single member", ":", study.best_single),
        ("whole pool", "--", study.whole_pool),
    ):
        axes.axhline(100 * accuracy.mean(), color="black", ls=style, lw=1, zorder=0, label=label)
    axes.set(xticks=study.sizes, xlabel="ensemble size, k", ylabel="held-out accuracy, %")
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def write_report(study: Study, folder: Path) -> list[Path]:
    files = {
        folder / "study.md": as_markdown(study).encode(),
        folder / "study.csv": as_csv(study).encode(),
        folder / "study.png": as_png(study),
    }
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def _baseline(study: Study, name: str, k: int) -> Array:
    return study.best_single if name == "best_single" else study.accuracy(_BASELINES[name], k)


def _statistics(accuracy: Array) -> dict[str, float]:
    quartiles = np.quantile(accuracy, [0, 0.25, 0.5, 0.75, 1]).tolist()
    return {
        "mean": float(accuracy.mean()),
        "std": float(accuracy.std(ddof=1)),
        **dict(zip(("min", "q1", "median", "q3", "max"), quartiles, strict=True)),
    }


def _table(study: Study, methods: list[str], cell: Callable[[str, int], str]) -> str:
    rows = [["k", *methods], *([str(k), *(cell(m, k) for m in methods)] for k in study.sizes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
