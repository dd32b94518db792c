"""The next step from a crash towards its fix: to a line in a debugger, and then to an edit."""

import re
import shlex
import signal
from collections.abc import Iterator
from pathlib import PurePath

from tfnative_dbg.environment.native_code import is_wheel_header, qualified_name
from tfnative_dbg.findings import advice, saved
from tfnative_dbg.findings.crash.native_stack import has_own_line
from tfnative_dbg.findings.model import Evidence, Finding, StackFrame
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.process import ProcessRecording

_STOCK = re.compile(r"libtensorflow_(cc|framework)\.")
_RUNTIME = re.compile(r"lib(c|m|pthread|stdc\+\+|gcc_s)[.-]|_hooks\.so|$")
_TRIES_AN_EDIT = re.compile(r"(cd .* && )?tfndbg (replay|run) .*--sanitize")


def _own_lines(found: Evidence) -> list[StackFrame]:
    report = found.get("sanitizer")
    return [*filter(has_own_line, report["frames"] if report else found.get("stack", []))]


def _editable(found: Evidence) -> StackFrame | None:
    """The innermost line whose edit would be built. One in the wheel's headers would not."""
    return next((f for f in _own_lines(found) if not is_wheel_header(f["file"] or "")), None)


def line_to_edit(found: Finding) -> StackFrame | None:
    """The line to mend before the finding's `next` is run, if that is what it is for."""
    return _editable(found) if _TRIES_AN_EDIT.match(found["next"]) else None


def _stock_frames(stack: list[StackFrame]) -> Iterator[StackFrame]:
    """From the innermost, until the stack leaves TensorFlow's libraries and the C runtime."""
    for frame in stack:
        library = PurePath(frame.get("library") or "").name
        if _STOCK.match(library):
            yield frame
        elif not _RUNTIME.match(library):
            return


def _name_to_rebuild(frame: StackFrame) -> str | None:
    name = qualified_name(function := frame["function"] or "")
    if frame["file"] and "tensorflow::" in function:
        return frame["file"]
    # A template's code is in a header, which cannot be rebuilt by itself.
    is_plain = re.fullmatch(r"tensorflow(::~?\w+)+", name) and f"{name}(" in function
    return name if is_plain else None


def rebuilding_flags(found: Evidence, flags: list[str]) -> list[str]:
    """What to add to the run's `flags`, so that the code that crashed has lines."""
    frames = [*_stock_frames(found.get("stack", []))]
    if _own_lines(found) or not frames:
        return []
    if (kernel := found.get("kernel")) and kernel["file"] and (op := found["ran_as"]):
        # The optimisers chose this kernel, and the dtypes of a resource are not recorded.
        rebuild = ["--debug", op, "--dtypes", "all", "--keep-optimizers"]
        words = [] if f"--debug={op}" in flags else rebuild
    else:
        names = [*dict.fromkeys(filter(None, map(_name_to_rebuild, frames)))]
        # A failed CHECK is often its caller's fault.
        count = 2 if found.get("signal") == signal.SIGABRT else 1
        words = [word for name in names[:count] for word in ("--debug", name)]
    return [*words, *advice.source_flags(flags)] if words else []


def _after_edit(folder: Folder, part: ProcessRecording | None, found: Evidence) -> str | None:
    """The same call or script again, from files that can be edited."""
    flags = advice.run_flags(folder.metadata)
    source = [] if _editable(found) else advice.source_flags(flags)
    replay = part and saved.next_step(part, found, folder.metadata, "replay")
    if replay and replay.startswith("tfndbg replay"):
        return f"{replay} {shlex.join(source)}".strip()
    return advice.command_for(folder.metadata, "run", *source)


def after_heap_damage(folder: Folder, noticed_in: str | None) -> str:
    if folder.metadata.get("guard"):
        return (
            "the damage is not to a tensor; rebuild the kernels that you suspect, with "
            "`tfndbg run --debug OP --sanitize address`"
        ) + (f". It was noticed in {noticed_in}" if noticed_in else "")
    return advice.under_guard(folder.metadata)


def choose(folder: Folder, part: ProcessRecording | None, found: Evidence) -> str:
    # A sanitizer is the last step before the edit, since it may find an earlier fault.
    is_sanitized = found.get("sanitizer") or folder.metadata.get("sanitize")
    if is_sanitized and _own_lines(found) and (again := _after_edit(folder, part, found)):
        return again
    if part and (replay := saved.next_step(part, found, folder.metadata)):
        return replay
    flags = rebuilding_flags(found, advice.run_flags(folder.metadata))
    return advice.gdb_command(folder, flags=flags)
