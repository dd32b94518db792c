"""Finds the user's own line at which a generator, a py_function or one of their workers blocks."""

import linecache
from collections.abc import Iterable
from pathlib import PurePath

from tfnative_dbg.environment.user_code import is_users
from tfnative_dbg.findings.hang.sample import Sample
from tfnative_dbg.findings.model import StackFrame, ThreadGroup
from tfnative_dbg.recording.node import PythonLine, python_line

_WAITING_FILES = ("threading.py", "queue.py", "_base.py", "connection.py", "selectors.py")
# What calls the user's function. The frames outside these only wait for it, or are a fork's past.
_CALLBACK_FILES = ("tensorflow/python/ops/script_ops.py",)
_WORKER_FILES = (
    "multiprocessing/pool.py",
    "multiprocessing/process.py",
    "concurrent/futures/thread.py",
)


def waits_for_others(frames: Iterable[StackFrame]) -> bool:
    """Whether the thread is in one of Python's joins, queues or events, or its stack is unknown."""
    files = [frame["file"] or "" for frame in frames if frame.get("python")]
    return not files or PurePath(files[0]).name in _WAITING_FILES


def _users_line(
    frames: Iterable[StackFrame], callers: tuple[str, ...], sample: Sample
) -> PythonLine | None:
    python = [frame for frame in frames if frame.get("python")]
    files = [frame["file"] or "" for frame in python]
    depth = max((i for i, file in enumerate(files) if file.endswith(callers)), default=0)
    for frame, file in zip(python[:depth], files, strict=False):
        if is_users(file) and (number := frame["line"]):
            lines = sample.part.sources.get(file, "").split("\n")
            text = "".join(lines[number - 1 : number]) or linecache.getline(file, number)
            return python_line(file, number, frame["function"] or "", text.strip())
    return None


def own_line(thread: int, sample: Sample) -> PythonLine | None:
    return _users_line(sample.frames(thread), _CALLBACK_FILES, sample)


def workers_line(threads: Iterable[ThreadGroup], sample: Sample) -> PythonLine | None:
    """The line of the first of these that is a pool's worker, and is inside the user's code."""
    lines = (_users_line(thread["frames"], _WORKER_FILES, sample) for thread in threads)
    return next(filter(None, lines), None)
