"""Whether two tensors differ, by their health and their hashes, and by how much."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.diff.joins import Mask, Numbers
from tfnative_dbg.findings.diff.side import IS_FLOAT, Side
from tfnative_dbg.findings.model import Difference
from tfnative_dbg.recording.layout import COUNTS, Records, Unread
from tfnative_dbg.recording.names import dtype_name

# The scan's sums round differently on another instruction set.
_SCAN_ERROR = 1e-12
_NONFINITE = ("nan", "neg_inf", "pos_inf")
# How many pairs are copied out of the recordings at a time.
_BATCH = 1 << 14


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0.0
    atol: float = 0.0

    def __post_init__(self) -> None:
        for flag, value in (("--rtol", self.rtol), ("--atol", self.atol)):
            if not 0 <= value < math.inf:
                raise Error(
                    f"{flag} is {value:g}, and must be a finite number that is not negative",
                    f"give one such as {flag} 1e-4, or leave it out",
                )

    def __bool__(self) -> bool:
        return bool(self.rtol or self.atol)

    def widened_for(self, dtypes: list[str]) -> "Tolerance":
        """To what the rounding of these types commonly amounts to in a training step."""
        if any("float16" in name for name in dtypes):
            usual = 0.1, 0.001
        else:
            usual = (1e-10, 1e-12) if set(dtypes) <= {"float64", "complex128"} else (1e-4, 1e-6)
        return Tolerance(max(self.rtol, usual[0]), max(self.atol, usual[1]))


def _figures(records: Records) -> dict[str, NDArray[Any]]:
    figures = {name: records[name] for name in ("mean", "min", "max")}
    return figures | {"standard deviation": np.sqrt(np.maximum(records["variance"], 0))}


def _largest(records: Records) -> NDArray[Any]:
    largest: NDArray[Any] = np.maximum(abs(records["min"]), abs(records["max"]))
    return largest


def _errors(x: Records, y: Records) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
    """For each figure, the difference and the size that it is relative to.

    That size is at least the values' root mean square. A mean is often near 0 by cancellation, and
    its rounding error is that of the values.
    """
    ours, theirs = _figures(x), _figures(y)
    typical = np.fmax(
        *(
            np.fmin(np.hypot(figures["mean"], figures["standard deviation"]), _largest(records))
            for figures, records in ((ours, x), (theirs, y))
        )
    )
    errors = {}
    for name, a in ours.items():
        b = theirs[name]
        # A tensor with no finite value has figures that are not finite either.
        error = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, abs(a - b))
        size = np.fmax(typical, np.fmax(abs(a), abs(b)))
        errors[name] = error, np.nan_to_num(size, posinf=0)
    return errors


def _unequal(x: Records, y: Records, *names: str) -> Mask:
    unequal: Mask = np.any([x[name] != y[name] for name in names], axis=0)
    return unequal


def _shapes_differ(x: Records, y: Records) -> Mask:
    differ: Mask = _unequal(x, y, "rank", "count") | (x["dims"] != y["dims"]).any(axis=1)
    return differ


def _health_differs(x: Records, y: Records) -> Mask:
    scale = _largest(x)
    differ = _unequal(x, y, *COUNTS, "min", "max")
    differ |= abs(x["mean"] - y["mean"]) > _SCAN_ERROR * scale
    differ |= abs(x["variance"] - y["variance"]) > _SCAN_ERROR * scale**2
    return differ


def _differ(x: Records, y: Records, contents: Mask, rounded: Mask, tolerance: Tolerance) -> Mask:
    """`contents` says where the hashes differ, and `rounded` where the tolerance applies."""
    health, dtypes = _health_differs(x, y), _unequal(x, y, "dtype")
    differ = health | dtypes | contents
    if tolerance:
        # Rounding moves values across 0, so the counts of signs and zeros say nothing.
        beyond = _unequal(x, y, *_NONFINITE)
        for error, size in _errors(x, y).values():
            beyond |= ~(error <= tolerance.atol + tolerance.rtol * size)
        # Rounding changes the health too. Other contents with the same health are reordered.
        width = x["max"] - x["min"]
        is_wide = width > tolerance.atol + tolerance.rtol * _largest(x)
        reordered = contents & ~health & is_wide
        floats = IS_FLOAT[x["dtype"]] & IS_FLOAT[y["dtype"]]
        differ = np.where(floats | (rounded & ~dtypes), (health & beyond) | reordered, differ)
    return np.where((x["unread"] | y["unread"]) == 0, differ | _shapes_differ(x, y), False)


def _contents_differ(a: Side, rows_a: Numbers, b: Side, rows_b: Numbers) -> Mask:
    x, y = a.digests[rows_a], b.digests[rows_b]
    same_type = a.records["dtype"][rows_a] == b.records["dtype"][rows_b]
    differ: Mask = (x != y) & (x != 0) & (y != 0) & same_type
    return differ


@np.errstate(all="ignore")
def forget_rounded_hashes(a: Side, rows_a: Numbers, b: Side, rows_b: Numbers) -> None:
    """Once two runs round differently, some errors cancel in the health and still change a hash."""
    error = abs(a.records["mean"][rows_a] - b.records["mean"][rows_b])
    if len(inexact := rows_a[error > _SCAN_ERROR * _largest(a.records)[rows_a]]):
        a.digests[inexact.min() :][a.is_rounded[inexact.min() :]] = 0


@np.errstate(all="ignore")
def differing(a: Side, rows_a: Numbers, b: Side, rows_b: Numbers, tolerance: Tolerance) -> Mask:
    found = np.zeros(len(rows_a), bool)
    for start in range(0, len(found), _BATCH):
        ours, theirs = rows_a[start : start + _BATCH], rows_b[start : start + _BATCH]
        x, y, contents = a.records[ours], b.records[theirs], _contents_differ(a, ours, b, theirs)
        # Of strings, for one, the shape is all that is known.
        not_numbers = (x["unread"] == Unread.NOT_NUMBERS) & (y["unread"] == Unread.NOT_NUMBERS)
        differ = _differ(x, y, contents, a.is_rounded[ours] & b.is_rounded[theirs], tolerance)
        found[start : start + _BATCH] = differ | (not_numbers & _shapes_differ(x, y))
    return found


@np.errstate(all="ignore")
def only_retyped(x: Records, y: Records) -> Mask:
    """Equal values in another dtype, such as a bias of zeros under mixed precision."""
    return _unequal(x, y, "dtype") & ~_health_differs(x, y) & ~_shapes_differ(x, y)


def _between(of: str, a: float | int | str, b: float | int | str) -> Difference:
    absolute = None if isinstance(a, str) or isinstance(b, str) else abs(a - b)
    unknown = {"relative": None, "index": None, "count": None}
    return cast(Difference, {"of": of, "values": [a, b], "absolute": absolute} | unknown)


@np.errstate(all="ignore")
def difference(a: Side, row_a: int, b: Side, row_b: int, tolerance: Tolerance) -> Difference | None:
    """The most telling figure in which two tensors differ."""
    x, y = a.records[row_a : row_a + 1], b.records[row_b : row_b + 1]
    if _shapes_differ(x, y)[0]:
        return _between("shape", *(str(r["dims"][0, : r["rank"][0]].tolist()) for r in (x, y)))

    def counts(*names: str) -> list[Difference]:
        unequal = (name for name in names if x[name] != y[name])
        return [_between(f"count of {name}", int(x[name][0]), int(y[name][0])) for name in unequal]

    if nonfinite := counts(*_NONFINITE):
        return nonfinite[0]
    if _health_differs(x, y)[0]:
        errors = {name: (float(e[0]), float(s[0])) for name, (e, s) in _errors(x, y).items()}
        ranks = {
            name: (error > tolerance.atol + tolerance.rtol * size, error / size)
            for name, (error, size) in errors.items()
            if 0 < error < math.inf and size
        }
        if ranks:
            name = max(ranks, key=ranks.__getitem__)
            values = (float(_figures(each)[name][0]) for each in (x, y))
            return _between(name, *values) | {"relative": ranks[name][1]}
        if signs := counts(*COUNTS):
            return signs[0]
    if x["dtype"] != y["dtype"]:
        return _between("dtype", *(dtype_name(int(each["dtype"][0])) for each in (x, y)))
    hashes = int(a.digests[row_a]), int(b.digests[row_b])
    if all(hashes) and hashes[0] != hashes[1]:
        return _between("hash", *(f"{each:016x}" for each in hashes))
    return None
