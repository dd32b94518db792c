"""Lets a stop in a gradient give way to its forward op.

A gradient that does not read its forward op's output can run first: 1/x needs no log(x). The user
wants to stop at the op that they wrote. But a stop cannot be taken back once the job is resumed, so
it gives way only to a forward op that is certain to stop the job later in the same call.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import Records, Role, Type
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import NUMPY_UFUNCS
from tfnative_dbg.recording.process import ProcessRecording

_TESTS: dict[str, Callable[[Any], Any]] = {
    "nan": np.isnan,
    "inf": np.isinf,
    "nonfinite": lambda values: ~np.isfinite(values),
}
# Every value of the dtype is below 2 to this power.
_MAX_EXPONENTS = {"float16": 16, "bfloat16": 128, "float32": 128, "float64": 1024}


def may_give_way(measure: str, gradient_of: str | None) -> bool:
    """A quick test, before the recording is read."""
    return measure in _TESTS and gradient_of in NUMPY_UFUNCS


def _known_values(tensor: Any) -> list[float]:
    """Values that a tensor certainly holds, going by its health."""
    counted = {"zero": 0, "nan": math.nan, "neg_inf": -math.inf, "pos_inf": math.inf}
    values = [value for count, value in counted.items() if tensor[count]]
    if tensor["min"] <= tensor["max"]:
        values += [tensor["min"], tensor["max"]]
    return values


def _will_meet(measure: str, op: str, inputs: list[Any]) -> bool:
    """Whether an elementwise op is certain to give a NaN or an infinity, as `measure` asks."""
    exponent = _MAX_EXPONENTS.get(dtype_name(int(inputs[-1]["dtype"])))
    if not exponent or any(each["unread"] or not each["count"] for each in inputs):
        return False
    # One row for each known value of the last operand. Which element of the first operand it
    # meets is unknown, so there is a column for each extreme of that, also the one nearest zero.
    operands = [np.array(_known_values(inputs[-1]), np.float64)[:, None]]
    for tensor in inputs[:-1]:
        near_zero = [math.ulp(0)] if tensor["min"] <= 0 <= tensor["max"] else []
        operands.insert(0, np.array([*_known_values(tensor), *near_zero], np.float64))
    with np.errstate(all="ignore"):
        results = getattr(np, NUMPY_UFUNCS[op])(*operands)
        # With a margin, since the kernel may round differently.
        results[np.frexp(results)[1] > exponent + 1] = np.inf
    return bool(_TESTS[measure](results).all(axis=1).any())


def _of_same_call(records: Records, key: Records) -> Records:
    same = (records["function"] == key["function"]) & (records["step"] == key["step"])
    selected: Records = records[same]
    return selected


def _inputs(
    process: ProcessRecording, forward: Node, key: Records, stop_tensors: Records
) -> Iterator[Any]:
    """The records of those of the forward op's inputs whose health in this call is known."""
    gradient = process.nodes[int(key["node"][0])]
    outputs = _of_same_call(process.tensors, key)
    for name in (name for name in forward.inputs if not name.startswith("^")):
        if name in gradient.inputs:
            found, role, slot = stop_tensors, Role.INPUT, gradient.inputs.index(name)
        else:
            makers = [
                number
                for number, node in process.nodes.items()
                if (node.graph, node.name) == (forward.graph, producer(name))
            ]
            found = outputs[np.isin(outputs["node"], makers)]
            role, slot = Role.OUTPUT, int(name.partition(":")[2] or 0)
        yield from found[(found["role"] == role) & (found["slot"] == slot)][:1]


def certain_to_stop(
    process: ProcessRecording, key: Records, stop_tensors: Records, measure: str, since_ns: float
) -> list[int]:
    """The ids of the forward kernels that the stop at `key` can give way to.

    The job has tested every call that began after `since_ns` against the present condition.
    """
    gradient = process.nodes[int(key["node"][0])]
    op = process.graphs.source_op(gradient).gradient_of
    calls = process.ring.new_records(Type.CALL)
    this_call = _of_same_call(calls, key)
    # If so, a forward op that has run and meets the condition is waiting for its turn to stop.
    all_tested = len(this_call) and this_call["time_ns"].min() > since_ns
    certain = []
    for number, node in list(process.nodes.items()):
        if (node.op, node.graph) != (op, gradient.graph) or node.eager or node.in_loop:
            continue
        # A kernel that the filters leave out has no calls, and never stops.
        if number not in calls["node"] or (number in this_call["node"] and not all_tested):
            continue
        inputs = list(_inputs(process, node, key, stop_tensors))
        if len(inputs) == len(node.input_dtypes) and _will_meet(measure, node.op, inputs):
            certain.append(number)
    return certain
