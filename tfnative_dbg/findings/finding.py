"""A finding, in the shape that the JSON report gives it."""

import math
import shlex
from collections.abc import Mapping
from typing import Any

from tfnative_dbg.recording.columns import call_columns, health_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.layout import COUNTS, MOMENTS, Records, Role
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Row, Table

Finding = dict[str, Any]

_UNKNOWN = (
    *("op", "ran_as", "node", "device", "function", "step", "worker", "kernel", "python"),
    *("sanitizer", "iteration", "gradient_of", "requested", "cause", "count", "kernels_to_nan"),
    *("attributes", "saved", "signal", "collective", "stacks_not_read", "fuzz"),
)
_LISTS = ("inputs", "outputs", "path", "stack", "pending", "threads", "timeline", "logs", "peers")


def finding(kind: str, severity: str, message: str, next_step: str) -> Finding:
    stated = {"kind": kind, "severity": severity, "message": message, "next": next_step}
    return stated | dict.fromkeys(_UNKNOWN) | {name: [] for name in _LISTS}


def command_for(metadata: Mapping[str, Any], *words: str) -> str | None:
    """A command of ours on the recorded script, if the recording has one."""
    script = metadata.get("command", [])[1:]
    return shlex.join(["tfndbg", *words, *script]) if script else None


def gdb_command(folder: Folder, op: str = "") -> str:
    words = ["gdb", "--break", op] if op else ["gdb"]
    return command_for(folder.metadata, *words) or f"tfndbg {' '.join(words)} SCRIPT"


def at_node(part: ProcessRecording, node: Node, source_op: SourceOp | None = None) -> Finding:
    """The fields that say where a finding is."""
    source_op = source_op or part.graphs.source_op(node)
    return {
        "op": source_op.op or None,
        "ran_as": node.ran_as or None,
        "node": node.name or None,
        "device": node.device or None,
        "worker": part.name,
        "kernel": {"class": node.kernel_class or None, "file": node.file or None},
        "attributes": node.attributes,
        "python": source_op.python,
        "gradient_of": source_op.gradient_of,
    }


def at_call(
    part: ProcessRecording, row: Row, node: Node, source_op: SourceOp | None = None
) -> Finding:
    when = {"function": row.function, "step": row.step or None, "iteration": row.iteration}
    return at_node(part, node, source_op) | when


def at_key(part: ProcessRecording, key: Records) -> Finding:
    """For one record of any type that names a kernel call."""
    return at_call(part, Table(call_columns(part, key))[0], part.nodes[int(key["node"][0])])


def tensor(name: str, row: Row) -> dict[str, Any]:
    health = {key: row[key] if math.isfinite(row[key]) else None for key in (*COUNTS, *MOMENTS)}
    return {
        "name": name,
        "dtype": row.dtype,
        "shape": list(row.shape),
        "health": None if row.not_inspected else health,
        "not_inspected": row.not_inspected,
    }


def tensors_of(part: ProcessRecording, call: Records, node: Node) -> Finding:
    """`call` is the pinned tensors of one call. A written variable is among the outputs."""
    names = dict(enumerate(node.arguments))
    found: Finding = {"inputs": [], "outputs": []}
    for role, row in zip(call["role"], health_table(part, call), strict=True):
        name = (role != Role.OUTPUT and names.get(row.slot)) or str(row.slot)
        found["inputs" if role == Role.INPUT else "outputs"].append(tensor(name, row))
    return found


FIELDS = tuple(finding("", "", "", ""))
