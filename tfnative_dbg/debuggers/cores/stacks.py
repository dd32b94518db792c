"""The native and Python stacks in a core, which pystack unwinds."""

import contextlib
import linecache
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pystack.engine import NativeReportingMode, get_process_threads_for_core
from pystack.errors import PystackError
from pystack.types import PyThread

from tfnative_dbg.debuggers.cores.core_file import CoreFile
from tfnative_dbg.environment.user_code import is_users
from tfnative_dbg.findings.crash.native_stack import native_stack
from tfnative_dbg.findings.model import StackFrame
from tfnative_dbg.recording.node import PythonLine, python_line

_MOST_FRAMES = 256
_CALLS_TENSORFLOW = re.compile(r"TFE_(Py_(FastPath)?)?Execute|TF_SessionRun")


def unwound(core: CoreFile) -> list[PyThread]:
    """Empty if they cannot be read, as when the job's Python is not on this machine."""
    logging.getLogger("pystack").setLevel(logging.CRITICAL)
    with contextlib.suppress(PystackError, OSError, RuntimeError, ValueError):
        program = core.mappings[0].path
        return [*get_process_threads_for_core(core.path, program, None, NativeReportingMode.ALL)]
    return []


def first_stack(core: CoreFile, threads: Sequence[PyThread], folder: Path) -> list[StackFrame]:
    """That of the thread that got the signal. The names are found as for any other crash."""
    first = core.threads[0]
    frames = next((each.native_frames for each in threads if each.tid == first.id), [])
    # pystack has the outermost first, repeats an address for each inlined call, and has already
    # stepped back from each return address.
    callers = [frame.address + 1 for frame in frames[::-1]][1:_MOST_FRAMES]
    addresses = [first.instruction]
    for address in callers:
        if address not in (addresses[-1], first.instruction + 1):
            addresses.append(address)
    inodes = {m.path: os.stat(m.path).st_ino for m in core.mappings if os.path.exists(m.path)}
    lines = [
        f"{start:x}-{end:x} - {offset:x} - {inodes.get(path, 0)} {path}"
        for start, end, offset, path in core.mappings
    ]
    (folder / "maps.txt").write_bytes(os.fsencode("\n".join(lines)))
    return native_stack(folder, addresses)


def _calls_tensorflow(thread: PyThread) -> bool:
    return any(_CALLS_TENSORFLOW.search(frame.symbol) for frame in thread.native_frames)


def users_line(core: CoreFile, threads: Sequence[PyThread], thread_id: int) -> PythonLine | None:
    """On that thread or, if it is a pool's, on the only one that waits for TensorFlow."""
    in_python = [each for each in threads if each.frame]
    chosen = [each for each in in_python if each.tid == thread_id]
    if len(chosen := chosen or [*filter(_calls_tensorflow, in_python)]) != 1:
        return None
    codes = [frame.code for frame in chosen[0].frames if is_users(frame.code.filename)]
    if not codes:
        return None
    file, line = codes[-1].filename, codes[-1].location.lineno
    is_unchanged = os.path.isfile(file) and os.path.getmtime(file) < core.path.stat().st_mtime
    text = linecache.getline(file, line).strip()[:200] if is_unchanged else ""
    return python_line(file, line, codes[-1].scope, text)
