"""Marks steps. A step is one call of a tf.function, or one Session.run."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.client.session import BaseSession
from tensorflow.python.data.ops.structured_function import StructuredFunctionWrapper
from tensorflow.python.eager import core
from tensorflow.python.eager.context import Context
from tensorflow.python.framework import ops

from tfnative_dbg.environment import user_code
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.watch import _hooks, observer
from tfnative_dbg.watch.context import capture
from tfnative_dbg.watch.python_hooks import compared_calls, graphs, layers, results
from tfnative_dbg.watch.python_hooks.patches import Patches

_UNPLACED_NODE = re.compile(r"Cannot assign a device for operation '?([^\s:']+)")
_NO_SUCH_DEVICE = re.compile(r"Unable to find any devices for spec (\S+)")
_UNPLACED_OP = re.compile(r"Could not satisfy device specification .*?(?:\[Op:(\w+)\]|$)", re.S)


@functools.lru_cache(1024)
def _step_name(graph: str) -> str:
    """Keras 3 gives its functions for training and for evaluation the same name."""
    name = function_name(graph)
    callers = {frame.f_code.co_name for frame in user_code.stack() if layers.in_keras(frame)}
    is_shared = name in ("one_step_on_data", "multi_step_on_iterator")
    return f"{name} (evaluate)" if is_shared and callers & {"evaluate", "test_on_batch"} else name


def _note_unplaced_node(error: Any, graph: str) -> None:
    where: Mapping[str, object] | None = None
    if found := _UNPLACED_NODE.search(error.message):
        where = {"graph": graph, "node": found[1]}
    elif found := _NO_SUCH_DEVICE.search(error.message):
        asking = (
            {"graph": name, "node": op.name}
            for name, each in graphs.reachable(graph)
            for op in each.get_operations()
            if op.device == found[1] and op.type != "Const"
        )
        where = next(asking, {"line": user_code.current()})
    if where:
        observer.note("unplaced", {**where, "message": error.message})


def _call_function(
    stock: Callable[..., Any],
    context: Any,
    name: bytes,
    tensor_inputs: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    graph = name.decode()
    # Before the call, which may crash the process.
    observer.describe(graph, step_name=(function := _step_name(graph)))
    step = _hooks.enter_step(function, "")
    try:
        with compared_calls.saving(graph, function, step, tensor_inputs):
            outputs = stock(context, name, tensor_inputs, *args, **kwargs)
        results.keep(function, step, graph, outputs)
        return outputs
    except tf.errors.OpError as error:
        _note_unplaced_node(error, graph)
        raise
    finally:
        if step:
            _hooks.leave_step()


def _run_session(session: Any, run: Callable[[], Any]) -> Any:
    graph = graphs.session_graph(session.graph)
    observer.describe(graph, session)
    compared_calls.leave_out("Session.run", "only functions are saved")
    if not _hooks.enter_step("Session.run", graph):
        return run()
    try:
        result = run()
    finally:
        _hooks.leave_step()
    _hooks.deliver_news()
    return result


def _extend_session(stock: Callable[..., None], session: Any) -> None:
    try:
        stock(session)
    except tf.errors.OpError as error:
        observer.describe(graph := graphs.session_graph(session.graph), session)
        _note_unplaced_node(error, graph)
        raise


def _made_dataset_function(
    stock: Callable[..., None], wrapper: Any, *args: Any, **kwargs: Any
) -> None:
    stock(wrapper, *args, **kwargs)
    if isinstance(name := wrapper.function.name, bytes):
        observer.describe(name.decode())


def _on_eager_error(message: str) -> BaseException | None:
    """Notes a placement error. Returns the Python exception that made the op fail, if one did."""
    if found := _UNPLACED_OP.match(message):
        observer.note("unplaced", {"op": found[1], "line": user_code.current(), "message": message})
    return _hooks.take_raised() if _hooks.python_raised in message else None


def _to_exception(stock: Callable[[Any], BaseException], status: Any) -> BaseException:
    if raised := _on_eager_error(status.message):
        return raised
    capture.note_error(error := stock(status))
    return error


def _execute(stock: Callable[..., Any], *args: Any) -> Any:
    try:
        return stock(*args)
    except tf.errors.OpError as error:
        if raised := _on_eager_error(error.message):
            raise raised from None
        capture.note_error(error)
        raise


def _copy_tensor(stock: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
    copy = stock(tensor, *args, **kwargs)
    if copy.backing_device != tensor.backing_device and tensor.dtype.is_numeric:
        size = tensor._num_elements() * tensor.dtype.size
        _hooks.record_copy(tensor.backing_device, copy.backing_device, size)
    return copy


def install(patches: Patches) -> None:
    def on_session(session_of: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda stock, self, *args, **kwargs: _run_session(
            session_of(self), lambda: stock(self, *args, **kwargs)
        )

    patches.wrap(Context, "call_function", _call_function)
    patches.wrap(BaseSession, "_call_tf_sessionrun", on_session(lambda session: session))
    patches.wrap(BaseSession._Callable, "__call__", on_session(lambda call: call._session))
    patches.wrap(BaseSession, "_extend_graph", _extend_session)
    patches.wrap(StructuredFunctionWrapper, "__init__", _made_dataset_function)
    # An op's error reaches Python by one of three ways.
    patches.wrap(pywrap_tfe, "TFE_Py_Execute", _execute)
    patches.wrap(pywrap_tfe, "TFE_Py_ExecuteCancelable", _execute)
    patches.wrap(core, "_status_to_exception", _to_exception)
    patches.wrap(ops._EagerTensorBase, "_copy_nograd", _copy_tensor)
