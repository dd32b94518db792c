"""Finds the rows of a batch in the data that the user gave to Keras."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfnative_dbg.environment.user_code import Line
from tfnative_dbg.watch.context.keras_loop import Loop
from tfnative_dbg.watch.context.rows import keeps_rows
from tfnative_dbg.watch.python_hooks import items

_LIMIT_SECONDS = 5
_CHUNK_BYTES = 16 << 20
# The classes of the stages that give one element for each that they take, in order.
_IN_ORDER = (
    *("_MapDataset", "_ParallelMapDataset", "_PrefetchDataset", "CacheDataset", "_OptionsDataset"),
    *("_TakeDataset", "_AssertCardinalityDataset", "_RepeatDataset"),
)
_BATCHING = ("_BatchDataset", "_ParallelBatchDataset", "_PaddedBatchDataset")
Arrays = Sequence[NDArray[Any]]


def _keys(rows: Any, like: NDArray[Any]) -> list[bytes]:
    """What each row would be in the batch."""
    rows = np.asarray(rows).reshape(len(rows), -1)
    if like.dtype == object:
        return [b"\0".join(map(tf.compat.as_bytes, row)) for row in rows]
    rows = np.ascontiguousarray(rows, like.dtype)
    keys: list[bytes] = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    return keys


def _equal_rows(arrays: Sequence[Any], batch: Arrays) -> list[list[int]]:
    """For each row of the batch, the elements that are equal to it."""
    arrays = [np.asarray(each) for each in arrays]
    pairs = list(zip(arrays, batch, strict=False))
    if len(pairs) < len(arrays) or any(not a.size or a[:1].size != b[:1].size for a, b in pairs):
        return [[] for _ in batch[0]]
    wanted = list(zip(*(_keys(rows, rows) for _, rows in pairs), strict=True))
    found: dict[Any, list[int]] = defaultdict(list)
    chunk = max(_CHUNK_BYTES // sum(rows[:1].nbytes + 64 for _, rows in pairs), 1)
    deadline, known = time.monotonic() + _LIMIT_SECONDS, set(wanted)
    for start in range(0, len(arrays[0]), chunk):
        if time.monotonic() > deadline:
            return [[] for _ in wanted]
        keys = zip(*(_keys(a[start : start + chunk], rows) for a, rows in pairs), strict=True)
        for index, key in enumerate(keys, start):
            if key in known:
                found[key].append(index)
    return [found[key] for key in wanted]


def _by_contents(arrays: Sequence[Any], batch: Arrays) -> list[int | None]:
    return [each[0] if len(each) == 1 else None for each in _equal_rows(arrays, batch)]


def _in_arrays(loop: Loop, batch: Arrays) -> list[int | None]:
    arrays = [each for each in tf.nest.flatten(loop.data) if each is not None]
    size = len(batch[0])
    found: list[int | None] = [None]
    if not loop.is_shuffled and loop.position is not None:
        start = loop.position * loop.batch_size
        equal = _equal_rows([np.asarray(each)[start : start + size] for each in arrays], batch)
        found = [start + row if row in equal[row] else None for row in range(size)]
    # Keras chooses the size of a batch itself if it is only told how many steps to make.
    if None in found:
        found = _by_contents(arrays, batch)
    offset = loop.offset
    return [None if each is None or offset is None else each + offset for each in found]


def _stages(dataset: Any) -> list[Any]:
    """From the last to the source, or to a stage that joins several."""
    stages = [dataset]
    while len(inputs := stages[-1]._inputs()) == 1 and not _is_generator(stages[-1]):
        stages.append(inputs[0])
    return stages


def _is_generator(stage: Any) -> bool:
    function = getattr(getattr(stage, "_map_func", None), "_func", None)
    return type(stage).__name__ == "_FlatMapDataset" and getattr(
        function, "__module__", ""
    ).endswith("from_generator_op")


def _slices(dataset: Any) -> list[Any]:
    source = _stages(dataset)[-1]
    return list(source._tensors) if type(source).__name__ == "_TensorSliceDataset" else []


def _by_position(dataset: Any, position: int, size: int) -> list[int] | None:
    *stages, source = _stages(dataset)
    batching = [each for each in stages if type(each).__name__ in _BATCHING]
    rest = [type(each).__name__ for each in stages if type(each).__name__ not in _BATCHING]
    may_reorder = dataset.options().deterministic is False or any(
        getattr(each, "_deterministic", "") == "false" for each in stages
    )
    if may_reorder or len(batching) > 1 or not set(rest) <= set(_IN_ORDER):
        return None
    # Without a batching stage, the element is the whole batch, whatever the order of its rows.
    later = stages[: stages.index(batching[0])] if batching else []
    maps = [each._map_func.function.graph for each in later if hasattr(each, "_map_func")]
    if not all(map(keeps_rows, maps)):
        return None
    start = position * int(batching[0]._batch_size) if batching else position
    found = [start + row * bool(batching) for row in range(size)]
    is_first_pass = "_RepeatDataset" not in rest or (
        "_TakeDataset" not in rest and found[-1] < source.cardinality()
    )
    return found if is_first_pass and (_is_generator(source) or not source._inputs()) else None


def elements(loop: Loop, batch: Arrays) -> Sequence[int | None]:
    """For data that comes in batches, as a generator's does, a row's element is its batch."""
    data, size = loop.data[0], len(batch[0])
    if isinstance(data, tf.data.Dataset):
        in_order = loop.position is not None and _by_position(data, loop.position, size)
        return in_order or (_by_contents(s, batch) if (s := _slices(data)) else [None] * size)
    if all(hasattr(each, "__array__") for each in tf.nest.flatten(data)):
        return _in_arrays(loop, batch)
    if hasattr(data, "__next__"):
        # Validation takes a generator up where the last epoch's left it.
        return [loop.position if loop.fit["phase"] != "validation" else None] * size
    if item := items.item_of(data, batch[0]):
        return [item.number] * size
    # Another process made it, or it is like another item.
    return [None if loop.is_shuffled else loop.position] * size


def made_at(loop: Loop, batch: Arrays) -> Line | None:
    item = items.item_of(loop.data[0], batch[0])
    return next(iter(item.lines)) if item and len(item.lines) == 1 else None


def _file_names(dataset: Any) -> NDArray[Any]:
    is_dataset = isinstance(dataset, tf.data.Dataset)
    names = [
        t
        for t in (_slices(dataset) if is_dataset else [])
        if t.dtype == tf.string and t.shape.rank == 1
    ]
    return np.asarray(names[0] if len(names) == 1 else [], object)


def files(loop: Loop, indexes: Sequence[int | None]) -> list[str | None]:
    names = _file_names(loop.data[0])
    found = (names[index] if index is not None and len(names) else b"" for index in indexes)
    return [os.fsdecode(name) if os.path.isfile(name) else None for name in found]


def file_index(dataset: Any, file: str) -> int | None:
    found = np.flatnonzero(_file_names(dataset) == np.array(file.encode(), object))
    return int(found[0]) if len(found) == 1 else None
