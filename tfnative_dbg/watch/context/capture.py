"""Takes what the thread's stack holds at a failure, and makes a Context of it."""

import contextlib
import io
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfnative_dbg.environment import user_code
from tfnative_dbg.recording.contexts import Batch, Context, Results
from tfnative_dbg.watch import _hooks
from tfnative_dbg.watch.context import elements, keras_loop, rows
from tfnative_dbg.watch.context.keras_loop import Loop
from tfnative_dbg.watch.python_hooks import graphs, layers, results

_ON_ERROR = "_tfndbg_capture"
_last_error_ns = 0


def _first_row(batch: list[NDArray[Any]], is_bad: Callable[[Any], Any]) -> int | None:
    floats = (each for each in batch if each.dtype.kind in "fc")
    found = (np.flatnonzero(is_bad(each).reshape(len(each), -1).any(axis=1)) for each in floats)
    return min((int(each[0]) for each in found if len(each)), default=None)


class Capture:
    """Making one is quick, and runs no op."""

    def __init__(self) -> None:
        frames = list(user_code.stack())
        self.function, self.step = _hooks.current_step()
        self.since_ns = _last_error_ns
        self._line, self._layer = user_code.current(), layers.running(frames)
        self._callers = user_code.callers(
            (each.f_code.co_filename, each.f_lineno, each.f_code.co_name) for each in frames
        )
        self._loops = keras_loop.loop_locals(frames)
        self._taken = _hooks.taken_batch()
        ours = {
            each.f_code.co_name: each
            for each in frames
            if user_code.is_ours(each.f_code.co_filename)
        }
        # These are the variables of wrappers in python_hooks/steps.py and datasets.py.
        call = ours["_call_function"].f_locals if "_call_function" in ours else {}
        self._graph, self._name = call.get("graph"), call.get("function", "")
        self._inputs = call.get("tensor_inputs", ())
        iterator = ours["eagerly"].f_locals["iterator"] if "eagerly" in ours else None
        self._dataset = getattr(iterator, "_dataset", None)

    def _graphs(self) -> dict[str, Any]:
        return dict(graphs.reachable(self._graph)) if self._graph else {}

    def context(self) -> Context:
        loop = keras_loop.innermost(self._loops)
        return {
            "flows": [],
            "function": self.function,
            "step": self.step,
            "graphs": list(self._graphs()),
            "line": self._line,
            "callers": self._callers,
            "layer": self._layer,
            "fit": loop.fit if loop else None,
        }

    def results(self) -> Results:
        steps, values = results.latest(self._name, self.step)
        optimizer: Any = next(filter(None, map(layers.optimizer_of, self._graphs().values())), None)
        rate = math.nan
        # An old optimiser gives its schedule in place of a number.
        with contextlib.suppress(AttributeError, TypeError):
            rate = float(f"{float(np.asarray(optimizer.learning_rate)):.6g}")
        made = optimizer and (layers.describe(optimizer), rate if math.isfinite(rate) else None)
        return {"steps": steps, "values": values, "optimizer": made}

    def _arguments(self) -> dict[int, Any]:
        graph = graphs.find(self._graph) if self._graph else None
        if graph is None:
            return {}
        captured = len(graph.internal_captures) + len(graph.deferred_internal_captures)
        given = enumerate(self._inputs[: len(graph.inputs) - captured])
        return {slot: each for slot, each in given if each.shape.rank and each.dtype != tf.resource}

    def arrays(self) -> list[NDArray[Any]]:
        """The step's batch. Empty unless it is a model's, and its arrays have one length."""
        loop = keras_loop.innermost(self._loops)
        is_model = loop or self._taken or any(map(layers.has_layers, self._graphs().values()))
        if not is_model or (loop and loop.replicas > 1) or not all(self._taken):
            return []
        found = [tf.make_ndarray(TensorProto.FromString(each)) for each in self._taken] or [
            each.numpy() for each in self._arguments().values() if each.dtype != tf.variant
        ]
        # NumPy's own types and files have no bfloat16.
        found = [
            each.astype(np.float32) if each.dtype.kind == "V" else each
            for each in found
            if each.ndim
        ]
        return found if len({len(each) for each in found}) == 1 and found[0].size else []

    def batch(self, arrays: list[NDArray[Any]], file: Path, handle: int) -> Batch:
        loop: Loop | None = keras_loop.innermost(self._loops)
        size = len(arrays[0])
        indexes: list[int | None] = [None] * size
        made_at = None
        # The user's data can be of any type.
        with contextlib.suppress(Exception):
            if loop:
                indexes, made_at = (
                    [*elements.elements(loop, arrays)],
                    elements.made_at(loop, arrays),
                )
        stored = io.BytesIO()
        np.savez(stored, *(each.astype(bytes) if each.dtype == object else each for each in arrays))
        if has_room := _hooks.reserve_room(handle, stored.tell()):
            file.write_bytes(stored.getbuffer())
        return {
            "size": size,
            "nan_row": _first_row(arrays, np.isnan),
            "inf_row": _first_row(arrays, np.isinf),
            "elements": indexes,
            "made_at": made_at,
            "files": elements.files(loop, indexes) if loop else [None] * size,
            "ops_with_rows": rows.ops_with_rows(
                self._graph or "", [] if self._taken else [*self._arguments()]
            ),
            "saved_as": file.name if has_room else None,
        }

    def file_index(self, file: str) -> int | None:
        loop = keras_loop.innermost(self._loops)
        return elements.file_index(loop.data[0] if loop else self._dataset, file)


def note_error(error: Any) -> None:
    """The capture lives as long as the error, whose traceback holds the same objects."""
    global _last_error_ns
    if not isinstance(error, tf.errors.OutOfRangeError) and not hasattr(error, _ON_ERROR):
        # Nothing may take the place of the program's own error.
        with contextlib.suppress(Exception):
            setattr(error, _ON_ERROR, Capture())
        _last_error_ns = time.monotonic_ns()


def of_error(error: BaseException | None) -> Capture | None:
    # Keras raises a new error, to add the layer's arguments to the message.
    while error and not hasattr(error, _ON_ERROR):
        error = error.__context__
    return getattr(error, _ON_ERROR, None)
