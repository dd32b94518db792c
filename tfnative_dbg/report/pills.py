"""A tensor's health as a bar. Each class has a glyph of its own, so it reads without colour."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

WIDTH = 12
_CLASSES = {
    "nan": ("NaN", "N", "bold white on red"),
    "neg_inf": ("-inf", "<", "bold black on dark_orange"),
    "negative": ("negative", "-", "white on grey30"),
    "zero": ("zero", "0", "black on grey54"),
    "positive": ("positive", "+", "black on grey78"),
    "pos_inf": ("+inf", ">", "bold white on blue"),
}


def _cells(health: Mapping[str, Any]) -> dict[str, int]:
    """One NaN in a million still gets a cell."""
    cells = {name: 1 for name in _CLASSES if health[name] > 0}
    for _ in range(WIDTH - len(cells) if cells else 0):
        cells[max(cells, key=lambda name: health[name] / (cells[name] + 0.5))] += 1
    return cells


def pill(health: Mapping[str, Any]) -> Text:
    bar = Text("[")
    for name, cells in _cells(health).items():
        bar.append(_CLASSES[name][1] * cells, _CLASSES[name][2])
    return bar.append("]".rjust(WIDTH + 2 - len(bar)))


def counts(health: Mapping[str, Any], *names: str) -> str:
    present = (name for name in names or _CLASSES if health[name])
    return ", ".join(f"{health[name]} {_CLASSES[name][0]}" for name in present)


def value_range(health: Mapping[str, Any]) -> str:
    if not health["negative"] + health["zero"] + health["positive"]:
        return ""
    low, high = health["min"], health["max"]
    return f"{low:.3g}" if low == high else f"{low:.3g} .. {high:.3g}"


def legend() -> Text:
    keys = (Text.assemble((glyph, style), f" {word}") for word, glyph, style in _CLASSES.values())
    return Text("  ").join(keys)
