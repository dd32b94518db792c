"""What one process recorded: a process-* folder, which the code calls a part of the recording."""

import contextlib
import functools
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tfnative_dbg.recording import layout, metadata
from tfnative_dbg.recording.files import JOURNAL, RING, JournalFile, RingFile
from tfnative_dbg.recording.graphs import Graphs
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node


class ProcessRecording:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.process = metadata.read_process(folder)
        self.journal, self.ring = JournalFile(folder / JOURNAL), RingFile(folder / RING)
        self._clocks = 0
        self.nodes: dict[int, Node] = defaultdict(Node)
        self.functions: dict[int, str] = {}
        self.notes: list[str] = []
        # Added to a monotonic time, this gives the time since 1970.
        self.clock_offset = 0
        # When the watch began, in nanoseconds since 1970.
        self.started_ns = 0
        self.graphs = Graphs()
        # The graph of each node, in the order in which they were stored.
        self.graphs_of_nodes: list[str] = []
        self.copies: list[tuple[Any, dict[str, str]]] = []
        # Without the signals that the process is known to have survived.
        self.crashes: list[tuple[Any, dict[str, str]]] = []
        self.callers: dict[int, Node] = {}
        # By kind: the key of a call, and the fields.
        self.call_details: dict[str, list[tuple[Any, dict[str, str]]]] = defaultdict(list)
        self._kept: dict[int, bytearray] = defaultdict(bytearray)
        self._details: dict[str, list[str]] = defaultdict(list)
        self.read_journal()

    def read_journal(self) -> None:
        """Reads the records that were appended since the last call."""
        for kind, record, fields in self.journal.new_records():
            if kind == Type.NODE:
                totals = (int(record[name]) for name in layout.NODE_TOTALS)
                self.nodes[int(record["id"])] = Node(fields, *totals)
                self.graphs_of_nodes.append(fields.get("graph", ""))
            elif kind == Type.DETAIL and fields.get("kind") == "graph":
                self.graphs.add(fields.get("json", ""))
            elif kind == Type.DETAIL:
                self._details[fields.get("kind", "")].append(fields.get("json", "null"))
            elif kind == Type.CALL_DETAIL:
                self.call_details[fields.get("kind", "")].append((record, fields))
            elif kind == Type.CALLER:
                self.callers[int(record["id"])] = Node(fields)
            elif kind == Type.CRASH:
                self.crashes.append((record, fields))
            elif kind == Type.SURVIVED:
                self.crashes = [c for c in self.crashes if c[0]["time_ns"] != record["time_ns"]]
                self._kept[kind] += record.tobytes()
            elif kind == Type.COPY:
                self.copies.append((record, fields))
            elif kind == Type.FUNCTION:
                self.functions[int(record["id"])] = fields.get("name", "")
            elif kind == Type.NOTE:
                self.notes.append(fields.get("text", ""))
            elif kind == Type.CLOCK:
                self._clocks += 1
                if self._clocks == 1:
                    self.started_ns = int(record["realtime_ns"])
                    self.clock_offset = self.started_ns - int(record["monotonic_ns"])
            else:
                self._kept[kind] += record.tobytes()

    def read_past_damage(self) -> None:
        while self.journal.skip_damage():
            self.read_journal()

    @property
    def lacks_last_record(self) -> bool:
        """The hook stores the time when a watch starts, and again when it ends."""
        is_closed_by_hook = self.process.get("closed") and "client" not in self.process
        return bool(is_closed_by_hook) and self._clocks < 2 and not self.journal.count("refused")

    def refresh(self) -> None:
        """Reads new records, and the calls that are now in flight. Node totals are not updated."""
        self.read_journal()
        for kind in layout.CHANGING:
            self._kept[kind] = bytearray(self.journal.reread(kind))

    def reopened(self) -> "ProcessRecording":
        return ProcessRecording(self.folder)

    def kept(self, kind: int, skip: int = 0) -> Records:
        """The journal's records of a fixed-size type. Unlike the ring's, none is evicted."""
        return np.frombuffer(bytes(self._kept[kind]), layout.RECORDS[kind])[skip:]

    def details(self, kind: str) -> list[Any]:
        """Without any that is damaged."""
        found = []
        for text in self._details[kind]:
            with contextlib.suppress(ValueError):
                found.append(json.loads(text))
        return found

    def function_of(self, graph: str) -> str:
        """The name that its steps are counted for, which all traces of a function share."""
        return str(dict(self.details("step_name")).get(graph) or function_name(graph))

    @property
    def sources(self) -> dict[str, str]:
        """The text of the user's files, as it was when they ran."""
        return {each["file"]: each["text"] for each in self.details("source")}

    @functools.cached_property
    def calls(self) -> Records:
        return self.ring.new_records(Type.CALL)

    @functools.cached_property
    def tensors(self) -> Records:
        return self.ring.new_records(Type.TENSOR)

    @property
    def kernels_seen(self) -> int:
        listed = sum(node.calls for node in self.nodes.values())
        return listed + self.journal.count("unlisted_calls")
