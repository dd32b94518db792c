"""Finds the kernel or the tf.data stage whose error ended the program."""

import re
from typing import Any, NamedTuple

import numpy as np

from tfnative_dbg.findings import examples, saved
from tfnative_dbg.findings.advice import gdb_command
from tfnative_dbg.findings.finding import at_key, at_node, tensors_of
from tfnative_dbg.findings.model import Evidence, Finding, PathHop, Tensor
from tfnative_dbg.findings.nonfinite.births import Birth, Cause, Judge
from tfnative_dbg.recording.contexts import Context, contexts
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.grappler import stage_as_written
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import read_flows

# A long message may be cut on its way to Python.
_COMPARED = 200
# A NaN or an infinity becomes an integer at the end of its type's range, which may then be shifted.
_EXTREME = 2**30
_MEND_FILE = "mend or remove that file"


class Failure(NamedTuple):
    key: Any
    fields: dict[str, str]

    @property
    def depth(self) -> float:
        """An error passes from a kernel through the stages to the kernel that asked them."""
        if "passed_on" in self.fields:
            return 0
        return self.fields["path"].count("::") if "stage" in self.fields else float("inf")


def first_failure(
    part: ProcessRecording, status: int, message: str, since_ns: int
) -> Failure | None:
    """`since_ns` is when the program got the error before this one, which it caught."""
    same = [
        Failure(key, fields)
        for key, fields in part.call_details["failure"]
        if fields["status"] == str(status) and _as_shown(fields["message"])[:_COMPARED] in message
    ]
    deepest = max((each.depth for each in same), default=0)
    origins = sorted((f for f in same if f.depth == deepest), key=lambda f: int(f.key["time_ns"]))
    # An iterator also checks the elements' shapes. A call has no errors of its own.
    if not deepest:
        origins = [
            f for f in origins if has_trait(part.nodes[int(f.key["node"])].op, Trait.GETS_NEXT)
        ]
    if not origins:
        return None
    return next((each for each in origins if each.key["time_ns"] > since_ns), origins[-1])


def _as_shown(message: str) -> str:
    """Up to where the two sides may have spelt a byte that is not UTF-8 differently."""
    return message.partition("\\x")[0]


def _context(part: ProcessRecording) -> Context:
    return next((each for each in contexts(part) if "uncaught_since_ns" in each), Context())


def _stage_node(part: ProcessRecording, failure: Failure) -> Node | None:
    """tf.data rebuilds its stages, so one that reads no file is known only by its op."""
    known = part.nodes.get(int(failure.key["node"]))
    if known and part.graphs.source_op(known).python:
        return known
    stage = stage_as_written(failure.fields["stage"])
    same = [node for node in part.nodes.values() if stage_as_written(node.op) == stage]
    by_line = {str(line): node for node in same if (line := part.graphs.source_op(node).python)}
    return by_line.popitem()[1] if len(by_line) == 1 else None


def _in_stage(part: ProcessRecording, failure: Failure) -> Evidence:
    fields, node = failure.fields, _stage_node(part, failure)
    found: Evidence = at_node(part, node) if node else {}
    # Records that are skipped are not counted.
    is_counted = int(fields["elements"]) >= 0 and not re.search("Skip|Shard", fields["path"])
    element = int(fields["elements"]) if is_counted else None
    return found | {
        "op": stage_as_written(fields["stage"]),
        "example": examples.in_file(None, fields.get("file"), element),
    }


def _is_extreme(tensor: Tensor) -> bool:
    health = tensor["health"]
    sizes = [abs(health[end] or 0) for end in ("min", "max")] if health else [0]
    return "int" in tensor["dtype"] and max(sizes) >= _EXTREME


def _hop(part: ProcessRecording, node: Node, step: int | None, nan: bool) -> PathHop:
    op = part.graphs.source_op(node)
    value: Any = "nan" if nan else "inf"
    return {
        "op": op.op,
        "node": node.name,
        "python": op.python,
        "layer": op.layer,
        "step": step,
        "value": value,
    }


def _origin(birth: Birth | None) -> str:
    if birth and birth.cause is Cause.COMPUTED:
        return f" born in {birth.source_op.op}"
    return " that was fed in" if birth and birth.cause is Cause.FED else ""


def _after_bad_value(
    part: ProcessRecording, folder: Folder, failure: Failure, found: Finding, context: Context
) -> Finding:
    """Says so if a NaN or an infinity was among the kernel's inputs, or was cast to one of them."""
    flow = next(
        (each for each in read_flows(part) if each.start == failure.fields.get("start")), None
    )
    pinned, cast = part.kept(Type.TENSOR), int(failure.fields.get("cast", 0))
    if not flow or (cast and not any(map(_is_extreme, found["inputs"]))):
        return found
    given = pinned[pinned["call"] == (cast or failure.key["call"])]
    node, nan = part.nodes[int(given["node"][0])], bool(given["nan"].any())
    birth = Judge(part, folder.metadata).birth(flow)
    how = "was cast to an integer" if cast else "reached it"
    found["message"] += f", after {'a NaN' if nan else 'an infinity'}{_origin(birth)} {how}"
    nodes = [flow.first.node, node, part.nodes[int(failure.key["node"])]]
    found["path"] = [
        _hop(part, each, found["step"], nan) for each in {id(n): n for n in nodes}.values()
    ]
    row = examples.fed_row(context, nan)
    if cast and row is None:
        inputs = tensors_of(part, given, node)["inputs"]
        row = examples.row_of(context, examples.traced_op(part, node), inputs)
    found = {**found, **examples.in_batch(part, context, row)}
    if birth and birth.cause is Cause.FED:
        found["next"] = "check the data where it is made"
    found["cause"] = birth.cause.value if birth else None
    return found


def _in_kernel(
    part: ProcessRecording, folder: Folder, failure: Failure, found: Finding, context: Context
) -> Finding:
    node_id, call = int(failure.key["node"]), int(failure.key["call"])
    node, pinned = part.nodes[node_id], part.kept(Type.TENSOR)
    where = at_key(part, np.array([failure.key]))
    found = {**found, **where, **tensors_of(part, pinned[pinned["call"] == call], node)}
    if node.eager:
        found = {**found, **examples.on_stack(context, found["python"])}
    file = failure.fields.get("file")
    found["example"] = examples.in_file(found["example"], file, context.get("file_index"))
    found["saved"] = saved.saved_call(part, [call], node_id, found)
    replay = saved.next_step(part, found, folder.metadata)
    found["next"] = replay or gdb_command(folder, node.ran_as, node.name)
    # A kernel that has never succeeded may fail on any file.
    if file and node.calls > node.failed_calls:
        found["next"] = _MEND_FILE
    elif found["example"] and not file:
        found["next"] = "check that example where the data is made"
    found["message"] = f"{found['op']} {found['message']}"
    return _after_bad_value(part, folder, failure, found, context)


def explained(
    folder: Folder, part: ProcessRecording, found: Finding, status: str
) -> Finding | None:
    """`found` is the uncaught error. None if the recording does not say where it began."""
    context, process = _context(part), part.process
    since = context.get("uncaught_since_ns", 0)
    failure = first_failure(part, process["uncaught_status"], process["uncaught_message"], since)
    if not failure:
        return None
    line = found["python"]
    found |= {"message": f"failed with {status}", "error": failure.fields["message"]}
    found = {**found, **examples.in_batch(part, context, context.get("failing_row"))}
    if "stage" not in failure.fields:
        found = _in_kernel(part, folder, failure, found, context)
    else:
        found = {**found, **_in_stage(part, failure)}
        found["message"] = f"{found['op']} {found['message']}"
        found["next"] = _MEND_FILE if found["example"] else "check what this stage is given"
    return found | {"python": found["python"] or line}


def is_told_by(note: Finding, error: Finding) -> bool:
    """Whether the note is about the bad value that led to the error."""
    is_note = (note["kind"], note["severity"]) == ("nonfinite", "note")
    starts = [(hop["op"], hop["python"]) for hop in error["path"][:1] if error["kind"] == "error"]
    return is_note and (note["op"], note["python"]) in starts
