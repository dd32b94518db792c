"""Links the ops of a gradient to the forward op that they are the gradient of."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import backprop, imperative_grad
from tensorflow.python.framework import ops

from tfnative_dbg.watch import _hooks
from tfnative_dbg.watch.python_hooks.patches import Patches

# How tf.gradients names what it makes. It also differentiates functions, loops and branches.
# These scopes nest, and the lookahead finds each of them.
_NAMED_AFTER = re.compile(r"(?:^|/)(?=gradients(?:_\d+)?/(.+)_grad(?:_\d+)?/)")
_TAPE_SCOPE = "gradient_tape/"
_SEARCH_DEPTH = 12


def _symbolic(tensors: Any) -> list[Any]:
    return [tensor for tensor in tensors or () if tf.is_symbolic_tensor(tensor)]


def _recorded_op(op_type: str, inputs: Any, outputs: Any) -> Any:
    """A tape keeps only the tensors that a gradient needs, and not the op."""
    if kept := _symbolic(outputs):
        return kept[0].op
    if not (kept := _symbolic(inputs)):
        return None
    found = {
        op
        for op in kept[0].consumers()
        if op.type == op_type
        and all(a is b or a is None for a, b in zip(inputs, op.inputs, strict=False))
    }
    # Gradients that were taken before also use the tensor.
    found = {op for op in found if _TAPE_SCOPE not in op.name} or found
    return found.pop() if len(found) == 1 else None


def _gradient_function(
    op_type: str, attrs: Any, count: int, inputs: Any, outputs: Any, *rest: Any
) -> Any:
    stock = functools.partial(backprop._gradient_function, op_type, attrs, count, inputs, outputs)
    if not tf.executing_eagerly():
        with ops.get_default_graph()._original_op(_recorded_op(op_type, inputs, outputs)):
            return stock(*rest)
    _hooks.enter_gradient(op_type, inputs, outputs)
    try:
        return stock(*rest)
    finally:
        _hooks.leave_gradient()


def _take_gradients(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    gradients = stock(*args, **kwargs)
    if _hooks.any_bad_buffer():
        _hooks.return_gradients(tf.nest.flatten(gradients, expand_composites=True))
        _hooks.deliver_news()
    return gradients


def install(patches: Patches) -> None:
    patches.wrap(imperative_grad, "imperative_grad", _take_gradients)
    pywrap_tfe.TFE_Py_RegisterGradientFunction(_gradient_function)
    patches.callback(pywrap_tfe.TFE_Py_RegisterGradientFunction, backprop._gradient_function)


def _forward_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    if forward := getattr(graph, "_forward_graph", None):
        yield forward
    yield from {tensor.graph for tensor in _symbolic(getattr(graph, "external_captures", ()))}


def _by_name(op: Any) -> Any:
    for name in _NAMED_AFTER.findall(op.name):
        for graph in _forward_graphs(op.graph):
            with contextlib.suppress(KeyError):
                return graph.get_operation_by_name(name)
    return None


@functools.cache
def _types_by_gradient_function() -> dict[tuple[str, str], set[str]]:
    types = defaultdict(set)
    for op_type in ops._gradient_registry.list():
        if code := getattr(ops._gradient_registry.lookup(op_type), "__code__", None):
            types[code.co_filename, code.co_name].add(op_type)
    return types


def _made_by(op: Any) -> tuple[str, str] | None:
    """The gradient function that a tape was calling as the op was made."""
    frames: Any = (op.traceback or ()) if _TAPE_SCOPE in op.name else ()
    for index in range(len(frames) - 2, -1, -1):
        if frames[index].name == "_gradient_function":
            return frames[index + 1].filename, frames[index + 1].name
    return None


def _by_structure(op: Any) -> Any:
    """For a graph traced before the watch: the one op of the right type whose tensors it uses."""
    if (maker := _made_by(op)) is None:
        return None
    types, frontier, used = _types_by_gradient_function().get(maker, ()), {op}, set()
    for _ in range(_SEARCH_DEPTH):
        tensors = [tensor for each in frontier for tensor in each.inputs]
        used |= {tensor.name for tensor in tensors}
        scores = {
            other: len(used & {tensor.name for tensor in (*other.inputs, *other.outputs)})
            for tensor in tensors
            for other in (tensor.op, *tensor.consumers())
            if other.type in types and other._id < op._id and _made_by(other) != maker
        }
        if scores:
            best = [other for other, score in scores.items() if score == max(scores.values())]
            return best[0] if len(best) == 1 else None
        frontier = {tensor.op for tensor in tensors if _made_by(tensor.op) == maker}
    return None


def forward_op(op: Any) -> Any:
    """The op whose gradient `op` is a part of, or None."""
    if "gradient" not in op.name:
        return None
    return _by_name(op) or op._original_op or _by_structure(op)
