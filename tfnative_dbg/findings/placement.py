"""Requests for a device that TensorFlow did not meet."""

import re
from collections.abc import Iterator
from typing import Any

from tfnative_dbg.findings.blind_spots import some_of
from tfnative_dbg.findings.finding import at_node, finding
from tfnative_dbg.findings.model import Finding, Severity
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.recording.node import Node, python_line
from tfnative_dbg.recording.placements import placed_nodes
from tfnative_dbg.recording.process import ProcessRecording

_PART = re.compile(r"/(job|replica|task):([^/]+)|/?(?:device:)?(\w+)(?::(\d+|\*))?")
_REQUESTED = re.compile(r"(?:explicitly assigned to|device specification|for spec) '?(/[^\s']+)")


def _spec(device: str) -> dict[str, str]:
    spec: dict[str, str] = {}
    for key, value, kind, index in _PART.findall(device):
        spec |= {key: value} if key else {"type": kind.upper(), "index": index}
    return {key: value for key, value in spec.items() if value not in ("", "*")}


def _meets(device: str, requested: str) -> bool:
    return _spec(requested).items() <= _spec(device).items()


def _devices(part: ProcessRecording) -> list[str]:
    listed = {device for devices in part.details("devices") for device in devices}
    return sorted(listed | {node.device for node in part.nodes.values() if node.is_listed})


def _missing(requested: str, devices: list[str]) -> str | None:
    if any(_meets(device, requested) for device in devices):
        return None
    return f"there is no such device, only {some_of(map(short_device, devices))}"


def _why_moved(node: Node, source_op: SourceOp, requested: str) -> str | None:
    """For a device that exists. None if the move is routine and not worth a note."""
    if "resource" in node.input_dtypes:
        return None if node.passes else "it has to run where its variable or resource is"
    if not (source_op.requested or node.eager) or node.passes:
        return None
    if (kind := _spec(requested).get("type")) not in (None, _spec(node.device)["type"]):
        return f"it has no {kind} kernel for {some_of(node.input_dtypes) or 'this use'}"
    return "it is colocated with another op"


def _fallbacks(part: ProcessRecording) -> Iterator[Finding]:
    devices = _devices(part)
    calls = {(n.graph, n.requested): n.python for n in part.nodes.values() if n.op == "_Arg"}
    found: dict[tuple[Any, ...], Finding] = {}
    # Name an op that computes, if there is one, and not one that only forwards a tensor.
    for node in sorted(placed_nodes(part), key=lambda node: node.passes):
        source_op = part.graphs.source_op(node)
        requested = source_op.requested or node.requested
        if not requested or _meets(node.device, requested):
            continue
        if not (reason := _missing(requested, devices) or _why_moved(node, source_op, requested)):
            continue
        own = source_op.requested or node.eager
        line = source_op.python if own else calls.get((node.graph, requested), source_op.python)
        key = requested, node.device, reason, str(line) if own else node.graph
        if key not in found:
            message = f"{source_op.op} asked for {short_device(requested)} "
            message += f"and ran on {short_device(node.device)}"
            next_step = "name another device, or call tf.config.set_soft_device_placement(False)"
            where = at_node(part, node, source_op) | {"python": line, "requested": requested}
            found[key] = finding("placement", "note", f"{message}: {reason}", next_step, where)
        found[key]["count"] = (found[key]["count"] or 0) + node.calls + node.filtered_calls
    yield from found.values()


def _errors(part: ProcessRecording) -> Iterator[Finding]:
    uncaught = part.process.get("uncaught_message", "")
    seen = set()
    for error in part.details("unplaced"):
        source_op = SourceOp(
            error.get("op") or "an op", python=(line := error.get("line")) and python_line(*line)
        )
        if "node" in error:
            source_op = part.graphs.named(error["graph"], error["node"]) or source_op
        asked = _REQUESTED.search(error["message"])
        requested = source_op.requested or (asked[1] if asked else "")
        said = error["message"].strip().partition("\n")[0]
        reason = _missing(requested, _devices(part)) or said
        message = f"{source_op.op} cannot be placed on {short_device(requested)}: {reason}"
        if (key := (message, str(source_op.python))) not in seen:
            seen.add(key)
            # If the program caught the error, it is only a note.
            severity: Severity = "error" if said[:80] in uncaught else "note"
            next_step = "name another device, or call tf.config.set_soft_device_placement(True)"
            yield finding("placement", severity, message, next_step) | {
                "op": source_op.op,
                "node": error.get("node"),
                "worker": part.name,
                "python": source_op.python,
                "requested": requested or None,
            }


def find(folder: Folder) -> list[Finding]:
    return [found for part in folder.parts for found in (*_errors(part), *_fallbacks(part))]
