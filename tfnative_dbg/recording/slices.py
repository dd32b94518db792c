"""Parses NumPy-style slices. gdb and lldb import this, so it uses only the standard library."""

import re
from types import EllipsisType

from tfnative_dbg.errors import Error

Index = int | slice | EllipsisType

_INTEGER = r"[+-]?\d+"
_INDEX = re.compile(rf"{_INTEGER}|({_INTEGER})?(\s*:\s*({_INTEGER})?){{1,2}}")
# Larger than any axis, and small enough for NumPy to take as an index.
_LARGEST = 10**18


def _integer(text: str) -> int:
    return max(-_LARGEST, min(int(text), _LARGEST))


def _index(text: str) -> Index:
    if text == "...":
        return ...
    if not _INDEX.fullmatch(text):
        raise Error(f"{text!r} is no integer, slice or ellipsis", "write it as in [0, ::2, ...]")
    if ":" not in text:
        return _integer(text)
    return slice(*(_integer(bound) if bound.strip() else None for bound in text.split(":")))


def parse_slice(text: str) -> tuple[Index, ...]:
    """Integers, slices and an ellipsis, as in [0, ::2, ...]. The text is never evaluated."""
    words = (word.strip() for word in text.strip().strip("[]").split(","))
    return tuple(_index(word) for word in words if word)
