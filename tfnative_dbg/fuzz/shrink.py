"""Makes a failing call as small and as plain as it can be while it still fails."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_INT32, DT_INT64

from tfnative_dbg.fuzz.calls import Call, Input

_SECONDS = 10
_FEW = 8


def _smaller(size: int) -> list[int]:
    """Never zero, since an empty tensor takes another path through the kernel."""
    return sorted({new for new in (1, 2, size // 2, min(size - 1, _FEW)) if 0 < new < size})


def _cut_together(call: Call) -> Iterator[Call]:
    for size in sorted({size for each in call.inputs for size in each.shape}, reverse=True):
        for new, from_end in itertools.product(_smaller(size), (False, True)):
            shapes = ([new if n == size else n for n in each.shape] for each in call.inputs)
            cut = map(Input.cut, call.inputs, shapes, itertools.repeat(from_end))
            yield Call(call.node, tuple(cut))


def _reshaped(tensor: Input) -> Iterator[Input]:
    for axis, size in enumerate(tensor.shape):
        before, after = tensor.shape[:axis], tensor.shape[axis + 1 :]
        if size == 1 or (size and not tensor.elements):
            yield dataclasses.replace(tensor, shape=before + after)
        for new in _smaller(size):
            yield tensor.cut([*before, new, *after])
            yield tensor.cut([*before, new, *after], from_end=True)


def _zeroed(tensor: Input) -> Iterator[Input]:
    count = len(tensor.elements)
    for parts in (1, 2, 4, 8):
        for part in range(parts):
            yield tensor.zeroed(count * part // parts, count * (part + 1) // parts)


def _lowered(tensor: Input) -> Iterator[Input]:
    few = tensor.dtype in (DT_INT32, DT_INT64) and len(tensor.elements) <= _FEW
    for index, element in enumerate(tensor.elements if few else ()):
        value = int.from_bytes(element, "little", signed=True)
        for new in _smaller(abs(value)):
            lowered = (new if value > 0 else -new).to_bytes(len(element), "little", signed=True)
            elements = (*tensor.elements[:index], lowered, *tensor.elements[index + 1 :])
            yield dataclasses.replace(tensor, elements=elements)


def _with_plainer_attributes(call: Call, op: Any) -> Iterator[Call]:
    for attribute in op.attr:
        value = call.node.attr.get(attribute.name)
        if attribute.HasField("default_value") and attribute.default_value == value:
            continue
        plainer = [attribute.default_value] if attribute.HasField("default_value") else []
        plainer += [AttrValue(i=new) for new in _smaller(value.i if value else 0)]
        for new in plainer:
            attributes = {**call.node.attr, attribute.name: new}
            yield Call(NodeDef(op=call.node.op, attr=attributes), call.inputs)


def _candidates(call: Call, op: Any) -> Iterator[Call]:
    yield from _with_plainer_attributes(call, op)
    yield from _cut_together(call)
    for change in (_reshaped, _zeroed, _lowered):
        for slot, tensor in enumerate(call.inputs):
            yield from (call.with_input(slot, new) for new in change(tensor))


def shrink(call: Call, op: Any, fails: Callable[[bytes], bool]) -> Call:
    tried, deadline = {call.entry()}, time.monotonic() + _SECONDS
    candidates = _candidates(call, op)
    while time.monotonic() < deadline and (candidate := next(candidates, None)):
        if (entry := candidate.entry()) not in tried:
            tried.add(entry)
            if fails(entry):
                call, candidates = candidate, _candidates(candidate, op)
    return call
