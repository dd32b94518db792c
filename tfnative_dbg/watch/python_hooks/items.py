"""Remembers the items that Keras has lately taken from a PyDataset or a Sequence, in any order."""

import collections
import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.environment import user_code
from tfnative_dbg.environment.user_code import Line
from tfnative_dbg.watch.python_hooks.patches import Patches

_ADAPTERS = {
    "keras.src.trainers.data_adapters.py_dataset_adapter": "PyDatasetAdapter",
    "tf_keras.src.engine.data_adapter": "KerasSequenceAdapter",
}
# More than tf.data and Keras's workers fetch ahead.
_MOST_ITEMS = 512
_SAMPLED = 64


class Item(NamedTuple):
    number: int
    sample: NDArray[Any]  # of its first array
    # Where NumPy made a NaN or an infinity while the item was made.
    lines: set[Line | None]


# By the data set's id.
_taken: dict[int, collections.deque[Item]] = {}


class _NumpyErrors:
    """NumPy writes its floating-point errors here. It still warns of those that it would have."""

    def __init__(self) -> None:
        self.lines: set[Line | None] = set()
        self._modes = {kind: mode for kind, mode in np.geterr().items() if kind != "under"}

    def logged(self) -> contextlib.AbstractContextManager[Any]:
        if np.geterrcall() or not set(self._modes.values()) <= {"ignore", "warn"}:
            return contextlib.nullcontext()
        return np.errstate(call=self, divide="log", over="log", invalid="log")

    def write(self, message: str) -> None:
        self.lines.add(user_code.current())
        said = message.removeprefix("Warning: ").strip()
        if any(said.startswith(kind) and mode == "warn" for kind, mode in self._modes.items()):
            warnings.warn(said, RuntimeWarning, stacklevel=2)


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    # An odd stride does not land on the same column of every row.
    return values.flat[:: values.size // _SAMPLED | 1]


def _get_item(stock: Callable[..., Any], dataset: Any, index: Any) -> Any:
    errors = _NumpyErrors()
    with errors.logged():
        first = item = stock(dataset, index)
    # The order is that of tf.nest.flatten.
    with contextlib.suppress(LookupError, TypeError, ValueError):
        while isinstance(first, tuple | list | dict):
            first = first[min(first) if isinstance(first, dict) else 0]
        if isinstance(first, np.ndarray):
            _taken[id(dataset)].append(Item(int(index), _sample(first), errors.lines))
    return item


def item_of(dataset: Any, first: NDArray[Any]) -> Item | None:
    """The item whose first array this is, if only one can be."""
    wanted = _sample(first).tobytes()
    taken = list(_taken.get(id(dataset), ()))
    found = {
        each.number: each for each in taken if each.sample.astype(first.dtype).tobytes() == wanted
    }
    return found.popitem()[1] if len(found) == 1 else None


def install(patches: Patches) -> None:
    wrapped: set[type] = set()

    def adapt(stock: Callable[..., None], adapter: Any, x: Any, *args: Any, **kwargs: Any) -> None:
        if id(x) not in _taken:
            _taken[id(x)] = collections.deque(maxlen=_MOST_ITEMS)
            weakref.finalize(x, _taken.pop, id(x), None).atexit = False
        if type(x) not in wrapped:
            wrapped.add(type(x))
            patches.wrap(type(x), "__getitem__", _get_item)
        stock(adapter, x, *args, **kwargs)

    def imported(name: str, module: Any) -> None:
        if adapter := getattr(module, name, None):
            patches.wrap(adapter, "__init__", adapt)

    for module, name in _ADAPTERS.items():
        patches.on_import(module, functools.partial(imported, name))
