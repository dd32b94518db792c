"""Keeps the latest scalar results of each function, such as its loss. Only a failure reads them."""

import collections
import functools
from typing import Any

from tfnative_dbg.watch.python_hooks import graphs
from tfnative_dbg.watch.python_hooks.patches import Patches

_MOST_CALLS = 256
_MOST_RESULTS = 4
# By function: the number of each call, and its results by their names.
_latest: dict[str, collections.deque[tuple[int, dict[str, Any]]]] = collections.defaultdict(
    lambda: collections.deque(maxlen=_MOST_CALLS)
)


@functools.lru_cache(1024)
def _scalars(name: str) -> list[tuple[str, int]]:
    """The name and the slot of each, with the loss first."""
    graph = graphs.find(name)
    returned = getattr(graph, "structured_outputs", None)
    keys = {id(v): str(k) for k, v in returned.items()} if isinstance(returned, dict) else {}
    found = [
        (keys.get(id(tensor), f"result {slot}"), slot)
        for slot, tensor in enumerate(getattr(graph, "outputs", ()))
        if tensor.shape.rank == 0 and tensor.dtype.is_floating
    ]
    return sorted(found, key=lambda each: each[0] != "loss")[:_MOST_RESULTS]


def keep(function: str, step: int, graph: str, outputs: Any) -> None:
    if (
        step
        and (scalars := _scalars(graph))
        and len(outputs or ()) > max(slot for _, slot in scalars)
    ):
        _latest[function].append((step, {name: outputs[slot] for name, slot in scalars}))


def latest(function: str, step: int) -> tuple[list[int], dict[str, list[float]]]:
    """The calls that led up to this one without a gap, and their results."""
    calls: list[tuple[int, dict[str, Any]]] = []
    for number, results in reversed(list(_latest.get(function, ()))):
        if number != step - len(calls) - 1 or (calls and results.keys() != calls[0][1].keys()):
            break
        calls.insert(0, (number, results))
    names = calls[0][1] if calls else ()
    values = {name: [float(results[name]) for _, results in calls] for name in names}
    return [number for number, _ in calls], values


def install(patches: Patches) -> None:
    patches.callback(_latest.clear)
