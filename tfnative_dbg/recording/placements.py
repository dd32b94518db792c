"""Where each node ran, and what was copied between devices."""

from collections.abc import Iterator

import numpy as np

from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node, line_in
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table, objects

_COLUMNS = (
    *("node", "op", "ran_as", "requested", "device", "calls", "total_ns", "python"),
    *("function", "copied_from", "bytes", "worker"),
)
_NUMBERS = ("calls", "total_ns", "bytes")


def is_plumbing(node: Node) -> bool:
    return has_trait(node.ran_as, Trait.PLUMBING)


def placed_calls(part: ProcessRecording) -> Iterator[Records]:
    """In batches, and without ops such as _Arg and _Send that TensorFlow adds to move values."""
    plumbing = [number for number, node in part.nodes.items() if is_plumbing(node)]
    return (batch[~np.isin(batch["node"], plumbing)] for batch in part.ring.batches(Type.CALL))


def placed_nodes(part: ProcessRecording) -> list[Node]:
    nodes = (node for node in part.nodes.values() if node.calls or node.filtered_calls)
    return [node for node in nodes if not is_plumbing(node)]


def _rows(part: ProcessRecording) -> Iterator[dict[str, object]]:
    for node in placed_nodes(part):
        source_op = part.graphs.source_op(node)
        yield {
            "node": node.name,
            "op": source_op.op,
            "ran_as": node.ran_as,
            "requested": source_op.requested or node.requested or None,
            "device": node.device,
            "calls": node.calls + node.filtered_calls,
            "total_ns": node.total_ns,
            "python": source_op.python,
            "function": function_name(node.graph) or None,
        }
    for record, fields in part.copies:
        node = part.nodes[int(record["node"])]
        # A copy in a graph is named after the tensor sent, and an eager one after the consuming op.
        name = node.name if node.eager else "".join(node.inputs[:1])
        sent = part.graphs.named(node.graph, producer(name))
        yield {
            "node": name or None,
            "op": "copy",
            "device": fields.get("to"),
            "calls": record["calls"],
            "python": sent.python if sent else node.python or line_in(fields),
            "function": function_name(node.graph) or None,
            "copied_from": fields.get("from"),
            "bytes": record["bytes"],
        }


def placement_table(parts: list[ProcessRecording]) -> Table:
    rows = [row | {"worker": part.name} for part in parts for row in _rows(part)]
    return Table(
        {
            name: np.array([row.get(name, 0) for row in rows], np.int64)
            if name in _NUMBERS
            else objects([row.get(name) for row in rows])
            for name in _COLUMNS
        }
    )
