"""Pairs the tensors of two runs by their place in the program, however threads were scheduled."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording

_PIPELINE = re.compile(r"Dataset_|tf_data_")
_Numbers = NDArray[np.int64]


class Names(dict[Any, int]):
    """Gives each name a number, which is the same in both runs."""

    def __missing__(self, name: Any) -> int:
        return self.setdefault(name, len(self))


def _occurrence(*columns: _Numbers) -> _Numbers:
    """For each row, how many equal rows come before it."""
    order = np.lexsort(columns)
    starts = np.ones(len(order), bool)
    starts[1:] = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    positions = np.arange(len(order))
    counts = np.empty_like(positions)
    counts[order] = positions - np.maximum.accumulate(np.where(starts, positions, 0))
    return counts


def _by_node(part: ProcessRecording, records: Records, value: Any) -> _Numbers:
    values = np.zeros(max(part.nodes, default=0) + 1, np.int64)
    values[list(part.nodes)] = [value(node) for node in part.nodes.values()]
    return np.take(values, records["node"], mode="clip")


def _thread_ranks(records: Records, eager: Any) -> _Numbers:
    """Python's threads, in the order in which they first ran an op."""
    threads, first = np.unique(records["thread"][eager], return_index=True)
    ranks = np.zeros(len(records), np.int64)
    ranks[eager] = np.argsort(np.argsort(first))[np.searchsorted(threads, records["thread"][eager])]
    return ranks


def _digests(part: ProcessRecording, records: Records) -> NDArray[np.uint64]:
    hashed, found = part.ring.new_records(Type.DIGEST), np.zeros(len(records), np.uint64)
    keys = [
        packed(*(each[name].astype(np.int64) for name in ("call", "slot", "role")))
        for each in (records, hashed)
    ]
    _, ours, theirs = np.intersect1d(keys[0], keys[1], return_indices=True)
    found[ours] = hashed["digest"][theirs]
    return found


def packed(*columns: _Numbers) -> NDArray[Any]:
    rows = np.column_stack(columns)
    return rows.view(f"V{rows.itemsize * len(columns)}").ravel()


@dataclass
class Side:
    """One side of a comparison: a run's tensors, oldest first, and columns that locate each."""

    part: ProcessRecording
    records: Records
    digests: NDArray[np.uint64]  # zero where there is none
    node: _Numbers
    eager: Any
    in_pipeline: Any
    # The function step or the eager op. Within one, order comes from the graph, not from time.
    unit: NDArray[Any]
    keys: NDArray[Any]


def side(part: ProcessRecording, names: Names, first_step: int) -> Side:
    def name(node: Node) -> int:
        return names[(node.op,) if node.eager else (function_name(node.graph), node.name)]

    records = part.tensors
    # Small eager constants are cached, so whether _EagerConst runs depends on what ran before.
    constants = _by_node(part, records, lambda node: node.ran_as == "_EagerConst") > 0
    records = records[~constants & (records["step"] >= first_step)]
    node = _by_node(part, records, name)
    eager = _by_node(part, records, lambda node: node.eager) > 0
    in_pipeline = _by_node(part, records, lambda node: bool(_PIPELINE.search(node.graph))) > 0
    functions = np.array(
        [names[part.functions.get(i)] for i in range(max(part.functions, default=0) + 1)]
    )
    function = np.take(functions, records["function"], mode="clip")
    step, slot, role, iteration = (
        records[name].astype(np.int64) for name in ("step", "slot", "role", "iteration")
    )
    thread = _thread_ranks(records, eager)
    # Eager ops are paired by position, not by name, so a different op shows as a difference.
    place = [function, step, thread, np.where(eager, -1, node), slot, role, iteration]
    keys = packed(*place, _occurrence(*place))
    call = np.where(eager & (records["function"] == 0), records["call"].astype(np.int64), 0)
    unit = packed(function, step, call)
    return Side(part, records, _digests(part, records), node, eager, in_pipeline, unit, keys)
