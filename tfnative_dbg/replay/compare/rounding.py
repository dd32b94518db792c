"""Tells a difference that rounding explains from one that it does not.

The program is run again without the optimiser: once in higher precision, and then many times with
every rounding error made larger, at random. A value is wrong if none of those runs moves it nearly
as far as the optimiser did. So cancellation, long sums and discontinuities need no rules.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.model import Difference
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.replay.compare.interpreter import Interpreter, Machine
from tfnative_dbg.replay.compare.nodes import HANDLES, Node
from tfnative_dbg.replay.compare.programs import Program

# A value at a discontinuity crosses it in about every other run.
_RUNS = 24
_MARGIN = 3
# By dtype: the relative error that one op may have, and the size below which a value may be lost.
# That is 1 unit in the last place for the halves, whose kernels compute in float32, 64 for float32
# and 4096 for float64, whose functions are approximated in different ways.
_ERRORS = {
    "float16": (2.0**-10, 2.0**-23),
    "bfloat16": (2.0**-7, 2.0**-125),
    "float32": (2.0**-17, 2.0**-125),
    "float64": (2.0**-40, 2.0**-1021),
}
_ERRORS |= {"complex64": _ERRORS["float32"], "complex128": _ERRORS["float64"]}
_SAMPLE = 1000
# Halves have too few bits for the added errors to outweigh the real ones. So in a program of more
# ops than this, they are doubled, and a small share of outliers is put down to chance.
_LONG, _OUTLIERS = 32, 0.05
# A program of more ops than this takes too long to wait for each value to tip over in some run. Its
# outliers are put down to chance if other values of the same tensor moved as far.
_VERY_LONG = 1000
_HALVES = (tf.float16, tf.bfloat16)


@dataclass(frozen=True)
class Mismatch:
    # Which of the program's outputs, and its tensor with the optimiser and without.
    slot: int
    on: Any
    off: Any
    difference: Difference


def _flat(tensor: Any) -> NDArray[Any]:
    array = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None).ravel()
    # A quantised type is a record with one field.
    return array.view(array.dtype[0]) if array.dtype.names else array


def _numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == object:
        return np.array([float(hash(each)) for each in array])
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _same(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((a == b) | ((a != a) & (b != b)))


def _shown(value: Any) -> float | int | str:
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, np.bool_ | np.complexfloating | bytes):
        return str(value)[:100]
    return float(value) if math.isfinite(value) else str(float(value))


class _Suspect:
    """The values of one output that differ by more than has been explained so far."""

    def __init__(self, slot: int, on: Any, off: Any) -> None:
        self.slot, self._tensors = slot, (on, off)
        self._has_other_shape = on.shape != off.shape
        a, b = (_flat(off) if self._has_other_shape else _flat(on)), _flat(off)
        self._where = np.flatnonzero(~_same(a, b))
        self._on, self._off = _numbers(a[self._where]), _numbers(b[self._where])
        self._gap, self._furthest = np.abs(self._on - self._off), 0.0
        if off.dtype.name not in _ERRORS:
            # Large integers may be equal as floats.
            self._gap = np.maximum(self._gap, 1)
        elif len(self._where):
            # An approximation, such as exp(x) - 1, errs in proportion to the usual values.
            sizes = np.abs(_numbers(b[:: b.size // _SAMPLE + 1]))
            sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
            usual = sizes[(len(sizes) - 1) // 2] if len(sizes) else 0
            relative, least = _ERRORS[off.dtype.name]
            self._gap -= relative * (np.abs(self._off) + usual) + least
            self._excuse(self._gap <= 0)

    def __bool__(self) -> bool:
        return bool(self._has_other_shape or len(self._where))

    @property
    def has_only_outliers(self) -> bool:
        size, count = self._tensors[1]._num_elements(), len(self._where)
        is_finite = np.isfinite(self._gap).all() and not self._has_other_shape
        return bool(is_finite and count < size and count <= max(_OUTLIERS * size, 2))

    @property
    def others_moved_as_far(self) -> bool:
        return bool(np.all(self._gap <= _MARGIN * self._furthest))

    def _excuse(self, which: NDArray[np.bool_]) -> None:
        self._where, self._gap = self._where[~which], self._gap[~which]
        self._on, self._off = self._on[~which], self._off[~which]

    def explain(self, plain: Any, other: Any, is_precise: bool) -> None:
        """`plain` and `other` are this output in two runs that differ only by rounding."""
        if plain.shape != other.shape:
            # Rounding decides how many values there are.
            self._has_other_shape = False
        if not (len(self._where) and plain.shape == other.shape == self._tensors[1].shape):
            return
        before, after = _numbers(_flat(plain)[self._where]), _numbers(_flat(other)[self._where])
        moved = np.abs(after - before)
        self._furthest = moved[np.isfinite(moved)].max(initial=self._furthest)
        is_near = np.isfinite(moved) & (self._gap <= _MARGIN * moved)
        # An overflow may go either way. But a NaN that only the optimiser makes is always told.
        overflows = _same(after, self._on) if is_precise else after == self._on
        was_unstable = ~np.isfinite(self._off) & ~_same(after, self._off)
        self._excuse(is_near | overflows | was_unstable)

    def mismatch(self) -> Mismatch:
        on, off = self._tensors
        difference: Difference = {
            "of": "shape",
            "values": [str(on.shape.as_list()), str(off.shape.as_list())],
            "absolute": None,
            "relative": None,
            "index": None,
            "count": None,
        }
        if not self._has_other_shape:
            worst = int(np.argmax(np.nan_to_num(self._gap, nan=np.inf)))
            values = [_shown(_flat(each)[self._where[worst]]) for each in (on, off)]
            gap, size = float(abs(self._on[worst] - self._off[worst])), abs(self._off[worst])
            if isinstance(values[0], int) and isinstance(values[1], int):
                gap = float(abs(values[0] - values[1]))
            has_size = math.isfinite(gap) and off.dtype not in (tf.bool, tf.string)
            difference = {
                "of": "values",
                "values": values,
                "absolute": gap if has_size else None,
                "relative": min(float(gap / size), 1e308) if has_size and size else None,
                "index": [*map(int, np.unravel_index(self._where[worst], off.shape.as_list()))],
                "count": len(self._where),
            }
        return Mismatch(self.slot, on, off, difference)


def _length(library: Any) -> int:
    return sum(not has_trait(n.op, Trait.PASSES) for f in library.function for n in f.node_def)


def _is_long_in_halves(library: Any) -> bool:
    types = {v.type for f in library.function for node in f.node_def for v in node.attr.values()}
    return _length(library) > _LONG and any(each.as_datatype_enum in types for each in _HALVES)


def _cast(node: Node, tensors: Sequence[Any]) -> list[Any]:
    pairs = zip(tensors, node.arguments, strict=True)
    return [each if each.dtype == dtype else tf.cast(each, dtype) for each, (_, dtype) in pairs]


class _Precise(Interpreter):
    """Runs each op for the widest floats that it has a kernel for."""

    def compute(self, node: Node, tensors: list[Any]) -> list[Any]:
        is_fixed = node.callee or node.op == "Bitcast" or not node.dtypes.isdisjoint(HANDLES)
        for dtype in () if is_fixed else (tf.float64, tf.float32):
            if any(each.is_floating and each.size < dtype.size for each in node.dtypes):
                with contextlib.suppress(tf.errors.OpError):
                    wide = node.with_floats(dtype)
                    return super().compute(wide, _cast(wide, tensors))
        return super().compute(node, _cast(node, tensors))


class _Noisy(Interpreter):
    """Adds an error to what each op that rounds is given, and to what it gives."""

    def __init__(self, machine: Machine, library: Any) -> None:
        super().__init__(machine, library)
        self._half_scale = 2 if _is_long_in_halves(library) else 1
        self._random = np.random.default_rng(0)

    def _disturbed(self, tensor: Any, terms: float = 0) -> Any:
        if tensor.dtype.name not in _ERRORS:
            return tensor
        # The error of a sum grows with the root of its length. Halves are summed as float32.
        last_place = 2.0**-52 if tensor.dtype.real_dtype == tf.float64 else 2.0**-23
        size = _ERRORS[tensor.dtype.name][0] + 4 * last_place * math.sqrt(terms)
        size *= self._half_scale if tensor.dtype in _HALVES else 1
        array = np.asarray(tensor.numpy())
        noise = (self._random.random(array.shape, np.float32) * 2 - 1) * np.float32(size)
        wide = array.astype(np.float32) if tensor.dtype.size < 4 else array
        changed = np.where(np.isfinite(wide), wide + wide * noise, wide)
        return tf.constant(changed.astype(array.dtype))

    def compute(self, node: Node, tensors: list[Any]) -> list[Any]:
        gives_floats = any(dtype.name in _ERRORS for _, dtype in node.results)
        is_exact = node.has(Trait.PASSES, Trait.MOVES, Trait.CONTAINER, Trait.EXACT)
        if node.has(Trait.CONVERTS) and node.results[0][1].size < tensors[0].dtype.size:
            return [*map(self._disturbed, super().compute(node, tensors))]
        if node.callee or is_exact or not (gives_floats or node.has(Trait.WRITES_VARIABLES)):
            return super().compute(node, tensors)
        disturbed = [*map(self._disturbed, tensors)]
        if node.signature.is_stateful:
            outputs = super().compute(node, disturbed)
        else:
            outputs = self._where_defined(node, tensors, disturbed)
        return [self._disturbed(each, _terms(tensors, each)) for each in outputs]

    def _where_defined(self, node: Node, tensors: list[Any], disturbed: list[Any]) -> list[Any]:
        """An input may have to be exact, as the exponent of a negative number must be."""
        try:
            outputs = super().compute(node, disturbed)
        except tf.errors.OpError:
            return super().compute(node, tensors)
        nans = {i: np.isnan(t.numpy()) for i, t in enumerate(outputs) if t.dtype.is_floating}
        if any(np.any(each) for each in nans.values()):
            exact = super().compute(node, tensors)
            for slot, is_nan in nans.items():
                outputs[slot] = tf.where(is_nan, exact[slot], outputs[slot])
        return outputs


def _terms(inputs: Sequence[Any], output: Any) -> float:
    """About how many values were summed into each one of the output."""
    shrunk = [each._num_elements() / max(output._num_elements(), 1) for each in inputs]
    gone = {size for each in inputs for size in each._shape_tuple()} - {*output._shape_tuple()}
    return float(max([0, *shrunk, *gone]))


def _suspects(on: Sequence[Any], off: Sequence[Any], skip: frozenset[int]) -> list[_Suspect]:
    pairs = enumerate(zip(on, off, strict=True))
    return [*filter(None, (_Suspect(slot, a, b) for slot, (a, b) in pairs if slot not in skip))]


def are_near(on: Sequence[Any], off: Sequence[Any]) -> bool:
    """Whether they differ by no more than the rounding of one op."""
    with np.errstate(all="ignore"):
        return not _suspects(on, off, frozenset())


def _other_runs(machine: Machine, program: Program) -> Iterator[tuple[list[Any], bool]]:
    """The outputs of each, and whether it is the precise one."""
    # Other values may fail a check of the program's, or keep one of its loops going.
    with contextlib.suppress(tf.errors.OpError, Error):
        yield _Precise(machine, program.library).run(program), True
    noisy, done = _Noisy(machine, program.library), 0
    for _ in range(3 * _RUNS):
        with contextlib.suppress(tf.errors.OpError, Error):
            yield noisy.run(program), False
            done += 1
        if done == _RUNS:
            return


def beyond_rounding(machine: Machine, program: Program) -> Mismatch | None:
    """The first output that the optimiser changes by more than rounding can."""
    on, off = machine.runner.run(program, "on"), machine.runner.run(program, "off")
    with np.errstate(all="ignore"):
        if not (suspects := _suspects(on, off, program.unspecified)):
            return None
        plain = Interpreter(machine, program.library).run(program)
        is_coarse = _is_long_in_halves(program.library)
        is_slow = _length(program.library) > _VERY_LONG

        def is_chance(each: _Suspect) -> bool:
            return each.has_only_outliers and (is_coarse or (is_slow and each.others_moved_as_far))

        for other, is_precise in _other_runs(machine, program):
            for each in suspects:
                each.explain(plain[each.slot], other[each.slot], is_precise)
            suspects = [s for s in suspects if s and not is_chance(s)]
            if not suspects:
                return None
        return suspects[0].mismatch()
