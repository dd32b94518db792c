"""The parts of a finding that say what a process was doing as it failed."""

import re
import signal
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath

from tfnative_dbg.environment.user_code import is_users
from tfnative_dbg.findings.crash import next_step
from tfnative_dbg.findings.crash.native_stack import is_own
from tfnative_dbg.findings.crash.sanitizer import folded
from tfnative_dbg.findings.model import Finding, FinishedCall, PendingCall, StackFrame
from tfnative_dbg.report.text import counted, place

_SHOWN = 6
_SHOWN_FRAMES = 10
# Of those, how many may go to a library that TensorFlow called, such as oneDNN.
_SHOWN_FOREIGN = 5
_LONGEST = 160
# Frames that say how a process dies or a thread waits, or that only pass a call on.
_UNINFORMATIVE = re.compile(
    r"^(\W*|_*(GI_+)?(raise|gsignal|abort|syscall|clone3?|start(_thread)?))$"
    r"|^_*(GI_+)?(pthread_|futex|cxa_|libc_start)"
    r"|^(std|absl|nsync|pybind11|__gnu_cxx|__cxxabiv1|tfndbg)::|^(Absl|_?Py|nsync_)|LogMessage|^lambda$"
    r"|^(tfndbg_tsan_|__tsan_|_+interceptor_)"
    r"|Eager(Kernel|Local)?Execut|^(ExecuteNode|CustomDeviceOpHandler|data::DatasetBaseIterator)::"
)
# The libraries and functions that lie between a call of abort(), or a failed CHECK, and its signal.
_ABORTING = re.compile(
    r"/lib(c|clang_rt|pthread|stdc\+\+|gcc_s)[.-][^/]* "
    r"|absl::\S*log_internal|LogMessage| Absl|_terminate| tfndbg::"
)
_Row = tuple[str, str]


def _labelled(label: str, texts: Sequence[str]) -> list[_Row]:
    return [("" if index else label, text) for index, text in enumerate(texts)]


def _faulting_frames(finding: Finding) -> list[int]:
    """The frame that faulted, and the first outside the C runtime, as indexes into the stack."""
    places = (f"{frame.get('library')} {frame['function']}" for frame in finding["stack"])
    first = next((index for index, text in enumerate(places) if not _ABORTING.search(text)), 0)
    return [first] if finding["signal"] == signal.SIGABRT else [0, first]


def _informs(frame: StackFrame) -> bool:
    return not _UNINFORMATIVE.search(folded(frame["function"] or ""))


def _frame_lines(frames: Sequence[StackFrame], always: Collection[int] = ()) -> list[str]:
    """The innermost C++ frames, and the user's Python frames or else the innermost Python one."""
    python = [frame for frame in frames if frame.get("python")]
    shown = [frame for frame in python if is_users(frame["file"] or "")] or python[:1]
    lines, room = [], _SHOWN_FRAMES
    own = next((i for i, frame in enumerate(frames) if is_own(frame) and _informs(frame)), 0)
    for index, frame in enumerate(frames):
        where = f"{place(frame)}  " if frame["file"] and frame["line"] else ""
        if frame["file"] and not frame["line"] and index == own:
            where = f"{frame['file']}  "
        if frame.get("python"):
            if frame in shown:
                lines.append(f"{where}{frame['function']}")
            continue
        library = PurePath(frame.get("library") or "").name
        offset = f"{frame.get('offset') or 0:#x}"
        address = f"{library}+{offset}" if library else f"{offset}, in no library"
        if frame["function"] is None:
            name = "?" if library.startswith("lib") and index not in always else address
        else:
            name = folded(frame["function"])
        informative = not _UNINFORMATIVE.search(name)
        if index in always and not informative:
            # A shape function, for one, is a lambda that was inlined into std::function's code.
            lines.append(f"{where}{name}" if where else f"{name}  {address}")
        elif informative and index < own and len(lines) >= _SHOWN_FOREIGN:
            if lines[-1] != "...":
                lines.append("...")
        elif room and informative and f"{where}{name}" not in lines[-1:]:
            lines.append(f"{where}{name[-_LONGEST:]}")
            room = 0 if name == "ThreadPoolDevice::Compute" else room - 1
    return lines


def _kernel(each: PendingCall | FinishedCall) -> str:
    return " ".join(dict.fromkeys([each["op"] or "", each["node"] or ""]))


def _pending(each: PendingCall) -> str:
    what = _kernel(each) if each["op"] else f"call {each['step']} of {each['function']}"
    how = [f"{each['seconds']:.1f} s"] if each["seconds"] is not None else []
    if each["async"]:
        how.append("async")
    if each["python"]:
        how.append(place(each["python"]))
    return ", ".join([what, *how])


def _finished(each: FinishedCall) -> str:
    said = [_kernel(each), f"{each['duration_ns'] / 1e6:.2f} ms"]
    if each["status"] != "OK":
        said.append(each["status"])
    return ", ".join(said + ([place(each["python"])] if each["python"] else []))


def _threads(finding: Finding) -> Iterator[_Row]:
    for entry in finding["threads"]:
        ids = entry["threads"]
        if entry["idle"]:
            yield "idle", counted(len(ids), "thread")
        else:
            label = f"thread {ids[0]}" if len(ids) == 1 else f"{len(ids)} threads"
            yield from _labelled(label, _frame_lines(entry["frames"]))
    if finding["stacks_not_read"]:
        yield "stacks", f"not read: {finding['stacks_not_read']}"


def _edit(finding: Finding) -> list[_Row]:
    line = next_step.line_to_edit(finding)
    return (
        [("edit", f"{place(line)}; the next command builds your edit and tries it")] if line else []
    )


def failure_facts(finding: Finding) -> list[_Row]:
    facts = []
    if (finding["kind"] == "crash" or finding["fuzz"]) and finding["attributes"]:
        facts.append(("attrs", ", ".join(f"{k}={v}" for k, v in finding["attributes"].items())))
    if finding["saved"] and finding["saved"]["missing"]:
        missing = (f"{each['name']} ({each['reason']})" for each in finding["saved"]["missing"])
        facts.append(("not saved", ", ".join(missing)))
    # Once an error is traced to its kernel, what ran before it adds nothing.
    if finding["error"]:
        return facts
    pending = [*map(_pending, finding["pending"][: 2 * _SHOWN])]
    if more := len(finding["pending"]) - len(pending):
        pending.append(f"and {more} more")
    logs = [
        f"{log['severity']} {PurePath(log['file']).name}:{log['line']} "
        f"{log['message'].strip()[:_LONGEST]}"
        for log in finding["logs"][-_SHOWN:]
    ]
    return [
        *facts,
        *_labelled("stack", _frame_lines(finding["stack"], _faulting_frames(finding))),
        *_labelled("pending", pending),
        *_threads(finding),
        *_labelled("before", [*dict.fromkeys(map(_finished, finding["timeline"][-_SHOWN:]))]),
        *_labelled("logs", logs),
        *_edit(finding),
    ]
