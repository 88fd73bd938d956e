"""The pictures that `covey evaluate` draws: a reliability plot, and a sheet of mistakes."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from covey_tasks.shown import Plot

SHEET_ITEMS = 48
THUMBNAIL_SIDE = 192
_COLUMNS = 6
_GAP, _LINE = 8, 16
_FONTS = ("Arial Unicode.ttf", "DejaVuSans.ttf", "NotoSans-Regular.ttf", "arial.ttf", "Arial.ttf")


def draw_plot(plot: Plot, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5.5), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    xs, ys, counts = ([point[key] for point in plot.points] for key in (plot.x, plot.y, "count"))
    upper.plot(*zip(*plot.ideal, strict=True), "--", color="grey", label=plot.ideal_name)
    upper.plot(xs, ys, "o-", label="measured")
    upper.set(title=plot.title, ylabel=plot.y, ylim=plot.y_range)
    upper.legend(loc="lower right")
    lower.vlines(xs, 0, counts, linewidth=5)
    lower.set(xlabel=plot.x, ylabel="answers")
    figure.savefig(path, dpi=110)


def draw_sheet(cells: Sequence[tuple[bytes, Sequence[str]]], path: Path) -> None:
    """Each cell is a thumbnail, and the lines under it."""
    side, font = THUMBNAIL_SIDE, _font(13)
    width, height = side + _GAP, side + 3 * _LINE + 2 * _GAP
    columns, rows = max(1, min(_COLUMNS, len(cells))), max(1, math.ceil(len(cells) / _COLUMNS))
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    if not cells:
        pen.text((_GAP, _GAP), "No answer was wrong.", "black", font)
    for place, (thumbnail, lines) in enumerate(cells):
        left, top = _GAP + place % _COLUMNS * width, _GAP + place // _COLUMNS * height
        picture = ImageOps.contain(Image.open(io.BytesIO(thumbnail)), (side, side))
        sheet.paste(picture, (left, top + side - picture.height))
        for row, text in enumerate(lines):
            text = " ".join(text[:80].split())
            while pen.textlength(text, font) > side:
                text = text[:-2] + "…"
            pen.text((left, top + side + 2 + row * _LINE), text, "black", font)
    sheet.save(path)


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """One of the system's, since Pillow's own draws a box for any letter beyond ASCII."""
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
