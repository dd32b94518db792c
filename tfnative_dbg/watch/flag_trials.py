"""Finds the kernels that raise a floating-point flag whenever they make a NaN or an infinity.

It runs in a process of its own. Arguments: the hooks module, and the file for the list.

A trial shows only the code that it ran. So it takes only Eigen's kernels of plain IEEE arithmetic,
in the two types that the processor has: oneDNN picks its code by shape, and functions such as Log
and Exp put in their infinities by hand.
"""

import itertools
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.hook_options import HookOptions
from tfnative_dbg.watch.options import LEVELS

# One is computed by one thread, and one is sharded. Neither is a whole number of vectors.
_SHAPES = ((33, 35), (131, 523))
_THREADS = 4


def _bad_operands(dtype: type) -> Mapping[str, Sequence[tuple[float, ...]]]:
    """For each op, finite operands of each kind that gives a result that is not finite."""
    info = np.finfo(dtype)
    largest, tiny, subnormal = float(info.max), float(info.tiny), float(info.smallest_subnormal)
    sums = [(largest, largest), (-largest, -largest)]
    differences = [(largest, -largest), (-largest, largest)]
    return {
        **dict.fromkeys(("Add", "AddV2", "AddN", "BiasAdd", "AssignAddVariableOp"), sums),
        **dict.fromkeys(("Sub", "AssignSubVariableOp"), differences),
        "Mul": [(largest, 2), (-2, largest)],
        "RealDiv": [(1, 0), (-1, 0), (0, 0), (largest, 0.5), (8, tiny), (1, subnormal)],
        "SquaredDifference": [(largest, -largest), (largest, 0)],
        "Square": [(largest,), (-largest,)],
        "Sqrt": [(-1,), (-tiny,), (-subnormal,), (-largest,)],
        "Rsqrt": [(0,), (-0.0,), (subnormal,), (-1,), (-tiny,)],
    }


def _shapes(op: str, operands: int) -> Iterator[tuple[tuple[int, ...], ...]]:
    """Each way of broadcasting has code of its own."""
    for shape in _SHAPES:
        row, column = shape[1:], (shape[0], 1)
        if op == "BiasAdd":
            yield shape, row
        elif operands == 1 or op == "AddN" or op.endswith("VariableOp"):
            yield (shape,) * operands
        else:
            yield from ((shape, shape), (shape, ()), ((), shape), (shape, row), (column, shape))


def _planted(shape: tuple[int, ...], dtype: type, value: float, share: float) -> Any:
    """Ones, with the value that far through them."""
    values: Any = np.ones(shape, dtype)
    values.flat[round(share * (values.size - 1))] = value
    return values


def _caller(tf: Any, op: str) -> Callable[..., object]:
    run = getattr(tf.raw_ops, op)
    if op == "AddN":
        return lambda *inputs: run(inputs=inputs)
    if op == "BiasAdd":
        return lambda value, bias: run(value=value, bias=bias)
    if op.endswith("VariableOp"):
        return lambda old, value: run(resource=tf.Variable(old).handle, value=value)
    return lambda *operands: run(**dict(zip("xy", operands, strict=False)))


def _run_trials(tf: Any) -> None:
    for dtype in (np.float32, np.float64):
        for op, cases in _bad_operands(dtype).items():
            call = _caller(tf, op)
            for case, shapes, share in itertools.product(
                cases, _shapes(op, len(cases[0])), (0, 0.5, 1)
            ):
                call(*map(_planted, shapes, itertools.repeat(dtype), case, itertools.repeat(share)))


def try_flags(run: Callable[[], None]) -> dict[str, bool]:
    """For each kernel that made a bad value during `run`, whether it always raised a flag."""
    from tfnative_dbg.watch import _hooks

    with tempfile.TemporaryDirectory() as folder:
        level = LEVELS.index("check")
        handle = _hooks.start_watch(
            HookOptions(
                folder=os.fsencode(folder), level=level, max_bytes=1 << 28, tries_flags=True
            )
        )
        try:
            run()
        finally:
            _hooks.stop_watch(handle)
        notes = [note.partition(" ") for note in ProcessRecording(Path(folder)).notes]
    missed = {key for word, _, key in notes if word == "missed"}
    return {key: key not in missed for word, _, key in notes if word in ("raised", "missed")}


def main(module: str, output: str) -> None:
    hooks.load(Path(module))
    import tensorflow as tf

    from tfnative_dbg.watch.python_hooks import install

    tf.config.threading.set_intra_op_parallelism_threads(_THREADS)
    install.connect()
    tried = try_flags(lambda: _run_trials(tf))
    Path(output).write_text(json.dumps(sorted(key for key, raises in tried.items() if raises)))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
