"""Writes what a stock client sends as an ordinary process recording."""

import json
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow.core.framework.types_pb2 import DT_RESOURCE

from tfnative_dbg.recording import metadata, values
from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import COUNTS, MOMENTS, STORED_DIMS, Records, Role, Type, Unread
from tfnative_dbg.recording.ops import Trait, asked_op, has_trait
from tfnative_dbg.recording.propagation import is_bad
from tfnative_dbg.recording.writing import JournalWriter, RingWriter, record
from tfnative_dbg.server.stock.chunks import Arrival
from tfnative_dbg.server.stock.graph import UNKNOWN_OP, Op
from tfnative_dbg.server.stock.tracebacks import Tracebacks

_GRAPH = "graph 1"
_LARGEST_FILES = 256 << 20
_MOST_NODES = 500_000
_SUMMARY = (*COUNTS, *MOMENTS, "dtype", "rank")


def _tensor_fields(arrival: Arrival, stored: Path) -> dict[str, Any] | None:
    """The fields of a tensor record. None for a debug op that gives no health."""
    dtype, shape = arrival.numpy_dtype, list(arrival.shape)
    fields: dict[str, Any] = {"dtype": arrival.dtype}
    if arrival.debug_op == "DebugNumericSummary":
        if dtype != np.float64 or len(vector := np.frombuffer(arrival.content)) <= len(_SUMMARY):
            raise ValueError(f"the summary of {arrival.node} is not DebugNumericSummary's vector")
        fields, shape = (
            dict(zip(_SUMMARY, vector[1:], strict=False)),
            [*vector[1 + len(_SUMMARY) :]],
        )
        whole = [*(fields[key] for key in COUNTS), *shape]
        if not (all(0 <= n < 2**63 for n in whole) and 0 <= fields["dtype"] < 256 > len(shape)):
            raise ValueError(f"the summary of {arrival.node} has impossible counts")
        fields["unread"] = 0 if vector[0] else Unread.UNINITIALIZED
    elif arrival.debug_op != "DebugIdentity":
        return None
    elif arrival.file:
        fields |= values.health_of(values.blocks_in_file(arrival.file))
        shutil.move(arrival.file, stored)
    else:
        fields["unread"] = Unread.NOT_NUMBERS if dtype is None else Unread.UNINITIALIZED
    return fields | {"rank": len(shape), "dims": [*shape, *[0] * STORED_DIMS][:STORED_DIMS]}


class StockRecorder:
    def __init__(self, folder: Path, max_bytes: int, host: str, tracebacks: Tracebacks) -> None:
        (folder / values.FOLDER).mkdir(parents=True)
        self.folder, self._host, self._tracebacks = folder, host, tracebacks
        size = min(max_bytes, _LARGEST_FILES)
        self.journal, self._ring = (
            JournalWriter(folder, size // 4),
            RingWriter(folder, size * 3 // 4),
        )
        self.journal.append(record(Type.FUNCTION, id=1), {"name": "Session.run"})
        # Marked closed from the start: a client never says that it has ended.
        metadata.write(folder / metadata.PROCESS, {"host": host, "closed": True, "client": "stock"})
        # The ops of all the client's graphs, by node name.
        self.ops: dict[str, Op] = {}
        self._nodes: dict[tuple[str, ...], tuple[int | None, Records]] = {}
        self._written_once: set[str] = set()
        self.step = self._calls = 0
        # In this run: each tensor's latest record, and for each node its latest call number and
        # the (slot, debug op) pairs that have arrived for that call.
        self.latest: dict[str, Records] = {}
        self._running: dict[str, tuple[int, set[tuple[int, str]]]] = {}

    def _is_new(self, text: str) -> bool:
        is_new = text not in self._written_once and len(self._written_once) < 1000
        if is_new:
            self._written_once.add(text)
        return is_new

    def note(self, text: str) -> None:
        if self._is_new(text):
            self.journal.append(record(Type.NOTE), {"text": text})

    def _detail(self, kind: str, content: Mapping[str, object]) -> None:
        self.journal.append(record(Type.DETAIL), {"kind": kind, "json": json.dumps(content)})

    def add_ops(self, ops: Mapping[str, Op]) -> None:
        new = {name: op for name, op in ops.items() if self.ops.get(name) != op}
        if len(self.ops) + len(new) > _MOST_NODES:
            raise OverflowError(f"the graphs have over {_MOST_NODES} nodes")
        self.ops |= new
        lines = self._tracebacks.lines(self._host, new)
        numbers = {
            line: index for index, line in enumerate({lines[name] for name in new if name in lines})
        }
        nodes: dict[str, list[object]] = {
            name: [
                asked_op(op),
                [p for p in map(producer, inputs) if p in self.ops],
                "",
                numbers[lines[name]] if name in lines else -1,
                None,
                {},
            ]
            for name, (op, inputs) in new.items()
        }
        self._detail("graph", {"name": _GRAPH, "lines": [*numbers], "nodes": nodes})
        for file in {line.file for line in numbers}:
            if (text := self._tracebacks.source(self._host, file)) and self._is_new(
                f"source {file}"
            ):
                self._detail("source", {"file": file, "text": text})

    def next_step(self) -> None:
        self.step += 1
        self.latest, self._running = {}, {}

    def _node(self, arrival: Arrival) -> tuple[int | None, Records]:
        op, inputs = self.ops.get(arrival.node, UNKNOWN_OP)
        if (key := (arrival.node, op, arrival.device)) not in self._nodes:
            if len(self._nodes) >= _MOST_NODES:
                raise OverflowError(f"tensors came from over {_MOST_NODES} nodes")
            fields = {"name": arrival.node, "op": op, "device": arrival.device, "graph": _GRAPH}
            if has_trait(op, Trait.READS_VARIABLES):
                fields["input_dtypes"] = str(DT_RESOURCE)
            totals = record(Type.NODE, id=len(self._nodes) + 1)
            self._nodes[key] = (
                self.journal.append(totals, fields | {"inputs": "\n".join(inputs)}),
                totals,
            )
        return self._nodes[key]

    def add_tensor(self, arrival: Arrival) -> Records | None:
        offset, totals = self._node(arrival)
        call, arrived = self._running.get(arrival.node, (0, set()))
        if is_new := not call or (arrival.slot, arrival.debug_op) in arrived:
            self._calls += 1
            call, arrived = self._running[arrival.node] = self._calls, set()
        fields = _tensor_fields(
            arrival, values.path_of(self.folder, call, Role.OUTPUT, arrival.slot)
        )
        if fields is None:
            self.note(f"what {arrival.debug_op} sent")
            return None
        key = {
            "call": call,
            "time_ns": time.monotonic_ns(),
            "step": self.step,
            "function": 1,
            "node": totals["id"],
        }
        tensor = record(Type.TENSOR, slot=arrival.slot, **key, **fields)
        if all(slot != arrival.slot for slot, _ in arrived):
            self._ring.append(tensor)
        arrived.add((arrival.slot, arrival.debug_op))
        if is_new:
            self._ring.append(record(Type.CALL, **key))
            totals["calls"] += 1
            totals["nonfinite_calls"] += is_bad(tensor)
            if offset:
                self.journal.update(offset, totals)
        self.latest[f"{arrival.node}:{arrival.slot}"] = tensor
        return tensor

    def inputs_of(self, name: str) -> list[tuple[Records, Records]]:
        """The node's inputs that have arrived: each one's record, and a copy in the role INPUT."""
        found = []
        for slot, source in enumerate(self.ops.get(name, UNKNOWN_OP).inputs):
            if source in self.latest:
                tensor = self.latest[source].copy()
                tensor["role"], tensor["slot"], tensor["call"] = (
                    Role.INPUT,
                    slot,
                    self._running[name][0],
                )
                found.append((self.latest[source], tensor))
        return found

    def close(self) -> None:
        self.journal.close()
        self._ring.close()
