"""Makes findings, and their evidence, from a recording's records."""

import math
from typing import cast, get_origin

import numpy as np

from tfnative_dbg.findings.model import Evidence, Finding, Health, Kind, Severity, Tensor
from tfnative_dbg.recording.columns import call_columns, health_table
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.layout import Records, Role
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Row, Table

FIELDS = tuple(Finding.__annotations__)
_HINTS: dict[str, object] = Evidence.__annotations__
_LISTS = {name for name, hint in _HINTS.items() if get_origin(hint) is list}


def finding(
    kind: Kind, severity: Severity, message: str, next_step: str, *evidence: Evidence
) -> Finding:
    """A key that no evidence has is None or an empty list. Later evidence overrides earlier."""
    found = cast(Finding, {name: [] if name in _LISTS else None for name in FIELDS})
    for each in evidence:
        found = {**found, **each}
    return found | {"kind": kind, "severity": severity, "message": message, "next": next_step}


def at_node(part: ProcessRecording, node: Node, source_op: SourceOp | None = None) -> Evidence:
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
        "callers": list(source_op.callers),
        "layer": source_op.layer,
        "gradient_of": source_op.gradient_of,
    }


def at_call(
    part: ProcessRecording, row: Row, node: Node, source_op: SourceOp | None = None
) -> Evidence:
    when: Evidence = {
        "function": row.function,
        "step": row.step or None,
        "iteration": row.iteration,
    }
    return at_node(part, node, source_op) | when


def at_key(part: ProcessRecording, key: Records) -> Evidence:
    """`key` is one record, of any type that identifies a kernel call."""
    return at_call(part, Table(call_columns(part, key))[0], part.nodes[int(key["node"][0])])


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def health(row: Row) -> Health:
    return {
        "count": row["count"],
        "nan": row["nan"],
        "neg_inf": row["neg_inf"],
        "negative": row["negative"],
        "zero": row["zero"],
        "positive": row["positive"],
        "pos_inf": row["pos_inf"],
        "min": _finite(row["min"]),
        "max": _finite(row["max"]),
        "mean": _finite(row["mean"]),
        "variance": _finite(row["variance"]),
    }


def tensor(name: str, row: Row) -> Tensor:
    return {
        "name": name,
        "dtype": row.dtype,
        "shape": list(row.shape),
        "health": None if row.not_inspected else health(row),
        "not_inspected": row.not_inspected,
        "first_bad": None,
    }


def tensors_of(part: ProcessRecording, call: Records, node: Node) -> Evidence:
    """`call` is the tensor records of one call. A variable that it wrote counts as an output."""
    names = dict(enumerate(node.arguments))
    found: Evidence = {"inputs": [], "outputs": []}
    first_bad = {
        (int(key["call"]), int(fields["role"]), int(fields["slot"])): int(fields["index"])
        for key, fields in part.call_details["first_bad"]
    }
    for role, row in zip(call["role"], health_table(part, call), strict=True):
        name = (role != Role.OUTPUT and names.get(row.slot)) or str(row.slot)
        described = tensor(name, row)
        if (flat := first_bad.get((row.call, role, row.slot))) is not None and all(row.shape):
            described["first_bad"] = [*map(int, np.unravel_index(flat, row.shape))]
        found["inputs" if role == Role.INPUT else "outputs"].append(described)
    return found
