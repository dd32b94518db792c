"""Explains a fatal signal: which kernel was running, or what the process did if none was."""

import contextlib
import re
import signal
from typing import Any

from tfnative_dbg.environment import user_code
from tfnative_dbg.findings import saved
from tfnative_dbg.findings.context import lead_up, pending
from tfnative_dbg.findings.crash.native_stack import demangled, native_stack
from tfnative_dbg.findings.finding import at_key, finding, gdb_command, tensors_of
from tfnative_dbg.findings.model import Evidence, Finding, LogMessage
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import PythonLine, line_in, python_line
from tfnative_dbg.recording.ops import asked_op
from tfnative_dbg.recording.process import ProcessRecording

_PYTHON_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_LONGEST_REASON = 300
_REWRITES = re.compile(r"grappler::|OptimizationPass|RewritePass|EagerOpRewrite|Placer::")


def interrupted_call(part: ProcessRecording) -> Evidence:
    """The fields of the kernel call in which the process was ended, if it was in one."""
    if not len(call := part.kept(Type.INTERRUPTED)[-1:]):
        return {}
    pinned, number, node_id = part.kept(Type.TENSOR), int(call["call"][0]), int(call["node"][0])
    found = at_key(part, call) | tensors_of(
        part, pinned[pinned["call"] == number], part.nodes[node_id]
    )
    return found | {"saved": saved.saved_call(part, [number], node_id, found)}


def _line_on_stack(part: ProcessRecording) -> PythonLine | None:
    with contextlib.suppress(OSError, ValueError):
        text = (part.folder / "python-stack.txt").read_bytes().decode("unicode_escape")
        for file, line, function in _PYTHON_FRAME.findall(text):
            if user_code.is_users(file):
                return python_line(*user_code.line_at(file, int(line), function))
    return None


def _why(record: Any, fields: dict[str, str], logs: list[LogMessage]) -> str:
    if fatal := [log["message"].strip() for log in logs if log["severity"] == "FATAL"]:
        return f": {fatal[-1].splitlines()[0][:_LONGEST_REASON]}" if fatal[-1] else ""
    if record["signal"] == signal.SIGABRT and "exception" in fields:
        return f": uncaught {demangled(fields['exception'])}"
    has_address = record["signal"] in (signal.SIGSEGV, signal.SIGBUS) and record["code"] > 0
    return f", at address {int(record['address']):#x}" if has_address else ""


def _constructor(part: ProcessRecording, key: Records, fields: dict[str, str]) -> Evidence:
    where: Evidence = {"node": fields["constructing"], "ran_as": fields["op"]}
    function = part.functions.get(int(key["function"][0]))
    graphs = [name for name in part.graphs.names() if function_name(name) == function]
    if source_op := next(
        filter(None, (part.graphs.named(g, fields["constructing"]) for g in graphs[::-1])), None
    ):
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
    if "constructing" in fields:
        found |= _constructor(part, key, fields)
        return f"outside any kernel, in the constructor of {found['op']}"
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


def _describe(folder: Folder, part: ProcessRecording) -> Finding:
    record, fields = part.crashes[0]
    key = record.reshape(1)
    addresses = [address for address in record["stack"].tolist() if address]
    others = [call for call in in_flight(part) if call["call"] != record["call"]]
    found = lead_up(part) | {"worker": part.name}
    found |= {"signal": int(record["signal"]), "stack": native_stack(part.folder, addresses)}
    found["pending"] = pending(part, others, int(record["time_ns"]))
    if record["node"] and "constructing" not in fields:
        found |= interrupted_call(part) or at_key(part, key)
        place = f"in {found['op']}"
        # A shard's lambda often has Compute in its name too, so test for the device's frame.
        stack = " ".join(frame["function"] or "" for frame in found["stack"])
        if "WorkerLoop" in stack and not re.search(r"Device::Compute|Executor", stack):
            place += ", in a shard on a pool thread"
    else:
        place = _outside_kernels(part, key, fields, found)
    message = f"{signal.Signals(int(record['signal'])).name} {place}"
    message += _why(record, fields, found["logs"])
    next_step = saved.next_step(part, found, folder.metadata) or gdb_command(folder)
    return finding("crash", "error", message, next_step, found)


def find(folder: Folder) -> list[Finding]:
    # A handler that was there before ours may have dealt with the signal.
    crashed = [part for part in folder.parts if part.crashes and not part.process.get("closed")]
    crashed.sort(key=lambda part: int(part.crashes[0][0]["time_ns"]) + part.clock_offset)
    return [_describe(folder, part) for part in crashed]
