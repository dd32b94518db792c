"""What one process wrote."""

import contextlib
import functools
import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfnative_dbg.recording import layout, metadata
from tfnative_dbg.recording.files import RingFile, TableFile
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import asked_op, dtype_name


@dataclass(frozen=True)
class Node:
    """A kernel, with its totals. The empty one stands for those that found the table full."""

    fields: dict[str, str] = field(default_factory=dict)
    calls: int = 0
    filtered_calls: int = 0
    failed_calls: int = 0
    nonfinite_calls: int = 0
    total_ns: int = 0
    unread: int = 0

    def __getitem__(self, key: str) -> str:
        return self.fields.get(key, "")

    def listed(self, key: str) -> list[str]:
        return self[key].split("\n") if self[key] else []

    @property
    def op(self) -> str:
        return asked_op(self["op"])

    @property
    def is_xla(self) -> bool:
        return "::Xla" in self["class"] and "XlaCompileOp" not in self["class"]

    def dtypes(self, key: str) -> list[str]:
        return [dtype_name(int(number)) for number in self.listed(key) if number.isdecimal()]


class Part:
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.process: dict[str, Any] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.process = json.loads((folder / metadata.PROCESS).read_bytes())
        self.table, self.ring = TableFile(folder / "table.bin"), RingFile(folder / "events.bin")
        self.nodes: dict[int, Node] = defaultdict(Node)
        self.functions: dict[int, str] = {}
        self.notes: list[str] = []
        # Added to a monotonic time, this gives the time since 1970.
        self.clock_offset = 0
        self._kept: dict[int, list[Any]] = defaultdict(list)
        self.read_table()

    def read_table(self) -> None:
        """Takes in what the table has gained."""
        for kind, record, fields in self.table.new_records():
            if kind == Type.NODE:
                totals = (int(record[name]) for name in layout.NODE_TOTALS)
                self.nodes[int(record["id"])] = Node(fields, *totals)
            elif kind == Type.FUNCTION:
                self.functions[int(record["id"])] = fields.get("name", "")
            elif kind == Type.NOTE:
                self.notes.append(fields.get("text", ""))
            elif kind == Type.CLOCK and not self.clock_offset:
                self.clock_offset = int(record["realtime_ns"]) - int(record["monotonic_ns"])
            else:
                self._kept[kind].append(record)

    @property
    def pinned(self) -> Records:
        """The tensors of each node's first call with an infinity, and of its first with a NaN."""
        return np.array(self._kept[Type.TENSOR], layout.RECORDS[Type.TENSOR])

    @property
    def interrupted(self) -> Records:
        """The call in which a sanitizer ended the process. Its inputs are among the pinned."""
        return np.array(self._kept[Type.INTERRUPTED], layout.RECORDS[Type.INTERRUPTED])

    @functools.cached_property
    def calls(self) -> Records:
        return self.ring.new_records(Type.CALL)

    @functools.cached_property
    def tensors(self) -> Records:
        return self.ring.new_records(Type.TENSOR)

    @property
    def kernels_seen(self) -> int:
        unlisted = 0 if self.table.header is None else int(self.table.header["unlisted_calls"])
        return unlisted + sum(node.calls for node in self.nodes.values())
