"""The native and Python stacks in a core, which pystack unwinds."""

import contextlib
import itertools
import linecache
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pystack.engine import NativeReportingMode, get_process_threads_for_core
from pystack.errors import PystackError
from pystack.types import PyThread

from tfnative_dbg.debuggers.cores.core_file import CoreFile
from tfnative_dbg.debuggers.inside.tensors import Unreadable, word
from tfnative_dbg.environment.user_code import is_users
from tfnative_dbg.errors import notice
from tfnative_dbg.findings.crash.native_stack import native_stack
from tfnative_dbg.findings.model import StackFrame
from tfnative_dbg.recording.node import PythonLine, python_line

_MOST_FRAMES = 256
# The code that a signal handler returns to: mov $15, %rax; syscall.
_SIGNAL_RETURN = bytes.fromhex("48c7c00f0000000f05")
_CALLS_TENSORFLOW = re.compile(r"TFE_(Py_(FastPath)?)?Execute|TF_SessionRun")


def unwound(core: CoreFile) -> list[PyThread]:
    """Empty if they cannot be read, which elfutils refuses for a few sound cores."""
    logging.getLogger("pystack").setLevel(logging.CRITICAL)
    with contextlib.suppress(PystackError, OSError, RuntimeError, ValueError):
        program = core.mappings[0].path
        return [*get_process_threads_for_core(core.path, program, None, NativeReportingMode.ALL)]
    notice(f"pystack cannot read {core.path}, so it gives no Python line, and may skip frames")
    return []


def _by_frame_pointers(core: CoreFile) -> Iterator[int]:
    yield core.threads[0].instruction
    frame = core.threads[0].frame_pointer
    with contextlib.suppress(Unreadable):
        while core.code_at(address := word(core.read, frame + 8), 1):
            yield address
            frame = word(core.read, frame)


def _addresses(core: CoreFile, threads: Sequence[PyThread]) -> list[int]:
    frames = next((each.native_frames for each in threads if each.tid == core.threads[0].id), [])
    # pystack has the outermost first, and repeats an address for each inlined call.
    found = [frame.address for frame in frames[::-1]] or _by_frame_pointers(core)
    addresses = [at for at, _ in itertools.groupby(itertools.islice(found, _MOST_FRAMES))]
    # A handler, such as faulthandler's, may have raised the signal again.
    for index, address in enumerate(addresses):
        if core.code_at(address, len(_SIGNAL_RETURN)) == _SIGNAL_RETURN:
            return addresses[index + 1 :]
    return addresses


def first_stack(core: CoreFile, threads: Sequence[PyThread], folder: Path) -> list[StackFrame]:
    """That of the thread that got the signal. The names are found as for any other crash."""
    inodes = {m.path: os.stat(m.path).st_ino for m in core.mappings if os.path.exists(m.path)}
    lines = [
        f"{start:x}-{end:x} - {offset:x} - {inodes.get(path, 0)} {path}"
        for start, end, offset, path in core.mappings
    ]
    (folder / "maps.txt").write_bytes(os.fsencode("\n".join(lines)))
    return native_stack(folder, _addresses(core, threads))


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
