"""Finds the user's frames: those outside TensorFlow, Keras, Python and this package."""

import functools
import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from types import FrameType
from typing import Any, NamedTuple

from tfnative_dbg.environment.settings import PACKAGE

# Matches folder names and not install paths, since a SavedModel may come from another machine.
_FRAMEWORK = re.compile(
    r"/tensorflow/(python|_api|compiler|core|dtensor|lite)/|/(tf_)?keras/src/"
    # The wrappers of a custom op are made by exec().
    r"|^<frozen |^<string>$|/__autograph_generated_file"
    r"|-packages/(absl|optree|tree|wrapt)/|/lib(64)?/python3[.\d]+/(?!(site|dist)-packages/)"
)
_LONGEST_TEXT = 200
# The hook caches lines across watches, so a later watch learns of earlier files from this set.
files_seen: dict[str, None] = {}
file_listeners: list[Callable[[str], None]] = []


class Line(NamedTuple):
    file: str
    line: int
    function: str
    text: str


def is_ours(file: str) -> bool:
    return file.startswith(f"{PACKAGE}{os.sep}")


@functools.cache
def is_users(file: str) -> bool:
    return not (_FRAMEWORK.search(file) or is_ours(file))


@functools.cache
def is_installed(file: str) -> bool:
    """Whether it is a library's. An editable install is the user's own code."""
    path = PurePath(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("purelib"))


def line_at(file: str, number: int, function: str) -> Line:
    if file not in files_seen:
        files_seen[file] = None
        for listener in file_listeners:
            listener(file)
    return Line(file, number, function, linecache.getline(file, number).strip()[:_LONGEST_TEXT])


def describe_line(file: str, number: int, function: str) -> tuple[bytes, bytes, bytes] | None:
    """The file, function and text as bytes, for the hook. None unless the file is the user's."""
    if not is_users(file):
        return None
    text = line_at(file, number, function).text
    file_, function_, text_ = (
        part.encode(errors="surrogateescape") for part in (file, function, text)
    )
    return file_, function_, text_


def innermost(frames: Iterable[Any]) -> Line | None:
    """The user's first line in `frames`, a TensorFlow stack trace with the innermost first."""
    frame = next((frame for frame in frames if is_users(frame.filename)), None)
    return None if frame is None else line_at(frame.filename, frame.lineno, frame.name)


def callers(frames: Iterable[tuple[str, int, str]]) -> list[Line]:
    """If the innermost user line is a library's: the lines that led there, out to the script's."""
    found: list[Line] = []
    for file, number, function in frames:
        if is_users(file):
            found.append(line_at(file, number, function))
            if not is_installed(file):
                return found[1:]
    return []


def stack() -> Iterator[FrameType]:
    """The thread's frames, the innermost first."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def in_traceback(error: BaseException) -> Line | None:
    steps = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    users = (
        line_at(c.co_filename, n, c.co_name) for c, n in steps[::-1] if is_users(c.co_filename)
    )
    return next(users, None)


def current() -> Line | None:
    frame: Any = sys._getframe()
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return (
        line_at(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) if frame else None
    )
