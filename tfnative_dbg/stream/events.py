"""Sends records as events of tensorflow.EventListener, for a server that is not ours."""

import itertools
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.util.event_pb2 import Event

from tfnative_dbg.recording.layout import COUNTS, MOMENTS, Role, Type
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.values import keys_of
from tfnative_dbg.stream.control import Spooled
from tfnative_dbg.stream.status import LinkStatus

_CHUNK_BYTES = 4_096_000
# Per round. Older ones are dropped, so that a slow server sees the present.
_MOST_RECORDS = 5000
_TIMEOUT_SECONDS, _SLOWEST_BYTES_PER_SECOND = 10, 5e6


def _chunks(data: Any) -> list[Any]:
    return [data[at : at + _CHUNK_BYTES] for at in range(0, len(data) or 1, _CHUNK_BYTES)]


class EventSender:
    def __init__(self, folder: Path, status: LinkStatus) -> None:
        self._process, self._status = ProcessRecording(folder), status
        self._nodes_sent = 0
        # The previous round's tensor records, by call, role and slot.
        self._earlier: dict[Any, Any] = {}

    def _graphs(self) -> Iterator[Any]:
        """A graph of all the kernels that have run, if any are new since the last one."""
        graphs: dict[str, dict[str, NodeDef]] = defaultdict(dict)
        for node in (
            self._process.nodes.values() if len(self._process.nodes) > self._nodes_sent else ()
        ):
            graphs[node.device][node.name] = NodeDef(
                name=node.name, op=node.ran_as, input=node.inputs, device=node.device
            )
        self._nodes_sent = len(self._process.nodes)
        for device, nodes in graphs.items():
            chunks = _chunks(data := GraphDef(node=nodes.values()).SerializeToString())
            for index, chunk in enumerate(chunks):
                head = (
                    f"{hash(data) % 2**64},{device},{time.time_ns() // 1000}|{index}|{len(chunks)}|"
                )
                yield Event(graph_def=head.encode() + chunk)

    def _tensor(self, record: Any, debug_op: str, dtype: int, array: Any) -> Iterator[Any]:
        node, slot = self._process.nodes[int(record["node"])], int(record["slot"])
        chunks = _chunks(array.reshape(-1).view(np.uint8))
        for index, chunk in enumerate(chunks):
            event = Event(wall_time=(int(record["time_ns"]) + self._process.clock_offset) // 1000)
            value = event.summary.value.add(
                tag=node.name, node_name=f"{node.name}:{slot}:{debug_op}"
            )
            place = {"device": node.device, "outputSlot": slot}
            value.metadata.plugin_data.plugin_name = "debugger"
            value.metadata.plugin_data.content = json.dumps(
                place | {"numChunks": len(chunks), "chunkIndex": index}
            ).encode()
            value.tensor.dtype, value.tensor.tensor_content = dtype, chunk.tobytes()
            for size in array.shape:
                value.tensor.tensor_shape.dim.add(size=size)
            yield event

    def _events(self, tensors: list[tuple[Any, Spooled | None]]) -> Iterator[Any]:
        """The events of one run. The stock server accepts only one run per stream."""
        step = int(tensors[0][0]["step"])
        run: dict[str, object] = {
            "global_step": -1,
            "session_run_index": step,
            "executor_step_index": step,
        }
        run |= {"input_names": [], "output_names": [], "target_nodes": [], "grpc_path": ""}
        yield Event(wall_time=time.time_ns() // 1000, log_message={"message": json.dumps(run)})
        yield from self._graphs()
        for record, file in tensors:
            if file:
                values = np.load(file.path, "r")
                yield from self._tensor(record, "DebugIdentity", int(record["dtype"]), values)
            else:
                summary = [1, *(record[key] for key in (*COUNTS, *MOMENTS, "dtype", "rank"))]
                vector = np.array([*summary, *record["dims"][: record["rank"]]], np.float64)
                yield from self._tensor(record, "DebugNumericSummary", 2, vector)

    def send(
        self, channel: Any, credentials: Any, files: list[Spooled], take: Callable[[Spooled], None]
    ) -> None:
        records = self._process.ring.new_records(Type.TENSOR)
        self._process.read_journal()
        records = records[(records["unread"] == 0) & (records["role"] == Role.OUTPUT)]
        kept = records[-_MOST_RECORDS:]
        # A value is spooled just after its record, which an earlier round may have read.
        latest = dict(zip(keys_of(kept), kept, strict=True))
        known, self._earlier = self._earlier | latest, latest or self._earlier
        values = [(known[file.key], file) for file in files if file.key in known]
        self._status["dropped_values"] += len(files) - len(values)
        self._status["dropped_records"] += len(records)
        tensors = sorted(
            [*((record, None) for record in kept), *values], key=lambda t: int(t[0]["time_ns"])
        )
        stream = channel.stream_stream(
            "/tensorflow.EventListener/SendEvents", Event.SerializeToString
        )
        for _, run in itertools.groupby(
            tensors, lambda pair: (pair[0]["function"], pair[0]["step"])
        ):
            of_run = list(run)
            size = sum(file.path.stat().st_size for _, file in of_run if file)
            timeout = _TIMEOUT_SECONDS + size / _SLOWEST_BYTES_PER_SECOND
            list(stream(self._events(of_run), timeout=timeout, metadata=credentials))
            self._status["dropped_records"] -= sum(file is None for _, file in of_run)
        for file in files:
            take(file)
