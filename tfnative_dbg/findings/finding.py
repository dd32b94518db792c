"""A finding, in the shape that the JSON report gives it."""

import math
import shlex
from typing import Any

from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import COUNTS, MOMENTS, Records
from tfnative_dbg.recording.part import Node, Part
from tfnative_dbg.recording.table import Row

Finding = dict[str, Any]


def finding(kind: str, severity: str, message: str, next_step: str) -> Finding:
    unknown = ("op", "ran_as", "node", "device", "function", "step", "worker", "kernel", "python")
    stated = {"kind": kind, "severity": severity, "message": message, "next": next_step}
    return stated | dict.fromkeys(unknown) | {"inputs": [], "outputs": [], "sanitizer": None}


def gdb_command(folder: Folder, op: str = "") -> str:
    """For the recorded script, if the recording has one."""
    script = shlex.join(folder.metadata.get("command", [])[1:]) or "SCRIPT"
    return f"tfndbg gdb --break {op} {script}" if op else f"tfndbg gdb {script}"


def at_call(row: Row, node: Node) -> Finding:
    """The fields that say where a finding is."""
    names = ("op", "ran_as", "node", "device", "function", "step", "worker")
    kernel = {"class": node["class"] or None, "file": node["file"] or None}
    return {name: row[name] or None for name in names} | {"kernel": kernel}


def tensor(name: str, row: Row) -> dict[str, Any]:
    health = {key: row[key] if math.isfinite(row[key]) else None for key in (*COUNTS, *MOMENTS)}
    return {
        "name": name,
        "dtype": row.dtype,
        "shape": list(row.shape),
        "health": None if row.not_inspected else health,
    }


def inputs_of(part: Part, call: Records, node: Node) -> list[dict[str, Any]]:
    """`call` is the pinned tensors of one call."""
    names = dict(enumerate(node.listed("arguments")))
    rows = health_table(part, call[call["is_input"] == 1])
    return [tensor(names.get(row.slot) or str(row.slot), row) for row in rows]


FIELDS = tuple(finding("", "", "", ""))
