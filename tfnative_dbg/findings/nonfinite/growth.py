"""Tells an overflow that came out of the blue from one that came after steps of growth."""

import math

from tfnative_dbg.findings.model import Optimizer, Trend
from tfnative_dbg.recording.contexts import Results
from tfnative_dbg.recording.graphs import read_layer

_LEAST_FACTOR = 1000
_LEAST_STEPS = 3
# From batch to batch, a loss moves by less than this without going anywhere.
_NOISE = 3


def _start_of_growth(values: list[float]) -> int | None:
    sizes = [abs(value) for value in values]
    if not sizes or not all(map(math.isfinite, sizes)) or sizes[-1] * _NOISE < max(sizes):
        return None
    start = len(sizes) - 1
    while start and 0 < sizes[start - 1] < _NOISE * sizes[start]:
        start -= 1
    lowest = min(sizes[start:])
    start = max(
        index for index, size in enumerate(sizes) if index >= start and size <= _NOISE * lowest
    )
    has_grown = sizes[-1] > _LEAST_FACTOR * sizes[start] > 0
    return start if has_grown and len(sizes) - start >= _LEAST_STEPS else None


def _optimizer(results: Results) -> Optimizer | None:
    if not results["optimizer"]:
        return None
    made, rate = read_layer(*results["optimizer"][0]), results["optimizer"][1]
    return {
        "name": made["name"],
        "class": made["class"],
        "python": made["python"],
        "learning_rate": rate,
    }


def trend(results: Results | None) -> Trend | None:
    if not results:
        return None
    for name in sorted(results["values"], key=lambda name: name != "loss"):
        values = results["values"][name]
        if (start := _start_of_growth(values)) is not None:
            since, optimizer = results["steps"][start], _optimizer(results)
            return {"name": name, "since": since, "values": values[start:], "optimizer": optimizer}
    return None
