"""TensorFlow's C++ messages, as a table."""

from typing import Any

import numpy as np

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.columns import call_columns
from tfnative_dbg.recording.files import RingFile
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.node import line_in
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table, objects

# Each thread writes to its own block, so its latest messages may be several blocks back.
_LAST_BLOCKS = 16
_SEVERITIES = dict(enumerate(("INFO", "WARNING", "ERROR", "FATAL")))


def log_table(part: ProcessRecording, last: int = 0) -> Table:
    """The messages not yet read from `part`. With `last`, that many of the newest, read or not."""
    messages: dict[tuple[int, int], tuple[Any, dict[str, str], list[str]]] = {}
    ring = RingFile(part.folder / "events.bin") if last else part.ring
    for record, fields in ring.new_records_with_fields(
        Type.LOG, newest=_LAST_BLOCKS if last else 0
    ):
        key = int(record["thread"]), int(record["time_ns"])
        messages.setdefault(key, (record, fields, []))[2].append(fields.get("text", ""))
    messages = dict(list(messages.items())[-last:])
    if messages and not last:
        part.read_journal()
    records = np.array([first for first, _, _ in messages.values()], layout.RECORDS[Type.LOG])
    sources = [fields for _, fields, _ in messages.values()]
    lines = [fields.get("line", "") for fields in sources]
    calls = call_columns(part, records)
    for name in ("op", "ran_as", "node", "device"):
        calls[name] = objects([value or None for value in calls[name]])
    calls["python"] = objects(
        [a or line_in(b) for a, b in zip(calls["python"], sources, strict=True)]
    )
    described = {
        "severity": objects([_SEVERITIES.get(number) for number in records["severity"].tolist()]),
        "file": objects([fields.get("file", "") for fields in sources]),
        "line": np.array([int(line) if line.isdecimal() else 0 for line in lines], np.int64),
        "message": objects(["".join(pieces) for _, _, pieces in messages.values()]),
    }
    return Table(described | calls)
