"""Notes what may hold memory: functions with many traces, and tf.data stages that keep elements.

It runs when a function is traced or an iterator is made, and never in a step. No wrapper is on the
stack while the user's function is traced, so none shows in a traceback.
"""

import contextlib
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal

import tensorflow as tf
from tensorflow.core.function.polymorphism.function_cache import FunctionCache
from tensorflow.python.data.ops import (
    batch_op,
    cache_op,
    iterator_ops,
    padded_batch_op,
    repeat_op,
    shuffle_op,
)
from tensorflow.python.eager import context
from tensorflow.python.framework.func_graph import FuncGraph

from tfnative_dbg.environment import processes, user_code
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.memory import MANY_TRACES, History, Holders, Retraced, Stage
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.watch import observer
from tfnative_dbg.watch.python_hooks import graphs
from tfnative_dbg.watch.python_hooks.patches import Patches

_MOST_LISTED, _SAMPLES = 16, 32
# Totals take time for each trace, so they may lag by one in this many until the watch ends.
_TRACES_FOR_EACH_SKIPPED = 32
# Each class of stage, with its method's name and the attribute that limits what it holds.
_STAGES = {
    shuffle_op._ShuffleDataset: ("shuffle", "_buffer_size"),
    batch_op._BatchDataset: ("batch", "_batch_size"),
    batch_op._ParallelBatchDataset: ("batch", "_batch_size"),
    padded_batch_op._PaddedBatchDataset: ("batch", "_batch_size"),
    cache_op.CacheDataset: ("cache", ""),
}
# What a tensor takes beside its values.
_TENSOR_BYTES = 128
_LEAST_CAPACITY = 50e6
# Low estimates for a trace and its kernels. Unless it has large constants, tracing reuses freed
# memory, and the process grows only in the first call, together with whatever that returns.
_TRACE_BYTES, _OP_BYTES = 30_000, 8_000


def _used() -> int:
    memory = processes.memory("self")
    return memory.used if memory else 0


def _what_is_new(cache: Any) -> tuple[Literal["shape", "value", "function"] | None, str | None]:
    # A new function is traced twice if it makes variables.
    if len(cache) <= 2:
        return "function", None
    before, last = (each.function_type.parameters for each in cache.values()[-2:])
    for name in (name for name in last if name in before):
        if (kind := last[name].type_constraint) != (earlier := before[name].type_constraint):
            if isinstance(kind, tf.TensorSpec) and isinstance(earlier, tf.TensorSpec):
                return ("shape" if kind.shape != earlier.shape else None), name
            return ("value" if type(kind).__name__ in ("Literal", "Weakref") else None), name
    return None, None


def _element_bytes(dataset: Any) -> int | None:
    total = 0
    for spec in tf.nest.flatten(dataset.element_spec):
        count = spec.shape.num_elements() if isinstance(spec, tf.TensorSpec) else None
        if count is None or not (spec.dtype.is_numeric or spec.dtype.is_bool):
            return None
        total += count * spec.dtype.size + _TENSOR_BYTES
    return total


def _capacity(stage: Any, name: str, size: int) -> tuple[int | None, int | None] | None:
    """The most elements that it holds, and the bytes of each. None if it cannot be blamed."""
    [source] = stage._inputs()
    element = _element_bytes(source)
    if element is None and name != "shuffle":
        return None
    if element and 0 <= size * element < _LEAST_CAPACITY:
        return None
    # A negative size or cardinality is endless or unknown.
    count = min((each for each in (size, int(source.cardinality())) if each >= 0), default=None)
    is_small = element and count is not None and count * element < _LEAST_CAPACITY
    return None if is_small else (count, element)


def _may_ask(dataset: Any) -> bool:
    """Reading a size must not call another process, nor take the job's own asynchronous error."""
    is_immediate = tf.executing_eagerly() and not context.is_async()
    return is_immediate and dataset._variant_tensor.device.startswith("/job:localhost/")


def _stages(last: Any) -> Iterator[Stage]:
    pending, seen = [(last, 1, False)], set()
    while pending:
        dataset, per_read, repeats = pending.pop()
        if id(dataset) in seen:
            continue
        seen.add(id(dataset))
        name, attribute = _STAGES.get(type(dataset), ("", ""))
        size = int(getattr(dataset, attribute).numpy()) if attribute else -1
        # A cache that has a file name is on disk.
        is_in_memory = name and not (name == "cache" and dataset._filename.numpy())
        if is_in_memory and (capacity := _capacity(dataset, name, size)):
            yield {
                "name": name,
                "line": vars(dataset).get("_tfndbg_line"),
                "since_ns": time.monotonic_ns(),
                "elements": capacity[0],
                "element_bytes": capacity[1],
                "per_read": per_read,
                "repeats": repeats or "_tfndbg_read" in vars(dataset),
            }
            vars(dataset)["_tfndbg_read"] = True
        per_read *= size if name == "batch" else 1
        repeats |= isinstance(dataset, repeat_op._RepeatDataset)
        pending += [(each, per_read, repeats) for each in dataset._inputs()]


class _Notes:
    """A failure in here loses a note, and must never reach the job."""

    def __init__(self) -> None:
        self._history = History(_SAMPLES)
        # By a function's name and the line that traced it: each live trace's time and bytes.
        self._traces: dict[object, weakref.WeakKeyDictionary[Any, tuple[int, int]]] = {}
        self._functions: dict[object, Retraced] = {}
        self._noted = self._unwritten = 0
        self._iterators: weakref.WeakKeyDictionary[Any, list[Stage]] = weakref.WeakKeyDictionary()
        self._has_stages = False
        self._can_write = True

    def _write(self) -> None:
        memory = processes.memory("self")
        self._unwritten = 0
        live = [self._with_totals(key) for key in list(self._functions) if self._has_many(key)]
        stages = [stage for each in list(self._iterators.values()) for stage in each]
        self._has_stages = bool(stages)
        holders: Holders = {
            "peak_bytes": memory.peak if memory else 0,
            "samples": self._history.samples(),
            "functions": sorted(live, key=lambda each: each["bytes"])[-_MOST_LISTED:],
            "stages": stages[-_MOST_LISTED:],
        }
        try:
            for each in list(observer.observers) if self._can_write else ():
                metadata.write(each.folder / metadata.HOLDERS, holders)
        except OSError:
            # On a full disk, each try would leave a file behind.
            self._can_write = False

    def _with_totals(self, key: object) -> Retraced:
        times, sizes = zip(*self._traces[key].values(), strict=True)
        function = self._functions[key]
        function["bytes"], function["first_ns"] = sum(sizes), min(times)
        return function

    def _has_many(self, key: object) -> bool:
        return len(self._traces[key]) >= MANY_TRACES

    def _note_trace(self, cache: Any, function: Any) -> None:
        graph = function.graph
        now, used, line = time.monotonic_ns(), _used(), user_code.current()
        self._history.add((now, used))
        traces = self._traces.setdefault(key := (graph.name, line), weakref.WeakKeyDictionary())
        ops = sum(each.num_operations() for _, each in graphs.reachable(function.name.decode()))
        traces[graph] = now, max(used - graph._tfndbg_used, _TRACE_BYTES + ops * _OP_BYTES)
        if not self._has_many(key):
            return
        new, argument = _what_is_new(cache)
        self._functions[key] = {
            "name": function_name(function.name.decode()),
            "line": line,
            "traces": len(traces),
            "bytes": 0,
            "first_ns": now,
            "last_ns": now,
            "new": new,
            "argument": argument,
        }
        self._noted, self._unwritten = self._noted + 1, self._unwritten + 1
        if self._unwritten * _TRACES_FOR_EACH_SKIPPED >= self._noted:
            self._write()

    def flush(self) -> None:
        with contextlib.suppress(Exception):
            if self._unwritten:
                self._write()

    def traced(
        self, stock: Callable[..., None], cache: Any, function: Any, *args: Any, **kwargs: Any
    ) -> None:
        stock(cache, function, *args, **kwargs)
        with contextlib.suppress(Exception):
            # A nested trace counts towards the one that it is in.
            if not tf.inside_function():
                self._note_trace(cache, function)

    def made_iterator(self, stock: Callable[..., None], iterator: Any, dataset: Any) -> None:
        stock(iterator, dataset)
        with contextlib.suppress(Exception), observer.muted():
            if _may_ask(dataset) and ((stages := [*_stages(dataset)]) or self._has_stages):
                self._iterators[iterator] = stages
                self._write()


def _made_graph(stock: Callable[..., None], graph: Any, *args: Any, **kwargs: Any) -> None:
    used = _used()
    stock(graph, *args, **kwargs)
    graph._tfndbg_used = used


def _made_dataset(stock: Callable[..., None], dataset: Any, *args: Any, **kwargs: Any) -> None:
    stock(dataset, *args, **kwargs)
    if type(dataset) in _STAGES:
        vars(dataset)["_tfndbg_line"] = user_code.current()


def install(patches: Patches) -> None:
    notes = _Notes()
    patches.callback(notes.flush)
    patches.wrap(FuncGraph, "__init__", _made_graph)
    patches.wrap(FunctionCache, "add", notes.traced)
    patches.wrap(tf.data.Dataset, "__init__", _made_dataset)
    patches.wrap(iterator_ops.OwnedIterator, "_create_iterator", notes.made_iterator)
