"""Figures and tables as text for a terminal."""

from collections.abc import Iterable, Sequence

from covey_core.names import printable


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *(["-" if c is None else str(c) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip() for row in cells
    )


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(printable(name.split(",")[0], 40) for name in names[:10]) + rest


def first_of(texts: Sequence[str], most: int) -> str:
    """At most so many, whole, and a mark if there are more."""
    return ", ".join(texts[:most]) + (", …" if len(texts) > most else "")
