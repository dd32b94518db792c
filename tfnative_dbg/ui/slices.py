"""A slice of a tensor, reduced to what a page can draw. No NaN, infinity or zero is lost in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import values
from tfnative_dbg.recording.slices import Index, parse_slice
from tfnative_dbg.ui.replies import Grid, Reduced, Slice

MOST_POINTS, MOST_CELLS = 1024, 128
# A bit for each, in a cell's marks. web/marks.ts has the same order.
MARKS = ("nan", "pos_inf", "neg_inf", "zero")
_TILE = 1 << 20
_LONGEST_TEXT = 200


def _next_bad(array: NDArray[Any], start: int) -> int | None:
    """The flat index of the first NaN or infinity from `start` on."""
    flat = array.reshape(-1)
    for at in range(max(start, 0), flat.size, _TILE):
        if (bad := ~np.isfinite(values.widened(flat[at : at + _TILE]))).any():
            return at + int(bad.argmax())
    return None


def _plane_through(shape: tuple[int, ...], index: Sequence[int]) -> str:
    """Along the two longest axes after the batch's, which for images are the rows and columns."""
    kept = sorted(range(1, len(shape)), key=lambda axis: shape[axis])[-2:]
    return f"[{', '.join(':' if axis in kept else str(at) for axis, at in enumerate(index))}]"


def _placed(shape: tuple[int, ...], indices: tuple[Index, ...]) -> Slice:
    """Where a slice that is not empty lies in its tensor."""
    at = indices.index(...)
    whole: Any = (
        *indices[:at],
        *[slice(None)] * (len(shape) - len(indices) + 1),
        *indices[at + 1 :],
    )
    taken = [range(size)[index] for size, index in zip(shape, whole, strict=True)]
    spans = [each if isinstance(each, range) else range(each, each + 1) for each in taken]
    axes = [(axis, span.step) for axis, span in enumerate(spans) if len(span) > 1]
    return {"origin": [span.start for span in spans], "axes": axes}


def _sliced(array: NDArray[Any], text: str) -> tuple[NDArray[Any], Slice]:
    if len(text) > _LONGEST_TEXT:
        raise Error(f"a slice has at most {_LONGEST_TEXT} characters")
    try:
        indices = parse_slice(text)
        # With an ellipsis, one element stays an array.
        part = array[indices := indices if ... in indices else (*indices, ...)]
    except (IndexError, ValueError) as error:
        raise Error(f"cannot take {text} of {list(array.shape)}: {error}") from error
    about: Slice = {"slice": text, "shape": part.shape, "is_magnitude": part.dtype.kind == "c"}
    return part, about | _placed(array.shape, indices) if part.size else about


def _reduced(matrix: NDArray[Any], most: tuple[int, int]) -> Reduced:
    """A tile at a time, so that a large mapped tensor is never all in memory."""
    block = [-(-size // cells) for size, cells in zip(matrix.shape, most, strict=True)]
    shape = [-(-size // each) for size, each in zip(matrix.shape, block, strict=True)]
    sums, counts, marks = np.zeros(shape), np.zeros(shape), np.zeros(shape, np.uint8)
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    width = min(matrix.shape[1], _TILE)
    height, found = max(_TILE // width, 1), dict.fromkeys(MARKS, 0)
    for top in range(0, matrix.shape[0], height):
        for left in range(0, matrix.shape[1], width):
            tile = values.as_floats(matrix[top : top + height, left : left + width])
            # On each axis: the cells that this tile touches, and where in it each starts.
            spans = zip((top, left), tile.shape, block, strict=True)
            cells = [range(at // each, (at + size - 1) // each + 1) for at, size, each in spans]
            rows, columns = (
                np.maximum(np.array(each) * size - at, 0)
                for each, size, at in zip(cells, block, (top, left), strict=True)
            )
            place = tuple(slice(each.start, each.stop) for each in cells)
            finite, bits = np.isfinite(tile), np.zeros(tile.shape, np.uint8)
            masks = (np.isnan(tile), tile == np.inf, tile == -np.inf, tile == 0)
            for bit, (name, mask) in enumerate(zip(MARKS, masks, strict=True)):
                bits |= mask.view(np.uint8) << bit
                found[name] += int(np.count_nonzero(mask))
            for total, join, part in (
                (sums, np.add, np.where(finite, tile, 0) / (block[0] * block[1])),
                (counts, np.add, finite),
                (low, np.minimum, np.where(finite, tile, np.inf)),
                (high, np.maximum, np.where(finite, tile, -np.inf)),
                (marks, np.bitwise_or, bits),
            ):
                by_column = join.reduceat(part, columns, 1, total.dtype)
                total[place] = join(total[place], join.reduceat(by_column, rows, 0))
    with np.errstate(invalid="ignore"):
        mean = sums * (block[0] * block[1] / np.where(counts, counts, np.nan))

    def masked(grid: NDArray[Any]) -> Grid:
        cells: Grid = np.ma.array(grid, mask=counts == 0).tolist()
        return cells

    return {
        "block": block,
        "found": found,
        "marks": marks.tolist(),
        "mean": masked(mean),
        "min": masked(low),
        "max": masked(high),
    }


def view(
    array: NDArray[Any], text: str, bad_from: int | None = None, around: Sequence[int] = ()
) -> Slice:
    """With no `text`, it shows the first bad value from the flat index `bad_from`, or `around`."""
    found: Slice = {}
    if bad_from is not None and (bad := _next_bad(array, bad_from)) is not None:
        around = [*map(int, np.unravel_index(bad, array.shape))]
        found = {"bad": around, "next_bad": _next_bad(array, bad + 1)}
    if not text.strip() and array.size and array.squeeze().ndim > 2:
        first = f"[{'0, ' * (array.ndim - 2)}:, :]"
        text = _plane_through(array.shape, around) if len(around) == array.ndim else first
    part, about = _sliced(array, text)
    about |= found
    if not part.size:
        return about | {"kind": "empty"}
    if part.size == 1:
        return about | {"kind": "number", "text": str(values.widened(part).reshape(())[()])}
    if (part := part if part.ndim == 2 and min(part.shape) > 1 else part.squeeze()).ndim > 2:
        raise Error(f"{text} leaves {part.ndim} dimensions", "fix all but two, as in [0, :, :, 3]")
    if part.ndim == 1:
        return {**about, "kind": "curve", **_reduced(part[None], (1, MOST_POINTS))}
    return {**about, "kind": "map", **_reduced(part, (MOST_CELLS, MOST_CELLS))}
