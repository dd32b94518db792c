"""Saves calls of functions, and of the eager ops that oneDNN replaces, for `--compare`."""

import contextlib
import functools
import os
import re
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, record
from tensorflow.python.framework import op_def_library, op_def_registry, ops

from tfnative_dbg.catalog import registry
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.environment import user_code
from tfnative_dbg.errors import Error
from tfnative_dbg.recording import comparisons, metadata
from tfnative_dbg.recording.comparisons import CallInfo
from tfnative_dbg.recording.saved_steps import LIBRARY, LIMIT_IN_CAPS, called_names
from tfnative_dbg.watch import _hooks, observer
from tfnative_dbg.watch.context import keras_loop
from tfnative_dbg.watch.options import Options
from tfnative_dbg.watch.python_hooks import layers
from tfnative_dbg.watch.python_hooks.patches import Patches

# After these, only the calls whose numbers are powers of two are saved.
_FIRST_CALLS = 10
_MOST_SAVED, _MOST_REPEATS, _MOST_REASONS = 2000, 500, 100
_RESOURCE = re.compile(
    r'type="(?:\w+::)*(\w+)[^"]*", dtype and shapes : "\[ (?:DType enum: (\d+))?'
)
_NOT_SAVED = contextlib.nullcontext()
_savers: list["_Saver"] = []


def _library(name: str) -> bytes:
    library, pending, seen = FunctionDefLibrary(), [name], {name}
    while pending:
        function = context.get_function_def(pending.pop())
        library.function.append(function)
        named = {each for node in function.node_def for each in called_names(node)} - seen
        seen |= named
        pending += filter(context.context().has_function, sorted(named))
    return bytes(library.SerializeToString())


def _value(tensor: Any) -> Any:
    """The tensor, or what its variable holds. None for an iterator."""
    if tensor.dtype == tf.variant:
        raise Error("it is given a data set, a list or an optional", "")
    if tensor.dtype != tf.resource:
        return tensor
    found = _RESOURCE.search(tensor._summarize_value())
    if found and found[1] == "IteratorResource":
        return None
    if not (found and found[1] == "Var" and found[2]):
        raise Error("it is given a resource other than a variable, such as a table", "")
    if not tf.raw_ops.VarIsInitializedOp(resource=tensor):
        raise Error(comparisons.UNINITIALIZED_VARIABLE, "")
    return _value(tf.raw_ops.ReadVariableOp(resource=tensor, dtype=tf.as_dtype(int(found[2]))))


def _taken_element(iterators: int) -> bytes:
    """In the form that native/hook/rerun gives to an iterator's elements."""
    taken, element = _hooks.taken_batch(), NodeDef()
    if iterators > 1 or not (taken and all(taken)):
        raise Error("it did not take exactly one element of plain tensors from an iterator", "")
    for each in taken:
        element.attr["0"].list.tensor.add().ParseFromString(each)
    return bytes(element.SerializeToString())


class _Saver:
    def __init__(self, options: Options, part: Callable[[], Path | None]) -> None:
        self._optimizer, self._cap, self._part = options.compare or "", options.max_mb * 1e6, part
        self._reset()

    def _reset(self) -> None:
        # Re-entrant, since a finalizer can call a function at any time.
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._counts: Counter[Hashable] = Counter()
        self._series: dict[Hashable, int] = {}
        self._not_saved: dict[str, str] = {}
        self._calls = self._saved = self._bytes = 0

    def write_totals(self) -> None:
        totals: comparisons.Totals = {"calls": self._calls, "not_saved": dict(self._not_saved)}
        with contextlib.suppress(OSError):
            if self._pid == os.getpid() and (part := self._part()):
                metadata.write(part / comparisons.TOTALS, totals)

    def leave_out(self, what: str, why: str) -> None:
        if what not in self._not_saved and len(self._not_saved) < _MOST_REASONS:
            self._not_saved[what] = why
            self.write_totals()

    def choose(self, key: Hashable) -> tuple[int, int] | None:
        """Counts a call. Returns its series and its number, if it is to be saved."""
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            self._calls += 1
            if key not in self._counts and self._saved >= _MOST_SAVED:
                self.leave_out("further functions and ops", f"{_MOST_SAVED} calls had been saved")
                return None
            self._counts[key] = number = self._counts[key] + 1
            is_due = number <= _FIRST_CALLS or number.bit_count() == 1
            has_room = self._saved < _MOST_REPEATS and self._bytes < self._cap
            if number > 1 and not (is_due and has_room):
                return None
            return self._series.setdefault(key, len(self._series)), number

    @contextlib.contextmanager
    def hidden(self, name: str, chosen: tuple[int, int]) -> Iterator[None]:
        """The job sees none of the ops that this runs, and none of its errors."""
        try:
            with observer.muted(), context.eager_mode(), record.stop_recording(), tf.device("CPU"):
                yield
        except Exception as error:
            why = (
                error.problem if isinstance(error, Error) else f"saving it failed ({error!r:.200})"
            )
            self.leave_out(name if chosen[1] == 1 else f"later calls of {name}", why)

    def save_inputs(
        self, node: Any, library: bytes, inputs: Sequence[Any]
    ) -> tuple[Path, list[int]]:
        """Returns the call's folder, and the slots of its iterators."""
        values = [*map(_value, inputs)]
        tensors = {slot: each for slot, each in enumerate(values) if each is not None}
        size = len(library) + sum(t._num_elements() * t.dtype.size for t in tensors.values())
        with self._lock:
            if not (part := self._part()):
                raise Error("the recording was lost", "")
            if self._bytes + size > self._cap * LIMIT_IN_CAPS:
                raise Error(f"there was no room for its {size / 1e6:.0f} MB; raise --max-mb", "")
            self._bytes += size
            self._saved += 1
            folder = part / f"compare-{self._saved:04}"
        folder.mkdir()
        (folder / "node.pb").write_bytes(node.SerializeToString())
        if library:
            (folder / LIBRARY).write_bytes(library)
        for slot, tensor in tensors.items():
            (folder / f"input-{slot}.pb").write_bytes(tf.io.serialize_tensor(tensor).numpy())
        return folder, [slot for slot in range(len(values)) if slot not in tensors]

    def complete(self, folder: Path, name: str, chosen: tuple[int, int], step: int | None) -> None:
        """`step` is None for an eager op."""
        frames = list(user_code.stack())
        loop = keras_loop.innermost(keras_loop.loop_locals(frames))
        grappler = tf.config.optimizer.get_experimental_options()
        if step is None:
            grappler = {"disable_meta_optimizer": True}
        info: CallInfo = {
            "setup": {
                "optimizer": self._optimizer,
                "onednn": bool(registry.onednn_query()()),
                "grappler": grappler,
            },
            "name": name,
            "is_eager": step is None,
            "series": chosen[0],
            "number": chosen[1],
            "step": step or 0,
            "fit": loop.fit if loop else None,
            "line": user_code.current(),
            "layer": layers.running(frames),
        }
        metadata.write(folder / comparisons.CALL, info)

    @contextlib.contextmanager
    def function(self, graph: str, name: str, step: int, inputs: Sequence[Any]) -> Iterator[None]:
        folder = None
        if chosen := self.choose(graph):
            with self.hidden(name, chosen):
                folder, iterators = self.save_inputs(NodeDef(op=graph), _library(graph), inputs)
        if not (chosen and folder):
            yield
            return
        try:
            yield
            with self.hidden(name, chosen):
                for slot in iterators:
                    (folder / f"iterator-{slot}.pb").write_bytes(_taken_element(len(iterators)))
                self.complete(folder, name, chosen, step)
        finally:
            if not (folder / comparisons.CALL).exists():
                shutil.rmtree(folder, ignore_errors=True)

    def _choose_op(self, op: str, arguments: Sequence[Any]) -> tuple[int, int] | None:
        if not _has_onednn_kernel(op):
            return None
        types = ((t.dtype, t._shape_tuple()) for t in arguments if isinstance(t, ops.EagerTensor))
        return self.choose((op, user_code.current(), *types))

    def _save_op(self, chosen: tuple[int, int], op: str, inputs: Any, attrs: Any) -> None:
        with self.hidden(op, chosen):
            node, given = NodeDef(op=op), dict(zip(attrs[::2], attrs[1::2], strict=True))
            for each in op_def_registry.get(op).attr:
                if given.get(each.name) is not None:
                    value = op_def_library.value_to_attr_value(given[each.name], each.type, op)
                    node.attr[each.name].CopyFrom(value)
            self.complete(self.save_inputs(node, b"", inputs)[0], op, chosen, None)

    def execute(self, stock: Callable[..., Any], *args: Any) -> Any:
        outputs = stock(*args)
        _, _, op, inputs, attrs, _ = args
        if chosen := self._choose_op(op, inputs):
            self._save_op(chosen, op, inputs, attrs or ())
        return outputs

    def execute_fast(self, stock: Callable[..., Any], *args: Any) -> Any:
        """Only a callback learns the tensors and the attributes that the arguments became."""
        if not (chosen := self._choose_op(args[1], args[3:])):
            return stock(*args)
        seen: dict[str, tuple[Any, Any]] = {}

        def note(op: str, inputs: Any, attrs: Any, *_: Any, **__: Any) -> None:
            seen[op] = inputs, attrs

        args[0].add_op_callback(note)
        try:
            outputs = stock(*args)
        finally:
            args[0].remove_op_callback(note)
        if args[1] in seen:
            self._save_op(chosen, args[1], *seen[args[1]])
        return outputs


@functools.lru_cache(1 << 12)
def _has_onednn_kernel(op: str) -> bool:
    return op in load_catalog() and bool(load_catalog().onednn_ops(op))


@contextlib.contextmanager
def _saving(graph: str, name: str, step: int, inputs: Sequence[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for saver in list(_savers):
            stack.enter_context(saver.function(graph, name, step, inputs))
        yield


def saving(graph: str, name: str, step: int, inputs: Sequence[Any]) -> AbstractContextManager[None]:
    """Saves the call of a function that its block makes, for each watch that wants it."""
    return _saving(graph, name, step, inputs) if _savers else _NOT_SAVED


def leave_out(what: str, why: str) -> None:
    for saver in list(_savers):
        saver.leave_out(what, why)


def install(patches: Patches, options: Options, part: Callable[[], Path | None]) -> None:
    """`part` gives the folder of this process, unless it is lost."""
    _savers.append(saver := _Saver(options, part))
    patches.callback(saver.write_totals)
    patches.callback(_savers.remove, saver)
    if options.compare == "onednn":
        patches.wrap(pywrap_tfe, "TFE_Py_Execute", saver.execute)
        patches.wrap(pywrap_tfe, "TFE_Py_FastPathExecute", saver.execute_fast)
