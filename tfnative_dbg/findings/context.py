"""What led up to a failure, and what was under way."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfnative_dbg.recording.columns import call_table
from tfnative_dbg.recording.in_flight import InFlightCall
from tfnative_dbg.recording.layout import RECORDS, InFlightKind, Type
from tfnative_dbg.recording.logs import log_table
from tfnative_dbg.recording.placements import placed_calls
from tfnative_dbg.recording.process import ProcessRecording

_LAST = 8
_LONGEST_MESSAGE = 2000


def _last_calls(part: ProcessRecording) -> list[dict[str, Any]]:
    last = np.empty(0, RECORDS[Type.CALL])
    for batch in placed_calls(part):
        for_each = batch[np.argsort(batch["time_ns"] + batch["duration_ns"])[-_LAST:]]
        last = np.concatenate([last, for_each])
    last = last[np.argsort(last["time_ns"] + last["duration_ns"])[-_LAST:]]
    keys = ("op", "node", "python", "function", "step", "time_ns", "duration_ns", "status")
    return [{key: row[key] for key in keys} for row in call_table(part, last)]


def lead_up(part: ProcessRecording) -> dict[str, Any]:
    """The last kernels that finished, and the last C++ messages."""
    keys = ("severity", "file", "line", "node", "time_ns")
    logs = [
        {key: row[key] for key in keys} | {"message": row.message[:_LONGEST_MESSAGE]}
        for row in log_table(part, _LAST)
    ]
    return {"timeline": _last_calls(part), "logs": logs}


def pending(
    part: ProcessRecording, flights: Iterable[InFlightCall], now_ns: int | None
) -> list[dict[str, Any]]:
    """Of a step, `op` and `node` are None. Without a time, so is `seconds`."""
    return [
        {
            "op": None if flight.is_step else part.graphs.source_op(flight.node).op,
            "node": flight.node.name or None,
            "python": flight.python(part),
            "function": part.functions.get(flight["function"]),
            "step": flight["step"] or None,
            "async": flight["kind"] == InFlightKind.ASYNC_KERNEL,
            "thread": flight["thread"],
            "seconds": None if now_ns is None else round(flight.seconds_at(now_ns), 2),
        }
        for flight in flights
    ]
