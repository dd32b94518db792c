"""The whole tensors that a debug server has stored."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.layout import COUNTS, MOMENTS

FOLDER = "values"
_BLOCK_ELEMENTS = 1 << 20


def path_of(folder: Path, call: int, role: int, slot: int) -> Path:
    return folder / FOLDER / f"{int(call)}-{int(role)}-{int(slot)}.npy"


def keys_of(tensors: NDArray[Any]) -> list[tuple[int, int, int]]:
    """The call, the role and the slot of each record."""
    return list(tensors[["call", "role", "slot"]].tolist())


def load(path: Path) -> NDArray[Any]:
    """Memory-mapped, so that slicing a large tensor reads little. bfloat16 is not widened."""
    try:
        array: NDArray[Any] = np.load(path, "r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise Error(f"{path} is damaged: {error}", "record again") from error
    return array


def widened(array: Any) -> NDArray[Any]:
    """Converts bfloat16, which NumPy lacks, to float32. Other dtypes are unchanged."""
    values = np.asarray(array)
    if values.dtype.kind != "V":
        return values
    return np.asarray(values.view("<u2").astype("<u4") << 16).view("<f4")


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    """As float64. A complex number is replaced by its magnitude."""
    return (np.abs(array) if array.dtype.kind == "c" else widened(array)).astype(np.float64)


def health_of(blocks: Iterable[NDArray[Any]]) -> dict[str, float]:
    """The native scan's counts and moments, in NumPy, since a server may have no compiler."""
    health: dict[str, float] = dict.fromkeys(COUNTS, 0)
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
    return health | dict(zip(MOMENTS, map(float, moments), strict=True))


def blocks_in_file(path: Path) -> Iterable[NDArray[Any]]:
    """Reads a .npy file block by block. Mapping it would make all of it resident."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        dtype = np.lib.format.read_array_header_1_0(file)[2]
        while data := file.read(_BLOCK_ELEMENTS * dtype.itemsize):
            yield np.frombuffer(data, dtype)
