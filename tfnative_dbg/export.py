"""Exports a recording as a dump for TensorBoard's stock Debugger V2."""

import contextlib
import itertools
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import debug_event_pb2
from tensorflow.core.protobuf.debug_event_pb2 import DebugEvent

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Records, Role, Type
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import is_bad

# Debugger V2 reads every event in Python before it shows any.
MOST_TENSORS = 50_000
_FILES = (
    "metadata",
    "source_files",
    "stack_frames",
    "graphs",
    "execution",
    "graph_execution_traces",
)
_HEALTH = ("dtype", "rank", "count", "neg_inf", "pos_inf", "nan", "negative", "zero", "positive")
_FULL_HEALTH = debug_event_pb2.TensorDebugMode.FULL_HEALTH


def _tensors(process: ProcessRecording, most: int) -> Records:
    """The first non-finite ones, even if the ring lost them, and the latest."""
    records = np.concatenate(
        [
            process.kept(Type.TENSOR),
            process.tensors[is_bad(process.tensors)][: most // 4],
            process.tensors[-most:],
        ]
    )
    records = records[(records["unread"] == 0) & (records["role"] == Role.OUTPUT)]
    firsts: Any = (
        np.unique(records[["call", "slot"]].tolist(), axis=0, return_index=True)[1]
        if len(records)
        else []
    )
    return np.sort(records[firsts], order="time_ns")


def _health_proto(tensor: Any) -> Any:
    return tf.make_tensor_proto([-1.0, -1.0, *(float(tensor[key]) for key in _HEALTH)], tf.float64)


class _Dump:
    def __init__(self, writers: Mapping[str, tf.io.TFRecordWriter]) -> None:
        self._writers = writers
        self._files: dict[tuple[str, str], int] = {}
        self._frames: dict[tuple[int, int], str] = {}

    def write(self, file: str, wall_time: float | None = None, **content: Any) -> None:
        event = DebugEvent(wall_time=wall_time or time.time(), **content)
        self._writers[file].write(event.SerializeToString())

    def _location(self, process: ProcessRecording, node: Node) -> Any:
        """The node's CodeLocation. Writes its source file and stack frame on first use."""
        host = str(process.process.get("host", ""))
        if not (line := process.graphs.source_op(node).python):
            return debug_event_pb2.CodeLocation(host_name=host)
        if (host, line.file) not in self._files:
            self._files[host, line.file] = len(self._files)
            lines = process.sources.get(line.file, "").split("\n")
            self.write(
                "source_files",
                source_file={"host_name": host, "file_path": line.file, "lines": lines},
            )
        if (key := (self._files[host, line.file], line.line)) not in self._frames:
            self._frames[key] = f"frame{len(self._frames)}"
            place = {"file_index": key[0], "line": line.line, "func": line.function}
            self.write(
                "stack_frames",
                stack_frame_with_id={"id": self._frames[key], "file_line_col": place},
            )
        return debug_event_pb2.CodeLocation(host_name=host, stack_frame_ids=[self._frames[key]])

    def _graphs(self, process: ProcessRecording) -> dict[int, str]:
        """Writes the graphs. Returns the id of each node's graph, by the node's id."""
        graphs: dict[str, dict[str, Node]] = {}
        for node in (node for node in process.nodes.values() if node.name and not node.eager):
            graphs.setdefault(node.graph, {})[node.name] = node
        # Debugger V2 splits its keys at underscores, so an id must have none.
        ids = {name: str(uuid.uuid4()) for name in graphs}
        for graph, nodes in graphs.items():
            self.write("graphs", debugged_graph={"graph_id": ids[graph], "graph_name": graph})
            # Debugger V2 rejects control inputs, and needs an op for every other input.
            inputs = {
                name: [
                    each if ":" in each else f"{each}:0" for each in node.inputs if each[:1] != "^"
                ]
                for name, node in nodes.items()
            }
            unseen = {
                each.partition(":")[0] for listed in inputs.values() for each in listed
            } - nodes.keys()
            for name in (*sorted(unseen), *nodes):
                node = nodes.get(name) or Node({"name": name, "op": "Const", "graph": graph})
                op = debug_event_pb2.GraphOpCreation(
                    op_type=node.op,
                    op_name=name,
                    graph_id=ids[graph],
                    input_names=inputs.get(name),
                    output_tensor_ids=range(max(len(node.output_dtypes), 1)),
                    code_location=self._location(process, node),
                )
                self.write("graphs", graph_op_creation=op)
        return {
            number: ids[node.graph]
            for number, node in process.nodes.items()
            if node.name and not node.eager
        }

    def add(self, process: ProcessRecording, tensors: Records) -> None:
        graphs = self._graphs(process)
        for _, of_call in itertools.groupby(tensors, lambda tensor: tensor["call"]):
            first, *_ = outputs = sorted(of_call, key=lambda tensor: int(tensor["slot"]))
            node, when = (
                process.nodes[int(first["node"])],
                (int(first["time_ns"]) + process.clock_offset) / 1e9,
            )
            if node.eager:
                execution = debug_event_pb2.Execution(
                    op_type=node.op,
                    num_outputs=len(outputs),
                    tensor_debug_mode=_FULL_HEALTH,
                    tensor_protos=map(_health_proto, outputs),
                    code_location=self._location(process, node),
                    output_tensor_ids=range(len(outputs)),
                )
                self.write("execution", when, execution=execution)
            for tensor in outputs if int(first["node"]) in graphs else ():
                trace = debug_event_pb2.GraphExecutionTrace(
                    tfdbg_context_id=graphs[int(first["node"])],
                    op_name=node.name,
                    device_name=node.device,
                    output_slot=tensor["slot"],
                    tensor_debug_mode=_FULL_HEALTH,
                    tensor_proto=_health_proto(tensor),
                )
                self.write("graph_execution_traces", when, graph_execution_trace=trace)


@contextlib.contextmanager
def _open_dump(out: Path) -> Iterator[_Dump]:
    if any(out.glob("tfdbg_events.*")):
        raise Error(f"{out} already holds a dump", "remove it, or choose another folder with --out")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            # An absolute path, which TensorFlow cannot take for a URL.
            paths = {name: str(out.absolute() / f"tfdbg_events.tfndbg.{name}") for name in _FILES}
            yield _Dump(
                {name: stack.enter_context(tf.io.TFRecordWriter(paths[name])) for name in paths}
            )
    except (OSError, tf.errors.OpError) as error:
        raise Error(
            f"cannot write in {out}: {error}", "choose another folder with --out"
        ) from error


def export(folder: Folder, out: Path) -> int:
    """Returns how many tensors were left out."""
    left_out = 0
    with _open_dump(out) as dump:
        version = {
            "tensorflow_version": tf.__version__,
            "file_version": "debug.Event:1",
            "tfdbg_run_id": "tfndbg",
        }
        dump.write("metadata", debug_metadata=version)
        for process in folder.parts:
            most = MOST_TENSORS // len(folder.parts)
            dump.add(process, _tensors(process, most))
            left_out += max(len(process.tensors) - most, 0)
    return left_out
