"""Notes whether the data set that is being read is endless, and which line made it so."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import iterator_ops, repeat_op, take_op, take_while_op, zip_op

from tfnative_dbg.environment import user_code
from tfnative_dbg.recording import metadata
from tfnative_dbg.watch import observer
from tfnative_dbg.watch.python_hooks.patches import Patches

_MARK = "_tfndbg_endless"
# A loop may read two data sets in turn, and must not write a file each time.
_WRITE_SECONDS = 0.5


def _endless_since(dataset: Any) -> user_code.Line | None:
    if isinstance(dataset, take_op._TakeDataset | take_while_op._TakeWhileDataset):
        return None
    lines = [getattr(each, _MARK, None) for each in dataset._inputs()]
    if isinstance(dataset, zip_op._ZipDataset) and not all(lines):
        return None
    if line := next(filter(None, lines), None):
        return user_code.Line(*line)
    is_repeat = isinstance(dataset, repeat_op._RepeatDataset)
    return user_code.current() if is_repeat and tf.get_static_value(dataset._count) == -1 else None


def _make_dataset(stock: Callable[..., None], dataset: Any, *args: Any, **kwargs: Any) -> None:
    stock(dataset, *args, **kwargs)
    # Some other library's data set may not be ready to list its inputs.
    with contextlib.suppress(Exception):
        vars(dataset)[_MARK] = _endless_since(dataset)


class _Reads:
    def __init__(self) -> None:
        self._written: user_code.Line | None = None
        self._next_write = 0.0

    def _note(self, iterator: Any) -> None:
        if (dataset := getattr(iterator, "_dataset", None)) is None:
            return  # the stand-in with which a function is traced
        line = getattr(dataset, _MARK, None)
        if line != self._written and time.monotonic() >= self._next_write:
            self._written, self._next_write = line, time.monotonic() + _WRITE_SECONDS
            for each in list(observer.observers):
                with contextlib.suppress(OSError):
                    metadata.write(each.folder / metadata.ENDLESS_DATA, {"line": line})

    def eagerly(self, stock: Callable[[Any], Any], iterator: Any) -> Any:
        self._note(iterator)
        return stock(iterator)

    def in_function(self, stock: Callable[[Any, Any], Any], spec: Any, iterator: Any) -> Any:
        self._note(iterator)
        return stock(spec, iterator)


def install(patches: Patches) -> None:
    reads = _Reads()
    patches.wrap(tf.data.Dataset, "__init__", _make_dataset)
    for name in ("_next_internal", "get_next_as_optional"):
        patches.wrap(iterator_ops.OwnedIterator, name, reads.eagerly)
    patches.wrap(iterator_ops.IteratorSpec, "_to_components", reads.in_function)
