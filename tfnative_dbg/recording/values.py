"""The whole tensors that a debug server has stored."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error

FOLDER = "values"
_INDEX = re.compile(
    r"\.\.\.|[+-]?\d{1,18}|([+-]?\d{1,18})?:([+-]?\d{1,18})?(:([+-]?\d{1,18})?)?", re.ASCII
)
_BLOCK = 1 << 20


def path_of(part: Path, call: int, role: int, slot: int) -> Path:
    return part / FOLDER / f"{int(call)}-{int(role)}-{int(slot)}.npy"


def keys_of(tensors: NDArray[Any]) -> list[tuple[int, int, int]]:
    """The call, the role and the slot of each record."""
    return list(tensors[["call", "role", "slot"]].tolist())


def load(path: Path) -> NDArray[Any]:
    """Mapped, so that a slice of a large one reads little. A bfloat16 stays two bytes."""
    try:
        array: NDArray[Any] = np.load(path, "r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise Error(f"{path} is damaged: {error}", "record again") from error
    return array


def widened(array: Any) -> NDArray[Any]:
    """NumPy has no bfloat16."""
    values = np.asarray(array)
    if values.dtype.kind != "V":
        return values
    return np.asarray(values.view("<u2").astype("<u4") << 16).view("<f4")


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    """A complex number counts by its magnitude."""
    return (np.abs(array) if array.dtype.kind == "c" else widened(array)).astype(np.float64)


def parse_slice(text: str) -> tuple[Any, ...]:
    """Integers, slices and an ellipsis, as in [0, ::2, ...]."""
    bare = re.sub(r"\s*([][,:])\s*", r"\1", text.strip()).removeprefix("[").removesuffix("]")
    indices: list[Any] = []
    for word in bare.removesuffix(",").split(",") if bare else ():
        if not _INDEX.fullmatch(word):
            raise Error(
                f"{word!r} is no integer, slice or ellipsis", "write it as in [0, ::2, ...]"
            )
        numbers = [] if word == "..." else [int(n) if n else None for n in word.split(":")]
        indices.append(slice(*numbers) if numbers[1:] else numbers[0] if numbers else ...)
    return tuple(indices)


def health_of(blocks: Iterable[NDArray[Any]]) -> dict[str, Any]:
    """For a server, which need not have a compiler to build the native scan."""
    health = dict.fromkeys(
        ("count", "nan", "neg_inf", "negative", "zero", "positive", "pos_inf"), 0
    )
    low, high, mean, squares, seen = np.inf, -np.inf, 0.0, 0.0, 0
    for block in blocks:
        values = as_floats(block)
        finite = values[np.isfinite(values)]
        masks = (
            np.isnan(values),
            values == -np.inf,
            finite < 0,
            finite == 0,
            finite > 0,
            values == np.inf,
        )
        counts = [values.size, *(int(np.count_nonzero(mask)) for mask in masks)]
        for key, count in zip(health, counts, strict=True):
            health[key] += count
        if finite.size:
            with np.errstate(all="ignore"):
                gap, share = finite.mean() - mean, finite.size / (seen + finite.size)
                squares += finite.var() * finite.size + gap * (gap * seen) * share
            mean, seen = mean + gap * share, seen + finite.size
            low, high = min(low, finite.min()), max(high, finite.max())
    moments = (low, high, mean, squares / seen) if seen else (np.inf, -np.inf, np.nan, np.nan)
    return health | dict(zip(("min", "max", "mean", "variance"), map(float, moments), strict=True))


def blocks_in_file(path: Path) -> Iterable[NDArray[Any]]:
    """Read and not mapped, so that the process never holds more than one."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        dtype = np.lib.format.read_array_header_1_0(file)[2]
        while data := file.read(_BLOCK * dtype.itemsize):
            yield np.frombuffer(data, dtype)
