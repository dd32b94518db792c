"""Turns a part's records into tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.layout import Records, Role, Type, Unread
from tfnative_dbg.recording.names import STATUS_NAMES, dtype_name
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table, objects

UNREAD_REASONS: dict[int, str] = {
    Unread.NOT_NUMBERS: "not numbers",
    Unread.UNKNOWN_DTYPE: "unsupported dtype",
    Unread.ACCELERATOR_MEMORY: "accelerator memory",
    Unread.UNINITIALIZED: "uninitialized",
    Unread.OVERWRITTEN: "overwritten by an output",
}


def _looked_up(keys: NDArray[Any], *lookups: Callable[[Any], Any]) -> list[NDArray[Any]]:
    """One column for each lookup. Keys repeat a lot, so each distinct one is looked up once."""
    distinct, positions = np.unique(keys, return_inverse=True)
    return [objects([*map(lookup, distinct.tolist())])[positions] for lookup in lookups]


def _shapes(records: Records) -> NDArray[Any]:
    def shape(packed: bytes) -> tuple[int | None, ...]:
        rank, *dims = np.frombuffer(packed, np.int64).tolist()
        return (*dims[:rank], *[None] * (rank - layout.STORED_DIMS))

    packed = np.column_stack([records["rank"].astype(np.int64), records["dims"]])
    return _looked_up(packed.view(f"V{packed.itemsize * packed.shape[1]}").ravel(), shape)[0]


def call_columns(part: ProcessRecording, records: Records) -> dict[str, NDArray[Any]]:
    op, ran_as, node, device, python, in_loop = _looked_up(
        records["node"],
        lambda node: part.nodes[node].op,
        lambda node: part.nodes[node].ran_as,
        lambda node: part.nodes[node].name,
        lambda node: part.nodes[node].device,
        lambda node: part.graphs.source_op(part.nodes[node]).python,
        lambda node: part.nodes[node].in_loop,
    )
    return {
        "op": op,
        "ran_as": ran_as,
        "node": node,
        "device": device,
        "function": _looked_up(records["function"], part.functions.get)[0],
        "step": records["step"],
        "worker": objects([part.name]).repeat(len(records)),
        "thread": records["thread"],
        "call": records["call"],
        "time_ns": records["time_ns"] + part.clock_offset,
        "python": python,
        "iteration": np.where(in_loop.astype(bool), records["iteration"], objects([None])),
    }


def call_table(part: ProcessRecording, records: Records) -> Table:
    status = _looked_up(records["status"], STATUS_NAMES.get)[0]
    more = {"duration_ns": records["duration_ns"], "status": status}
    return Table(call_columns(part, records) | more)


def probe_table(part: ProcessRecording) -> Table:
    found = part.ring.new_records_with_fields(Type.PROBE)
    records = np.array([record for record, _ in found], layout.RECORDS[Type.PROBE])
    places = [fields.get("place", "").rpartition(":") for _, fields in found]
    described = {
        "file": objects([file for file, _, _ in places]),
        "line": np.array([int(line) if line.isdecimal() else 0 for _, _, line in places], np.int64),
        "text": objects([fields.get("text", "") for _, fields in found]),
    }
    return Table(described | call_columns(part, records))


def health_table(part: ProcessRecording, records: Records) -> Table:
    unread = records["unread"] != 0
    described = {
        "slot": records["slot"],
        "variable": records["role"] == Role.VARIABLE,
        "dtype": _looked_up(records["dtype"], dtype_name)[0],
        "shape": _shapes(records),
        "not_inspected": _looked_up(records["unread"], UNREAD_REASONS.get)[0],
    }
    counts = {name: records[name] for name in layout.COUNTS}
    moments = {name: np.where(unread, np.nan, records[name]) for name in layout.MOMENTS}
    return Table(call_columns(part, records) | described | counts | moments)
