"""Explains a fatal signal: which kernel was running, or what the process did if none was."""

import contextlib
import linecache
import os
import re
import signal
from typing import Any

import numpy as np

from tfnative_dbg.environment import user_code
from tfnative_dbg.environment.functions import demangled
from tfnative_dbg.findings import saved
from tfnative_dbg.findings.context import lead_up, pending
from tfnative_dbg.findings.crash import heap, next_step
from tfnative_dbg.findings.crash.guard import Violation
from tfnative_dbg.findings.crash.native_stack import has_own_line, native_stack
from tfnative_dbg.findings.finding import at_key, finding, tensors_of
from tfnative_dbg.findings.model import Evidence, Finding, LogMessage
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node, PythonLine, line_in, python_line
from tfnative_dbg.recording.ops import asked_op
from tfnative_dbg.recording.process import ProcessRecording

_PYTHON_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_LONGEST_REASON, _LONGEST_TEXT = 300, 200
# What TensorFlow runs before a node's kernel, by the crash record's field that names the node.
_SETUP = {"constructing": "constructor", "inferring_shape": "shape function"}
_REWRITES = re.compile(r"grappler::|OptimizationPass|RewritePass|EagerOpRewrite|Placer::")


def interrupted_call(part: ProcessRecording) -> Evidence:
    """The fields of the kernel call in which the process was ended, if it was in one."""
    calls = part.kept(Type.INTERRUPTED)
    call = calls[~np.isin(calls["time_ns"], part.kept(Type.SURVIVED)["time_ns"])][-1:]
    if not len(call):
        return {}
    tensors, number, node_id = part.kept(Type.TENSOR), int(call["call"][0]), int(call["node"][0])
    tensors = tensors[tensors["call"] == number]
    # A signal handler and a sanitizer may each have stored the inputs.
    latest = {key: index for index, key in enumerate(tensors[["role", "slot"]].tolist())}
    tensors = tensors[list(latest.values())]
    found = at_key(part, call) | tensors_of(part, tensors, part.nodes[node_id])
    return found | {"saved": saved.saved_call(part, [number], node_id, found)}


def _text_as_it_ran(part: ProcessRecording, file: str, line: int) -> str:
    """Empty if the recording has no copy of the file, and the file may have changed since."""
    lines = []
    if (source := part.sources.get(file)) is not None:
        lines = source.split("\n")
    elif os.path.isfile(file) and os.stat(file).st_ctime_ns < part.started_ns:
        lines = linecache.updatecache(file)
    return lines[line - 1].strip()[:_LONGEST_TEXT] if 0 < line <= len(lines) else ""


def _line_on_stack(part: ProcessRecording) -> PythonLine | None:
    with contextlib.suppress(OSError, ValueError):
        text = (part.folder / "python-stack.txt").read_bytes().decode("unicode_escape")
        for file, line, function in _PYTHON_FRAME.findall(text):
            if user_code.is_users(file):
                return python_line(
                    file, int(line), function, _text_as_it_ran(part, file, int(line))
                )
    return None


def _why(record: Any, fields: dict[str, str], logs: list[LogMessage]) -> str:
    if fatal := [log["message"].strip() for log in logs if log["severity"] == "FATAL"]:
        return f": {fatal[-1].splitlines()[0][:_LONGEST_REASON]}" if fatal[-1] else ""
    if record["signal"] == signal.SIGABRT and "exception" in fields:
        return f": uncaught {demangled(fields['exception'])}"
    if said := fields.get("abort_message", "").strip():
        return f": {said.splitlines()[0][:_LONGEST_REASON]}"
    has_address = record["signal"] in (signal.SIGSEGV, signal.SIGBUS) and record["code"] > 0
    return f", at address {int(record['address']):#x}" if has_address else ""


def _node_in_setup(
    part: ProcessRecording, key: Records, fields: dict[str, str], name: str
) -> Evidence:
    attributes = dict(sorted(Node(fields).attributes.items()))
    where: Evidence = {"node": name, "ran_as": fields["op"], "attributes": attributes}
    function = part.functions.get(int(key["function"][0]))
    graphs = [name for name in part.graphs.names() if function_name(name) == function]
    if source_op := next(filter(None, (part.graphs.named(g, name) for g in graphs[::-1])), None):
        where |= {"op": source_op.op, "python": source_op.python}
    return where


def _outside_kernels(
    part: ProcessRecording, key: Records, fields: dict[str, str], found: Evidence
) -> str:
    """Adds what is known of the location to `found`, and returns it as a phrase."""
    found |= {"op": asked_op(fields.get("op", "")) or None, "python": line_in(fields)}
    found |= {
        "function": part.functions.get(int(key["function"][0])),
        "step": int(key["step"][0]) or None,
    }
    if field := next((field for field in _SETUP if field in fields), None):
        found |= _node_in_setup(part, key, fields, fields[field])
        found["python"] = found["python"] or _line_on_stack(part)
        return f"outside any kernel, in the {_SETUP[field]} of {found['op']}"
    stack = " ".join(frame["function"] or "" for frame in found["stack"])
    during = f", before {found['op']} ran" if found["op"] else ""
    if _REWRITES.search(stack):
        return f"outside any kernel, in a graph rewrite{during}"
    python_thread = (part.folder / "python-stack.txt").exists()
    found["python"] = found["python"] or _line_on_stack(part)
    kernels = [each for each in found["pending"] if each["op"]]
    if python_thread or found["python"] or not kernels:
        return "outside any kernel" + (f", in the call of {found['op']}" if found["op"] else "")
    # A kernel may have started a thread of its own.
    names = ", ".join(dict.fromkeys(each["op"] or "" for each in kernels))
    if len(kernels) == 1:
        [only] = kernels
        found |= {"op": only["op"], "node": only["node"], "python": only["python"]}
        found |= {"function": only["function"], "step": only["step"]}
    return f"on a thread that serves no known kernel; the candidates are {names}"


def _unblamed(found: Evidence) -> Evidence:
    """Without the op and the line, which only came across what other code had done."""
    kept: Evidence = {"worker": found["worker"], "signal": found["signal"], "stack": found["stack"]}
    return kept | {"timeline": found["timeline"], "logs": found["logs"]}


def _of_guard(
    folder: Folder, part: ProcessRecording, violation: Violation, place: str, found: Evidence
) -> Finding:
    inputs = [each["name"] for each in found.get("inputs", [])]
    if violation.late:
        found, place = _unblamed(found), "by earlier code"
    else:
        found["timeline"] = []
    # The stack of such an abort only leads to the guard's check.
    if found["signal"] == signal.SIGABRT and (violation.role or violation.late):
        found["stack"] = []
    frames = [*filter(has_own_line, found["stack"])]
    found["sanitizer"] = violation.report(inputs, frames)
    if violation.needs_earlier_calls:
        found["saved"] = None
    message = f"{violation.headline(inputs)}, {place}"
    return finding("sanitizer", "error", message, next_step.choose(folder, part, found), found)


def _describe(folder: Folder, part: ProcessRecording) -> Finding:
    # An earlier one was survived by a handler that did not return, or came just before this one.
    record, fields = part.crashes[-1]
    key = record.reshape(1)
    addresses = [address for address in record["stack"].tolist() if address]
    others = [call for call in in_flight(part) if call["call"] != record["call"]]
    found = lead_up(part) | {"worker": part.name}
    found |= {"signal": int(record["signal"]), "stack": native_stack(part.folder, addresses)}
    found["pending"] = pending(part, others, int(record["time_ns"]))
    if record["node"] and not _SETUP.keys() & fields:
        found |= interrupted_call(part) or at_key(part, key)
        place = f"in {found['op']}"
        # A shard's lambda often has Compute in its name too, so test for the device's frame.
        stack = " ".join(frame["function"] or "" for frame in found["stack"])
        if "WorkerLoop" in stack and not re.search(r"Device::Compute|Executor", stack):
            place += ", in a shard on a pool thread"
    else:
        place = _outside_kernels(part, key, fields, found)
    if "guard" in fields:
        return _of_guard(folder, part, Violation.parse(fields["guard"]), place, found)
    name = signal.Signals(int(record["signal"])).name
    abort_message = " ".join(fields.get("abort_message", "").split())
    if "stack_overflow" not in fields and heap.was_damaged(found["stack"], abort_message):
        said = (
            f"glibc's message is: {abort_message}"
            if abort_message
            else f"{name} in glibc's allocator"
        )
        step = next_step.after_heap_damage(folder, found.get("op"))
        return finding("crash", "error", f"{heap.DAMAGED}; {said}", step, _unblamed(found))
    message = f"{name} {place}{_why(record, fields, found['logs'])}"
    return finding("crash", "error", message, next_step.choose(folder, part, found), found)


def find(folder: Folder) -> list[Finding]:
    # A process that went on to end its watch has survived, whatever its records say.
    crashed = [part for part in folder.parts if part.crashes and not part.process.get("closed")]
    crashed.sort(key=lambda part: int(part.crashes[-1][0]["time_ns"]) + part.clock_offset)
    return [_describe(folder, part) for part in crashed]
