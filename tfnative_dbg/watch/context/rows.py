"""Finds the ops of a traced graph whose outputs have the batch's rows along their first axis.

A length alone does not tell: a layer often has as many units as a batch has rows.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import tensorflow as tf

from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.watch.python_hooks import graphs

_AXES = ("axis", "concat_dim", "dim", "dimension", "reduction_indices", "split_dim")
# For each tensor that comes from the batch, by its place: whether its rows are still in order.
Order = dict[int, bool]


def _operand(op: Any, name: str) -> Any:
    """An attribute, or the constant value of an input. None if it is not constant."""
    if name in op.node_def.attr:
        return op.get_attr(name)
    names = [each.name for each in op.op_def.input_arg]
    # An input that is a list takes several places.
    index = names.index(name) if name != names[-1] else -1
    return tf.get_static_value(op.inputs[index])


def _rank(tensors: Any) -> int:
    return max((each.shape.rank or 0 for each in tensors), default=0)


def _along_axis(op: Any, names: list[str], axis: str, given: Order) -> bool | None:
    axes = _operand(op, axis)
    if axes is None:
        return False
    if 0 not in np.ravel(axes) % max(_rank([*op.inputs, *op.outputs]), 1):
        return names[0] != "params" or 0 in given
    if names[:2] == ["params", "indices"]:
        return 0 not in given
    # A mean over the batch belongs to no row.
    return None if "keep_dims" in names else False


def _by_operands(op: Any, given: Order) -> bool | None:
    """What the op's arguments say that it does to its first axis."""
    names = [each.name for each in (*op.op_def.input_arg, *op.op_def.attr)]
    widest = [index for index in given if _rank([op.inputs[index]]) == _rank(op.outputs)]
    if axis := next((each for each in _AXES if each in names), None):
        return _along_axis(op, names, axis, given)
    if "perm" in names:
        return (order := _operand(op, "perm")) is not None and bool(order[0] == 0)
    if "strides" in names and "shrink_axis_mask" in names:
        moved = (op.get_attr("shrink_axis_mask") | op.get_attr("new_axis_mask")) & 1
        return not moved and (steps := _operand(op, "strides")) is not None and bool(steps[0] > 0)
    if "equation" in names:
        terms, result = op.get_attr("equation").decode().split("->")
        return all(terms.split(",")[index][:1] == result[:1] for index in given)
    transposed = next((each for each in ("transpose_a", "adj_x") if each in names), None)
    if transposed and _rank(op.outputs) == 2:
        return 0 in given and not op.get_attr(transposed)
    # Broadcasting puts new axes in front.
    if transposed or names[:2] == ["x", "y"] or op.type == "BroadcastTo":
        return bool(widest)
    return any(_keeps_first_axis(op, index) for index in given)


def _keeps_first_axis(op: Any, index: int) -> bool:
    before, after = op.inputs[index].shape, op.outputs[0].shape
    if has_trait(op.type, Trait.FORWARDS_INPUT) or not (before.rank and after.rank):
        return True
    if not before[:1].is_compatible_with(after[:1]):
        return False
    # If an axis is gone, it may have been the first.
    return bool(after.rank >= before.rank or before[0] is None or before[0] not in list(before[1:]))


def _keeps_order(op: Any, given: Order) -> bool | None:
    """None if its outputs have nothing of single rows."""
    if has_trait(op.type, Trait.IGNORES_VALUES) or not _rank(op.outputs):
        return None
    if graphs.called(op) or any(
        has_trait(op.type, t) for t in (Trait.MIXES_ROWS, Trait.RUNS_PYTHON)
    ):
        return False
    ordered = {index: True for index, is_ordered in given.items() if is_ordered}
    # A narrower input only says how to arrange the values, as the row splits of a ragged tensor do.
    mixed = [op.inputs[index] for index in given if index not in ordered]
    if not ordered or _rank(mixed) >= _rank(op.outputs):
        return False
    return _by_operands(op, ordered)


def _follow(name: str, graph: Any, arguments: Order, found: dict[str, list[int]]) -> Order:
    """Returns the order of the graph's results."""
    known = {graph.inputs[index].name: is_ordered for index, is_ordered in arguments.items()}
    # If a function is called twice, its ops cannot be told apart.
    is_first, positions = name not in found, found[name]
    positions.clear()
    for position, op in enumerate(graph.get_operations()):
        given = {i: known[each.name] for i, each in enumerate(op.inputs) if each.name in known}
        if (body := graphs.find(callee := graphs.called(op).get("", ""))) is not None:
            results = _follow(callee, body, given, found)
        elif has_trait(op.type, Trait.GETS_NEXT):
            results = dict.fromkeys(range(len(op.outputs)), True)
        elif op.outputs and op.outputs[0].name in known:
            results = {0: known[op.outputs[0].name]}  # an argument
        elif given and (is_ordered := _keeps_order(op, given)) is not None:
            results = dict.fromkeys(range(len(op.outputs)), is_ordered)
        else:
            continue
        known |= {op.outputs[index].name: is_ordered for index, is_ordered in results.items()}
        if is_first and results and all(results.values()):
            positions.append(position)
    return {i: known[each.name] for i, each in enumerate(graph.outputs) if each.name in known}


def ops_with_rows(graph: str, arguments: list[int]) -> dict[str, list[int]]:
    """The batch is those arguments, or what the graph takes from an iterator."""
    found: dict[str, list[int]] = defaultdict(list)
    _follow(graph, graphs.find(graph), dict.fromkeys(arguments, True), found)
    return found


def keeps_rows(graph: Any) -> bool:
    """Whether a function of a batch returns its rows in the same order."""
    arguments = range(len(graph.inputs) - len(graph.internal_captures))
    results = _follow(graph.name, graph, dict.fromkeys(arguments, True), defaultdict(list))
    return bool(results) and all(results.values())
