"""What led up to a failure, and what was under way."""

from collections.abc import Iterable

import numpy as np

from tfnative_dbg.findings.model import Evidence, FinishedCall, LogMessage, PendingCall
from tfnative_dbg.recording.columns import call_table
from tfnative_dbg.recording.in_flight import InFlightCall
from tfnative_dbg.recording.layout import RECORDS, InFlightKind, Type
from tfnative_dbg.recording.logs import log_table
from tfnative_dbg.recording.placements import placed_calls
from tfnative_dbg.recording.process import ProcessRecording

_LAST = 8
_LONGEST_MESSAGE = 2000


def _last_calls(part: ProcessRecording) -> list[FinishedCall]:
    last = np.empty(0, RECORDS[Type.CALL])
    for batch in placed_calls(part):
        latest = batch[np.argsort(batch["time_ns"] + batch["duration_ns"])[-_LAST:]]
        last = np.concatenate([last, latest])
    last = last[np.argsort(last["time_ns"] + last["duration_ns"])[-_LAST:]]
    return [
        {
            "op": row.op,
            "node": row.node,
            "python": row.python,
            "function": row.function,
            "step": row.step,
            "time_ns": row.time_ns,
            "duration_ns": row.duration_ns,
            "status": row.status,
        }
        for row in call_table(part, last)
    ]


def lead_up(part: ProcessRecording) -> Evidence:
    """The last kernels that finished, and the last C++ messages."""
    logs: list[LogMessage] = [
        {
            "severity": row.severity,
            "file": row.file,
            "line": row.line,
            "node": row.node,
            "time_ns": row.time_ns,
            "message": row.message[:_LONGEST_MESSAGE],
        }
        for row in log_table(part, _LAST)
    ]
    return {"timeline": _last_calls(part), "logs": logs}


def pending(
    part: ProcessRecording, calls: Iterable[InFlightCall], now_ns: int | None
) -> list[PendingCall]:
    """Without `now_ns`, their `seconds` are None."""
    return [
        {
            "op": None if call.is_step else part.graphs.source_op(call.node).op,
            "node": call.node.name or None,
            "python": call.python(part),
            "function": part.functions.get(call["function"]),
            "step": call["step"] or None,
            "async": call["kind"] == InFlightKind.ASYNC_KERNEL,
            "thread": call["thread"],
            "seconds": None if now_ns is None else round(call.seconds_at(now_ns), 2),
        }
        for call in calls
    ]
