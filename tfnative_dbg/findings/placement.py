"""Requests for a device that TensorFlow did not meet."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tfnative_dbg.findings.blind_spots import some_of
from tfnative_dbg.findings.finding import at_node, finding
from tfnative_dbg.findings.model import Evidence, Finding, Severity
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.recording.node import Node, PythonLine, python_line
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.placements import placed_nodes
from tfnative_dbg.recording.process import ProcessRecording

_PART = re.compile(r"/(job|replica|task):([^/]+)|/?(?:device:)?(\w+)(?::(\d+|\*))?")
_REQUESTED = re.compile(r"(?:explicitly assigned to|device specification|for spec) '?(/[^\s']+)")
# Stands in for an op that the user never wrote.
_NO_OP = "this line"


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
    # tf.data always runs on the host.
    if has_trait(node.op, Trait.IN_PIPELINE):
        return None
    if "resource" in node.input_dtypes:
        return None if node.passes else "it has to run where its variable or resource is"
    if not (source_op.requested or node.eager) or node.passes:
        return None
    if (kind := _spec(requested).get("type")) not in (None, _spec(node.device)["type"]):
        return f"it has no {kind} kernel for {some_of(node.input_dtypes) or 'this use'}"
    return "it is colocated with another op"


def _is_internal(op: str) -> bool:
    traits = Trait.PLUMBING, Trait.HOUSEKEEPING, Trait.IN_PIPELINE
    return any(has_trait(op, trait) for trait in traits)


class _Request(NamedTuple):
    requested: str
    device: str
    reason: str


class _Moved(NamedTuple):
    node: Node
    source_op: SourceOp
    line: PythonLine | None


def _moved(part: ProcessRecording) -> dict[tuple[_Request, str], list[_Moved]]:
    """Grouped by the line that asked, or by the function if its caller asked."""
    devices = _devices(part)
    calls = {(n.graph, n.requested): n.python for n in part.nodes.values() if n.op == "_Arg"}
    found = defaultdict(list)
    for node in placed_nodes(part):
        source_op = part.graphs.source_op(node)
        requested = source_op.requested or node.requested
        if not requested or _meets(node.device, requested):
            continue
        if not (reason := _missing(requested, devices) or _why_moved(node, source_op, requested)):
            continue
        own = source_op.requested or node.eager
        line = source_op.python if own else calls.get((node.graph, requested), source_op.python)
        key = _Request(requested, node.device, reason), str(line) if own else node.graph
        found[key].append(_Moved(node, source_op, line))
    return found


def _fallbacks(part: ProcessRecording) -> Iterator[Finding]:
    if not (groups := _moved(part)):
        return
    # The other eager ops of a line that makes a variable or a data set are its initialisers.
    setup = {
        str(node.python)
        for node in part.nodes.values()
        if node.eager and any(has_trait(node.op, t) for t in (Trait.IS_VARIABLE, Trait.DATASET))
    }

    def is_written(each: _Moved) -> bool:
        """One that only forwards a tensor is far more often TensorFlow's than the user's."""
        is_setup = each.node.eager and str(each.line) in setup
        return not (is_setup or each.node.passes or _is_internal(each.node.op))

    def rank(each: _Moved) -> tuple[bool, bool, int]:
        """Name the first op that computes, and not one that only copies values."""
        op = each.source_op
        return not is_written(each), has_trait(op.op, Trait.MOVES), op.position

    # A line with no op of the user's gets a note only if no other note says the same.
    told = {request for (request, _), group in groups.items() if any(map(is_written, group))}
    for (request, _), group in groups.items():
        named = min(group, key=rank)
        where: Evidence = {"worker": part.name}
        if is_written(named):
            count = sum(each.node.calls + each.node.filtered_calls for each in group)
            where = at_node(part, named.node, named.source_op) | {"count": count}
        elif request in told:
            continue
        told.add(request)
        where |= {"python": named.line, "requested": request.requested}
        message = f"{where.get('op') or _NO_OP} asked for {short_device(request.requested)} "
        message += f"and ran on {short_device(request.device)}: {request.reason}"
        next_step = "name another device, or call tf.config.set_soft_device_placement(False)"
        yield finding("placement", "note", message, next_step, where)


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
        subject = _NO_OP if _is_internal(source_op.op) else source_op.op
        message = f"{subject} cannot be placed on {short_device(requested)}: {reason}"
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
