"""Each thread's Python and C++ frames as one stack. Threads with the same stack are one entry."""

import logging
import re

from pystack.engine import NativeReportingMode, get_process_threads
from pystack.types import NativeFrame, PyThread, frame_type

from tfnative_dbg.findings.model import StackFrame, ThreadGroup

_AT_WORK = re.compile(r"::Compute(Async)?\(|::GetNext|::ProcessInline|Eigen::.*[Ee]val")
_MOST_FRAMES = 150


def _merged(thread: PyThread) -> list[StackFrame]:
    """The innermost frame is first."""
    python = list(thread.frames)
    frames: list[tuple[str, str | None, int | None, bool]] = []

    def take_python(all_left: bool) -> None:
        # One native frame of the interpreter runs Python's frames up to the next entry.
        while python:
            code = python.pop(0).code
            frames.append((code.scope, code.filename, code.location.lineno, True))
            if not all_left and python and python[0].is_entry:
                return

    for native in thread.native_frames:
        kind = frame_type(native, thread.python_version)
        if kind == NativeFrame.FrameType.EVAL:
            take_python(False)
        elif (
            kind == NativeFrame.FrameType.OTHER
            and "python" not in native.library.rpartition("/")[2]
        ):
            known = native.linenumber > 0
            frames.append(
                (native.symbol, native.path if known else None, native.linenumber or None, False)
            )
    take_python(True)
    return [
        {"function": function, "file": file, "line": line, "python": is_python}
        for function, file, line, is_python in frames[::-1][:_MOST_FRAMES]
    ]


def threads_of(pid: int, only_python_threads: bool) -> list[ThreadGroup]:
    logging.getLogger("pystack").setLevel(logging.CRITICAL)
    folded: dict[str, ThreadGroup] = {}
    mode = NativeReportingMode.PYTHON if only_python_threads else NativeReportingMode.ALL
    for thread in get_process_threads(pid, native_mode=mode):
        frames = _merged(thread)
        idle = not any(
            frame["python"] or _AT_WORK.search(frame["function"] or "") for frame in frames
        )
        entry: ThreadGroup = {"threads": [], "idle": idle, "frames": [] if idle else frames}
        folded.setdefault(repr(entry), entry)["threads"].append(thread.tid)
    return sorted(folded.values(), key=lambda entry: (entry["idle"], min(entry["threads"])))
