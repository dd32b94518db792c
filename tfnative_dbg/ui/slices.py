"""A slice of a tensor, reduced to what a page can draw. No NaN, infinity or zero is lost in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import values
from tfnative_dbg.recording.slices import parse_slice
from tfnative_dbg.ui.replies import Grid, Reduced, Slice

MOST_POINTS, MOST_CELLS = 1024, 128
# A bit for each, in a cell's marks. web/marks.ts has the same order.
MARKS = ("nan", "pos_inf", "neg_inf", "zero")
_TILE = 1 << 20
_LONGEST_TEXT = 200


def _sliced(array: NDArray[Any], text: str) -> tuple[NDArray[Any], str]:
    if len(text) > _LONGEST_TEXT:
        raise Error(f"a slice has at most {_LONGEST_TEXT} characters")
    if not text.strip() and array.ndim > 2 and array.size:
        text = f"[{'0, ' * (array.ndim - 2)}:, :]"
    try:
        indices = parse_slice(text)
        # With an ellipsis, one element stays an array.
        return array[indices if ... in indices else (*indices, ...)], text
    except (IndexError, ValueError) as error:
        raise Error(f"cannot take {text} of {list(array.shape)}: {error}") from error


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


def view(array: NDArray[Any], text: str) -> Slice:
    part, text = _sliced(array, text)
    about: Slice = {"slice": text, "shape": part.shape, "is_magnitude": part.dtype.kind == "c"}
    if not part.size:
        return about | {"kind": "empty"}
    if part.size == 1:
        return about | {"kind": "number", "text": str(values.widened(part).reshape(())[()])}
    if (part := part if part.ndim == 2 and min(part.shape) > 1 else part.squeeze()).ndim > 2:
        raise Error(f"{text} leaves {part.ndim} dimensions", "fix all but two, as in [0, :, :, 3]")
    if part.ndim == 1:
        return {**about, "kind": "curve", **_reduced(part[None], (1, MOST_POINTS))}
    return {**about, "kind": "map", **_reduced(part, (MOST_CELLS, MOST_CELLS))}
