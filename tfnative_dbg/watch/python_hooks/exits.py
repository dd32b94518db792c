"""Notes how a process ends that never gets to close its part, as a pool's worker does not."""

import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tfnative_dbg.recording import closing
from tfnative_dbg.watch.python_hooks.patches import Patches

_WAITS = ("wait", "waitpid", "wait3", "wait4")
_patches = Patches()
# For each watch, a function that gives its part. A fork changes the part.
_parts: list[Callable[[], Path | None]] = []


def is_in_multiprocessing(just_forked: bool) -> bool:
    """Whether multiprocessing started this process, by any of its start methods."""
    modules = (
        str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe())
    )
    callers = [name for name in modules if not name.startswith("tfnative_dbg.")]
    # A fork inherits its parent's stack, so only the caller of os.fork() counts.
    return any(
        name.startswith("multiprocessing.") for name in callers[: 1 if just_forked else None]
    )


def _current_parts() -> list[Path]:
    return [part for get in list(_parts) if (part := get())]


def _exit(stock: Callable[[int], NoReturn], status: int) -> NoReturn:
    try:
        for part in _current_parts():
            closing.note_exit(part, status & 0xFF)
    finally:
        stock(status)


def _wait(stock: Callable[..., tuple[Any, ...]], *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    result = stock(*args, **kwargs)
    pid, status = result[:2]
    if pid and os.WIFSIGNALED(status):
        for part in _current_parts():
            closing.note_child_exit(part.parent, pid, -os.WTERMSIG(status))
    return result


def _release(part: Callable[[], Path | None]) -> None:
    _parts.remove(part)
    if not _parts:
        _patches.close()


def hold(patches: Patches, part: Callable[[], Path | None]) -> None:
    """Keeps the wrappers installed until `patches` is closed."""
    if not _parts:
        _patches.wrap(os, "_exit", _exit)
        for name in _WAITS:
            _patches.wrap(os, name, _wait)
        for name in ("_exit", *_WAITS):
            # Or pickle would look for it in posix, and refuse it as another object.
            getattr(os, name).__module__ = "os"
    _parts.append(part)
    patches.callback(_release, part)
