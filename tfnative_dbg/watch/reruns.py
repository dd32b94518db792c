"""Finds a birth inside what Grappler has folded or chained, by running those ops again."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute, record
from tensorflow.python.framework import tensor_util

from tfnative_dbg.findings.finding import health
from tfnative_dbg.findings.model import Tensor
from tfnative_dbg.findings.nonfinite.births import Rerun
from tfnative_dbg.recording.names import ELEMENTS
from tfnative_dbg.recording.table import Row
from tfnative_dbg.watch.scan import scan

_MOST_OPS = 2000
_FROM_SHAPES = ("Const", "Shape", "Size", "Rank")


def _run(op_type: str, inputs: list[Any], attrs: Sequence[Any], count: int = 1) -> list[Any]:
    with context.eager_mode(), record.stop_recording(), tf.device("CPU:0"):
        tensors = [tf.constant(value) for value in inputs]
        outputs = execute.execute(op_type, count, tensors, tuple(attrs), context.context())
    return [each if each.dtype == tf.variant else each.numpy() for each in outputs]


def badness(value: Any) -> int:
    """2 for a NaN, 1 for an infinity, and 0 for neither or for what is unknown."""
    if value is None or tf.is_tensor(value) or np.asarray(value).dtype.name not in ELEMENTS:
        return 0
    counts = scan(value)
    return 2 if counts.nan else int(counts.neg_inf + counts.pos_inf > 0)


def described(name: str, value: Any) -> Tensor:
    if tf.is_tensor(value):
        return {"name": name, "dtype": value.dtype.name, "shape": list(value.shape), "health": None}
    array = np.asarray(value)
    found = health(Row(dataclasses.asdict(scan(array)))) if array.dtype.name in ELEMENTS else None
    return {"name": name, "dtype": array.dtype.name, "shape": array.shape, "health": found}


def _evaluate(op: Any, values: dict[str, Any]) -> list[Any]:
    if op.type in _FROM_SHAPES:
        return [tensor_util.constant_value(op.outputs[0])]
    inputs = [values.get(tensor.name) for tensor in op.inputs]
    if op.type in ("ZerosLike", "OnesLike") and op.inputs[0].shape.is_fully_defined():
        inputs = [np.zeros(op.inputs[0].shape, op.inputs[0].dtype.as_numpy_dtype)]
    if op._is_stateful or not inputs or any(value is None for value in inputs):
        return []
    attrs = (part for attr in op.op_def.attr for part in (attr.name, op.get_attr(attr.name)))
    try:
        return _run(op.type, inputs, list(attrs), len(op.outputs))
    except (tf.errors.OpError, TypeError, ValueError):
        return []


def _constant_values(target: Any) -> dict[str, Any]:
    pending, ancestors = [target], {target}
    while pending and len(ancestors) < _MOST_OPS:
        op = pending.pop()
        parents = set() if op.type in _FROM_SHAPES else {t.op for t in op.inputs} - ancestors
        ancestors |= parents
        pending += parents
    values: dict[str, Any] = {}
    for op in sorted(ancestors, key=lambda op: op._id):
        values.update(zip((t.name for t in op.outputs), _evaluate(op, values), strict=False))
    return values


def birth_in_folded(op: Any) -> Rerun | None:
    """The op, at or before this one, at which the constants go bad. It may be a Const."""
    values = _constant_values(op)

    def worst(tensors: Any) -> tuple[int, Any]:
        ranked = ((badness(values.get(tensor.name)), tensor) for tensor in tensors)
        return max(ranked, key=lambda pair: pair[0], default=(0, None))

    if not worst(op.outputs)[0]:
        return None
    first_nan = None
    while (came := worst(op.inputs))[0]:
        first_nan = op if worst(op.outputs)[0] > came[0] else first_nan
        op = came[1].op
    # An infinite constant is taken to be intended, so blame the op that made a NaN from it.
    op = first_nan if first_nan and op.type == "Const" else op
    names = [argument.name for argument in op.op_def.input_arg]
    return {
        "node": op.name,
        "inputs": [
            described(names[min(index, len(names) - 1)], values[tensor.name])
            for index, tensor in enumerate(op.inputs)
        ],
        "outputs": [described(str(t.value_index), values[t.name]) for t in op.outputs],
    }


def birth_in_chain(op_types: Sequence[str], dtype: str, witness: float) -> int | None:
    """The index of the first op that makes the value non-finite."""
    element = tf.as_dtype(dtype)
    value = np.array(witness, element.as_numpy_dtype)
    for index, op_type in enumerate(op_types):
        [value] = _run(op_type, [value], ("T", element.as_datatype_enum))
        if badness(value):
            return index
    return None
